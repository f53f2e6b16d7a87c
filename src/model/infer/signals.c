/* Fourier transforms, and the windows and filters that go with them. */
#include "model/infer/operators.h"

static osc_size bin_count(const osc_rule_context *c, osc_size length, bool is_one_sided)
{
    if (!is_one_sided)
        return length;
    return osc_size_divide(c->sizes, osc_size_affine(c->sizes, length, 1, 2),
                           osc_size_of(c->sizes, 2));
}

void osc_infer_dft(const osc_rule_context *c)
{
    bool is_one_sided = osc_node_int(c->node, "onesided", 0) != 0;
    int64_t axis = osc_node_int(c->node, "axis", c->model->opset < 20 ? 1 : -2);
    bool has_axis =
        !osc_has_input(c, 2) || osc_size_is_fixed(c->sizes, osc_scalar_input(c, 2).size, &axis);
    osc_dim_list dims = osc_input_dims(c, 0);
    if (dims.rank < 3)
        return;
    if (!has_axis || (is_one_sided && osc_node_int(c->node, "inverse", 0))) {
        osc_give_dims(c, 0, osc_unknown_dims(c, dims.rank));
        return;
    }
    osc_size length =
        osc_has_input(c, 1) ? osc_scalar_input(c, 1).size : osc_dim(c, osc_input(c, 0), axis);
    dims = osc_dims_with(dims, axis, bin_count(c, length, is_one_sided));
    osc_give_dims(c, 0, osc_dims_with(dims, -1, osc_size_of(c->sizes, 2)));
}

void osc_infer_stft(const osc_rule_context *c)
{
    const osc_inferred *signal = osc_input(c, 0);
    osc_size frame =
        osc_has_input(c, 2) ? osc_dim(c, osc_input(c, 2), 0) : osc_scalar_input(c, 3).size;
    osc_size batch = osc_dim(c, signal, 0), step = osc_scalar_input(c, 1).size;
    osc_size travel = osc_size_subtract(c->sizes, osc_dim(c, signal, 1), frame);
    /* ONNX Runtime divides in float32. */
    osc_size frames = osc_type_holds(c, OSC_FLOAT32, travel)
                          ? osc_size_affine(c->sizes, osc_size_divide(c->sizes, travel, step), 1, 1)
                          : osc_unknown_size(c);
    osc_size bins = bin_count(c, frame, osc_node_int(c->node, "onesided", 1) != 0);
    osc_size parts = osc_size_of(c->sizes, 2);
    osc_give_dims(c, 0, OSC_DIMS(batch, frames, bins, parts));
}

void osc_infer_window_function(const osc_rule_context *c)
{
    osc_size length = osc_scalar_input(c, 0).size;
    osc_give_type(c, 0, osc_type_attribute(c, "output_datatype", OSC_FLOAT32));
    osc_give_dims(c, 0, OSC_DIMS(length));
}

void osc_infer_mel_weights(const osc_rule_context *c)
{
    osc_size bins = bin_count(c, osc_scalar_input(c, 1).size, true);
    osc_size bands = osc_scalar_input(c, 0).size;
    osc_give_type(c, 0, osc_type_attribute(c, "output_datatype", OSC_FLOAT32));
    osc_give_dims(c, 0, OSC_DIMS(bins, bands));
}
