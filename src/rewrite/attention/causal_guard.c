/* Normalization merges these nodes for all layers that share a mask. */
#include "rewrite/attention/causal_guard.h"

#include "rewrite/attention/operands.h"
#include "rewrite/match/emit.h"
#include "rewrite/match/query.h"

#include <float.h>
#include <math.h>

/* Each has a row for each new token, and a column for each key. */
typedef struct {
    uint32_t bias, is_later;
    uint32_t is_replaced; /* where the model puts a floor in the place of the score, or OSC_NONE */
} mask_values;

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

/* The operator adds the bias. In each row, the best entry that it lets through must lie far above
 * every entry that it hides, or whose score the model replaces. Those then get a weight of 0 either
 * way. */
static uint32_t emit_hides_later_tokens(osc_rewrite_context *c, const osc_attention *attention,
                                        const mask_values *m)
{
    uint32_t is_hidden =
        m->is_replaced == OSC_NONE ? m->is_later : OSC_EMIT(c, "Or", m->is_later, m->is_replaced);
    /* A row that is hidden whole has nothing above this, and so fails the test. */
    uint32_t lowest = osc_emit_float(c, fmax(attention->clamp, -FLT_MAX / 2));
    uint32_t best_seen = emit_row_maximum(c, is_hidden, lowest, m->bias);
    uint32_t best_hidden =
        OSC_EMIT(c, "Max", emit_row_maximum(c, is_hidden, m->bias, lowest), lowest);
    uint32_t margin = OSC_EMIT(c, "ReduceMin", OSC_EMIT(c, "Sub", best_seen, best_hidden));
    osc_set_int(c, "keepdims", 0);
    return OSC_EMIT(c, "Greater", margin, osc_emit_float(c, OSC_HIDDEN_BY));
}

/* The operator gets no bias, so that must hide the later tokens and leave all other scores as they
 * are. The test also holds once it is converted to float16, where a sum may overflow. */
static uint32_t emit_hides_only_later_tokens(osc_rewrite_context *c, const osc_attention *attention,
                                             const mask_values *m)
{
    uint32_t hidden = osc_emit_float(c, -OSC_HIDDEN_BY), zero = osc_emit_float(c, 0);
    uint32_t bias = osc_emit_cast(c, m->bias, OSC_FLOAT32);
    bias = OSC_EMIT(c, "Max", bias, osc_emit_float(c, fmax(attention->clamp, -OSC_HIDDEN_BY)));
    if (m->is_replaced != OSC_NONE) {
        uint32_t is_lost = OSC_EMIT(c, "And", m->is_replaced, OSC_EMIT(c, "Not", m->is_later));
        bias = OSC_EMIT(c, "Where", is_lost, hidden, bias);
    }
    uint32_t errors = OSC_EMIT(c, "Sub", bias, OSC_EMIT(c, "Where", m->is_later, hidden, zero));
    uint32_t total = OSC_EMIT(c, "ReduceSum", OSC_EMIT(c, "Abs", errors));
    osc_set_int(c, "keepdims", 0);
    return OSC_EMIT(c, "Equal", total, zero);
}

osc_causal_guard osc_emit_causal_guard(osc_rewrite_context *c, const osc_attention *attention,
                                       uint32_t new_tokens, uint32_t all_tokens, bool adds_bias)
{
    uint32_t zero = osc_emit_scalar(c, OSC_INT64, 0), one = osc_emit_scalar(c, OSC_INT64, 1);
    mask_values m = {.is_replaced = OSC_NONE};
    m.bias = osc_emit_sum_of_masks(c, attention, &m.is_replaced);
    /* The masks' own width serves even where each layer's cache has a length of another name. */
    uint32_t least_columns = masks_have_columns(c, attention) ? one : all_tokens;
    m.bias = OSC_EMIT(c, "Expand", m.bias,
                      OSC_CONCAT(c, 0, OSC_INTS(c, 1, 1),
                                 osc_emit_on_axis(c, "Unsqueeze", new_tokens, 0),
                                 osc_emit_on_axis(c, "Unsqueeze", least_columns, 0)));
    uint32_t columns = osc_emit_dim(c, m.bias, 3);
    uint32_t keys = OSC_EMIT(c, "Range", zero, columns, one);
    uint32_t queries = OSC_EMIT(c, "Range", OSC_EMIT(c, "Sub", columns, new_tokens), columns, one);
    m.is_later = OSC_EMIT(c, "Greater", keys, osc_emit_on_axis(c, "Unsqueeze", queries, 1));
    return (osc_causal_guard){.bias = m.bias,
                              .columns = columns,
                              .is_causal = adds_bias
                                               ? emit_hides_later_tokens(c, attention, &m)
                                               : emit_hides_only_later_tokens(c, attention, &m)};
}
