/* From opset 19 on, ORT computes AveragePool with a scalar loop. If no node needs the later opset,
 * the model goes back to 18. Otherwise the pool becomes a Conv of each channel with equal weights;
 * where the padding does not count, the same Conv of ones gives the divisor. */
#include "rewrite/convolution/conv.h"
#include "rewrite/match/emit.h"
#include "rewrite/match/flow.h"
#include "rewrite/match/opset.h"
#include "rewrite/match/query.h"

enum { FIRST_SLOW_OPSET = 19, MOST_TAPS = 1024, MOST_CHANNELS = 1 << 16 };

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

static bool is_slow_pool(const osc_rewrite_context *c, const osc_node *node)
{
    return c->model->opset >= FIRST_SLOW_OPSET && osc_node_is(node, "AveragePool") &&
           osc_is_float32(c, osc_node_input(node, 0));
}

static void rewrite_model(osc_rewrite_context *c)
{
    bool has_slow_pool = false;
    OSC_EACH_ANCHOR (c, node)
        has_slow_pool |= is_slow_pool(c, node);
    if (has_slow_pool && osc_find_opset_floor(c).opset < FIRST_SLOW_OPSET) {
        osc_go_back_to_opset(c, FIRST_SLOW_OPSET - 1, "AveragePool");
        return;
    }
    OSC_EACH_ANCHOR (c, node)
        if (is_slow_pool(c, node) && !osc_is_folded(c, node->inputs[0]) &&
            osc_may_round(c, node->outputs[0]))
            replace_with_conv(c);
}

const osc_rewrite osc_rewrite_average_pool = {
    .name = "average-pool",
    .family = OSC_FAMILY_SLOW_OPERATORS,
    .summary = "Avoids the slow AveragePool of opset 19 and later, with opset 18 or with a Conv.",
    .cpu_only = true,
    .rounds_differently = true,
    .rewrite_model = rewrite_model,
};
