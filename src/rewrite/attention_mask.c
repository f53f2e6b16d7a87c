/* The model's own mask becomes GroupQueryAttention's bias, so padding, sliding windows and ALiBi
 * are kept at any length. The operator also hides later tokens, so the mask must do that already.
 */
#include "rewrite/attention.h"

#include <float.h>
#include <math.h>

uint32_t osc_mask_of(osc_score_step step)
{
    return osc_node_is(step.node, "Where") ? osc_node_input(step.node, 0)
           : osc_node_is(step.node, "Add") ? osc_node_input(step.node, !step.side)
                                           : OSC_NONE;
}

static double broadcast_element(const osc_feed *tensor, const int64_t at[4])
{
    int64_t index = 0;
    for (int64_t axis = -(int64_t)OSC_MIN(tensor->shape.rank, 4); axis < 0; axis++) {
        int64_t size = osc_shape_dim(&tensor->shape, axis);
        index = index * size + (size > 1 ? at[4 + axis] : 0);
    }
    return osc_element_get(tensor->shape.type, tensor->data.at, (size_t)index);
}

static double bias_at(const osc_scene *s, const osc_attention *a, const osc_feed *const *masks,
                      const int64_t at[4])
{
    double bias = 0;
    for (size_t i = a->first_mask; i < a->steps.len; i++) {
        osc_score_step step = a->steps.at[i];
        if (osc_node_is(step.node, "Add"))
            bias += broadcast_element(masks[i], at);
        else if (masks[i] && (broadcast_element(masks[i], at) != 0) != (step.side == 1))
            bias = osc_seen_scalar(s, step.node->inputs[3 - step.side]);
    }
    return bias;
}

bool osc_mask_is_causal(const osc_scene *s, const osc_attention *a, osc_step_sizes sizes,
                        const osc_feed *const *masks)
{
    for (int64_t row = 0; row < sizes.batch * a->heads * sizes.fresh; row++) {
        int64_t query = row % sizes.fresh;
        int64_t at[4] = {row / sizes.fresh / a->heads, row / sizes.fresh % a->heads, query,
                         sizes.past + query};
        if (at[3] < sizes.padding[at[0] % 2])
            continue;
        double own = bias_at(s, a, masks, at);
        while (++at[3] < sizes.past + sizes.fresh)
            if (!(own - bias_at(s, a, masks, at) >= OSC_HIDDEN))
                return false;
    }
    return true;
}

const char *osc_emit_bias(osc_match *m, const osc_attention *a, const char *fresh,
                          const char *total)
{
    const char *bias = NULL;
    for (size_t i = a->first_mask; i < a->steps.len; i++) {
        osc_score_step step = a->steps.at[i];
        const char *mask = osc_name_of(m->scene, osc_mask_of(step));
        if (osc_node_is(step.node, "Add")) {
            bias = bias ? OSC_EMIT(m, "Add", NULL, bias, mask) : mask;
        } else if (osc_node_is(step.node, "Where")) {
            const char *sides[2];
            sides[step.side - 1] = bias ? bias : osc_emit_scalar(m, OSC_FLOAT32, 0);
            sides[2 - step.side] = osc_emit_scalar(
                m, OSC_FLOAT32, osc_seen_scalar(m->scene, step.node->inputs[3 - step.side]));
            bias = OSC_EMIT(m, "Where", NULL, mask, sides[0], sides[1]);
        }
    }
    /* A padded row of nothing but -inf would give NaN, which the next layer spreads to all rows. */
    bias = OSC_EMIT(m, "Max", NULL, bias ? bias : "", osc_emit_scalar(m, OSC_FLOAT32, -FLT_MAX));
    const char *sizes = OSC_EMIT(m, "Concat", NULL, OSC_INTS(m, 1, 1), fresh, total);
    osc_onnx_put_int(OSC_ATTRIBUTES(m), "axis", 0);
    return OSC_EMIT(m, "Expand", NULL, bias, sizes);
}
