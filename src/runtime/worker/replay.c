/* CUDA graphs. Once ORT has captured one, Run only replays it: it reads no feeds and fills no
 * outputs. So a graph keeps its buffers for good, and each request is copied into them. */
#include "runtime/worker/state.h"

#include "base/provider.h"
#include "base/version.h"
#include "os/clock.h"

enum {
    GRAPH_IDS_SINCE = 18,
    /* Each graph holds its outputs. Past so many, a run that is not timed does without one. */
    MOST_UNTIMED_GRAPHS = 8,
};

#define KEEPS_STAGED_BUFFERS_SINCE "1.30"
#define WITHOUT_GRAPH "drop the CUDA graph from --ep-option"

osc_status osc_replay_prepare(osc_state *state, const osc_setup *setup, osc_error *err)
{
    if (!osc_setup_replays_graph(setup))
        return OSC_OK;
    if (state->binding != OSC_BINDING_BOTH)
        return OSC_FAIL(err, OSC_BAD_INPUT,
                        "ortscope can replay a CUDA graph only on ONNX Runtime's own CUDA and "
                        "TensorRT providers; use one of those, or " WITHOUT_GRAPH);
    state->replays = true;
    state->has_graph_ids =
        state->ort.api >= GRAPH_IDS_SINCE && osc_same_provider(setup->ep, "CUDA");
    if (state->has_graph_ids)
        OSC_CALL(state, AddRunConfigEntry, state->run_options, "gpu_graph_id", "-1");
    return OSC_OK;
}

osc_status osc_graph_take_id(osc_state *state, osc_cuda_graph *graph, osc_error *err)
{
    char id[24];
    snprintf(id, sizeof id, "%zu", state->graph_ids_taken++);
    OSC_CALL(state, CreateRunOptions, &graph->options);
    OSC_CALL(state, RunOptionsSetRunLogSeverityLevel, graph->options, OSC_ORT_LOG_WARNING);
    return OSC_ORT(&state->ort, err, AddRunConfigEntry, graph->options, "gpu_graph_id", id);
}

/* Kernels such as Concat's and Split's pass their pointers through pinned host memory, which each
 * replay reads again. Older releases hand that memory to the next run (onnxruntime#32121). */
static osc_status check_staged_buffers(osc_state *state, const osc_cuda_graph *graph,
                                       double staged_before, osc_error *err)
{
    state->has_fragile_graph |=
        !osc_version_at_least(state->ort.version, KEEPS_STAGED_BUFFERS_SINCE) &&
        !(osc_device_staged_buffers(state) <= staged_before);
    bool has_prompt = graph == &state->step_graph;
    if (!state->has_fragile_graph || !(has_prompt || state->graphs.len))
        return OSC_OK;
    return OSC_FAIL(err, OSC_BAD_INPUT,
                    "%s: before ONNX Runtime " KEEPS_STAGED_BUFFERS_SINCE
                    ", its CUDA graph can give wrong results after a run on %s; use a later "
                    "release with --ort, or " WITHOUT_GRAPH,
                    state->model, has_prompt ? "another prompt" : "inputs of another size");
}

osc_status osc_graph_run(osc_state *state, osc_cuda_graph *graph, osc_error *err)
{
    double staged_before = graph->is_captured ? NAN : osc_device_staged_buffers(state);
    osc_status status = OSC_ORT(&state->ort, err, RunWithBinding, state->session, graph->options,
                                graph->bound.binding);
    if (status != OSC_OK && osc_mentions(err->message, "capturing capture"))
        return OSC_FAIL(err, OSC_BAD_INPUT,
                        "%s: cannot be captured as a CUDA graph, since a node waits for the device "
                        "or allocates during the run, as those do whose output's size depends on "
                        "the data; " WITHOUT_GRAPH "\n  ONNX Runtime says: %s",
                        state->model, err->message);
    if (status == OSC_OK && !graph->is_captured)
        status = check_staged_buffers(state, graph, staged_before, err);
    graph->is_captured |= status == OSC_OK;
    return status;
}

osc_status osc_graph_set_input(osc_state *state, osc_cuda_graph *graph, size_t input,
                               const osc_feed *feed, OrtValue *value, osc_error *err)
{
    const OrtMemoryInfo *place = osc_input_place(state, feed->name);
    OrtValue **buffer = &graph->bound.buffers[input];
    if (place != state->host_memory && !*buffer)
        OSC_TRY(osc_device_allocate(state, place, &feed->shape, buffer, err));
    if (!graph->is_captured)
        OSC_CALL(state, BindInput, graph->bound.binding, feed->name, *buffer ? *buffer : value);
    if (!*buffer || *buffer == value)
        return OSC_OK;
    void *data;
    OSC_CALL(state, GetTensorMutableData, value, &data);
    return osc_device_write(state, *buffer, data, (size_t)osc_shape_bytes(&feed->shape), err);
}

void osc_graph_close(const osc_state *state, osc_cuda_graph *graph)
{
    osc_bound_close(state, &graph->bound);
    state->ort.ReleaseRunOptions(graph->options);
    *graph = (osc_cuda_graph){0};
}

/* Sizes, and the values that nodes read on the host, become constants of a graph. */
static uint64_t signature_of(const osc_state *state, osc_fed_request fed)
{
    uint64_t signature = 0;
    for (size_t i = 0; i < fed.count; i++) {
        const osc_fed_tensor *tensor = &fed.tensors[i];
        signature = osc_mix(signature + osc_hash(osc_str_of(fed.names[i])));
        signature = osc_signature_add(signature, &tensor->shape);
        if (osc_input_place(state, fed.names[i]) == state->host_memory)
            signature = osc_mix(signature + tensor->values_hash);
    }
    return signature;
}

static osc_cuda_graph *find_graph(osc_state *state, uint64_t signature)
{
    for (size_t i = 0; i < state->graphs.len; i++)
        if (state->graphs.at[i].signature == signature)
            return &state->graphs.at[i];
    return NULL;
}

/* The first run of a graph warms up, captures and replays. */
static osc_status capture(osc_state *state, osc_fed_request fed, osc_cuda_graph *graph,
                          int64_t *start_ns, osc_error *err)
{
    OSC_TRY(osc_graph_take_id(state, graph, err));
    OSC_TRY(osc_bound_open(state, fed, &graph->bound, err));
    OSC_TRY(osc_bound_add_outputs(state, &graph->bound, err));
    *start_ns = osc_now_ns();
    return osc_graph_run(state, graph, err);
}

static osc_status add_graph(osc_state *state, osc_fed_request fed, uint64_t signature,
                            int64_t *start_ns, osc_error *err)
{
    if (state->graphs.len && !state->has_graph_ids)
        return OSC_FAIL(err, OSC_BAD_INPUT,
                        "%s: its inputs vary in size, and only the CUDA provider of ONNX Runtime "
                        "1.%d or later keeps a CUDA graph for each; use inputs of one size, "
                        "or " WITHOUT_GRAPH,
                        state->model, GRAPH_IDS_SINCE);
    osc_cuda_graph graph = {.signature = signature};
    osc_status status = capture(state, fed, &graph, start_ns, err);
    if (status == OSC_OK && !OSC_PUSH(&state->arena, state->graphs, graph))
        status = OSC_FAIL_MEMORY(err);
    if (status != OSC_OK)
        osc_graph_close(state, &graph);
    return status;
}

osc_status osc_replay_run(osc_state *state, size_t request, int64_t *start_ns, int64_t *end_ns,
                          osc_error *err)
{
    osc_fed_request fed = osc_state_request(state, request);
    uint64_t signature = signature_of(state, fed);
    osc_cuda_graph *graph = find_graph(state, signature);
    /* One graph's buffers may lie where another keeps its intermediate results, so they are filled
     * again whenever anything else has run. */
    bool is_filled = state->replayed_request == request + 1;
    state->replayed_request = 0;
    if (graph && !is_filled)
        OSC_TRY(osc_bound_fill(state, &graph->bound, fed, err));
    *start_ns = osc_now_ns();
    OSC_TRY(graph ? osc_graph_run(state, graph, err)
                  : add_graph(state, fed, signature, start_ns, err));
    *end_ns = osc_now_ns();
    state->replayed_request = request + 1;
    return OSC_OK;
}

bool osc_replay_gives_outputs(osc_state *state)
{
    return state->replays && (!state->has_graph_ids || state->graphs.len < MOST_UNTIMED_GRAPHS ||
                              find_graph(state, signature_of(state, osc_state_request(state, 0))));
}

osc_status osc_replay_outputs(osc_state *state, size_t count, OrtValue **values, osc_error *err)
{
    int64_t start_ns, end_ns;
    OSC_TRY(osc_replay_run(state, 0, &start_ns, &end_ns, err));
    const osc_cuda_graph *graph =
        find_graph(state, signature_of(state, osc_state_request(state, 0)));
    OSC_TRY(osc_bound_take_outputs(state, graph->bound.binding, count, values, err));
    for (size_t i = 0; i < count; i++)
        OSC_TRY(osc_device_read_back(state, &values[i], 0, err));
    return OSC_OK;
}
