/* Attributes are checked here once, so that no rewrite overflows on those of an invalid node. */
#include "rewrite/convolution/conv.h"

#include "rewrite/match/emit.h"
#include "rewrite/match/flow.h"
#include "rewrite/match/query.h"

enum { LARGEST_ATTRIBUTE = 1 << 20 };

static bool read_list(const osc_node *node, const char *name, size_t count, int64_t least,
                      int64_t *out)
{
    const osc_attribute *list = osc_node_attribute(node, name);
    bool fits = !list || list->ints.len == count;
    for (size_t i = 0; fits && i < count; i++) {
        out[i] = list ? list->ints.at[i] : least;
        fits = out[i] >= least && out[i] <= LARGEST_ATTRIBUTE;
    }
    return fits;
}

static bool pad_to_same(const osc_rewrite_context *c, const osc_node *node, size_t axis,
                        osc_conv_window *w)
{
    int64_t size = osc_fixed_dim_of(c, node->inputs[0], 2 + (int64_t)axis),
            stride = w->strides[axis];
    if (osc_node_is(node, "ConvTranspose") || w->dilations[axis] > 1 || (size <= 0 && stride > 1))
        return false;
    int64_t total = w->taps[axis] - 1 - (stride > 1 ? (size - 1) % stride : 0);
    w->pads[axis] = (total + osc_node_text_is(node, "auto_pad", "", "SAME_LOWER")) / 2;
    w->pads[w->axes + axis] = total - w->pads[axis];
    return total >= 0;
}

bool osc_read_window(const osc_rewrite_context *c, const osc_node *node, osc_conv_window *w)
{
    w->group = osc_node_int(node, "group", 1);
    bool fits = w->group > 0 && w->group <= LARGEST_ATTRIBUTE &&
                read_list(node, "strides", w->axes, 1, w->strides) &&
                read_list(node, "dilations", w->axes, 1, w->dilations) &&
                read_list(node, "pads", 2 * w->axes, 0, w->pads);
    bool is_automatic = !osc_node_text_is(node, "auto_pad", "NOTSET", "NOTSET");
    for (size_t axis = 0; fits && axis < w->axes; axis++) {
        fits = w->taps[axis] > 0 && w->taps[axis] <= LARGEST_ATTRIBUTE &&
               osc_node_int_at(node, "kernel_shape", axis, w->taps[axis]) == w->taps[axis] &&
               !(is_automatic && (w->pads[axis] || w->pads[w->axes + axis]));
        if (fits && is_automatic && !osc_node_text_is(node, "auto_pad", "", "VALID"))
            fits = pad_to_same(c, node, axis, w);
    }
    return fits;
}

bool osc_conv_at(osc_rewrite_context *c, const char *op, osc_conv *out)
{
    const osc_node *node = c->anchor;
    uint32_t bias = osc_node_input(node, 2);
    *out = (osc_conv){.x = osc_node_input(node, 0), .y = node->outputs[0]};
    if (!osc_node_is(node, op) || !osc_is_float32(c, out->x) || osc_is_folded(c, out->x) ||
        (osc_made_by(c, out->x, "DequantizeLinear") &&
         osc_node_is(osc_only_reader(c, out->y), "QuantizeLinear")) ||
        !osc_floats_of(c, osc_node_input(node, 1), &out->weights) ||
        (bias != OSC_NONE && !osc_floats_of(c, bias, &out->bias)))
        return false;
    const osc_shape *shape = &out->weights.shape;
    if (shape->rank != 3 && shape->rank != 4)
        return false;
    out->window.axes = shape->rank - 2;
    memcpy(out->window.taps, shape->dims + 2, out->window.axes * sizeof *shape->dims);
    if (!osc_read_window(c, node, &out->window))
        return false;
    bool is_transposed = osc_node_is(node, "ConvTranspose");
    int64_t grouped = shape->dims[1] * out->window.group, rank = osc_rank_of(c, out->x);
    out->channels = is_transposed ? shape->dims[0] : grouped;
    out->columns = is_transposed ? grouped : shape->dims[0];
    return shape->dims[0] % out->window.group == 0 && (rank < 0 || rank == shape->rank) &&
           osc_number_of(c, osc_dim_of(c, out->x, 1), out->channels) == out->channels &&
           (bias == OSC_NONE ||
            (out->bias.shape.rank == 1 && (int64_t)out->bias.count == out->columns));
}

bool osc_is_padded(const osc_conv_window *window)
{
    bool pads = false;
    for (size_t i = 0; i < 2 * window->axes; i++)
        pads |= window->pads[i] > 0;
    return pads;
}

void osc_set_window(osc_rewrite_context *c, const osc_conv_window *window)
{
    osc_set_ints(c, "strides", window->strides, window->axes);
    osc_set_ints(c, "dilations", window->dilations, window->axes);
    osc_set_ints(c, "pads", window->pads, 2 * window->axes);
    osc_set_int(c, "group", window->group);
}

osc_conv_window osc_window_in_2d(osc_conv_window w)
{
    return w.axes == 2 ? w
                       : (osc_conv_window){.axes = 2,
                                           .taps = {1, w.taps[0]},
                                           .strides = {1, w.strides[0]},
                                           .dilations = {1, w.dilations[0]},
                                           .pads = {0, w.pads[0], 0, w.pads[1]},
                                           .group = w.group};
}

uint32_t osc_emit_channels_to_end(osc_rewrite_context *c, uint32_t x, int64_t rank)
{
    return osc_emit_transpose(c, x, rank == 3 ? (int64_t[]){0, 2, 1} : (int64_t[]){0, 2, 3, 1},
                              (size_t)rank);
}

uint32_t osc_emit_channels_to_front(osc_rewrite_context *c, uint32_t x, int64_t rank)
{
    return osc_emit_transpose(c, x, (int64_t[]){0, rank - 1, 1, 2}, (size_t)rank);
}
