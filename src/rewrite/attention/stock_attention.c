/* Attention without a cache becomes ORT's MultiHeadAttention, which works in tiles if there is no
 * mask. */
#include "rewrite/attention/operands.h"

#include "rewrite/match/emit.h"
#include "rewrite/match/query.h"

#include <math.h>

static const char *const PATTERNS[] = {OSC_ATTENTION_PATTERNS, NULL};

static const char *why_unfit(osc_rewrite_context *c, const osc_attention *a)
{
    if (a->masks.len || a->clamp > -INFINITY || a->softcap > 0 || a->heads != a->kv_heads)
        return "it has a mask, a softcap or grouped heads, with which ONNX Runtime's operator is "
               "no faster";
    if (!osc_is_by_token(c, &a->keys) || !osc_is_by_token(c, &a->values))
        return "its keys and values come head by head, and would have to be transposed";
    if (osc_attention_tokens(c, &a->keys) != osc_attention_tokens(c, &a->values))
        return "its keys and values are not proved to have the same number of tokens";
    const osc_value *weights = &c->model->values.at[a->weights];
    if (weights->is_output || weights->consumer_count > (a->zeroes_nan ? 2U : 1U))
        return "its weights are needed elsewhere";
    return NULL;
}

static void rewrite_match(osc_rewrite_context *c, const osc_match *match)
{
    osc_attention a;
    if (osc_attention_has_cache(c, match))
        return;
    const char *obstacle = osc_attention_recognize(c, match, &a);
    if (obstacle || (obstacle = why_unfit(c, &a))) {
        osc_decline(c, "%s", obstacle);
        return;
    }
    uint32_t inputs[3], old;
    osc_emit_merged_operands(c, &a, inputs);
    uint32_t merged = osc_emit(c, "com.microsoft:MultiHeadAttention", inputs, 3);
    osc_set_int(c, "num_heads", a.heads);
    osc_set_float(c, "scale", a.scale);
    osc_output_form form = osc_find_attention_output(c, &a, OSC_NO_SIZE, &old);
    osc_replace(c, old, osc_emit_attention_output(c, &a, merged, form));
}

const osc_rewrite osc_rewrite_stock_attention = {
    .name = "stock-attention",
    .family = OSC_FAMILY_ATTENTION,
    .summary = "Turns attention that has no mask into ONNX Runtime's MultiHeadAttention.",
    .least_opset = 11,
    .least_release = "1.19",
    .cpu_only = true,
    .rounds_differently = true,
    .assumption = OSC_ASSUME_DECLARED_SIZES,
    .patterns = PATTERNS,
    .rewrite_match = rewrite_match,
};
