/* ORT computes ConvTranspose as a product and a slow scatter. With a stride s, each of the s phases
 * of the output is an ordinary convolution of the input with every s-th tap:
 *
 *     y[i s + phase] = sum over j of x[i - j] W[phase + j s]
 *
 * So one Conv makes all phases as channels, and they are then interleaved. With the channels last,
 * that moves nothing along the last axis. */
#include "rewrite/convolution/conv.h"

#include "rewrite/match/emit.h"
#include "rewrite/match/flow.h"

/* A stride that is longer than the filter would add many channels of zeros. */
static bool is_plain(const osc_rewrite_context *c, const osc_conv *conv)
{
    bool fits = conv->window.group == 1 && !osc_node_attribute(c->anchor, "output_shape");
    for (size_t axis = 0; axis < conv->window.axes; axis++) {
        int64_t extra = osc_node_int_at(c->anchor, "output_padding", axis, 0);
        fits &= conv->window.dilations[axis] == 1 &&
                conv->window.strides[axis] <= conv->window.taps[axis] && extra >= 0 &&
                extra < conv->window.strides[axis];
    }
    return fits;
}

static int64_t taps_of_phase(const osc_conv_window *w, size_t axis)
{
    return (w->taps[axis] - 1) / w->strides[axis] + 1;
}

/* The new channels are [phase along each axis, column]. */
static float phase_weight(const void *recipe, const int64_t *index)
{
    const osc_conv *conv = recipe;
    const osc_conv_window *w = &conv->window;
    int64_t at = index[1] * conv->columns + index[0] % conv->columns,
            phases = index[0] / conv->columns;
    for (size_t axis = 0; axis < w->axes; axis++) {
        int64_t phase = axis + 1 < w->axes ? phases / w->strides[1] : phases % w->strides[axis];
        int64_t tap = phase + (taps_of_phase(w, axis) - 1 - index[2 + axis]) * w->strides[axis];
        if (tap >= w->taps[axis])
            return 0;
        at = at * w->taps[axis] + tap;
    }
    return osc_float_at(&conv->weights, at);
}

static float phase_bias(const void *recipe, const int64_t *index)
{
    const osc_conv *conv = recipe;
    return osc_float_at(&conv->bias, *index % conv->columns);
}

/* Pads one end of an axis so that as little as can be of its `surplus` is left to cut off, and
 * gives that. */
static int64_t pad_end(int64_t surplus, int64_t stride, int64_t taps, int64_t *pad)
{
    int64_t steps = surplus < 0 ? -1 : OSC_MIN(surplus / stride, taps - 1);
    *pad = taps - 1 - steps;
    return surplus - steps * stride;
}

/* A -1 among the new sizes would fail on an empty batch. ORT puts one into a Concat that has a
 * single computed size, unless zeros are allowed. */
static uint32_t emit_interleaved(osc_rewrite_context *c, const osc_conv *conv, uint32_t y)
{
    const int64_t *strides = conv->window.strides;
    size_t axes = conv->window.axes;
    uint32_t sizes = osc_emit_slice(c, OSC_EMIT(c, "Shape", y), 0, 0, -1);
    sizes = OSC_EMIT(c, "Mul", sizes,
                     osc_emit_ints(c, (int64_t[]){1, strides[0], strides[1]}, axes + 1));
    if (axes == 2) {
        y = OSC_EMIT(c, "Reshape", y, OSC_INTS(c, 0, 0, 0, strides[0], strides[1] * conv->columns));
        y = osc_emit_transpose(c, y, (int64_t[]){0, 1, 3, 2, 4}, 5);
    }
    y = OSC_EMIT(c, "Reshape", y, OSC_CONCAT(c, 0, sizes, OSC_INTS(c, conv->columns)));
    if (c->model->opset >= 14)
        osc_set_int(c, "allowzero", 1);
    return y;
}

static uint32_t emit_as_conv(osc_rewrite_context *c, const osc_conv *conv)
{
    const osc_conv_window *old = &conv->window;
    osc_conv_window window = {
        .axes = old->axes, .strides = {1, 1}, .dilations = {1, 1}, .group = 1};
    int64_t dims[4] = {conv->columns, conv->channels}, cut_before[2] = {0}, cut_after[2] = {0},
            rank = (int64_t)old->axes + 2;
    for (size_t axis = 0; axis < old->axes; axis++) {
        int64_t stride = old->strides[axis], taps = dims[2 + axis] = taps_of_phase(old, axis);
        int64_t surplus = taps * stride - old->taps[axis] + old->pads[old->axes + axis] -
                          osc_node_int_at(c->anchor, "output_padding", axis, 0);
        dims[0] *= stride;
        cut_before[axis] = pad_end(old->pads[axis], stride, taps, &window.pads[axis]);
        cut_after[axis] = pad_end(surplus, stride, taps, &window.pads[old->axes + axis]);
    }
    uint32_t weights = osc_emit_floats(c, dims, (uint32_t)rank, phase_weight, OSC_KEY(*conv));
    uint32_t y = OSC_EMIT(c, "Conv", conv->x, weights,
                          osc_emit_floats(c, dims, 1, phase_bias, OSC_KEY(*conv)));
    osc_stand_for(c, c->anchor);
    osc_set_window(c, &window);
    y = emit_interleaved(c, conv, osc_emit_channels_to_end(c, y, rank));
    for (size_t axis = 0; axis < old->axes; axis++)
        if (cut_before[axis] || cut_after[axis])
            y = osc_emit_slice(c, y, 1 + (int64_t)axis, cut_before[axis],
                               cut_after[axis] ? -cut_after[axis] : INT64_MAX);
    return osc_emit_channels_to_front(c, y, rank);
}

static void rewrite_model(osc_rewrite_context *c)
{
    OSC_EACH_ANCHOR (c, node) {
        osc_conv conv;
        if (!osc_conv_at(c, "ConvTranspose", &conv))
            continue;
        if (!is_plain(c, &conv))
            osc_decline(
                c,
                "it has groups, a dilation, an output shape, or a stride longer than its filter");
        else if (osc_may_round(c, conv.y))
            osc_replace(c, conv.y, emit_as_conv(c, &conv));
    }
}

const osc_rewrite osc_rewrite_conv_transpose = {
    .name = "conv-transpose",
    .family = OSC_FAMILY_CONVOLUTIONS,
    .summary = "Computes ConvTranspose as an ordinary Conv whose channels are then interleaved.",
    .least_opset = 10,
    .cpu_only = true,
    .rounds_differently = true,
    .rewrite_model = rewrite_model,
};
