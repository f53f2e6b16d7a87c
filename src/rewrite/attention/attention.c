/* Walks back from the product with the values, and then proves the sizes of what it passed. */
#include "rewrite/attention/attention.h"

#include "rewrite/match/query.h"

#include <math.h>

enum { MOST_STEPS = 10 };

bool osc_repeats_heads(osc_rewrite_context *c, uint32_t repeated, uint32_t *source, int64_t *group)
{
    osc_match match;
    if (!osc_matches(c, repeated,
                     "Reshape(expanded=Expand(unsqueezed=Unsqueeze|Reshape(x, ...), _), _)",
                     &match))
        return false;
    uint32_t x = osc_captured(&match, "x"), expanded = osc_captured(&match, "expanded");
    osc_size batch = osc_dim_of(c, x, 0), heads = osc_dim_of(c, x, 1), tokens = osc_dim_of(c, x, 2);
    osc_size size = osc_dim_of(c, x, 3), copies = osc_dim_of(c, expanded, 2);
    *source = x;
    *group = osc_number_of(c, copies, 0);
    return osc_rank_of(c, x) == 4 && *group > 0 &&
           OSC_HAS_DIMS(c, osc_captured(&match, "unsqueezed"), batch, heads, osc_fixed(c, 1),
                        tokens, size) &&
           OSC_HAS_DIMS(c, expanded, batch, heads, copies, tokens, size) &&
           OSC_HAS_DIMS(c, repeated, batch, osc_product(c, heads, copies), tokens, size);
}

static osc_attention_operand operand_of(osc_rewrite_context *c, uint32_t value)
{
    uint32_t source;
    int64_t group;
    osc_match match;
    uint32_t all = osc_repeats_heads(c, value, &source, &group) ? source : value;
    bool is_joined = osc_matches(c, all, "Concat[axis=-2](past, new)", &match);
    return (osc_attention_operand){.all = all,
                                   .past = is_joined ? osc_captured(&match, "past") : OSC_NONE,
                                   .new_tokens =
                                       is_joined ? osc_captured(&match, "new") : OSC_NONE};
}

osc_size osc_attention_tokens(const osc_rewrite_context *c, const osc_attention_operand *operand)
{
    return osc_dim_of(c, operand->all, operand->is_by_token ? 1 : 2);
}

bool osc_attention_has_cache(osc_rewrite_context *c, const osc_match *match)
{
    return operand_of(c, osc_captured(match, "values")).past != OSC_NONE;
}

/* Steps back over one constant factor, which goes into `product`. */
static bool take_factor(osc_rewrite_context *c, uint32_t *value, double *product)
{
    osc_match match;
    bool divides = osc_matches(c, *value, "Div(x, #factor)", &match);
    if (!divides && !osc_matches(c, *value, "Mul(x, #factor)", &match))
        return false;
    double factor = osc_scalar(c, osc_captured(&match, "factor"));
    *product *= divides ? 1 / factor : factor;
    *value = osc_captured(&match, "x");
    return true;
}

static uint32_t before_factors(osc_rewrite_context *c, uint32_t value, double *product)
{
    for (int step = 0; step < MOST_STEPS && take_factor(c, &value, product);)
        step++;
    return value;
}

/* What a value is with its last two axes swapped back, or OSC_NONE. torch.export's SDPA folds the
 * batch and the heads together to transpose the keys. */
static uint32_t before_transpose(osc_rewrite_context *c, uint32_t value)
{
    osc_match match;
    if (osc_matches(c, value, "Transpose[perm=0 1 3 2](keys)", &match))
        return osc_captured(&match, "keys");
    if (!osc_matches(c, value, "Reshape(Transpose[perm=0 2 1](folded=Reshape(keys, _)), _)",
                     &match))
        return OSC_NONE;
    uint32_t keys = osc_captured(&match, "keys");
    osc_size batch = osc_dim_of(c, keys, 0), heads = osc_dim_of(c, keys, 1);
    osc_size tokens = osc_dim_of(c, keys, 2), size = osc_dim_of(c, keys, 3);
    bool fits = OSC_HAS_DIMS(c, osc_captured(&match, "folded"), osc_product(c, batch, heads),
                             tokens, size) &&
                OSC_HAS_DIMS(c, value, batch, heads, size, tokens);
    return fits ? keys : OSC_NONE;
}

/* A softcap is cap * tanh(scale * x / cap), so the factors after the Tanh give the cap. */
static bool recognize_product(osc_rewrite_context *c, uint32_t scores, osc_attention *a)
{
    osc_match match;
    a->scale = 1;
    a->softcap = 0;
    scores = before_factors(c, scores, &a->scale);
    if (osc_matches(c, scores, "Tanh(x)", &match)) {
        a->softcap = a->scale;
        scores = before_factors(c, osc_captured(&match, "x"), &a->scale);
        a->scale = a->softcap > 0 ? a->scale : NAN;
    }
    if (!osc_matches(c, scores, "MatMul(queries, keys)", &match))
        return false;
    a->product = scores;
    a->queries = before_factors(c, osc_captured(&match, "queries"), &a->scale);
    uint32_t keys = before_factors(c, osc_captured(&match, "keys"), &a->scale);
    if (a->is_folded) {
        a->keys = (osc_attention_operand){.all = keys, .past = OSC_NONE, .new_tokens = OSC_NONE};
        return true;
    }
    /* Where nothing else needs the keys, exporters merge their two Transposes. */
    if (osc_matches(c, keys, "Transpose[perm=0 2 3 1](keys)", &match)) {
        a->keys = (osc_attention_operand){.all = osc_captured(&match, "keys"),
                                          .past = OSC_NONE,
                                          .new_tokens = OSC_NONE,
                                          .is_by_token = true};
        return true;
    }
    keys = before_transpose(c, keys);
    if (keys != OSC_NONE)
        a->keys = operand_of(c, before_factors(c, keys, &a->scale));
    return keys != OSC_NONE;
}

static bool recognize_masks(osc_rewrite_context *c, uint32_t scores, int steps, osc_attention *a);

static bool recognize_mask(osc_rewrite_context *c, uint32_t scores, osc_attention_mask mask,
                           int steps, osc_attention *a)
{
    mask.rank = osc_rank_of(c, mask.tensor);
    return recognize_masks(c, scores, steps - 1, a) && OSC_PUSH(c->arena, a->masks, mask);
}

/* Whether `view` is the scores with leading axes of which all but the first have fixed sizes. */
static bool is_view_of(const osc_rewrite_context *c, uint32_t view, uint32_t scores)
{
    int64_t rank = osc_rank_of(c, view);
    return rank > 2 && osc_number_of(c, osc_volume_of(c, view, 1, rank - 2), 0) > 0 &&
           osc_dim_of(c, view, -1) == osc_dim_of(c, scores, -1) &&
           osc_dim_of(c, view, -2) == osc_dim_of(c, scores, -2);
}

static bool recognize_masks(osc_rewrite_context *c, uint32_t scores, int steps, osc_attention *a)
{
    osc_match match;
    if (steps && a->takes_all_forms &&
        osc_matches(c, scores, "Reshape(Add(view=Reshape(scores, _), mask), _)", &match)) {
        uint32_t inner = osc_captured(&match, "scores");
        osc_attention_mask mask = {.tensor = osc_captured(&match, "mask"),
                                   .view = osc_captured(&match, "view")};
        return osc_have_same_shape(c, inner, scores) && is_view_of(c, mask.view, inner) &&
               osc_rank_of(c, mask.tensor) <= osc_rank_of(c, mask.view) &&
               recognize_mask(c, inner, mask, steps, a);
    }
    if (steps && osc_matches(c, scores, "Add(left, right)", &match)) {
        uint32_t left = osc_captured(&match, "left"), right = osc_captured(&match, "right");
        return recognize_mask(c, left, (osc_attention_mask){.tensor = right, .view = OSC_NONE},
                              steps, a) ||
               recognize_mask(c, right, (osc_attention_mask){.tensor = left, .view = OSC_NONE},
                              steps, a);
    }
    bool keeps = osc_matches(c, scores, "Where(mask, scores, #floor)", &match);
    if (steps && (keeps || osc_matches(c, scores, "Where(mask, #floor, scores)", &match))) {
        osc_attention_mask mask = {.kind = keeps ? OSC_MASK_KEEPS_TRUE : OSC_MASK_HIDES_TRUE,
                                   .tensor = osc_captured(&match, "mask"),
                                   .view = OSC_NONE,
                                   .floor = osc_scalar(c, osc_captured(&match, "floor"))};
        return recognize_mask(c, osc_captured(&match, "scores"), mask, steps, a);
    }
    return recognize_product(c, scores, a);
}

static bool has_heads(const osc_rewrite_context *c, const osc_attention *a, uint32_t value,
                      int64_t heads, osc_size tokens)
{
    return OSC_HAS_DIMS(c, value, a->batch, osc_fixed(c, heads), tokens,
                        osc_fixed(c, a->head_size));
}

/* Keys that are not repeated broadcast over the heads only if there is just one of them, so any
 * product that runs pairs the heads as grouped attention does. */
static bool has_sizes_of_attention(const osc_rewrite_context *c, osc_attention *a)
{
    a->batch = osc_dim_of(c, a->queries, 0);
    a->heads = osc_fixed_dim_of(c, a->queries, 1);
    a->new_tokens = osc_dim_of(c, a->queries, 2);
    a->head_size = osc_fixed_dim_of(c, a->queries, 3);
    a->kv_heads = osc_fixed_dim_of(c, a->values.all, 1);
    osc_size key_tokens = osc_attention_tokens(c, &a->keys);
    bool has_keys = a->keys.is_by_token
                        ? OSC_HAS_DIMS(c, a->keys.all, a->batch, key_tokens,
                                       osc_fixed(c, a->kv_heads), osc_fixed(c, a->head_size))
                        : has_heads(c, a, a->keys.all, a->kv_heads, key_tokens);
    return a->heads > 0 && a->kv_heads > 0 && a->head_size > 0 && a->heads % a->kv_heads == 0 &&
           has_heads(c, a, a->queries, a->heads, a->new_tokens) &&
           has_heads(c, a, a->output, a->heads, osc_dim_of(c, a->output, 2)) && has_keys &&
           has_heads(c, a, a->values.all, a->kv_heads, osc_dim_of(c, a->values.all, 2));
}

static bool has_sizes_of_folded_attention(const osc_rewrite_context *c, osc_attention *a)
{
    osc_size size = osc_dim_of(c, a->queries, 2), keys = osc_dim_of(c, a->values.all, 1);
    a->batch = osc_dim_of(c, a->queries, 0);
    a->new_tokens = osc_dim_of(c, a->queries, 1);
    a->head_size = osc_number_of(c, size, 0);
    a->heads = a->kv_heads = 1;
    a->values =
        (osc_attention_operand){.all = a->values.all, .past = OSC_NONE, .new_tokens = OSC_NONE};
    return a->head_size > 0 && OSC_HAS_DIMS(c, a->queries, a->batch, a->new_tokens, size) &&
           OSC_HAS_DIMS(c, a->output, a->batch, a->new_tokens, size) &&
           OSC_HAS_DIMS(c, a->keys.all, a->batch, size, keys) &&
           OSC_HAS_DIMS(c, a->values.all, a->batch, keys, size);
}

/* Models of 16 bits often widen their scores for the Softmax. `scores` steps back over that. */
static bool has_one_type(osc_rewrite_context *c, const osc_attention *a, uint32_t *scores)
{
    if (a->type == OSC_FLOAT32)
        return osc_is_float32(c, a->weights);
    osc_match widened;
    if (osc_is_float32(c, *scores) && osc_matches(c, *scores, "Cast(scores)", &widened))
        *scores = osc_captured(&widened, "scores");
    return c->target.provider != OSC_FOR_CPU && osc_known(c, *scores)->type == a->type &&
           (a->type == OSC_FLOAT16 || a->type == OSC_BFLOAT16);
}

static const char *recognize(osc_rewrite_context *c, const osc_match *match, bool takes_all_forms,
                             osc_attention *out)
{
    uint32_t scores = osc_captured(match, "scores"), weights = osc_captured(match, "weights");
    const osc_node *softmax = c->anchor = osc_value_producer(c->model, weights);
    *out = (osc_attention){.type = osc_known(c, osc_captured(match, "output"))->type,
                           .output = osc_captured(match, "output"),
                           .weights = weights,
                           .values = operand_of(c, osc_captured(match, "values")),
                           .clamp = -INFINITY,
                           .takes_all_forms = takes_all_forms,
                           .is_folded = takes_all_forms && osc_rank_of(c, scores) == 3,
                           .zeroes_nan = osc_captured(match, "zeroed") != OSC_NONE};
    uint32_t widened = osc_captured(match, "widened");
    if (!has_one_type(c, out, &scores) || (widened != OSC_NONE && !osc_is_float32(c, widened)))
        return c->target.provider == OSC_FOR_CPU
                   ? "it is not all float32"
                   : "it is not all float32, all float16 or all bfloat16";
    int64_t axis = osc_node_int(softmax, "axis", c->model->opset < 13 ? 1 : -1);
    int64_t rank = out->is_folded ? 3 : 4;
    if (osc_rank_of(c, scores) != rank || osc_axis_of(c, scores, axis) != rank - 1)
        return takes_all_forms ? "its Softmax is not over the last of three or four axes"
                               : "its Softmax is not over the last of four axes";
    osc_match clamp;
    if (osc_matches(c, scores, "Max(scores, #floor)", &clamp)) {
        out->clamp = osc_scalar(c, osc_captured(&clamp, "floor"));
        scores = osc_captured(&clamp, "scores");
    }
    if (!recognize_masks(c, scores, MOST_STEPS, out) || !(out->scale > 0 && isfinite(out->scale)))
        return "its scores are not a product of queries and keys with one positive constant as the "
               "scale, and then only a softcap and masks";
    if (!(out->is_folded ? has_sizes_of_folded_attention : has_sizes_of_attention)(c, out))
        return "its queries, keys and values are not proved to be [batch, heads, tokens, size] "
               "with the same sizes; inputs must name their free axes alike for that";
    return NULL;
}

const char *osc_attention_recognize(osc_rewrite_context *c, const osc_match *match,
                                    osc_attention *out)
{
    return recognize(c, match, false, out);
}

const char *osc_attention_recognize_all_forms(osc_rewrite_context *c, const osc_match *match,
                                              osc_attention *out)
{
    return recognize(c, match, true, out);
}
