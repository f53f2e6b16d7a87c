/* The CUDA graph of a decoder's steps after the first. They can be replayed only if their sizes
 * never change: each cache is one buffer of the final length, and the mask is as long. */
#include "runtime/worker/state.h"

static bool varies_by_step(osc_drive_kind kind)
{
    return kind == OSC_DRIVE_TOKENS || (kind >= OSC_DRIVE_MASK && kind <= OSC_DRIVE_LAST_INDEX);
}

/* Why the steps cannot be replayed, or NULL. */
static const char *find_obstacle(osc_state *state, const osc_generation *plan,
                                 const osc_feeds *feeds)
{
    for (size_t i = 0; i < feeds->len; i++) {
        osc_drive_kind kind = plan->drives.at[i].kind;
        if (kind == OSC_DRIVE_CACHE)
            return "its cache grows with every token, where a graph needs fixed sizes and "
                   "addresses, as GroupQueryAttention on the device allows";
        if (varies_by_step(kind) && osc_input_place(state, feeds->at[i].name) == state->host_memory)
            return osc_arena_printf(&state->arena,
                                    "its input \"%s\" changes with every token, and is read on the "
                                    "host, which a replay leaves out",
                                    feeds->at[i].name);
    }
    for (size_t i = 0; i < feeds->len; i++)
        if (plan->drives.at[i].kind == OSC_DRIVE_CROSS_CACHE || plan->drives.at[i].is_from_encoder)
            return "it reads an encoder's output, which has a new address in each generation";
    if (!state->sharing.takes_longer_mask)
        return "it depends on the size of its mask, which grows with every token";
    if (!state->has_graph_ids)
        return "the prompt has to run without the graph, which only the CUDA provider of ONNX "
               "Runtime 1.18 or later allows";
    return NULL;
}

static uint64_t signature_of(const osc_generation *plan, const osc_feeds *feeds)
{
    uint64_t signature = 0;
    for (size_t i = 0; i < feeds->len; i++) {
        const osc_feed *feed = &feeds->at[i];
        osc_drive_kind kind = plan->drives.at[i].kind;
        if (kind == OSC_DRIVE_FIXED || kind == OSC_DRIVE_SHARED_CACHE)
            signature = osc_signature_add(signature, &feed->shape);
        if (kind == OSC_DRIVE_FIXED)
            signature = osc_mix(signature + feed->seed + osc_hash(feed->data));
    }
    return signature;
}

osc_status osc_step_graph_prepare(osc_state *state, const osc_generation *plan,
                                  const osc_feeds *feeds, int64_t *length, osc_error *err)
{
    const char *obstacle = find_obstacle(state, plan, feeds);
    if (obstacle)
        return OSC_FAIL(err, OSC_BAD_INPUT,
                        "%s: its steps cannot be replayed as a CUDA graph, since %s; drop the "
                        "graph from --ep-option, or time one step of fixed size with `ortscope "
                        "profile`",
                        state->model, obstacle);
    osc_cuda_graph *graph = &state->step_graph;
    uint64_t signature = signature_of(plan, feeds);
    if (!graph->is_captured || graph->signature != signature) {
        osc_graph_close(state, graph);
        graph->signature = signature;
        OSC_TRY(osc_graph_take_id(state, graph, err));
        OSC_TRY(osc_bound_create(state, feeds->len, &graph->bound, err));
    }
    for (size_t i = 0; i < feeds->len; i++) {
        const osc_feed *feed = &feeds->at[i];
        if (plan->drives.at[i].kind != OSC_DRIVE_SHARED_CACHE)
            continue;
        *length = feed->shape.dims[OSC_SHARED_CACHE_AXIS];
        if (!graph->bound.buffers[i])
            OSC_TRY(osc_device_allocate(state, osc_input_place(state, feed->name), &feed->shape,
                                        &graph->bound.buffers[i], err));
    }
    return OSC_OK;
}
