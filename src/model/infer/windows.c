/* Convolutions and pooling: operators that slide a window over the spatial axes. */
#include "model/infer/operators.h"

/* The window along one spatial axis. */
typedef struct {
    int64_t stride, dilation, pad_before, pad_after;
    int64_t extent; /* from its first element to its last, with both */
    bool pads_to_same;
} window;

static bool is_modest(int64_t number, int64_t least)
{
    return number >= least && number <= INT32_MAX;
}

/* The weights, which are optional, have their taps from axis `first_taps` on. */
static bool read_window(const osc_rule_context *c, const osc_inferred *weights, uint32_t first_taps,
                        uint32_t axis, uint32_t axis_count, window *out)
{
    int64_t kernel = osc_node_int_at(c->node, "kernel_shape", axis, -1);
    if (kernel < 0 && weights)
        osc_size_is_fixed(c->sizes, osc_dim(c, weights, first_taps + axis), &kernel);
    *out = (window){
        .stride = osc_node_int_at(c->node, "strides", axis, 1),
        .dilation = osc_node_int_at(c->node, "dilations", axis, 1),
        .pad_before = osc_node_int_at(c->node, "pads", axis, 0),
        .pad_after = osc_node_int_at(c->node, "pads", axis_count + axis, 0),
        .pads_to_same = osc_node_text_is(c->node, "auto_pad", "NOTSET", "SAME_UPPER SAME_LOWER"),
    };
    if (!is_modest(kernel, 1) || !is_modest(out->stride, 1) || !is_modest(out->dilation, 1) ||
        !is_modest(out->pad_before, 0) || !is_modest(out->pad_after, 0))
        return false;
    out->extent = (kernel - 1) * out->dilation + 1;
    bool pads_twice = (out->pad_before || out->pad_after) &&
                      !osc_node_text_is(c->node, "auto_pad", "NOTSET", "NOTSET");
    return is_modest(out->extent, 1) && !pads_twice;
}

/* How far the window can move. It is negative if the window does not fit. */
static osc_size travel(const osc_rule_context *c, osc_size dim, const window *w)
{
    return osc_size_affine(c->sizes, dim, 1,
                           w->pads_to_same ? -1 : w->pad_before + w->pad_after - w->extent);
}

static osc_size positions(const osc_rule_context *c, osc_size distance, int64_t stride)
{
    return osc_size_divide(c->sizes, osc_size_affine(c->sizes, distance, 1, stride),
                           osc_size_of(c->sizes, stride));
}

typedef osc_size axis_rule(const osc_rule_context *c, osc_size dim, const window *w, uint32_t axis);

static osc_dim_list slide(const osc_rule_context *c, const osc_inferred *weights, osc_size channels,
                          axis_rule *rule)
{
    const osc_inferred *input = osc_input(c, 0);
    uint32_t rank = input->has_rank || !weights ? input->rank : weights->rank;
    if (rank < 3 || osc_node_int(c->node, "channels_last", 0))
        return (osc_dim_list){0};
    osc_size batch = osc_dim(c, input, 0);
    osc_dim_list dims = OSC_DIMS(batch, channels);
    for (uint32_t axis = 0; axis + 2 < rank; axis++) {
        window w;
        osc_dims_push(&dims, read_window(c, weights, 2, axis, rank - 2, &w)
                                 ? rule(c, osc_dim(c, input, axis + 2), &w, axis)
                                 : osc_unknown_size(c));
    }
    return dims;
}

/* A convolution whose window does not fit fails. */
static osc_size convolved(const osc_rule_context *c, osc_size dim, const window *w, uint32_t axis)
{
    (void)axis;
    return positions(c, travel(c, dim, w), w->stride);
}

static void infer_conv(const osc_rule_context *c, const osc_inferred *weights)
{
    osc_give_dims(c, 0, slide(c, weights, osc_dim(c, weights, 0), convolved));
}

void osc_infer_conv(const osc_rule_context *c)
{
    infer_conv(c, osc_input(c, 1));
}

void osc_infer_quantized_conv(const osc_rule_context *c)
{
    infer_conv(c, osc_input(c, 3));
}

/* Besides the taps, the panels have `other_axes`. The third input has one value for each column. */
static void infer_our_conv(const osc_rule_context *c, uint32_t other_axes)
{
    const osc_inferred *input = osc_input(c, 0), *panels = osc_input(c, 1);
    if (panels->rank <= other_axes)
        return;
    osc_size batch = osc_dim(c, input, 0);
    osc_dim_list dims = OSC_DIMS(batch);
    for (uint32_t axis = 0; axis + other_axes < panels->rank; axis++) {
        window w;
        osc_dims_push(&dims, read_window(c, panels, 1, axis, panels->rank - other_axes, &w)
                                 ? convolved(c, osc_dim(c, input, axis + 1), &w, axis)
                                 : osc_unknown_size(c));
    }
    osc_dims_push(&dims, osc_dim(c, osc_input(c, 2), 0));
    osc_give_dims(c, 0, dims);
}

void osc_infer_channels_last_conv(const osc_rule_context *c)
{
    infer_our_conv(c, 3);
}

void osc_infer_our_quantized_conv(const osc_rule_context *c)
{
    infer_our_conv(c, 4);
}

static osc_size transposed_size(const osc_rule_context *c, osc_size dim, const window *w,
                                uint32_t axis)
{
    const osc_attribute *shape = osc_node_attribute(c->node, "output_shape");
    int64_t extra = osc_node_int_at(c->node, "output_padding", axis, 0);
    if (shape && shape->ints.len) {
        bool is_spatial = shape->ints.len + 2 == osc_input(c, 0)->rank && shape->ints.at[axis] > 0;
        return is_spatial ? osc_size_of(c->sizes, shape->ints.at[axis]) : osc_unknown_size(c);
    }
    if (!is_modest(extra, 0) || (w->pads_to_same && (extra || w->extent < w->stride)))
        return osc_unknown_size(c);
    int64_t overhang = w->extent + extra - w->stride - w->pad_before - w->pad_after;
    return osc_size_affine(c->sizes, dim, w->stride, w->pads_to_same ? 0 : overhang);
}

void osc_infer_conv_transpose(const osc_rule_context *c)
{
    const osc_inferred *weights = osc_input(c, 1);
    osc_size channels =
        osc_size_affine(c->sizes, osc_dim(c, weights, 1), osc_node_int(c->node, "group", 1), 0);
    osc_give_dims(c, 0, slide(c, weights, channels, transposed_size));
}

/* Releases of ONNX Runtime disagree on a window that does not fit, on automatic padding with
 * dilations, and on whether `ceil_mode` keeps a last window that starts past the input. */
static osc_size pooled(const osc_rule_context *c, osc_size dim, const window *w, uint32_t axis)
{
    (void)axis;
    osc_size distance = travel(c, dim, w);
    int64_t fixed;
    bool fits = osc_size_at_least(c->sizes, distance, 0) ||
                (c->assumes_declared && !osc_size_is_fixed(c->sizes, distance, &fixed));
    if ((!fits && w->stride > 1) || (w->pads_to_same && w->dilation > 1))
        return osc_unknown_size(c);
    if (!osc_node_int(c->node, "ceil_mode", 0))
        return positions(c, distance, w->stride);
    osc_size count = positions(c, osc_size_affine(c->sizes, distance, 1, w->stride - 1), w->stride);
    osc_size last_start = osc_size_affine(c->sizes, count, w->stride, -w->stride - w->pad_before);
    bool starts_inside =
        osc_size_at_least(c->sizes, osc_size_subtract(c->sizes, dim, last_start), 1);
    return starts_inside && !w->pads_to_same ? count : osc_unknown_size(c);
}

void osc_infer_pool(const osc_rule_context *c)
{
    osc_dim_list dims = slide(c, NULL, osc_dim(c, osc_input(c, 0), 1), pooled);
    osc_give_dims(c, 0, dims);
    osc_give_dims(c, 1, dims);
}

void osc_infer_global_pool(const osc_rule_context *c)
{
    osc_dim_list dims = osc_input_dims(c, 0);
    uint32_t shift = osc_node_int(c->node, "channels_last", 0) != 0;
    for (uint32_t axis = 2; axis < dims.rank; axis++)
        dims.at[axis - shift] = OSC_SIZE_ONE;
    osc_give_dims(c, 0, dims);
}
