/* The rewrites that cut what a process costs once: its load and its memory. None adds a node. The
 * driver normalizes for the first, and whoever saves the model carries out the others. */
#include "rewrite/match/rewrite.h"

/* Less than this cannot show in a process's load or memory. */
enum { LEAST_MAPPED_BYTES = 1 << 20, LEAST_MAPPED_WEIGHT_BYTES = 1024 };

static void count_dropped_nodes(osc_rewrite_context *c)
{
    c->matches = c->normalized_away;
}

static void count_inline_weights(osc_rewrite_context *c)
{
    size_t count = 0;
    double total_bytes = 0;
    for (uint32_t v = 0; v < c->model->values.len; v++) {
        const osc_weight *weight =
            c->model->values.at[v].is_dead ? NULL : osc_value_weight(c->model, v);
        double bytes = weight && (weight->raw.len || weight->compute) && !weight->file
                           ? osc_shape_bytes(&weight->shape)
                           : 0;
        count += bytes >= LEAST_MAPPED_WEIGHT_BYTES;
        total_bytes += bytes;
    }
    c->matches = total_bytes >= LEAST_MAPPED_BYTES ? count : 0;
}

static void match_whole_model(osc_rewrite_context *c)
{
    OSC_EACH_ANCHOR (c, node) {
        if (osc_same(node->domain, OSC_OPS_DOMAIN)) {
            osc_decline(
                c, "it has an operator of ours, whose standard body ONNX Runtime would not save");
            return;
        }
    }
    c->matches = 1;
}

const osc_rewrite osc_rewrite_fewer_nodes = {
    .name = "fewer-nodes",
    .summary = "Folds constants and shape arithmetic, and merges equal nodes and weights.",
    .family = OSC_FAMILY_LOADING,
    .rewrite_model = count_dropped_nodes,
};

const osc_rewrite osc_rewrite_map_weights = {
    .name = "map-weights",
    .summary = "Moves the weights to external data, which ONNX Runtime maps and does not copy.",
    .family = OSC_FAMILY_LOADING,
    .storage = OSC_STORED_MAPPED,
    .rewrite_model = count_inline_weights,
};

const osc_rewrite osc_rewrite_preoptimize = {
    .name = "preoptimize",
    .summary = "Saves the graph as ONNX Runtime has optimized it.",
    .family = OSC_FAMILY_LOADING,
    .least_release = "1.17", /* the first that saves it with external data */
    .storage = OSC_STORED_OPTIMIZED,
    .rewrite_model = match_whole_model,
};

const osc_rewrite osc_rewrite_prepack = {
    .name = "prepack",
    .summary = "Saves that graph with its weights prepacked too, so that those copies are mapped.",
    .family = OSC_FAMILY_LOADING,
    .least_release = "1.21",
    .cpu_only = true,
    .storage = OSC_STORED_PREPACKED,
    .rewrite_model = match_whole_model,
};
