/* Loads the library, and creates and describes the session. */
#include "runtime/worker/state.h"

#include "os/environment.h"
#include "os/machine.h"
#include "os/places.h"

#include <stdio.h>
#include <stdlib.h>

static void log_message(void *context, unsigned severity, const char *category, const char *id,
                        const char *location, const char *message)
{
    (void)category, (void)id;
    osc_state *state = context;
    if (state->load_clock.started && severity < OSC_ORT_LOG_WARNING) {
        osc_load_clock_hear(&state->load_clock, message, &state->startup);
        return;
    }
    fprintf(stderr, "[%c:onnxruntime:, %s] %s\n", "VIWEF"[OSC_MIN(severity, 4)], location, message);
    fflush(stderr);
}

osc_status osc_state_load(osc_state *state, const char *library, osc_reply *reply, osc_error *err)
{
    int64_t start_ns = osc_now_ns();
    OSC_TRY(osc_ort_load(library, &state->ort, err));
    reply->version = state->ort.version;
    state->library = osc_str_copy(&state->arena, osc_str_of(library));
    OSC_CALL(state, CreateEnvWithCustomLogger, log_message, state, OSC_ORT_LOG_WARNING, "ortscope",
             &state->env);
    OSC_CALL(state, DisableTelemetryEvents, state->env);
    OSC_CALL(state, GetAllocatorWithDefaultOptions, &state->allocator);
    char **providers;
    int count;
    OSC_CALL(state, GetAvailableProviders, &providers, &count);
    for (int i = 0; i < count; i++)
        OSC_PUSH(&state->arena, reply->providers,
                 osc_str_copy(&state->arena, osc_str_of(providers[i])));
    OSC_CALL(state, ReleaseAvailableProviders, providers, count);
    state->startup.runtime_ns = osc_now_ns() - start_ns;
    return osc_arena_status(&state->arena, err);
}

static osc_status set_options(osc_state *state, const osc_setup *setup, osc_error *err)
{
    OSC_CALL(state, CreateSessionOptions, &state->options);
    OSC_CALL(state, CreateRunOptions, &state->run_options);
    if (setup->threads)
        OSC_CALL(state, SetIntraOpNumThreads, state->options, setup->threads);
    if (setup->opt_level >= 0 && OSC_ORT(&state->ort, err, SetSessionGraphOptimizationLevel,
                                         state->options, (unsigned)setup->opt_level) != OSC_OK)
        return OSC_FAIL(err, OSC_RUNTIME,
                        "ONNX Runtime %s does not have this --opt-level; use extended or all",
                        state->ort.version);
    if (setup->parallel)
        OSC_CALL(state, SetSessionExecutionMode, state->options, 1);
    if (setup->no_arena)
        OSC_CALL(state, DisableCpuMemArena, state->options);
    if (setup->no_memory_pattern)
        OSC_CALL(state, DisableMemPattern, state->options);
    if (setup->optimized_path) {
        OSC_CALL(state, SetOptimizedModelFilePath, state->options,
                 osc_path_for_system(&state->arena, setup->optimized_path));
        OSC_CALL(state, SetSessionLogSeverityLevel, state->options, OSC_ORT_LOG_INFO);
    }
    /* Runs would take the session's level, and some releases log each run. */
    if (setup->watches_startup) {
        OSC_CALL(state, SetSessionLogSeverityLevel, state->options, OSC_ORT_LOG_INFO);
        OSC_CALL(state, RunOptionsSetRunLogSeverityLevel, state->run_options, OSC_ORT_LOG_WARNING);
    }
    osc_pairs config = osc_split_pairs(&state->arena, &setup->config);
    for (size_t i = 0; i < config.keys.len; i++)
        OSC_CALL(state, AddSessionConfigEntry, state->options, config.keys.at[i],
                 config.values.at[i]);
    osc_pairs dims = osc_split_pairs(&state->arena, &setup->fixed_dims);
    for (size_t i = 0; i < OSC_MIN(dims.keys.len, dims.values.len); i++)
        OSC_CALL(state, AddFreeDimensionOverrideByName, state->options, dims.keys.at[i],
                 strtoll(dims.values.at[i], NULL, 10));
    for (size_t i = 0; i < setup->custom_ops.len; i++) {
        void *kept_loaded;
        if (OSC_ORT(&state->ort, err, RegisterCustomOpsLibrary, state->options,
                    setup->custom_ops.at[i], &kept_loaded) != OSC_OK)
            return OSC_FAIL(err, OSC_BAD_INPUT,
                            "%s: ONNX Runtime %s cannot load it as a custom-op library (%s); check "
                            "that it was built for this release",
                            setup->custom_ops.at[i], state->ort.version, err->message);
    }
    return osc_arena_status(&state->arena, err);
}

static osc_status take_text(osc_state *state, char *text, const char **out, osc_error *err)
{
    *out = osc_str_copy(&state->arena, osc_str_of(text));
    return OSC_ORT(&state->ort, err, AllocatorFree, state->allocator, text);
}

static osc_status describe_type(osc_state *state, const OrtTypeInfo *type, osc_port *port,
                                osc_error *err)
{
    unsigned kind, element;
    OSC_CALL(state, GetOnnxTypeFromTypeInfo, type, &kind);
    port->kind = kind == OSC_ORT_TYPE_TENSOR     ? OSC_PORT_TENSOR
                 : kind == OSC_ORT_TYPE_OPTIONAL ? OSC_PORT_OPTIONAL
                                                 : OSC_PORT_OTHER;
    if (port->kind != OSC_PORT_TENSOR)
        return OSC_OK;
    const OrtTensorTypeAndShapeInfo *info;
    size_t rank;
    OSC_CALL(state, CastTypeInfoToTensorInfo, type, &info);
    OSC_CALL(state, GetTensorElementType, info, &element);
    OSC_CALL(state, GetDimensionsCount, info, &rank);
    port->shape = (osc_shape){osc_dtype_from_ort(element), (uint32_t)rank,
                              OSC_NEW(&state->arena, int64_t, rank)};
    const char **names = OSC_NEW(&state->arena, const char *, rank);
    if (!names || !port->shape.dims)
        return OSC_FAIL_MEMORY(err);
    OSC_CALL(state, GetDimensions, info, port->shape.dims, rank);
    OSC_CALL(state, GetSymbolicDimensions, info, names, rank);
    for (size_t i = 0; i < rank; i++)
        OSC_PUSH(&state->arena, port->dim_names,
                 osc_str_copy(&state->arena, osc_str_of(names[i] ? names[i] : "")));
    return OSC_OK;
}

static osc_status describe_ports(osc_state *state, const OrtSession *session, bool inputs,
                                 osc_ports *ports, osc_error *err)
{
    const osc_ort *ort = &state->ort;
    size_t count;
    OSC_TRY(osc_ort_check(
        ort, (inputs ? ort->SessionGetInputCount : ort->SessionGetOutputCount)(session, &count),
        err));
    for (size_t i = 0; i < count; i++) {
        osc_port port = {0};
        char *name;
        OrtTypeInfo *type;
        OSC_TRY(osc_ort_check(ort,
                              (inputs ? ort->SessionGetInputName : ort->SessionGetOutputName)(
                                  session, i, state->allocator, &name),
                              err));
        OSC_TRY(take_text(state, name, &port.name, err));
        OSC_TRY(osc_ort_check(ort,
                              (inputs ? ort->SessionGetInputTypeInfo
                                      : ort->SessionGetOutputTypeInfo)(session, i, &type),
                              err));
        osc_status status = describe_type(state, type, &port, err);
        ort->ReleaseTypeInfo(type);
        OSC_TRY(status);
        OSC_PUSH(&state->arena, *ports, port);
    }
    return OSC_OK;
}

/* The sessions share their options, so the one that is profiled is created last. */
static osc_status create_sessions(osc_state *state, const osc_setup *setup, osc_reply *reply,
                                  osc_error *err)
{
    state->profiled_part = setup->profiled_part;
    for (unsigned i = 1; i <= OSC_PARTS; i++) {
        osc_model_part part = reply->failed_part = (setup->profiled_part + i) % OSC_PARTS;
        if (part == setup->profiled_part && setup->profile_prefix)
            OSC_CALL(state, EnableProfiling, state->options,
                     osc_path_for_system(&state->arena, setup->profile_prefix));
        if (osc_setup_part(setup, part))
            OSC_CALL(state, CreateSession, state->env,
                     osc_path_for_system(&state->arena, osc_setup_part(setup, part)),
                     state->options, &state->parts[part].session);
    }
    state->session = state->parts[OSC_PART_DECODER].session;
    return OSC_OK;
}

/* The ports of a first step and of the later steps, as a merged decoder would have them. */
static osc_ports merge_ports(osc_arena *arena, const osc_ports *first, const osc_ports *later)
{
    osc_ports all = {0};
    for (size_t i = 0; i < first->len; i++)
        OSC_PUSH(arena, all, first->at[i]);
    for (size_t i = 0; i < later->len; i++)
        if (osc_port_named(first, later->at[i].name) == OSC_NONE)
            OSC_PUSH(arena, all, later->at[i]);
    return all;
}

static osc_status describe_parts(osc_state *state, osc_opened *opened, osc_error *err)
{
    for (osc_loaded_part *part = state->parts; part < state->parts + OSC_PARTS; part++) {
        if (!part->session)
            continue;
        OSC_TRY(describe_ports(state, part->session, true, &part->inputs, err));
        OSC_TRY(describe_ports(state, part->session, false, &part->outputs, err));
    }
    const osc_loaded_part *first = &state->parts[OSC_PART_FIRST_STEP];
    const osc_loaded_part *later = &state->parts[OSC_PART_DECODER];
    opened->inputs = merge_ports(&state->arena, &first->inputs, &later->inputs);
    opened->outputs = merge_ports(&state->arena, &first->outputs, &later->outputs);
    opened->encoder_inputs = state->parts[OSC_PART_ENCODER].inputs;
    opened->encoder_outputs = state->parts[OSC_PART_ENCODER].outputs;
    return OSC_OK;
}

osc_status osc_state_open(osc_state *state, const osc_setup *setup, osc_reply *reply,
                          osc_error *err)
{
    osc_opened *opened = &reply->opened;
    osc_pairs variables = osc_split_pairs(&state->arena, &setup->environment);
    for (size_t i = 0; i < OSC_MIN(variables.keys.len, variables.values.len); i++)
        osc_environment_set(variables.keys.at[i], variables.values.at[i]);
    /* CUDA's attention nodes then print the kernel that they chose, which needs no CUPTI. */
    if (setup->profile_prefix)
        osc_environment_set("ORT_ENABLE_ATTENTION_KERNEL_DEBUG_INFO", "1");
    if (setup->genai)
        return osc_genai_open(state, setup, opened, err);
    if (setup->watches_startup)
        state->startup.empty = osc_memory_use_now();
    int64_t options_ns = osc_now_ns();
    OSC_TRY(set_options(state, setup, err));
    int64_t start_ns = osc_now_ns();
    state->startup.runtime_ns += start_ns - options_ns;
    reply->provider_failed = true;
    OSC_TRY(osc_state_add_provider(state, setup, opened, err));
    reply->provider_failed = false;
    OSC_TRY(osc_replay_prepare(state, setup, err));
    if (setup->watches_startup)
        osc_load_clock_start(&state->load_clock);
    OSC_TRY(create_sessions(state, setup, reply, err));
    opened->load_ns = osc_now_ns() - start_ns;
    if (setup->watches_startup) {
        state->startup.loaded = osc_memory_use_now();
        state->startup.peak_was_reset =
            state->startup.loaded.peak_bytes > 0 && osc_memory_reset_peak();
        opened->startup = state->startup;
    }
    OSC_TRY(describe_parts(state, opened, err));
    OSC_TRY(osc_state_find_places(state, setup, err));
    opened->replays_graph = state->replays;
    opened->shares_caches = state->sharing.caches.len > 0;
    for (size_t i = 0; i < opened->outputs.len; i++)
        OSC_PUSH(&state->arena, state->output_names, opened->outputs.at[i].name);
    return osc_arena_status(&state->arena, err);
}

osc_status osc_state_end_profiling(osc_state *state, osc_reply *reply, osc_error *err)
{
    /* genai's sessions write their profiles when they are released. */
    if (state->genai) {
        osc_genai_close(state);
        return OSC_OK;
    }
    char *path;
    OSC_CALL(state, SessionEndProfiling, state->parts[state->profiled_part].session,
             state->allocator, &path);
    return take_text(state, path, &reply->path, err);
}

/* WebGPU in 1.22 to 1.24 crashes at exit unless all of this is released, in this order. */
void osc_state_close(osc_state *state)
{
    const osc_ort *ort = &state->ort;
    osc_decoder_close(state);
    osc_genai_close(state);
    if (state->env) {
        for (size_t i = 0; i < state->inputs.len; i++)
            ort->ReleaseValue(state->inputs.at[i]);
        for (size_t i = 0; i < state->graphs.len; i++)
            osc_graph_close(state, &state->graphs.at[i]);
        osc_graph_close(state, &state->step_graph);
        if (state->device_allocator)
            ort->ReleaseAllocator(state->device_allocator);
        ort->ReleaseMemoryInfo(state->host_memory);
        ort->ReleaseMemoryInfo(state->output_memory);
        ort->ReleaseRunOptions(state->run_options);
        for (int part = 0; part < OSC_PARTS; part++)
            ort->ReleaseSession(state->parts[part].session);
        ort->ReleaseSessionOptions(state->options);
        ort->ReleaseEnv(state->env);
    }
    osc_arena_free(&state->feed_arena);
    osc_arena_free(&state->arena);
}
