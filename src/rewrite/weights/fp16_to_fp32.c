/* A CPU computes most float16 operators in float32, and casts at every border. Here each node works
 * on float32 copies of its tensors. Weights stay as they are in the file, behind a Cast that ORT
 * folds, and so do the types of each graph's inputs and outputs. */
#include "rewrite/match/emit.h"
#include "rewrite/match/query.h"

static bool is_half(const osc_rewrite_context *c, uint32_t value)
{
    return osc_known(c, value)->type == OSC_FLOAT16;
}

/* The inputs, and then the outputs. */
static uint32_t tensor_at(const osc_node *node, uint32_t position)
{
    return position < node->input_count ? node->inputs[position]
                                        : node->outputs[position - node->input_count];
}

/* Whether the types of its results follow from those of its inputs, which are all tensors. */
static bool can_widen(const osc_rewrite_context *c, const osc_node *node)
{
    for (uint32_t i = 0; i < node->attribute_count; i++)
        if (node->attributes[i].weight != OSC_NONE ||
            osc_mentions(node->attributes[i].name, "dtype"))
            return false;
    bool has_half = false;
    for (uint32_t i = 0; i < node->input_count + node->output_count; i++) {
        uint32_t value = tensor_at(node, i);
        if (value != OSC_NONE && osc_known(c, value)->type == OSC_UNDEFINED)
            return false;
        has_half |= is_half(c, value);
    }
    return has_half && osc_node_has_trait(node, OSC_OP_IS_PURE) &&
           !osc_node_is(node, "Constant BitCast") && !osc_same(node->domain, OSC_OPS_DOMAIN);
}

/* The Cast goes into the value's own graph, where every user of the value can see it. */
static uint32_t widened(osc_rewrite_context *c, uint32_t *wide, uint32_t value)
{
    uint32_t graph = c->graph;
    c->graph = c->model->values.at[value].graph;
    if (wide[value] == OSC_NONE)
        wide[value] = osc_emit_cast(c, value, OSC_FLOAT32);
    c->graph = graph;
    return wide[value];
}

static void widen(osc_rewrite_context *c, const osc_node *node, uint32_t *wide)
{
    osc_begin_match(c, node->graph, node);
    for (uint32_t i = 0; i < node->input_count; i++)
        if (is_half(c, node->inputs[i]))
            widened(c, wide, node->inputs[i]);
    osc_emit_copy(c, node);
    const osc_node *copy = c->latest;
    for (uint32_t i = 0; i < node->input_count; i++)
        if (is_half(c, node->inputs[i]))
            osc_set_input(c, i, wide[node->inputs[i]]);
    if (osc_node_is(node, "Cast") && is_half(c, osc_node_output(node, 0)))
        osc_set_int(c, "to", OSC_FLOAT32);
    for (uint32_t o = 0; copy && o < node->output_count; o++) {
        uint32_t old = node->outputs[o], result = osc_node_output(copy, o);
        if (is_half(c, old))
            result = osc_emit_cast(c, wide[old] = result, OSC_FLOAT16);
        osc_replace(c, old, result);
    }
}

static void widen_graph(osc_rewrite_context *c, uint32_t id, uint32_t *wide)
{
    osc_graph graph = c->model->graphs.at[id];
    for (uint32_t n = graph.first_node; n < graph.first_node + graph.node_count; n++) {
        const osc_node *node = &c->model->nodes.at[n];
        for (uint32_t i = 0; i < node->attribute_count; i++)
            if (node->attributes[i].graph != OSC_NONE)
                widen_graph(c, node->attributes[i].graph, wide);
        if (can_widen(c, node))
            widen(c, node, wide);
    }
}

static void rewrite_model(osc_rewrite_context *c)
{
    uint32_t *wide = osc_arena_links(c->arena, c->model->values.len);
    if (wide)
        widen_graph(c, OSC_MAIN_GRAPH, wide);
}

const osc_rewrite osc_rewrite_fp16_to_fp32 = {
    .name = "fp16-to-fp32",
    .family = OSC_FAMILY_WEIGHTS_TYPES,
    .summary =
        "Computes a float16 model in float32, and keeps the types of its inputs and outputs.",
    .changes = "it rounds differently, and doubles the weights in memory",
    .least_opset = 10,
    .cpu_only = true,
    .rewrite_model = rewrite_model,
};
