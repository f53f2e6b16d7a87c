/* Stock operators and our own alike. */
#include "rewrite/rows/row_wise.h"

#include "rewrite/match/emit.h"
#include "rewrite/match/query.h"

bool osc_is_layer(const osc_rewrite_context *c, const osc_node *node)
{
    if (osc_node_is(node, "com.microsoft:MatMulNBits"))
        return node->input_count <= 4;
    return osc_node_is_ours(node, "Linear NarrowMatMul QuantizedLinear") ||
           (osc_node_is(node, "MatMul") && osc_rank_of(c, osc_node_input(node, 1)) == 2);
}

/* Whether it works along the last axis of its first input, and keeps that axis. */
static bool runs_along_rows(const osc_rewrite_context *c, const osc_node *node)
{
    uint32_t x = osc_node_input(node, 0);
    int64_t last = osc_axis_of(c, x, -1);
    bool is_softmax = osc_node_is(node, "Softmax LogSoftmax");
    if (last < 0)
        return false;
    if (is_softmax ||
        osc_node_is(node, "LayerNormalization SimplifiedLayerNormalization RMSNormalization"))
        return osc_axis_of(
                   c, x, osc_node_int(node, "axis", is_softmax && c->model->opset < 13 ? 1 : -1)) ==
               last;
    if (osc_node_is(node, "ReduceMean ReduceSum ReduceL2 ReduceMax"))
        return osc_node_int(node, "keepdims", 1) && osc_reduced_axes(c, node) == 1U << last;
    return osc_node_is_ours(node, "LayerNorm FirstHalfGated SecondHalfGated");
}

osc_row_role osc_row_role_of(const osc_rewrite_context *c, const osc_node *node, uint32_t input,
                             int64_t axis)
{
    enum { KEYS = 1, VALUES = 2 };
    uint32_t value = node->inputs[input];
    bool attends = osc_node_is_ours(node, "Attention TokenAttention");
    if (value == OSC_NONE || (osc_is_layer(c, node) && input > 0) ||
        (attends && (input == KEYS || input == VALUES)))
        return OSC_ROWS_SHARE_IT;
    bool is_known = osc_is_layer(c, node) || osc_is_elementwise(node) || runs_along_rows(c, node) ||
                    osc_node_is(node, "Cast Identity com.microsoft:BiasGelu") ||
                    (attends && axis == -2);
    osc_size rows = osc_dim_of(c, node->outputs[0], axis);
    if (!is_known || osc_rank_of(c, value) < 0 || rows == OSC_NO_SIZE)
        return OSC_ROWS_UNKNOWN;
    if (osc_dim_of(c, value, axis) == rows)
        return OSC_ROWS_OWN_A_PART;
    return osc_rank_of(c, value) < -axis || osc_fixed_dim_of(c, value, axis) == 1
               ? OSC_ROWS_SHARE_IT
               : OSC_ROWS_UNKNOWN;
}

bool osc_is_row_wise(const osc_rewrite_context *c, const osc_node *node, int64_t axis)
{
    enum { MOST_INPUTS = 64 };
    bool has_rows = false;
    if (node && node->input_count > MOST_INPUTS)
        return false;
    for (uint32_t i = 0; node && osc_node_output(node, 0) != OSC_NONE && i < node->input_count;
         i++) {
        osc_row_role role = osc_row_role_of(c, node, i, axis);
        if (role == OSC_ROWS_UNKNOWN)
            return false;
        has_rows |= role == OSC_ROWS_OWN_A_PART;
    }
    return has_rows;
}

/* Nothing else tells ONNX's checker the type of what one of our operators makes. */
const osc_node *osc_emit_for_other_rows(osc_rewrite_context *c, const osc_node *node,
                                        const uint32_t *inputs)
{
    osc_emit_copy_with(c, node, inputs);
    for (uint32_t o = 0; osc_same(node->domain, OSC_OPS_DOMAIN) && o < node->output_count; o++) {
        const osc_inferred *known = osc_known(c, node->outputs[o]);
        int64_t dims[OSC_MOST_INFERRED_RANK];
        for (uint32_t axis = 0; axis < known->rank; axis++)
            dims[axis] = axis + 1 < known->rank ? -1 : osc_fixed_dim_of(c, node->outputs[o], -1);
        osc_shape shape = {.type = known->type, .rank = known->rank, .dims = dims};
        if (known->type)
            osc_declare(c, osc_latest_output(c, o), OSC_AS_INNER, &shape, known->has_rank);
    }
    return c->latest;
}
