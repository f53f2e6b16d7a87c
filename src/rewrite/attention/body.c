/* Queries are [batch, kv_heads, group, tokens, size] here, so that the keys and values of a group
 * are broadcast and not copied. Every Reshape has a constant shape whose zeros copy an axis, which
 * also works on an empty step. */
#include "rewrite/attention/body.h"

#include "rewrite/match/emit.h"
#include "rewrite/match/function.h"

#include <math.h>

enum { TOKEN_AXIS = 2 };

/* The values of a body. Sizes are lists of one element. */
typedef struct {
    osc_attention_variant variant;
    uint32_t kv_heads, group, size, rotary_size;
    uint32_t scale, softcap;
    uint32_t queries, bias;
    uint32_t new_tokens[2], past[2]; /* the keys, and then the values */
} body_values;

static uint32_t emit_run(osc_rewrite_context *c, uint32_t x, int64_t axis, uint32_t first,
                         uint32_t end)
{
    return OSC_EMIT(c, "Slice", x, first, end, OSC_INTS(c, axis));
}

static uint32_t emit_rotated(osc_rewrite_context *c, const body_values *v, uint32_t x,
                             uint32_t cosines, uint32_t sines)
{
    uint32_t zero = OSC_INTS(c, 0), half = OSC_EMIT(c, "Div", v->rotary_size, OSC_INTS(c, 2));
    uint32_t second = OSC_EMIT(c, "Neg", emit_run(c, x, -1, half, v->rotary_size));
    uint32_t turned = OSC_CONCAT(c, -1, second, emit_run(c, x, -1, zero, half));
    uint32_t along = OSC_EMIT(c, "Mul", emit_run(c, x, -1, zero, v->rotary_size), cosines);
    uint32_t rotated = OSC_EMIT(c, "Add", along, OSC_EMIT(c, "Mul", turned, sines));
    return OSC_CONCAT(c, -1, rotated, emit_run(c, x, -1, v->rotary_size, v->size));
}

/* Its axis of heads, which has one or all of them, becomes two as in the queries. */
static uint32_t emit_grouped_bias(osc_rewrite_context *c, const body_values *v, uint32_t bias)
{
    uint32_t heads = OSC_EMIT(c, "Gather", OSC_EMIT(c, "Shape", bias), OSC_INTS(c, 1));
    uint32_t split = OSC_EMIT(c, "Min", heads, OSC_CONCAT(c, 0, v->kv_heads, v->group));
    uint32_t shape = OSC_CONCAT(c, 0, OSC_INTS(c, 0), split, OSC_INTS(c, 0, 0));
    return OSC_EMIT(c, "Reshape", osc_emit_on_axis(c, "Unsqueeze", bias, 2), shape);
}

static uint32_t emit_weights(osc_rewrite_context *c, uint32_t scores, bool zeroes_nan)
{
    uint32_t weights = OSC_EMIT(c, "Softmax", scores);
    osc_set_int(c, "axis", -1);
    if (!zeroes_nan)
        return weights;
    uint32_t is_nan = OSC_EMIT(c, "IsNaN", weights);
    return OSC_EMIT(c, "Where", is_nan, osc_emit_scalar(c, OSC_FLOAT32, 0), weights);
}

static uint32_t emit_attended(osc_rewrite_context *c, const body_values *v, const uint32_t all[2])
{
    uint32_t keys = osc_emit_on_axis(c, "Unsqueeze", all[0], 2);
    keys = osc_emit_transpose(c, keys, (int64_t[]){0, 1, 2, 4, 3}, 5);
    uint32_t scores = OSC_EMIT(c, "MatMul", v->queries, keys);
    if (v->variant.is_capped) {
        scores = OSC_EMIT(c, "Tanh", OSC_EMIT(c, "Div", scores, v->softcap));
        scores = OSC_EMIT(c, "Mul", scores, v->softcap);
    }
    uint32_t weights = emit_weights(c, OSC_EMIT(c, "Add", scores, v->bias), v->variant.zeroes_nan);
    return OSC_EMIT(c, "MatMul", weights, osc_emit_on_axis(c, "Unsqueeze", all[1], 2));
}

/* A branch that gives the attention and the two presents. Unless `used` is OSC_NONE, only that many
 * tokens of the past count, and the rest of it follows the new ones. */
static uint32_t emit_branch(osc_rewrite_context *c, const body_values *v, uint32_t used)
{
    uint32_t outer = osc_function_branch_begin(c), all[2], outputs[3];
    for (size_t i = 0; i < 2; i++) {
        uint32_t past = used == OSC_NONE
                            ? v->past[i]
                            : emit_run(c, v->past[i], TOKEN_AXIS, OSC_INTS(c, 0), used);
        outputs[1 + i] = all[i] = OSC_CONCAT(c, TOKEN_AXIS, past, v->new_tokens[i]);
        if (used == OSC_NONE)
            continue;
        uint32_t end = OSC_EMIT(c, "Gather", OSC_EMIT(c, "Shape", all[i]), OSC_INTS(c, TOKEN_AXIS));
        uint32_t rest = emit_run(c, v->past[i], TOKEN_AXIS, end, OSC_INTS(c, INT64_MAX));
        outputs[1 + i] = OSC_CONCAT(c, TOKEN_AXIS, all[i], rest);
    }
    outputs[0] = emit_attended(c, v, all);
    return osc_function_branch_end(c, outer, outputs, OSC_COUNT_OF(outputs));
}

/* A cache that is all in use gets a branch of its own, which copies it once and not three times. */
static void emit_cached(osc_rewrite_context *c, const body_values *v, uint32_t past_tokens,
                        uint32_t outputs[3])
{
    uint32_t is_full = OSC_EMIT(c, "Equal", past_tokens, osc_emit_dim(c, v->past[0], TOKEN_AXIS));
    uint32_t used = osc_emit_on_axis(c, "Unsqueeze", past_tokens, 0);
    uint32_t full = emit_branch(c, v, OSC_NONE), partly_used = emit_branch(c, v, used);
    outputs[0] = OSC_EMIT(c, "If", is_full);
    outputs[1] = osc_emit_output(c);
    outputs[2] = osc_emit_output(c);
    osc_set_graph(c, "then_branch", full);
    osc_set_graph(c, "else_branch", partly_used);
}

static void emit_body(osc_rewrite_context *c, osc_function_body *body, body_values *v)
{
    bool is_cached = v->variant.is_cached;
    uint32_t queries = osc_function_input(c, body, "queries");
    uint32_t keys = osc_function_input(c, body, "keys");
    uint32_t values = osc_function_input(c, body, "values");
    v->past[0] = is_cached ? osc_function_input(c, body, "past_keys") : keys;
    v->past[1] = is_cached ? osc_function_input(c, body, "past_values") : values;
    uint32_t past_tokens = is_cached ? osc_function_input(c, body, "past_tokens") : OSC_NONE;
    v->bias = emit_grouped_bias(c, v, osc_function_input(c, body, "bias"));

    uint32_t copied = OSC_INTS(c, 0, 0);
    queries =
        OSC_EMIT(c, "Reshape", queries, OSC_CONCAT(c, 0, copied, v->kv_heads, v->group, v->size));
    queries = osc_emit_transpose(c, queries, (int64_t[]){0, 2, 3, 1, 4}, 5);
    for (size_t i = 0; is_cached && i < 2; i++) {
        uint32_t shape = OSC_CONCAT(c, 0, copied, v->kv_heads, v->size);
        v->new_tokens[i] = osc_emit_transpose(c, OSC_EMIT(c, "Reshape", i ? values : keys, shape),
                                              (int64_t[]){0, 2, 1, 3}, 4);
    }
    if (v->variant.is_rotary) {
        uint32_t cosines = osc_function_input(c, body, "cosines");
        uint32_t sines = osc_function_input(c, body, "sines");
        v->new_tokens[0] = emit_rotated(c, v, v->new_tokens[0], cosines, sines);
        cosines = osc_emit_on_axis(c, "Unsqueeze", cosines, 1);
        queries = emit_rotated(c, v, queries, cosines, osc_emit_on_axis(c, "Unsqueeze", sines, 1));
    }
    v->queries = OSC_EMIT(c, "Mul", queries, v->scale);

    uint32_t outputs[3];
    if (is_cached)
        emit_cached(c, v, past_tokens, outputs);
    else
        outputs[0] = emit_attended(c, v, v->past);
    uint32_t by_token = osc_emit_transpose(c, outputs[0], (int64_t[]){0, 3, 1, 2, 4}, 5);
    uint32_t width = OSC_EMIT(c, "Mul", OSC_EMIT(c, "Mul", v->kv_heads, v->group), v->size);
    outputs[0] = OSC_EMIT(c, "Reshape", by_token, OSC_CONCAT(c, 0, copied, width));
    osc_function_end(c, body, outputs, is_cached ? 3 : 1);
}

const char *osc_define_attention(osc_rewrite_context *c, osc_attention_variant variant)
{
    const char *op =
        osc_arena_printf(c->arena, "%s%sAttention%s%s", variant.is_rotary ? "Rotary" : "",
                         variant.is_cached ? "Cached" : "", variant.is_capped ? "Capped" : "",
                         variant.zeroes_nan ? "Safe" : "");
    osc_function_body body;
    if (osc_function_begin(c, &body, op)) {
        body_values v = {.variant = variant};
        uint32_t heads = osc_function_integer(c, &body, "num_heads");
        v.kv_heads = osc_function_integer(c, &body, "kv_num_heads");
        v.group = OSC_EMIT(c, "Div", heads, v.kv_heads);
        v.size = osc_function_integer(c, &body, "head_size");
        v.rotary_size =
            variant.is_rotary ? osc_function_integer(c, &body, "rotary_size") : OSC_NONE;
        v.scale = osc_function_float(c, &body, "scale");
        v.softcap = osc_function_float(c, &body, "softcap");
        emit_body(c, &body, &v);
    }
    return osc_arena_printf(c->arena, OSC_OPS_DOMAIN ":%s", op);
}

const char *osc_define_token_attention(osc_rewrite_context *c, const osc_attention *a)
{
    enum { NAMES = 8, QUERIES = 0, KEYS, VALUES };
    static const char *const INPUTS[] = {"queries", "keys", "values"};
    osc_function_body body;
    osc_numbered_function_begin(
        c, &body, a->zeroes_nan ? "TokenAttentionSafe" : "TokenAttention",
        (const char *[]){"num_heads", "kv_num_heads", "head_size", "scale", "softcap", NULL});
    uint32_t split = OSC_INTS(c, 0, 0, a->heads, a->head_size), heads[OSC_COUNT_OF(INPUTS)];
    for (size_t i = 0; i < OSC_COUNT_OF(INPUTS); i++) {
        uint32_t by_token = OSC_EMIT(c, "Reshape", osc_function_input(c, &body, INPUTS[i]), split);
        heads[i] = osc_emit_transpose(
            c, by_token, i == KEYS ? (int64_t[]){0, 2, 3, 1} : (int64_t[]){0, 2, 1, 3}, 4);
    }
    uint32_t bias = osc_function_input(c, &body, "bias");
    uint32_t scores = OSC_EMIT(c, "MatMul", heads[QUERIES], heads[KEYS]);
    scores = OSC_EMIT(c, "Mul", scores, osc_emit_float(c, a->scale));
    if (a->masks.len || a->clamp > -INFINITY)
        scores = OSC_EMIT(c, "Add", scores, bias);
    uint32_t y = OSC_EMIT(c, "MatMul", emit_weights(c, scores, a->zeroes_nan), heads[VALUES]);
    y = osc_emit_transpose(c, y, (int64_t[]){0, 2, 1, 3}, 4);
    y = OSC_EMIT(c, "Reshape", y, OSC_INTS(c, 0, 0, a->heads * a->head_size));
    return osc_numbered_function_end(c, &body, &y, 1, NAMES);
}
