/* Spelled-out attention over a KV cache becomes GroupQueryAttention, in an If that keeps the
 * original nodes for the inputs on which that operator would differ. See docs/decoder-attention.md.
 *
 * The model goes on making its own mask, cosines and sines. So no table of ours can run out or miss
 * a kind of scaling. */
#include "rewrite/attention/causal_guard.h"
#include "rewrite/attention/operands.h"
#include "rewrite/attention/rotary.h"
#include "rewrite/attention/shared_cache.h"
#include "rewrite/match/emit.h"
#include "rewrite/match/guard.h"
#include "rewrite/match/query.h"

#define FUSED "com.microsoft:GroupQueryAttention"

/* Queries, or the new keys or values. */
typedef struct {
    uint32_t heads; /* [batch, count, new tokens, head size], before any rotary embedding */
    int64_t count;
    bool is_rotated;
    osc_rotary rotary;
    uint32_t cosines, sines; /* as RotaryEmbedding takes them */
} operand;

/* The sizes of one step of a decoder, each an int64 scalar. */
typedef struct {
    uint32_t batch, past_tokens, new_tokens;
} step_sizes;

enum { QUERIES, KEYS, VALUES, OPERANDS };
enum { PAST_KEYS = OPERANDS, INPUTS_WITHOUT_BIAS = 7, INPUTS = 11 };

/* These two run the operator in float32 and with a bias. CUDA lacks the former, and with the latter
 * has only its slowest kernels, or in 1.24 none. */
static bool adds_bias(const osc_rewrite_context *c, const osc_attention *a)
{
    return a->type == OSC_FLOAT32 &&
           (c->target.provider == OSC_FOR_CPU || c->target.provider == OSC_FOR_WEBGPU);
}

static bool masks_differ_by_head(const osc_rewrite_context *c, const osc_attention *a)
{
    for (size_t i = 0; i < a->masks.len; i++)
        if (osc_fixed_dim_of(c, a->masks.at[i].tensor, -3) > 1)
            return true;
    return false;
}

static const char *why_unfit(const osc_rewrite_context *c, const osc_attention *a)
{
    const char *obstacle = osc_why_not_cached(c, a);
    if (obstacle)
        return obstacle;
    if (a->head_size % 8)
        return "GroupQueryAttention needs a head size that is a multiple of 8";
    if (adds_bias(c, a))
        return NULL;
    if (masks_differ_by_head(c, a))
        return "each head has its own bias, as with ALiBi, and the fast kernels of a device take "
               "none";
    if (a->type != OSC_FLOAT32 || c->target.converts_to_fp16)
        return NULL;
    return c->target.provider == OSC_FOR_CUDA
               ? "CUDA has no GroupQueryAttention in float32, so it applies only together with "
                 "fp32-to-fp16, which --quality allows"
               : "GroupQueryAttention in float32 would fall back to the CPU on most devices; "
                 "export the model in float16";
}

static operand operand_of(osc_rewrite_context *c, uint32_t heads, int64_t count, bool may_rotate)
{
    operand result = {.heads = heads, .count = count};
    result.is_rotated = may_rotate && osc_rotary_recognize(c, heads, &result.rotary);
    if (result.is_rotated)
        result.heads = result.rotary.source;
    return result;
}

/* ---- What layers have in common, which lies outside the If ---- */

static uint32_t as_list(osc_rewrite_context *c, uint32_t scalar)
{
    return osc_emit_on_axis(c, "Unsqueeze", scalar, 0);
}

static uint32_t emit_comparison(osc_rewrite_context *c, const char *op, uint32_t size, int64_t with)
{
    return OSC_EMIT(c, op, size, osc_emit_scalar(c, OSC_INT64, (double)with));
}

/* GroupQueryAttention refuses an empty step, and several new tokens on the caches of a batch. */
static uint32_t emit_takes_sizes(osc_rewrite_context *c, const step_sizes *step,
                                 uint32_t all_tokens)
{
    uint32_t tokens = OSC_EMIT(c, "Mul", step->batch, step->new_tokens);
    uint32_t is_single = OSC_EMIT(c, "Or", emit_comparison(c, "Equal", step->batch, 1),
                                  emit_comparison(c, "Equal", step->new_tokens, 1));
    uint32_t fits =
        OSC_EMIT(c, "Or", is_single, OSC_EMIT(c, "Equal", step->new_tokens, all_tokens));
    return OSC_EMIT(c, "And", fits, emit_comparison(c, "Greater", tokens, 0));
}

/* One row for each token of the step, which holds the first half of the model's row. */
static uint32_t emit_table(osc_rewrite_context *c, const step_sizes *step, uint32_t table,
                           int64_t size)
{
    uint32_t sizes = OSC_CONCAT(c, 0, as_list(c, step->batch), OSC_INTS(c, 1),
                                as_list(c, step->new_tokens), OSC_INTS(c, 1));
    uint32_t half = OSC_EMIT(c, "Slice", OSC_EMIT(c, "Expand", table, sizes), OSC_INTS(c, 0),
                             OSC_INTS(c, size / 2), OSC_INTS(c, 3));
    half = OSC_EMIT(c, "Flatten", half);
    osc_set_int(c, "axis", 3);
    return half;
}

/* For each token of the step, the number of its row in such a table. */
static uint32_t emit_row_numbers(osc_rewrite_context *c, const step_sizes *step)
{
    uint32_t zero = osc_emit_scalar(c, OSC_INT64, 0), one = osc_emit_scalar(c, OSC_INT64, 1);
    uint32_t firsts =
        OSC_EMIT(c, "Mul", OSC_EMIT(c, "Range", zero, step->batch, one), step->new_tokens);
    return OSC_EMIT(c, "Add", osc_emit_on_axis(c, "Unsqueeze", firsts, 1),
                    OSC_EMIT(c, "Range", zero, step->new_tokens, one));
}

/* ---- The fast path ---- */

/* As [batch, tokens, heads * size]. GroupQueryAttention's own rotary embedding is not used: it
 * wants a table as long as the context, and in a prompt it counts on from the first position. */
static uint32_t emit_operand(osc_rewrite_context *c, const osc_guard *guard, const osc_attention *a,
                             const operand *o, uint32_t row_numbers)
{
    uint32_t merged = osc_emit_merged_heads(c, guard->graph, a, o->heads, o->count);
    if (!o->is_rotated)
        return merged;
    merged =
        OSC_EMIT(c, "com.microsoft:RotaryEmbedding", merged, row_numbers, o->cosines, o->sines);
    osc_set_int(c, "num_heads", o->count);
    osc_set_int(c, "rotary_embedding_dim", o->rotary.size);
    return merged;
}

static void emit_layer(osc_rewrite_context *c, osc_guard *guard, const osc_attention *a,
                       operand operands[OPERANDS], osc_output_form form)
{
    step_sizes step = {.batch = osc_emit_dim(c, operands[VALUES].heads, 0)};
    step.new_tokens = osc_emit_dim(c, operands[VALUES].heads, 2);
    step.past_tokens = osc_emit_dim(c, a->keys.past, 2);
    uint32_t all_tokens = OSC_EMIT(c, "Add", step.past_tokens, step.new_tokens);
    osc_causal_guard causal =
        osc_emit_causal_guard(c, a, step.new_tokens, all_tokens, adds_bias(c, a));
    uint32_t lengths_agree =
        OSC_EMIT(c, "And", OSC_EMIT(c, "Equal", causal.columns, all_tokens),
                 OSC_EMIT(c, "Equal", osc_emit_dim(c, a->values.past, 2), step.past_tokens));
    uint32_t rows_agree = OSC_EMIT(c, "Equal", osc_emit_dim(c, causal.bias, 2), step.new_tokens);
    uint32_t sizes_fit = OSC_EMIT(c, "And", emit_takes_sizes(c, &step, causal.columns), rows_agree);
    sizes_fit = OSC_EMIT(c, "And", sizes_fit, lengths_agree);
    /* The mask's test comes last, so that a device leaves the tests of sizes to the CPU. */
    uint32_t condition = OSC_EMIT(c, "And", causal.is_causal, sizes_fit);
    uint32_t row_numbers = emit_row_numbers(c, &step);
    for (operand *o = operands; o < operands + OPERANDS; o++) {
        o->cosines =
            o->is_rotated ? emit_table(c, &step, o->rotary.cosines, o->rotary.size) : OSC_NONE;
        o->sines = o->is_rotated ? emit_table(c, &step, o->rotary.sines, o->rotary.size) : OSC_NONE;
    }
    /* Padding is in the bias or fails the guard, so every row has the full length. */
    uint32_t length = osc_emit_cast(c, causal.columns, OSC_INT32);
    uint32_t last_index = OSC_EMIT(c, "Sub", length, osc_emit_scalar(c, OSC_INT32, 1));
    uint32_t last_indices = OSC_EMIT(c, "Expand", last_index, as_list(c, step.batch));

    osc_guard_begin(c, guard);
    uint32_t inputs[INPUTS] = {[PAST_KEYS] = a->keys.past,
                               a->values.past,
                               last_indices,
                               length,
                               OSC_NONE,
                               OSC_NONE,
                               OSC_NONE,
                               causal.bias};
    for (size_t i = 0; i < OPERANDS; i++)
        inputs[i] = emit_operand(c, guard, a, &operands[i], row_numbers);
    uint32_t output = osc_emit(c, FUSED, inputs, adds_bias(c, a) ? INPUTS : INPUTS_WITHOUT_BIAS);
    uint32_t all_keys = osc_emit_output(c);
    uint32_t all_values = osc_emit_output(c);
    osc_set_int(c, "num_heads", a->heads);
    osc_set_int(c, "kv_num_heads", a->kv_heads);
    osc_set_float(c, "scale", a->scale);
    if (a->softcap > 0)
        osc_set_float(c, "softcap", a->softcap);
    output = osc_emit_attention_output(c, a, output, form);
    osc_guard_end(c, guard, condition, (uint32_t[]){output, all_keys, all_values});
}

static osc_ids values_to_read(osc_rewrite_context *c, const osc_attention *a,
                              const operand operands[OPERANDS])
{
    osc_ids values = {0};
    OSC_PUSH(c->arena, values, a->keys.past);
    OSC_PUSH(c->arena, values, a->values.past);
    for (size_t i = 0; i < a->masks.len; i++)
        OSC_PUSH(c->arena, values, a->masks.at[i].tensor);
    for (const operand *o = operands; o < operands + OPERANDS; o++) {
        OSC_PUSH(c->arena, values, o->heads);
        OSC_PUSH(c->arena, values, o->is_rotated ? o->rotary.cosines : OSC_NONE);
        OSC_PUSH(c->arena, values, o->is_rotated ? o->rotary.sines : OSC_NONE);
    }
    return values;
}

static void rewrite_match(osc_rewrite_context *c, const osc_match *match)
{
    if (!osc_attention_has_cache(c, match) || osc_is_beside_fused_layer(c))
        return;
    osc_attention a;
    const char *obstacle = osc_attention_recognize(c, match, &a);
    if (obstacle || (obstacle = why_unfit(c, &a))) {
        osc_decline(c, "%s", obstacle);
        return;
    }
    operand operands[OPERANDS] = {
        [QUERIES] = operand_of(c, a.queries, a.heads, true),
        [KEYS] = operand_of(c, a.keys.new_tokens, a.kv_heads, true),
        [VALUES] = operand_of(c, a.values.new_tokens, a.kv_heads, false),
    };
    uint32_t results[] = {OSC_NONE, a.keys.all, a.values.all};
    /* The guard sees to it that the output has a row for each new token. */
    osc_output_form form = osc_find_attention_output(c, &a, a.new_tokens, &results[0]);
    osc_guard guard;
    obstacle = osc_guard_plan(c, &guard, (osc_ids){.at = results, .len = OSC_COUNT_OF(results)},
                              values_to_read(c, &a, operands));
    if (obstacle)
        osc_decline(c, "%s", obstacle);
    else
        emit_layer(c, &guard, &a, operands, form);
}

static bool has_layer_with_bias(const osc_model *model)
{
    for (size_t n = 0; n < model->nodes.len; n++)
        if (osc_node_is(&model->nodes.at[n], FUSED) && model->nodes.at[n].input_count == INPUTS)
            return true;
    return false;
}

static void finish(osc_rewrite_context *c)
{
    OSC_PUSH(c->arena, c->notes,
             has_layer_with_bias(c->model)
                 ? "The model now needs ONNX Runtime 1.26 or later, for "
                   "GroupQueryAttention with a mask."
                 : "GroupQueryAttention runs where the mask hides only later tokens. A "
                   "padded batch runs the original nodes, and is no faster.");
    osc_allow_shared_cache(c);
}

const osc_rewrite osc_rewrite_decoder_attention = {
    .name = "decoder-attention",
    .family = OSC_FAMILY_ATTENTION,
    .summary = "Fuses a decoder's rotary embedding, KV cache and attention as GroupQueryAttention.",
    .least_opset = 12,
    .least_release = "1.22", /* the first whose GroupQueryAttention takes a bias */
    .assumption = OSC_ASSUME_DECLARED_SIZES,
    .patterns = (const char *const[]){OSC_ATTENTION_PATTERNS, NULL},
    .rewrite_match = rewrite_match,
    .finish = finish,
};
