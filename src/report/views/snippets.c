/* A session's set-up in Python, in C and in genai_config.json. */
#include "report/views/snippets.h"

#include "base/provider.h"
#include "base/version.h"
#include "diagnose/cuda_graph.h"
#include "io/json/write.h"

#include <ctype.h>
#include <stdlib.h>

/* JSON's quoting also suits Python, and C but for control characters. */
static const char *quoted(osc_arena *arena, osc_str text)
{
    return osc_json_quoted(arena, osc_str_copy(arena, text));
}

static const char *key_of(osc_arena *arena, const char *pair)
{
    return quoted(arena, (osc_str){pair, strcspn(pair, "=")});
}

static const char *value_of(osc_arena *arena, const char *pair)
{
    return quoted(arena, osc_str_of(strchr(pair, '=') + 1));
}

static const char *as_members(osc_arena *arena, const osc_texts *pairs)
{
    osc_buf out = {.arena = arena};
    for (size_t i = 0; i < pairs->len; i++)
        osc_buf_printf(&out, "%s%s: %s", i ? ", " : "", key_of(arena, pairs->at[i]),
                       value_of(arena, pairs->at[i]));
    return osc_buf_string(&out);
}

enum { LAYOUT_LEVEL = 3 };

static const char *level_name(int level)
{
    static const char *const names[] = {"ORT_DISABLE_ALL", "ORT_ENABLE_BASIC",
                                        "ORT_ENABLE_EXTENDED", "ORT_ENABLE_LAYOUT"};
    return level < (int)OSC_COUNT_OF(names) ? names[level] : "ORT_ENABLE_ALL";
}

static const char *device_of(const osc_setup *setup)
{
    return setup->ep && !osc_same_provider(setup->ep, "cpu") ? osc_provider_append_name(setup->ep)
                                                             : NULL;
}

static long device_id_of(const osc_setup *setup)
{
    return strtol(osc_pair_value(&setup->ep_options, "device_id", "0"), NULL, 10);
}

static bool is_on(const osc_setup *setup, const char *devices)
{
    return device_of(setup) && osc_among(device_of(setup), devices);
}

/* The folders that the worker was given to find NVIDIA's libraries, quoted; or NULL. */
static const char *search_path_of(osc_arena *arena, const osc_measured_session *session)
{
    const osc_cuda_libraries *cuda = session->runtime->cuda;
    return is_on(session->setup, "CUDA TensorRT") && cuda && cuda->search_path
               ? quoted(arena, osc_str_of(cuda->search_path))
               : NULL;
}

static const char *python_provider(osc_arena *arena, const char *device)
{
    static const char *const spellings[] = {"Tensorrt",      "WebGpu", "Xnnpack", "Dnnl", "Dml",
                                            "NvTensorRTRTX", "Azure",  "WebNN",   "Js"};
    for (size_t i = 0; i < OSC_COUNT_OF(spellings); i++)
        device = osc_same_provider(device, spellings[i]) ? spellings[i] : device;
    osc_str stem = osc_provider_stem(device);
    return quoted(arena, osc_str_of(osc_arena_printf(arena, "%.*sExecutionProvider", (int)stem.len,
                                                     stem.at)));
}

/* The operators' libraries that the session was timed with, each quoted. */
static osc_texts libraries_of(osc_arena *arena, const osc_setup *setup)
{
    osc_texts libraries = {0};
    for (size_t i = 0; i < setup->custom_ops.len; i++)
        OSC_PUSH(arena, libraries, quoted(arena, osc_str_of(setup->custom_ops.at[i])));
    if (setup->our_ops)
        OSC_PUSH(arena, libraries, quoted(arena, osc_str_of(setup->our_ops)));
    return libraries;
}

const char *osc_optimum_loader(osc_arena *arena, const osc_model_folder *folder, const char *path)
{
    static const char *const classes[] = {[OSC_NO_ENCODER] = "ORTModelForCausalLM",
                                          [OSC_ENCODES_TEXT] = "ORTModelForSeq2SeqLM",
                                          [OSC_ENCODES_AUDIO] = "ORTModelForSpeechSeq2Seq",
                                          [OSC_ENCODES_IMAGES] = "ORTModelForVision2Seq"};
    const char *name = classes[folder->encoder_kind];
    return osc_arena_printf(arena,
                            "optimum.onnxruntime.%s.from_pretrained(%s, session_options=options",
                            name, quoted(arena, osc_str_of(path)));
}

void osc_add_python_preload(osc_buf *out, const osc_measured_session *session)
{
    const char *path = search_path_of(out->arena, session);
    if (!path)
        return;
    bool can_preload = osc_version_at_least(session->version, OSC_PRELOAD_SINCE);
    if (!can_preload || !session->runtime->cuda->lie_beside_wheel ||
        is_on(session->setup, "TensorRT"))
        osc_buf_printf(out, "# Start Python with " OSC_LIBRARY_PATH_VARIABLE "=%s\n", path);
    if (can_preload)
        osc_buf_text(out, "onnxruntime.preload_dlls()\n");
}

/* Python puts CUDA behind TensorRT only if both are listed. */
static void add_python_providers(osc_buf *out, const osc_setup *setup)
{
    osc_buf_printf(out, ", providers=[(%s, {%s})", python_provider(out->arena, device_of(setup)),
                   as_members(out->arena, &setup->ep_options));
    if (is_on(setup, "TensorRT"))
        osc_buf_printf(out, ", (\"CUDAExecutionProvider\", {\"device_id\": \"%ld\"})",
                       device_id_of(setup));
    osc_buf_text(out, "]");
}

const char *osc_setup_as_python(osc_arena *arena, const osc_measured_session *session,
                                const osc_model_folder *folder)
{
    const osc_setup *setup = session->setup;
    osc_buf out = {.arena = arena};
    osc_add_python_preload(&out, session);
    for (size_t i = 0; i < setup->environment.len; i++)
        osc_buf_printf(&out, "os.environ[%s] = %s\n", key_of(arena, setup->environment.at[i]),
                       value_of(arena, setup->environment.at[i]));
    osc_buf_text(&out, "options = onnxruntime.SessionOptions()");
    if (setup->threads)
        osc_buf_printf(&out, "\noptions.intra_op_num_threads = %d", setup->threads);
    if (setup->opt_level >= 0)
        osc_buf_printf(&out,
                       "\noptions.graph_optimization_level = onnxruntime.GraphOptimizationLevel.%s",
                       level_name(setup->opt_level));
    if (setup->parallel)
        osc_buf_text(&out, "\noptions.execution_mode = onnxruntime.ExecutionMode.ORT_PARALLEL");
    if (setup->no_arena)
        osc_buf_text(&out, "\noptions.enable_cpu_mem_arena = False");
    if (setup->no_memory_pattern)
        osc_buf_text(&out, "\noptions.enable_mem_pattern = False");
    for (size_t i = 0; i < setup->fixed_dims.len; i++)
        osc_buf_printf(&out, "\noptions.add_free_dimension_override_by_name(%s, %s)",
                       key_of(arena, setup->fixed_dims.at[i]),
                       strchr(setup->fixed_dims.at[i], '=') + 1);
    for (size_t i = 0; i < setup->config.len; i++)
        osc_buf_printf(&out, "\noptions.add_session_config_entry(%s, %s)",
                       key_of(arena, setup->config.at[i]), value_of(arena, setup->config.at[i]));
    osc_texts libraries = libraries_of(arena, setup);
    for (size_t i = 0; i < libraries.len; i++)
        osc_buf_printf(&out, "\noptions.register_custom_ops_library(%s)", libraries.at[i]);
    bool is_optimum = folder && !folder->is_genai;
    const char *file = folder ? folder->parts[OSC_PART_DECODER] : NULL;
    if (is_optimum)
        osc_buf_printf(&out, "\nmodel = %s", osc_optimum_loader(arena, folder, folder->path));
    else
        osc_buf_printf(&out, "\nsession = onnxruntime.InferenceSession(%s, options",
                       quoted(arena, osc_str_of(file ? file : setup->model)));
    /* Optimum itself puts CUDA behind TensorRT. */
    if (device_of(setup) && is_optimum)
        osc_buf_printf(&out, ", provider=%s, provider_options={%s}",
                       python_provider(arena, device_of(setup)),
                       as_members(arena, &setup->ep_options));
    else if (device_of(setup))
        add_python_providers(&out, setup);
    osc_buf_text(&out, ")");
    if (osc_setup_replays_graph(setup) && !session->generates)
        osc_buf_printf(&out,
                       "\n# A CUDA graph replays fixed addresses, so call run() in place of "
                       "session.run().\n%s",
                       osc_replay_as_python(arena, &setup->ep_options));
    return osc_buf_string(&out);
}

/* Declares the arrays of a provider's options, and gives them as the arguments of a call. */
static const char *declare_c_options(osc_buf *out, const char *variable, const osc_texts *options)
{
    if (!options->len)
        return "NULL, NULL, 0";
    osc_buf keys = {.arena = out->arena}, values = {.arena = out->arena};
    for (size_t i = 0; i < options->len; i++) {
        osc_buf_join(&keys, ", ", key_of(out->arena, options->at[i]));
        osc_buf_join(&values, ", ", value_of(out->arena, options->at[i]));
    }
    osc_buf_printf(out, "\nconst char *%s_keys[] = {%s}, *%s_values[] = {%s};", variable,
                   osc_buf_string(&keys), variable, osc_buf_string(&values));
    return osc_arena_printf(out->arena, "%s_keys, %s_values, %zu", variable, variable,
                            options->len);
}

static void add_c_provider(osc_buf *out, const char *device, const osc_texts *options)
{
    /* These keep their options in an object of their own. */
    static const struct {
        const char *name, *variable, *type_ending, *call_ending;
    } objects[] = {{"CUDA", "cuda", "V2", "_V2"},
                   {"TensorRT", "tensorrt", "V2", "_V2"},
                   {"ROCM", "rocm", "", ""},
                   {"Dnnl", "dnnl", "", ""}};
    for (size_t i = 0; i < OSC_COUNT_OF(objects); i++) {
        const char *name = objects[i].name, *variable = objects[i].variable;
        if (!osc_same_provider(device, name))
            continue;
        osc_buf_printf(out, "\nOrt%sProviderOptions%s *%s;\nort->Create%sProviderOptions(&%s);",
                       name, objects[i].type_ending, variable, name, variable);
        const char *arguments = declare_c_options(out, variable, options);
        if (options->len)
            osc_buf_printf(out, "\nort->Update%sProviderOptions(%s, %s);", name, variable,
                           arguments);
        osc_buf_printf(out,
                       "\nort->SessionOptionsAppendExecutionProvider_%s%s(options, %s);"
                       "\nort->Release%sProviderOptions(%s);",
                       name, objects[i].call_ending, variable, name, variable);
        return;
    }
    const char *arguments = declare_c_options(out, "provider", options);
    osc_buf_printf(out, "\nort->SessionOptionsAppendExecutionProvider(options, %s, %s);",
                   quoted(out->arena, osc_str_of(device)), arguments);
}

static void add_c_providers(osc_buf *out, const osc_measured_session *session)
{
    const osc_setup *setup = session->setup;
    long device = device_id_of(setup);
    if (is_on(setup, "MIGraphX") &&
        !osc_version_at_least(session->version, OSC_MIGRAPHX_NAMED_SINCE))
        osc_buf_printf(out, "\nOrtSessionOptionsAppendExecutionProvider_MIGraphX(options, %ld);",
                       device);
    else
        add_c_provider(out, device_of(setup), &setup->ep_options);
    const char *same_device = osc_arena_printf(out->arena, "device_id=%ld", device);
    if (is_on(setup, "TensorRT"))
        add_c_provider(out, "CUDA", &(osc_texts){.at = &same_device, .len = device != 0});
}

const char *osc_setup_as_c(osc_arena *arena, const osc_measured_session *session)
{
    const osc_setup *setup = session->setup;
    osc_buf out = {.arena = arena};
    if (search_path_of(arena, session))
        osc_buf_printf(&out, "// Start the program with " OSC_LIBRARY_PATH_VARIABLE "=%s\n",
                       search_path_of(arena, session));
    for (size_t i = 0; i < setup->environment.len; i++)
        osc_buf_printf(&out, OSC_C_SET_VARIABLE "\n", key_of(arena, setup->environment.at[i]),
                       value_of(arena, setup->environment.at[i]));
    osc_buf_text(&out, "ort->CreateSessionOptions(&options);");
    if (setup->threads)
        osc_buf_printf(&out, "\nort->SetIntraOpNumThreads(options, %d);", setup->threads);
    if (setup->opt_level >= 0)
        osc_buf_printf(&out, "\nort->SetSessionGraphOptimizationLevel(options, %s);",
                       level_name(setup->opt_level));
    if (setup->parallel)
        osc_buf_text(&out, "\nort->SetSessionExecutionMode(options, ORT_PARALLEL);");
    if (setup->no_arena)
        osc_buf_text(&out, "\nort->DisableCpuMemArena(options);");
    if (setup->no_memory_pattern)
        osc_buf_text(&out, "\nort->DisableMemPattern(options);");
    for (size_t i = 0; i < setup->fixed_dims.len; i++)
        osc_buf_printf(&out, "\nort->AddFreeDimensionOverrideByName(options, %s, %s);",
                       key_of(arena, setup->fixed_dims.at[i]),
                       strchr(setup->fixed_dims.at[i], '=') + 1);
    for (size_t i = 0; i < setup->config.len; i++)
        osc_buf_printf(&out, "\nort->AddSessionConfigEntry(options, %s, %s);",
                       key_of(arena, setup->config.at[i]), value_of(arena, setup->config.at[i]));
    osc_texts libraries = libraries_of(arena, setup);
    for (size_t i = 0; i < libraries.len; i++)
        osc_buf_printf(&out,
                       "\nort->RegisterCustomOpsLibrary_V2(options, " OSC_C_PATH_PREFIX "%s);",
                       libraries.at[i]);
    if (device_of(setup))
        add_c_providers(&out, session);
    return osc_buf_string(&out);
}

static const char *c_element_type(osc_arena *arena, osc_dtype type)
{
    const char *name = type == OSC_FLOAT32   ? "float"
                       : type == OSC_FLOAT64 ? "double"
                                             : osc_dtype_name(type);
    osc_buf out = {.arena = arena};
    osc_buf_text(&out, "ONNX_TENSOR_ELEMENT_DATA_TYPE_");
    for (; *name; name++)
        osc_buf_printf(&out, "%c", toupper((unsigned char)*name));
    return osc_buf_string(&out);
}

/* Makes `buffers[index]` a tensor like `input` on the device, and binds it. */
static void bind_c_input(osc_buf *out, size_t index, const osc_feed *input)
{
    osc_arena *arena = out->arena;
    const osc_shape *shape = &input->shape;
    osc_buf sizes = {.arena = arena};
    for (uint32_t axis = 0; axis < shape->rank; axis++)
        osc_buf_join(&sizes, ", ", osc_arena_printf(arena, "%lld", (long long)shape->dims[axis]));
    if (shape->rank)
        osc_buf_printf(out, "const int64_t shape%zu[] = {%s};\n", index, osc_buf_string(&sizes));
    osc_buf_printf(out,
                   "ort->CreateTensorAsOrtValue(allocator, %s, %u, %s, &buffers[%zu]);\n"
                   "ort->BindInput(binding, %s, buffers[%zu]);\n",
                   shape->rank ? osc_arena_printf(arena, "shape%zu", index) : "NULL",
                   (unsigned)shape->rank, c_element_type(arena, shape->type), index,
                   quoted(arena, osc_str_of(input->name)), index);
}

const char *osc_replay_as_c(osc_arena *arena, const osc_setup *setup, const osc_feeds *inputs,
                            const osc_ports *outputs)
{
    osc_buf out = {.arena = arena};
    osc_buf_printf(
        &out,
        "/* A CUDA graph replays fixed addresses. Create `session`, then bind its tensors once. "
        "*/\n"
        "OrtMemoryInfo *device;\n"
        "OrtAllocator *allocator;\n"
        "OrtIoBinding *binding;\n"
        "ort->CreateMemoryInfo(\"Cuda\", OrtDeviceAllocator, %ld, OrtMemTypeDefault, &device);\n"
        "ort->CreateAllocator(session, device, &allocator);\n"
        "ort->CreateIoBinding(session, &binding);\n",
        device_id_of(setup));
    if (inputs->len)
        osc_buf_printf(&out, "OrtValue *buffers[%zu];\nvoid *address;\n", inputs->len);
    for (size_t i = 0; i < inputs->len; i++)
        bind_c_input(&out, i, &inputs->at[i]);
    for (size_t i = 0; i < outputs->len; i++)
        osc_buf_printf(&out, "ort->BindOutputToDevice(binding, %s, device);\n",
                       quoted(arena, osc_str_of(outputs->at[i].name)));
    osc_buf_text(
        &out, "/* For each request, from one thread. inputs[i] is the data for buffers[i]. */\n");
    for (size_t i = 0; i < inputs->len; i++)
        osc_buf_printf(&out,
                       "ort->GetTensorMutableData(buffers[%zu], &address);\n"
                       "cudaMemcpy(address, inputs[%zu], %.0f, cudaMemcpyHostToDevice);\n",
                       i, i, osc_shape_bytes(&inputs->at[i].shape));
    /* cudaMemcpy may return before the data has arrived, and ORT's stream does not wait for it. */
    osc_buf_text(&out,
                 "ort->SynchronizeBoundInputs(binding);\n"
                 "ort->RunWithBinding(session, NULL, binding);\n"
                 "/* GetBoundOutputValues now gives the outputs, which are on the device. */");
    return osc_buf_string(&out);
}

const char *osc_setup_as_genai(osc_arena *arena, const osc_setup *setup)
{
    osc_buf members = {.arena = arena};
#define MEMBER(...) osc_buf_join(&members, ",\n  ", osc_arena_printf(arena, __VA_ARGS__))
    if (setup->threads)
        MEMBER("\"intra_op_num_threads\": %d", setup->threads);
    /* genai has no ORT_ENABLE_LAYOUT, so it is measured with the next level. */
    if (setup->opt_level >= 0)
        MEMBER("\"graph_optimization_level\": \"%s\"",
               level_name(setup->opt_level + (setup->opt_level == LAYOUT_LEVEL)));
    if (setup->no_arena)
        MEMBER("\"enable_cpu_mem_arena\": false");
    if (setup->no_memory_pattern)
        MEMBER("\"enable_mem_pattern\": false");
    for (size_t i = 0; i < setup->config.len; i++)
        MEMBER("%s: %s", key_of(arena, setup->config.at[i]), value_of(arena, setup->config.at[i]));
    if (device_of(setup))
        MEMBER("\"provider_options\": [{%s: {%s}}]",
               quoted(arena, osc_str_of(osc_provider_genai_name(setup->ep))),
               as_members(arena, &setup->ep_options));
#undef MEMBER
    return osc_arena_printf(arena, "{\"model\": {\"decoder\": {\"session_options\": {%s%s%s}}}}",
                            members.len ? "\n  " : "", osc_buf_string(&members),
                            members.len ? "\n" : "");
}
