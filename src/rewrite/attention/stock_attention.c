/* Attention without a cache becomes ORT's MultiHeadAttention. On the CPU that works in tiles if
 * there is no mask.
 *
 * On CUDA the masks become its attention_bias, which cuDNN's and the memory-efficient kernel take.
 * A padding mask would force the unfused kernel. Lengths in its place would need a guard, whose If
 * rules out a CUDA graph. */
#include "rewrite/attention/operands.h"

#include "rewrite/match/emit.h"
#include "rewrite/match/query.h"

#include <math.h>

static const char *const PATTERNS[] = {OSC_ATTENTION_PATTERNS, NULL};

enum { QUERIES, KEYS, VALUES, BIAS = 5, INPUTS };
enum { BIAS_ALIGNMENT = 8 };

static bool is_masked(const osc_attention *a)
{
    return a->masks.len || a->clamp > -INFINITY;
}

static bool is_by_token(osc_rewrite_context *c, const osc_attention *a)
{
    return a->is_folded || (osc_is_by_token(c, &a->keys) && osc_is_by_token(c, &a->values));
}

static osc_size key_tokens(const osc_rewrite_context *c, const osc_attention *a)
{
    return osc_dim_of(c, a->values.all, -2);
}

static const char *why_unfit_for_cpu(osc_rewrite_context *c, const osc_attention *a)
{
    if (is_masked(a) || a->softcap > 0 || a->heads != a->kv_heads)
        return "it has a mask, a softcap or grouped heads, with which ONNX Runtime's operator is "
               "no faster";
    return is_by_token(c, a)
               ? NULL
               : "its keys and values come head by head, and would have to be transposed";
}

static const char *why_unfit_for_cuda(const osc_rewrite_context *c, const osc_attention *a)
{
    if (a->softcap > 0 || a->heads != a->kv_heads)
        return "it has a softcap or grouped heads, which MultiHeadAttention lacks";
    if (is_masked(a) && (osc_dim_of(c, a->weights, -2) != a->new_tokens ||
                         osc_dim_of(c, a->weights, -1) != key_tokens(c, a)))
        return "its mask is not proved to fit its queries and keys; inputs must name their free "
               "axes alike for that";
    return osc_why_masks_cannot_be_added(c, a);
}

static const char *why_unfit(osc_rewrite_context *c, const osc_attention *a)
{
    if (c->target.provider != OSC_FOR_CPU && c->target.provider != OSC_FOR_CUDA)
        return "MultiHeadAttention is known to be faster only on the CPU and on CUDA";
    if (!a->is_folded && osc_attention_tokens(c, &a->keys) != key_tokens(c, a))
        return "its keys and values are not proved to have the same number of tokens";
    const osc_value *weights = &c->model->values.at[a->weights];
    if (weights->is_output || weights->consumer_count > (a->zeroes_nan ? 2U : 1U))
        return "its weights are needed elsewhere";
    return c->target.provider == OSC_FOR_CUDA ? why_unfit_for_cuda(c, a) : why_unfit_for_cpu(c, a);
}

static void emit_operands(osc_rewrite_context *c, osc_attention *a, uint32_t inputs[INPUTS])
{
    if (is_by_token(c, a)) {
        osc_emit_merged_operands(c, a, inputs);
        return;
    }
    inputs[QUERIES] = osc_emit_merged_heads(c, c->graph, a, a->queries, a->heads);
    inputs[KEYS] = a->keys.is_by_token ? osc_emit_swapped_heads(c, a->keys.all) : a->keys.all;
    inputs[VALUES] = a->values.all;
}

static uint32_t emit_tokens_of(osc_rewrite_context *c, const osc_attention *a, uint32_t value)
{
    return osc_emit_on_axis(c, "Unsqueeze", osc_emit_dim(c, value, a->is_folded ? 1 : 2), 0);
}

/* The operator wants every row and column. Its kernels multiply the bias by log2(e), which would
 * make the lowest float infinite. */
static uint32_t emit_full_bias(osc_rewrite_context *c, const osc_attention *a, uint32_t bias)
{
    uint32_t sizes = OSC_CONCAT(c, 0, OSC_INTS(c, 1, 1), emit_tokens_of(c, a, a->queries),
                                emit_tokens_of(c, a, a->values.all));
    bias = OSC_EMIT(c, "Max", bias, osc_emit_scalar(c, a->type, osc_swallowing_floor(a)));
    return OSC_EMIT(c, "Expand", bias, sizes);
}

/* Appends `count` elements to one axis. */
static uint32_t emit_padded(osc_rewrite_context *c, uint32_t input, size_t rank, size_t axis,
                            uint32_t count, uint32_t filler)
{
    uint32_t pads[8];
    for (size_t i = 0; i < 2 * rank; i++)
        pads[i] = i == rank + axis ? count : OSC_INTS(c, 0);
    return OSC_EMIT(c, "Pad", input, osc_emit_concat(c, 0, pads, 2 * rank), filler);
}

/* The memory-efficient kernel fails unless the rows of the bias are aligned, but ONNX Runtime (as
 * of 1.32) chooses it by the number of queries. So other keys than those get hidden ones added. */
static void align_keys(osc_rewrite_context *c, const osc_attention *a, uint32_t inputs[INPUTS])
{
    osc_size tokens = key_tokens(c, a);
    if (tokens == a->new_tokens || osc_number_of(c, tokens, 1) % BIAS_ALIGNMENT == 0)
        return;
    uint32_t lacking = OSC_EMIT(c, "Sub", OSC_INTS(c, 0), emit_tokens_of(c, a, a->values.all));
    lacking = OSC_EMIT(c, "Mod", lacking, OSC_INTS(c, BIAS_ALIGNMENT));
    size_t rank = is_by_token(c, a) ? 3 : 4;
    for (size_t i = KEYS; i <= VALUES; i++)
        inputs[i] =
            emit_padded(c, inputs[i], rank, rank - 2, lacking, osc_emit_scalar(c, a->type, 0));
    inputs[BIAS] =
        emit_padded(c, inputs[BIAS], 4, 3, lacking, osc_emit_scalar(c, a->type, -INFINITY));
}

/* Gives zeros for a query whose bias is -inf throughout, as the model does. */
static uint32_t emit_without_hidden_rows(osc_rewrite_context *c, const osc_attention *a,
                                         uint32_t merged, uint32_t bias)
{
    uint32_t best = osc_emit_on_axis(c, "ReduceMax", bias, 3);
    uint32_t is_seen = OSC_EMIT(c, "Greater", best, osc_emit_scalar(c, a->type, -INFINITY));
    uint32_t factors = osc_emit_swapped_heads(c, osc_emit_cast(c, is_seen, a->type));
    uint32_t by_token = osc_emit_attention_output(c, a, merged, OSC_BY_TOKEN);
    return OSC_EMIT(c, "Reshape", OSC_EMIT(c, "Mul", by_token, factors),
                    OSC_INTS(c, 0, 0, a->heads * a->head_size));
}

static void rewrite_match(osc_rewrite_context *c, const osc_match *match)
{
    osc_attention a;
    if (osc_attention_has_cache(c, match) || osc_is_beside_fused_layer(c))
        return;
    const char *obstacle = c->target.provider == OSC_FOR_CUDA
                               ? osc_attention_recognize_all_forms(c, match, &a)
                               : osc_attention_recognize(c, match, &a);
    if (obstacle || (obstacle = why_unfit(c, &a))) {
        osc_decline(c, "%s", obstacle);
        return;
    }
    uint32_t inputs[INPUTS] = {[VALUES + 1] = OSC_NONE, OSC_NONE}, old;
    emit_operands(c, &a, inputs);
    uint32_t bias = OSC_NONE;
    if (is_masked(&a)) {
        bias = osc_emit_attention_bias(c, &a);
        inputs[BIAS] = emit_full_bias(c, &a, bias);
        align_keys(c, &a, inputs);
    }
    uint32_t merged = osc_emit(c, "com.microsoft:MultiHeadAttention", inputs,
                               is_masked(&a) ? INPUTS : VALUES + 1);
    osc_set_int(c, "num_heads", a.heads);
    osc_set_float(c, "scale", a.scale);
    if (is_masked(&a) && a.zeroes_nan)
        merged = emit_without_hidden_rows(c, &a, merged, bias);
    osc_output_form form = osc_find_attention_output(c, &a, OSC_NO_SIZE, &old);
    osc_replace(c, old, osc_emit_attention_output(c, &a, merged, form));
}

const osc_rewrite osc_rewrite_stock_attention = {
    .name = "stock-attention",
    .family = OSC_FAMILY_ATTENTION,
    .summary = "Turns attention that has no cache into ONNX Runtime's MultiHeadAttention.",
    .least_opset = 11,
    .least_release = "1.19",
    .rounds_differently = true,
    .assumption = OSC_ASSUME_DECLARED_SIZES,
    .patterns = PATTERNS,
    .rewrite_match = rewrite_match,
};
