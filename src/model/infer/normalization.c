/* Normalizations that have outputs besides the normalized tensor. */
#include "model/infer/operators.h"

void osc_infer_layer_normalization(const osc_rule_context *c)
{
    osc_dim_list statistics = osc_input_dims(c, 0);
    uint32_t first = 0;
    if (!osc_resolve_axis(osc_node_int(c->node, "axis", -1), statistics.rank, &first))
        statistics = (osc_dim_list){0};
    for (uint32_t axis = first; axis < statistics.rank; axis++)
        statistics.at[axis] = OSC_SIZE_ONE;
    osc_infer_same_shape(c);
    for (uint32_t output = 1; output <= 2; output++) {
        osc_give_type(c, output, osc_type_attribute(c, "stash_type", OSC_FLOAT32));
        osc_give_dims(c, output, statistics);
    }
}

void osc_infer_batch_normalization(const osc_rule_context *c)
{
    osc_infer_same_shape(c);
    for (uint32_t output = 1; output < c->node->output_count; output++) {
        osc_give_type(c, output, osc_input(c, 3)->type);
        osc_give_dims(c, output, osc_input_dims(c, 3));
    }
}

void osc_infer_skip_normalization(const osc_rule_context *c)
{
    osc_infer_same_shape(c);
    osc_give_dims(c, 3, osc_input_dims(c, 0));
}

void osc_infer_embedding_normalization(const osc_rule_context *c)
{
    osc_size batch = osc_dim(c, osc_input(c, 0), 0), length = osc_dim(c, osc_input(c, 0), 1);
    osc_size hidden = osc_dim(c, osc_input(c, 2), 1);
    osc_give_dims(c, 0, OSC_DIMS(batch, length, hidden));
    osc_give_dims(c, 1, OSC_DIMS(batch));
    osc_give_dims(c, 2, OSC_DIMS(batch, length, hidden));
}

/* Its operands follow the scale and the shift. */
void osc_infer_our_layer_norm(const osc_rule_context *c)
{
    osc_dim_list dims = osc_input_dims(c, 2);
    for (uint32_t i = 3; i < c->node->input_count; i++)
        dims = osc_dims_broadcast(c, dims, osc_input_dims(c, i));
    osc_give_dims(c, 0, dims);
    osc_give_dims(c, 1, dims);
}

void osc_infer_channel_moments(const osc_rule_context *c)
{
    osc_dim_list dims = osc_input_dims(c, 0);
    for (uint32_t axis = 1; axis + 1 < dims.rank; axis++)
        dims.at[axis] = OSC_SIZE_ONE;
    osc_give_dims(c, 0, dims);
    osc_give_dims(c, 1, dims);
}
