/* From opset 19 on, ORT computes AveragePool with a scalar loop. If no node needs the later opset,
 * the model goes back to 18. Otherwise the pool becomes a Conv of each channel with equal weights;
 * where the padding does not count, the same Conv of ones gives the divisor. */
#include "model/graph/edit.h"
#include "rewrite/convolution/conv.h"
#include "rewrite/match/emit.h"
#include "rewrite/match/flow.h"
#include "rewrite/match/query.h"

enum { FIRST_SLOW_OPSET = 19, MOST_TAPS = 1024, MOST_CHANNELS = 1 << 16 };

/* From opset 18 up to this one, the operators below have gained only types. */
enum { LAST_KNOWN_OPSET = 24 };
#define UNCHANGED_OPERATORS                                                                        \
    "Abs Add ArgMax BatchNormalization Clip Concat Constant ConstantOfShape Conv ConvTranspose "   \
    "Div Elu Equal Erf Exp Expand "                                                                \
    "Flatten Gather Gemm GlobalAveragePool GlobalMaxPool HardSigmoid HardSwish Identity "          \
    "InstanceNormalization "                                                                       \
    "LayerNormalization LeakyRelu Log MatMul Max Min Mish Mul Neg Pow PRelu ReduceMean ReduceSum " \
    "Relu Reshape Shape "                                                                          \
    "Sigmoid Slice Softmax Softplus Split Sqrt Squeeze Sub Sum Tanh Transpose Unsqueeze Where"

static bool has_no_dilation(const osc_node *pool)
{
    const osc_attribute *dilations = osc_node_attribute(pool, "dilations");
    bool has_none = true;
    for (size_t i = 0; dilations && i < dilations->ints.len; i++)
        has_none &= dilations->ints.at[i] == 1;
    return has_none;
}

/* The pools have changed how they round their sizes up, and how they pad by themselves. */
static bool fits_older_opset(const osc_rewrite_context *c, const osc_node *node)
{
    for (uint32_t i = 0; i < node->input_count + node->output_count; i++) {
        uint32_t value =
            i < node->input_count ? node->inputs[i] : node->outputs[i - node->input_count];
        osc_dtype type = osc_known(c, value)->type;
        if (value != OSC_NONE && type != OSC_FLOAT32 && type != OSC_INT64 && type != OSC_BOOL)
            return false;
    }
    if (osc_node_is(node, "AveragePool MaxPool"))
        return !osc_node_int(node, "ceil_mode", 0) && has_no_dilation(node) &&
               osc_node_text_is(node, "auto_pad", "NOTSET", "NOTSET VALID") &&
               osc_can_rewrite_graph(c->model, node->graph);
    return osc_node_is(node, UNCHANGED_OPERATORS);
}

/* Opset 18 has no attribute `dilations`. */
static uint32_t emit_older_pool(osc_rewrite_context *c, const osc_node *pool)
{
    uint32_t y = osc_emit(c, "AveragePool", pool->inputs, pool->input_count);
    osc_stand_for(c, pool);
    for (uint32_t i = 0; i < pool->attribute_count; i++)
        if (!osc_same(pool->attributes[i].name, "dilations"))
            osc_node_set_attribute(c->model, c->latest, pool->attributes[i]);
    return y;
}

static float same_weight(const void *recipe, const int64_t *index)
{
    (void)index;
    return *(const float *)recipe;
}

static uint32_t emit_means(osc_rewrite_context *c, uint32_t x, osc_conv_window window,
                           int64_t channels)
{
    float weight = 1 / (float)(window.taps[0] * window.taps[1]);
    int64_t dims[] = {window.group = channels, 1, window.taps[0], window.taps[1]};
    uint32_t y =
        OSC_EMIT(c, "Conv", x,
                 osc_emit_floats(c, dims, (uint32_t)window.axes + 2, same_weight, OSC_KEY(weight)));
    osc_set_window(c, &window);
    return y;
}

static bool read_pool(const osc_rewrite_context *c, const osc_node *node, osc_conv_window *w)
{
    const osc_attribute *kernel = osc_node_attribute(node, "kernel_shape");
    *w = (osc_conv_window){.axes = kernel ? kernel->ints.len : 0, .taps = {1, 1}};
    if (w->axes < 1 || w->axes > 2 || osc_rank_of(c, node->inputs[0]) != (int64_t)w->axes + 2)
        return false;
    memcpy(w->taps, kernel->ints.at, w->axes * sizeof *w->taps);
    bool fits = osc_read_window(c, node, w) && w->taps[0] * w->taps[1] <= MOST_TAPS &&
                !osc_node_int(node, "ceil_mode", 0);
    /* A pool may give a result where its window does not fit, and a Conv would fail there. */
    for (size_t axis = 0; fits && axis < w->axes; axis++) {
        int64_t size = osc_fixed_dim_of(c, node->inputs[0], 2 + (int64_t)axis);
        fits = w->dilations[axis] == 1 && w->pads[axis] < w->taps[axis] &&
               w->pads[w->axes + axis] < w->taps[axis] &&
               OSC_MAX(size, 1) + w->pads[axis] + w->pads[w->axes + axis] >= w->taps[axis];
    }
    return fits;
}

static void replace_with_conv(osc_rewrite_context *c)
{
    uint32_t x = c->anchor->inputs[0];
    int64_t channels = osc_fixed_dim_of(c, x, 1);
    osc_conv_window window;
    if (channels <= 0 || channels > MOST_CHANNELS || !read_pool(c, c->anchor, &window)) {
        osc_decline(
            c, "its channels are not fixed, or its window is not a plain one over one or two axes");
        return;
    }
    uint32_t y = emit_means(c, x, window, channels);
    osc_stand_for(c, c->anchor);
    if (osc_is_padded(&window) && !osc_node_int(c->anchor, "count_include_pad", 0)) {
        uint32_t sizes = osc_emit_slice(c, OSC_EMIT(c, "Shape", x), 0, 2, INT64_MAX);
        uint32_t ones =
            OSC_EMIT(c, "Expand", osc_emit_float(c, 1), OSC_CONCAT(c, 0, OSC_INTS(c, 1, 1), sizes));
        y = OSC_EMIT(c, "Mul", y, OSC_EMIT(c, "Reciprocal", emit_means(c, ones, window, 1)));
    }
    osc_replace(c, c->anchor->outputs[0], y);
}

static void rewrite_model(osc_rewrite_context *c)
{
    osc_model *model = c->model;
    if (model->opset < FIRST_SLOW_OPSET)
        return;
    bool goes_back = model->opset <= LAST_KNOWN_OPSET && !model->functions.len;
    for (size_t n = 0; goes_back && n < model->nodes.len; n++)
        goes_back = fits_older_opset(c, &model->nodes.at[n]);
    OSC_EACH_ANCHOR (c, node) {
        uint32_t x = osc_node_input(node, 0);
        if (!osc_node_is(node, "AveragePool") || !osc_is_float32(c, x))
            continue;
        if (goes_back)
            osc_replace(c, node->outputs[0], emit_older_pool(c, node));
        else if (!osc_is_folded(c, x) && osc_may_round(c, node->outputs[0]))
            replace_with_conv(c);
    }
    if (goes_back && c->matches && !c->is_trial)
        osc_model_set_opset(model, FIRST_SLOW_OPSET - 1);
}

const osc_rewrite osc_rewrite_average_pool = {
    .name = "average-pool",
    .family = OSC_FAMILY_SLOW_OPERATORS,
    .summary = "Avoids the slow AveragePool of opset 19 and later, with opset 18 or with a Conv.",
    .cpu_only = true,
    .rounds_differently = true,
    .rewrite_model = rewrite_model,
};
