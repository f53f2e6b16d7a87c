/* In each row of the bias, the best entry that GroupQueryAttention lets through must lie far above
 * every entry that it hides, or whose score the model replaces. Those then get a weight of 0 either
 * way. Normalization merges these nodes for all layers that share a mask. */
#include "rewrite/attention/causal_guard.h"

#include "rewrite/match/emit.h"

#include <float.h>
#include <math.h>

static uint32_t emit_float(osc_rewrite_context *c, double value)
{
    float element = (float)value;
    return osc_emit_tensor(c, &(osc_shape){.type = OSC_FLOAT32}, &element);
}

static uint32_t emit_row_maximum(osc_rewrite_context *c, uint32_t condition, uint32_t where_true,
                                 uint32_t where_false)
{
    return osc_emit_on_axis(c, "ReduceMax",
                            OSC_EMIT(c, "Where", condition, where_true, where_false), 3);
}

osc_causal_guard osc_emit_causal_guard(osc_rewrite_context *c, const osc_attention *attention,
                                       const osc_step_values *step)
{
    uint32_t zero = osc_emit_scalar(c, OSC_INT64, 0), one = osc_emit_scalar(c, OSC_INT64, 1);
    uint32_t keys = OSC_EMIT(c, "Range", zero, step->all_tokens, one);
    uint32_t queries = OSC_EMIT(c, "Range", step->past_tokens, step->all_tokens, one);
    uint32_t is_hidden = OSC_EMIT(c, "Greater", keys, osc_emit_on_axis(c, "Unsqueeze", queries, 1));

    uint32_t bias = OSC_NONE;
    for (size_t i = 0; i < attention->masks.len; i++) {
        osc_attention_mask mask = attention->masks.at[i];
        if (mask.kind == OSC_MASK_ADDS) {
            bias = bias == OSC_NONE ? mask.tensor : OSC_EMIT(c, "Add", bias, mask.tensor);
            continue;
        }
        uint32_t hides =
            mask.kind == OSC_MASK_HIDES_TRUE ? mask.tensor : OSC_EMIT(c, "Not", mask.tensor);
        bias = OSC_EMIT(c, "Where", hides, emit_float(c, mask.floor),
                        bias == OSC_NONE ? emit_float(c, 0) : bias);
        is_hidden = OSC_EMIT(c, "Or", is_hidden, hides);
    }
    uint32_t rows = osc_emit_on_axis(c, "Unsqueeze", step->new_tokens, 0);
    uint32_t columns = osc_emit_on_axis(c, "Unsqueeze", step->all_tokens, 0);
    bias = OSC_EMIT(c, "Expand", bias == OSC_NONE ? emit_float(c, 0) : bias,
                    OSC_CONCAT(c, 0, OSC_INTS(c, 1, 1), rows, columns));

    /* Adding a bias near the lowest float rounds the score away, in ways that differ. */
    uint32_t lowest = emit_float(c, fmax(attention->clamp, -FLT_MAX / 2));
    uint32_t best_seen = emit_row_maximum(c, is_hidden, lowest, bias);
    uint32_t best_hidden = OSC_EMIT(c, "Max", emit_row_maximum(c, is_hidden, bias, lowest), lowest);
    uint32_t margin = OSC_EMIT(c, "ReduceMin", OSC_EMIT(c, "Sub", best_seen, best_hidden));
    osc_set_int(c, "keepdims", 0);
    return (osc_causal_guard){
        .bias = bias, .is_causal = OSC_EMIT(c, "Greater", margin, emit_float(c, OSC_HIDDEN_BY))};
}
