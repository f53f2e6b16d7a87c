/* A weight that is also a graph input may be replaced in any run, so ORT cannot fold or prepack it.
 * An input with a default looks the same in the file. The two are told apart by their use: only
 * what is nothing but a layer's parameter comes off the list. */
#include "model/graph/edit.h"
#include "rewrite/match/query.h"

enum { MOST_CONVERSIONS = 4 };

/* The operators whose inputs after the first are all parameters. */
#define LAYERS                                                                                  \
    "Conv ConvTranspose ConvInteger QLinearConv Gemm MatMul MatMulInteger QLinearMatMul PRelu " \
    "BatchNormalization InstanceNormalization GroupNormalization LayerNormalization "           \
    "RMSNormalization SimplifiedLayerNormalization QuantizeLinear DequantizeLinear "            \
    "com.microsoft:MatMulNBits"

/* What may lie between a stored weight and its layer. */
#define CONVERSIONS "Identity Cast Transpose Reshape Unsqueeze DequantizeLinear QuantizeLinear"

/* One number for each channel of what a layer with weights made, or of a spelled-out norm. */
static bool is_bias_or_gain(const osc_rewrite_context *c, const osc_node *node, uint32_t position)
{
    uint32_t value = node->inputs[position];
    const osc_node *before = osc_value_producer(c->model, osc_node_input(node, !position));
    if (osc_rank_of(c, value) != 1 || osc_fixed_dim_of(c, value, 0) < 2)
        return false;
    if (osc_node_is(node, "Mul"))
        return osc_node_is(before, "Div") &&
               osc_node_is(osc_value_producer(c->model, osc_node_input(before, 1)), "Sqrt");
    return osc_node_is(node, "Add") && osc_node_is(before, "MatMul Mul") &&
           osc_value_stored_weight(c->model, osc_node_input(before, 1));
}

static bool is_only_parameter(const osc_rewrite_context *c, uint32_t id, int depth);

static bool is_parameter_of(const osc_rewrite_context *c, const osc_node *node, uint32_t position,
                            int depth)
{
    enum { LAST_RECURRENT_WEIGHT = 3 };
    if (position > 0 && osc_node_is(node, LAYERS))
        return true;
    if (osc_node_is(node, "LSTM GRU RNN"))
        return position > 0 && position <= LAST_RECURRENT_WEIGHT;
    if (osc_node_is(node, "Gather"))
        return position == 0 && osc_rank_of(c, node->inputs[0]) == 2 &&
               !osc_value_weight(c->model, osc_node_input(node, 1));
    if (osc_node_is(node, CONVERSIONS))
        return position == 0 && depth < MOST_CONVERSIONS &&
               is_only_parameter(c, osc_node_output(node, 0), depth + 1);
    return is_bias_or_gain(c, node, position);
}

static bool is_only_parameter(const osc_rewrite_context *c, uint32_t id, int depth)
{
    const osc_value *value = id == OSC_NONE ? NULL : &c->model->values.at[id];
    for (uint32_t i = 0; value && i < value->consumer_count; i++) {
        const osc_node *node = &c->model->nodes.at[value->consumers[i]];
        for (uint32_t position = 0; position < node->input_count; position++)
            if (node->inputs[position] == id && !is_parameter_of(c, node, position, depth))
                return false;
    }
    return value && value->consumer_count && !value->is_output;
}

/* An input with a free size is meant to be fed, as an adapter's matrices are. */
static bool has_fixed_sizes(const osc_rewrite_context *c, uint32_t value)
{
    for (int64_t axis = 0; axis < osc_rank_of(c, value); axis++)
        if (osc_fixed_dim_of(c, value, axis) < 1)
            return false;
    return true;
}

static bool is_matrix_of_layer(const osc_rewrite_context *c, uint32_t value)
{
    return osc_value_weight(c->model, value) && osc_rank_of(c, value) > 1 &&
           has_fixed_sizes(c, value) && is_only_parameter(c, value, 0);
}

/* An exporter lists all weights or none. Beside weights that are not listed, or with no weight at
 * all, a listed vector is more likely a setting. */
static bool lists_all_weights(const osc_rewrite_context *c)
{
    bool lists_some = false;
    for (uint32_t v = 0; v < c->model->values.len; v++) {
        const osc_value *value = &c->model->values.at[v];
        if (value->is_dead || value->producer != OSC_NONE || !is_matrix_of_layer(c, v))
            continue;
        if (!value->is_input)
            return false;
        lists_some = true;
    }
    return lists_some;
}

static void rewrite_model(osc_rewrite_context *c)
{
    osc_intern fed = {.arena = c->arena};
    for (size_t i = 0; i < c->use->fed_inputs.len; i++)
        osc_intern_add(&fed, osc_str_of(c->use->fed_inputs.at[i]));
    int64_t least_rank = lists_all_weights(c) ? 1 : 2;
    osc_ids inputs = c->model->graphs.at[OSC_MAIN_GRAPH].inputs;
    for (size_t i = 0; i < inputs.len; i++) {
        uint32_t value = inputs.at[i];
        const osc_weight *weight = osc_value_weight(c->model, value);
        if (!weight || weight->shape.rank < least_rank || !has_fixed_sizes(c, value) ||
            !is_only_parameter(c, value, 0) ||
            osc_intern_find(&fed, osc_str_of(c->model->values.at[value].name)) != OSC_NONE)
            continue;
        c->matches++;
        if (!c->is_trial)
            osc_model_unlist_weight(c->model, value);
    }
}

const osc_rewrite osc_rewrite_listed_weights = {
    .name = "listed-weights",
    .family = OSC_FAMILY_WEIGHTS_TYPES,
    .summary = "Takes weights off the list of inputs, so that they can be folded and prepacked.",
    .note = "The weights that were listed as inputs can no longer be fed.",
    .rewrite_model = rewrite_model,
};
