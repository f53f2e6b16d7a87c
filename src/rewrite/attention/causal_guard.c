/* In each row of the bias, the best entry that GroupQueryAttention lets through must lie far above
 * every entry that it hides, or whose score the model replaces. Those then get a weight of 0 either
 * way. Normalization merges these nodes for all layers that share a mask. */
#include "rewrite/attention/causal_guard.h"

#include "rewrite/attention/operands.h"
#include "rewrite/match/emit.h"
#include "rewrite/match/query.h"

#include <float.h>
#include <math.h>

static uint32_t emit_row_maximum(osc_rewrite_context *c, uint32_t condition, uint32_t where_true,
                                 uint32_t where_false)
{
    return osc_emit_on_axis(c, "ReduceMax",
                            OSC_EMIT(c, "Where", condition, where_true, where_false), 3);
}

static bool masks_have_columns(const osc_rewrite_context *c, const osc_attention *attention)
{
    for (size_t i = 0; i < attention->masks.len; i++) {
        uint32_t mask = attention->masks.at[i].tensor;
        if (osc_rank_of(c, mask) > 0 && osc_fixed_dim_of(c, mask, -1) != 1)
            return true;
    }
    return false;
}

osc_causal_guard osc_emit_causal_guard(osc_rewrite_context *c, const osc_attention *attention,
                                       uint32_t new_tokens, uint32_t all_tokens)
{
    uint32_t zero = osc_emit_scalar(c, OSC_INT64, 0), one = osc_emit_scalar(c, OSC_INT64, 1);
    uint32_t is_replaced = OSC_NONE, bias = osc_emit_sum_of_masks(c, attention, &is_replaced);
    /* The masks' own width serves even where each layer's cache has a length of another name. */
    uint32_t least_columns = masks_have_columns(c, attention) ? one : all_tokens;
    bias = OSC_EMIT(c, "Expand", bias,
                    OSC_CONCAT(c, 0, OSC_INTS(c, 1, 1),
                               osc_emit_on_axis(c, "Unsqueeze", new_tokens, 0),
                               osc_emit_on_axis(c, "Unsqueeze", least_columns, 0)));
    uint32_t columns = osc_emit_dim(c, bias, 3);
    uint32_t keys = OSC_EMIT(c, "Range", zero, columns, one);
    uint32_t queries = OSC_EMIT(c, "Range", OSC_EMIT(c, "Sub", columns, new_tokens), columns, one);
    uint32_t is_hidden = OSC_EMIT(c, "Greater", keys, osc_emit_on_axis(c, "Unsqueeze", queries, 1));
    if (is_replaced != OSC_NONE)
        is_hidden = OSC_EMIT(c, "Or", is_hidden, is_replaced);

    /* A row that is hidden whole has nothing above this, and so fails the test. */
    uint32_t lowest = osc_emit_float(c, fmax(attention->clamp, -FLT_MAX / 2));
    uint32_t best_seen = emit_row_maximum(c, is_hidden, lowest, bias);
    uint32_t best_hidden = OSC_EMIT(c, "Max", emit_row_maximum(c, is_hidden, bias, lowest), lowest);
    uint32_t margin = OSC_EMIT(c, "ReduceMin", OSC_EMIT(c, "Sub", best_seen, best_hidden));
    osc_set_int(c, "keepdims", 0);
    return (osc_causal_guard){.bias = bias,
                              .columns = columns,
                              .is_causal =
                                  OSC_EMIT(c, "Greater", margin, osc_emit_float(c, OSC_HIDDEN_BY))};
}
