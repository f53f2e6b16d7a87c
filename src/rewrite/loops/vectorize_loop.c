/* A Loop that takes the rows of tensors one by one, and carries nothing between iterations, becomes
 * its own body on the whole tensors. The iteration is then the first axis of each value. */
#include "model/onnx/weights.h"
#include "rewrite/match/emit.h"
#include "rewrite/match/flow.h"
#include "rewrite/match/query.h"

typedef struct {
    osc_rewrite_context *c;
    uint32_t graph, iteration;
    osc_size iterations;
    uint32_t *stacked; /* for each value of a body: those of all iterations, or OSC_NONE */
} vectorizer;

static bool is_always_true(const osc_rewrite_context *c, uint32_t value, uint32_t unless_it_is)
{
    const osc_node *copy = osc_value_producer(c->model, value);
    return value == unless_it_is || osc_scalar(c, value) == 1 ||
           (osc_node_is(copy, "Identity") && osc_node_input(copy, 0) == unless_it_is);
}

/* A value that is the same in every iteration, as the outer graph can see it. Else OSC_NONE. */
static uint32_t emit_invariant(const vectorizer *v, uint32_t value)
{
    osc_model *model = v->c->model;
    const osc_weight *weight = osc_value_constant(model, value);
    osc_str elements;
    if (model->values.at[value].graph != v->graph)
        return value;
    if (!weight || !osc_dtype_is_plain(weight->shape.type) ||
        !osc_weight_data(model, weight, &elements))
        return OSC_NONE;
    osc_shape shape = weight->shape;
    return osc_emit_tensor(v->c, &shape, elements.at);
}

/* Whether an input may have the axis of iterations in front. */
static bool may_be_stacked(const osc_rewrite_context *c, const osc_node *node, uint32_t input)
{
    int64_t rank = osc_rank_of(c, node->inputs[input]);
    if (osc_node_is(node, "MatMul"))
        return input == 0 && rank >= 1 && osc_rank_of(c, osc_node_input(node, 1)) == 2;
    bool is_bound = osc_node_is(node, "Clip PRelu") && input > 0;
    return (osc_is_elementwise(node) || osc_node_is(node, "Cast Identity")) && !is_bound &&
           rank >= 0 && rank == osc_rank_of(c, node->outputs[0]);
}

/* Leaves the node's output without a stacked form if it has none. */
static void emit_stacked(const vectorizer *v, const osc_node *node)
{
    osc_rewrite_context *c = v->c;
    uint32_t out = osc_node_output(node, 0),
             *inputs = OSC_NEW(c->arena, uint32_t, node->input_count);
    if (out == OSC_NONE || !inputs || osc_node_input(node, 0) == OSC_NONE)
        return;
    if (osc_node_is(node, "Gather") && osc_node_input(node, 1) == v->iteration) {
        uint32_t whole = node->inputs[0];
        if (osc_axis_of(c, whole, osc_node_int(node, "axis", 0)) == 0 &&
            osc_dim_of(c, whole, 0) == v->iterations && osc_rank_of(c, v->iteration) == 0)
            v->stacked[out] = emit_invariant(v, whole);
        return;
    }
    bool has_stacked_input = false;
    for (uint32_t i = 0; i < node->input_count; i++) {
        uint32_t input = inputs[i] = node->inputs[i];
        if (input == OSC_NONE)
            continue;
        bool is_stacked =
            v->stacked[input] != OSC_NONE && c->model->values.at[input].graph == v->graph;
        inputs[i] = is_stacked ? v->stacked[input] : emit_invariant(v, input);
        if (inputs[i] == OSC_NONE || (is_stacked && !may_be_stacked(c, node, i)))
            return;
        has_stacked_input |= is_stacked;
    }
    if (has_stacked_input)
        v->stacked[out] = osc_emit_copy_with(c, node, inputs);
}

/* After no iteration at all, a Loop gives 0 for each size of a row that is not fixed. */
static bool can_be_output(const vectorizer *v, uint32_t row)
{
    const osc_rewrite_context *c = v->c;
    return row != OSC_NONE && v->stacked[row] != OSC_NONE &&
           c->model->values.at[row].graph == v->graph &&
           (osc_size_at_least(c->inference->sizes, v->iterations, 1) ||
            osc_number_of(c, osc_volume_of(c, row, 0, osc_rank_of(c, row)), 0) > 0);
}

static void rewrite_loop(vectorizer *v, const osc_node *loop)
{
    osc_rewrite_context *c = v->c;
    osc_graph body = c->model->graphs.at[v->graph];
    const osc_inferred *iterations = osc_known(c, loop->inputs[0]);
    if (body.inputs.len != 2 || body.outputs.len != loop->output_count + 1 ||
        iterations->count != 1 || !iterations->integers ||
        !is_always_true(c, loop->inputs[1], OSC_NONE) ||
        !is_always_true(c, body.outputs.at[0], body.inputs.at[1]))
        return;
    v->iteration = body.inputs.at[0];
    v->iterations = iterations->integers[0];
    bool is_whole = true;
    for (uint32_t n = 0; n < body.node_count; n++) {
        const osc_node *node = &c->model->nodes.at[body.first_node + n];
        is_whole &= osc_is_known_domain(node->domain);
        emit_stacked(v, node);
    }
    for (size_t o = 1; o < body.outputs.len; o++)
        is_whole &= can_be_output(v, body.outputs.at[o]);
    if (!is_whole)
        osc_decline(
            c, "its body does more than elementwise work and products on one row of its inputs");
    else if (osc_may_round(c, loop->outputs[0]))
        for (uint32_t o = 0; o < loop->output_count; o++)
            osc_replace(c, loop->outputs[o], v->stacked[body.outputs.at[1 + o]]);
}

static void rewrite_model(osc_rewrite_context *c)
{
    vectorizer v = {.c = c, .stacked = osc_arena_links(c->arena, c->model->values.len)};
    OSC_EACH_ANCHOR (c, node) {
        const osc_attribute *body =
            osc_node_is(node, "Loop") ? osc_node_attribute(node, "body") : NULL;
        if (v.stacked && body && (v.graph = body->graph) != OSC_NONE && node->input_count == 2)
            rewrite_loop(&v, node);
    }
}

const osc_rewrite osc_rewrite_vectorize_loop = {
    .name = "vectorize-loop",
    .family = OSC_FAMILY_SLOW_OPERATORS,
    .summary = "Runs the body of a Loop over rows once, on the whole tensor.",
    .least_opset = 11,
    .rounds_differently = true,
    .rewrite_model = rewrite_model,
};
