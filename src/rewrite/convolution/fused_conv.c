/* activation(Conv(LeakyRelu(x)) + residual), each part but the Conv optional, becomes one of our
 * operators. It chooses between a direct convolution and Winograd's method as it runs. */
#include "rewrite/convolution/fused_conv.h"

#include "model/onnx/proto.h"
#include "rewrite/convolution/channels_last.h"
#include "rewrite/match/emit.h"
#include "rewrite/match/flow.h"
#include "rewrite/match/query.h"

enum { NAMES = 48, PANEL = 32 };

typedef struct {
    osc_channels_last layout;
    osc_activations activations;
    uint32_t *panels;     /* for each old weight, the new one or OSC_NONE */
    bool *ends_with_conv; /* for each value: one of ours makes it */
} converter;

typedef struct {
    osc_conv conv; /* from before the LeakyRelu to after the activation */
    double slope;
    uint32_t residual;
    const osc_activation_match *activation;
} layer;

/* A residual that is made later is taken in by the Conv that makes it, if one does. */
static void extend(osc_rewrite_context *c, const converter *v, layer *l)
{
    const osc_activation_match *before = v->activations.making[l->conv.x];
    if (before && osc_same(before->function, "LeakyRelu") && l->conv.window.group == 1 &&
        !v->ends_with_conv[l->conv.x]) {
        l->slope = before->parameters[0];
        l->conv.x = before->x;
    }
    const osc_node *next = osc_only_consumer(c, l->conv.y);
    uint32_t other = osc_node_is(next, "Add Sum") ? osc_other_input(next, l->conv.y) : OSC_NONE;
    const osc_node *maker = osc_value_producer(c->model, other);
    if (osc_have_same_shape(c, other, l->conv.y) &&
        (!maker || maker->graph != c->graph || maker < c->anchor) &&
        !osc_is_replaced(c, next->outputs[0])) {
        l->residual = other;
        l->conv.y = next->outputs[0];
    }
    if ((l->activation = v->activations.after[l->conv.y]))
        l->conv.y = l->activation->out;
}

/* The body takes the sizes of the filter from its inputs, so that many layers can share it. ORT
 * folds that when it loads the model, and cancels the Transposes of neighbouring layers. */
static uint32_t emit_filter(osc_rewrite_context *c, const osc_fused_conv *conv)
{
    uint32_t panels = conv->panels;
    uint32_t taps = conv->window.axes == 2 ? panels : osc_emit_on_axis(c, "Unsqueeze", panels, 1);
    uint32_t filter = osc_emit_transpose(c, taps, (int64_t[]){3, 1, 2, 0, 4}, 5);
    filter = OSC_EMIT(c, "Reshape", filter, OSC_INTS(c, 0, 0, 0, -1));
    uint32_t first = OSC_INTS(c, 0), end = OSC_EMIT(c, "Shape", conv->bias);
    filter = OSC_EMIT(c, "Slice", filter, first, end, OSC_INTS(c, 3));
    if (conv->scales != OSC_NONE)
        filter = OSC_EMIT(c, "Mul", filter, conv->scales);
    return osc_emit_transpose(c, filter, (int64_t[]){3, 0, 1, 2}, 4);
}

static uint32_t emit_as_picture(osc_rewrite_context *c, uint32_t x, size_t axes)
{
    x = osc_emit_channels_to_front(c, x, (int64_t)axes + 2);
    return axes == 2 ? x : osc_emit_on_axis(c, "Unsqueeze", x, 2);
}

uint32_t osc_emit_fused_conv_body(osc_rewrite_context *c, osc_function_body *body,
                                  const osc_fused_conv *conv)
{
    size_t axes = conv->window.axes;
    uint32_t x = emit_as_picture(c, conv->x, axes);
    if (conv->slope != 1) {
        x = OSC_EMIT(c, "LeakyRelu", x);
        osc_set_float(c, "alpha", conv->slope);
    }
    uint32_t y = OSC_EMIT(c, "Conv", x, emit_filter(c, conv), conv->bias);
    osc_conv_window window = osc_window_in_2d(conv->window);
    osc_set_window(c, &window);
    if (conv->scales == OSC_NONE)
        osc_function_refer(c, body, "group", "group", OSC_ATTRIBUTE_INT);
    if (conv->has_residual)
        y = OSC_EMIT(c, "Add", y,
                     emit_as_picture(c, osc_function_input(c, body, "residual"), axes));
    y = osc_emit_activation(c, conv->activation, y);
    return osc_emit_channels_to_end(c, axes == 2 ? y : osc_emit_on_axis(c, "Squeeze", y, 2),
                                    (int64_t)axes + 2);
}

static const char *define(osc_rewrite_context *c, const layer *l)
{
    osc_function_body body;
    osc_numbered_function_begin(c, &body, "ChannelsLastConv",
                                (const char *[]){"strides", "dilations", "pads", "group", "slope",
                                                 OSC_ACTIVATION_ATTRIBUTE_NAMES, NULL});
    osc_fused_conv conv = {.window = l->conv.window,
                           .slope = l->slope,
                           .has_residual = l->residual != OSC_NONE,
                           .activation = l->activation,
                           .scales = OSC_NONE};
    conv.x = osc_function_input(c, &body, "x");
    conv.panels = osc_function_input(c, &body, "panels");
    conv.bias = osc_function_input(c, &body, "bias");
    uint32_t y = osc_emit_fused_conv_body(c, &body, &conv);
    return osc_numbered_function_end(c, &body, &y, 1, NAMES);
}

/* Of [panels, taps along each axis, channels of a group, PANEL]. */
static float panel_weight(const void *recipe, const int64_t *index)
{
    const osc_conv *conv = recipe;
    size_t axes = conv->window.axes;
    int64_t column = index[0] * PANEL + index[axes + 2];
    int64_t at = column * conv->weights.shape.dims[1] + index[axes + 1];
    for (size_t axis = 0; axis < axes; axis++)
        at = at * conv->window.taps[axis] + index[1 + axis];
    return column < conv->columns ? osc_float_at(&conv->weights, at) : 0;
}

/* A weight that several layers share is stored once, in the main graph. */
static uint32_t emit_panels(osc_rewrite_context *c, const converter *v, const osc_conv *conv)
{
    size_t axes = conv->window.axes;
    int64_t dims[5] = {(conv->columns - 1) / PANEL + 1, conv->window.taps[0], conv->window.taps[1]};
    dims[axes + 1] = conv->weights.shape.dims[1];
    dims[axes + 2] = PANEL;
    uint32_t graph = c->graph, *panels = &v->panels[c->anchor->inputs[1]];
    c->graph = OSC_MAIN_GRAPH;
    if (*panels == OSC_NONE)
        *panels = osc_emit_floats(c, dims, (uint32_t)axes + 3, panel_weight, OSC_KEY(*conv));
    c->graph = graph;
    return *panels;
}

static void fuse(osc_rewrite_context *c, const converter *v, const layer *l)
{
    const char *op = define(c, l);
    if (!op)
        return;
    int64_t rank = (int64_t)l->conv.window.axes + 2;
    uint32_t inputs[4];
    size_t count = 0;
    inputs[count++] = osc_emit_channels_last(&v->layout, l->conv.x, rank);
    inputs[count++] = emit_panels(c, v, &l->conv);
    inputs[count++] = l->conv.bias.count ? c->anchor->inputs[2]
                                         : osc_emit_float_list(c, NULL, l->conv.columns, 0);
    if (l->residual != OSC_NONE)
        inputs[count++] = osc_emit_channels_last(&v->layout, l->residual, rank);
    uint32_t y = osc_emit(c, op, inputs, count);
    osc_stand_for(c, c->anchor);
    osc_set_window(c, &l->conv.window);
    osc_set_float(c, "slope", l->slope);
    osc_set_activation(c, l->activation);
    osc_give_channels_last(&v->layout, l->conv.y, y, rank);
    v->ends_with_conv[l->conv.y] = true;
}

static bool can_convert(osc_rewrite_context *c, osc_conv *conv)
{
    if (!osc_conv_at(c, "Conv", conv))
        return false;
    int64_t group = conv->window.group;
    if (group == 1 || (group == conv->channels && group == conv->columns))
        return osc_may_round(c, conv->y);
    osc_decline(c, "it has groups of more than one channel");
    return false;
}

static void rewrite_model(osc_rewrite_context *c)
{
    converter v = {.panels = osc_arena_links(c->arena, c->model->values.len),
                   .ends_with_conv = OSC_NEW(c->arena, bool, c->model->values.len)};
    if (!v.panels || !v.ends_with_conv || !osc_channels_last_open(c, &v.layout) ||
        !osc_find_activations(c, &v.activations))
        return;
    OSC_EACH_ANCHOR (c, node) {
        layer l = {.slope = 1, .residual = OSC_NONE};
        if (can_convert(c, &l.conv)) {
            extend(c, &v, &l);
            fuse(c, &v, &l);
        } else {
            osc_continue_channels_last(&v.layout);
        }
    }
}

const osc_rewrite osc_rewrite_fused_conv = {
    .name = "fused-conv",
    .family = OSC_FAMILY_CONVOLUTIONS,
    .summary =
        "Computes convolutions, with their activations and residuals, in kernels of ours that "
        "use Winograd's method where it helps.",
    .least_opset = 11,
    .uses_kernels = true,
    .rewrite_model = rewrite_model,
};
