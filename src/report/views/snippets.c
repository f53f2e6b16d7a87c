/* A session's set-up in Python, in C and in genai_config.json. */
#include "report/views/snippets.h"

#include "base/provider.h"
#include "io/json/write.h"

/* JSON's quoting also suits Python, and C but for control characters. */
static const char *quoted(osc_arena *arena, osc_str text)
{
    osc_buf out = {.arena = arena};
    osc_json_write_string(&out, osc_str_copy(arena, text));
    return osc_buf_string(&out);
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

static const char *python_provider(osc_arena *arena, const char *device)
{
    static const char *const spellings[] = {"Tensorrt", "WebGpu", "Xnnpack", "Dnnl", "Dml"};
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

const char *osc_setup_as_python(osc_arena *arena, const osc_setup *setup,
                                const osc_model_folder *folder)
{
    osc_buf out = {.arena = arena};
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
    if (device_of(setup))
        osc_buf_printf(
            &out, is_optimum ? ", provider=%s, provider_options={%s}" : ", providers=[(%s, {%s})]",
            python_provider(arena, device_of(setup)), as_members(arena, &setup->ep_options));
    osc_buf_text(&out, ")");
    return osc_buf_string(&out);
}

static void add_c_provider(osc_buf *out, const osc_setup *setup)
{
    osc_buf keys = {.arena = out->arena}, values = {.arena = out->arena};
    for (size_t i = 0; i < setup->ep_options.len; i++) {
        osc_buf_join(&keys, ", ", key_of(out->arena, setup->ep_options.at[i]));
        osc_buf_join(&values, ", ", value_of(out->arena, setup->ep_options.at[i]));
    }
    const char *device = device_of(setup);
    osc_buf_printf(out, "\nconst char *keys[] = {%s}, *values[] = {%s};", osc_buf_string(&keys),
                   osc_buf_string(&values));
    if (osc_among(device, "CUDA TensorRT ROCM DNNL"))
        osc_buf_printf(out, "\nort->Update%sProviderOptions(provider_options, keys, values, %zu);",
                       osc_same(device, "DNNL") ? "Dnnl" : device, setup->ep_options.len);
    else
        osc_buf_printf(
            out, "\nort->SessionOptionsAppendExecutionProvider(options, %s, keys, values, %zu);",
            quoted(out->arena, osc_str_of(device)), setup->ep_options.len);
}

const char *osc_setup_as_c(osc_arena *arena, const osc_setup *setup)
{
    osc_buf out = {.arena = arena};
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
    for (size_t i = 0; i < setup->config.len; i++)
        osc_buf_printf(&out, "\nort->AddSessionConfigEntry(options, %s, %s);",
                       key_of(arena, setup->config.at[i]), value_of(arena, setup->config.at[i]));
    osc_texts libraries = libraries_of(arena, setup);
    for (size_t i = 0; i < libraries.len; i++)
        osc_buf_printf(&out, "\nort->RegisterCustomOpsLibrary_V2(options, %s);", libraries.at[i]);
    if (device_of(setup) && setup->ep_options.len)
        add_c_provider(&out, setup);
    return osc_buf_string(&out);
}

const char *osc_setup_as_genai(osc_arena *arena, const osc_setup *setup)
{
    osc_buf members = {.arena = arena};
#define MEMBER(...) osc_buf_join(&members, ",\n  ", osc_arena_printf(arena, __VA_ARGS__))
    if (setup->threads)
        MEMBER("\"intra_op_num_threads\": %d", setup->threads);
    if (setup->opt_level >= 0)
        MEMBER("\"graph_optimization_level\": \"%s\"", level_name(setup->opt_level));
    if (setup->no_arena)
        MEMBER("\"enable_cpu_mem_arena\": false");
    if (setup->no_memory_pattern)
        MEMBER("\"enable_mem_pattern\": false");
    for (size_t i = 0; i < setup->config.len; i++)
        MEMBER("%s: %s", key_of(arena, setup->config.at[i]), value_of(arena, setup->config.at[i]));
    if (device_of(setup))
        MEMBER("\"provider_options\": [{%s: {%s}}]", quoted(arena, osc_str_of(setup->ep)),
               as_members(arena, &setup->ep_options));
#undef MEMBER
    return osc_arena_printf(arena, "{\"model\": {\"decoder\": {\"session_options\": {%s%s%s}}}}",
                            members.len ? "\n  " : "", osc_buf_string(&members),
                            members.len ? "\n" : "");
}
