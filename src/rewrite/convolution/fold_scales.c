/* Constant scales and shifts of whole channels, before or after a Conv, go into its weights and
 * bias. ORT does that only after it, and not for a single number.
 *
 *     s' * Conv(s * x + t, W, b) + t'  ->  Conv(x, s' W s, s' (b + W t) + t')
 *
 * Padding is not shifted, so a padded Conv takes only scales from before it. */
#include "rewrite/activation/activation.h"
#include "rewrite/convolution/affine.h"
#include "rewrite/convolution/conv.h"

#include "rewrite/match/emit.h"
#include "rewrite/match/flow.h"
#include "rewrite/match/query.h"

#include <float.h>

enum { MOST_STEPS = 8 };

/* x - mean is exact for data near the mean, but Conv(x) - Conv(mean) cancels. This loses four bits
 * at most, if the Conv's input is of the order of 1. */
#define LARGEST_SHIFT_BEFORE 16.0

typedef struct {
    osc_conv conv;
    osc_affine before, after;
} folding;

/* The first or last step of an activation stays with it. */
static void take_steps_before(osc_rewrite_context *c, const osc_activations *activations,
                              folding *f)
{
    for (int i = 0;
         i < MOST_STEPS && osc_only_consumer(c, f->conv.x) && !osc_is_replaced(c, f->conv.x); i++) {
        const osc_node *node =
            osc_made_by(c, f->conv.x, osc_is_padded(&f->conv.window) ? "Mul Div" : OSC_AFFINE_OPS);
        osc_affine step;
        if (activations->making[f->conv.x] || !osc_affine_of(c, node, &step) ||
            step.channels != f->before.channels ||
            !osc_affine_join(&step, &f->before, LARGEST_SHIFT_BEFORE, &f->before))
            return;
        f->conv.x = step.x;
    }
}

static void take_steps_after(osc_rewrite_context *c, const osc_activations *activations, folding *f)
{
    for (int i = 0; i < MOST_STEPS; i++) {
        const osc_node *node = osc_only_consumer(c, f->conv.y);
        osc_affine step;
        if (activations->after[f->conv.y] || !osc_affine_of(c, node, &step) ||
            step.x != f->conv.y || !osc_affine_join(&f->after, &step, FLT_MAX, &f->after))
            return;
        f->conv.y = node->outputs[0];
    }
}

static int64_t channel_of(const osc_conv *conv, int64_t column, int64_t channel_in_group)
{
    return column / (conv->columns / conv->window.group) * conv->weights.shape.dims[1] +
           channel_in_group;
}

static float folded_weight(const void *recipe, const int64_t *index)
{
    const folding *f = recipe;
    const osc_shape *shape = &f->conv.weights.shape;
    int64_t at = 0;
    for (uint32_t axis = 0; axis < shape->rank; axis++)
        at = at * shape->dims[axis] + index[axis];
    return (float)(osc_float_at(&f->conv.weights, at) * f->after.scales[index[0]] *
                   f->before.scales[channel_of(&f->conv, index[0], index[1])]);
}

static float folded_bias(const void *recipe, const int64_t *index)
{
    const folding *f = recipe;
    int64_t column = *index, channels = f->conv.weights.shape.dims[1];
    int64_t taps = (int64_t)f->conv.weights.count / f->conv.columns / channels;
    double sum = osc_float_at(&f->conv.bias, column);
    for (int64_t channel = 0; channel < channels; channel++) {
        double shift = f->before.shifts[channel_of(&f->conv, column, channel)];
        for (int64_t tap = 0; shift != 0 && tap < taps; tap++)
            sum +=
                shift * osc_float_at(&f->conv.weights, (column * channels + channel) * taps + tap);
    }
    return (float)(sum * f->after.scales[column] + f->after.shifts[column]);
}

static void rewrite_model(osc_rewrite_context *c)
{
    osc_activations activations;
    if (!osc_find_activations(c, &activations))
        return;
    OSC_EACH_ANCHOR (c, node) {
        folding f;
        if (!osc_conv_at(c, "Conv", &f.conv) ||
            !osc_affine_identity(&c->model->arena, f.conv.channels, &f.before) ||
            !osc_affine_identity(&c->model->arena, f.conv.columns, &f.after))
            continue;
        take_steps_before(c, &activations, &f);
        take_steps_after(c, &activations, &f);
        if ((f.conv.x == node->inputs[0] && f.conv.y == node->outputs[0]) ||
            !osc_may_round(c, f.conv.y))
            continue;
        const osc_shape *shape = &f.conv.weights.shape;
        uint32_t weights = osc_emit_floats(c, shape->dims, shape->rank, folded_weight, OSC_KEY(f));
        uint32_t bias = osc_emit_floats(c, &f.conv.columns, 1, folded_bias, OSC_KEY(f));
        uint32_t y = OSC_EMIT(c, "Conv", f.conv.x, weights, bias);
        osc_stand_for(c, node);
        osc_set_window(c, &f.conv.window);
        osc_replace(c, f.conv.y, y);
    }
}

const osc_rewrite osc_rewrite_fold_scales = {
    .name = "fold-scales",
    .family = OSC_FAMILY_CONVOLUTIONS,
    .summary = "Folds constant scales and shifts around a convolution into its weights.",
    .least_opset = 9,
    .rounds_differently = true,
    .rewrite_model = rewrite_model,
};
