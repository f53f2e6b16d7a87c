/* Finds Softmax(Q K' * scale + mask) V, where K and V continue a cache. */
#include "rewrite/attention.h"

#include <math.h>

enum { MOST_STEPS = 12, MOST_NORM_NODES = 6, MOST_FACTOR_NODES = 32 };

static bool has_order(const osc_node *node, const int64_t *order, size_t rank)
{
    const osc_attribute *perm =
        osc_node_is(node, "Transpose") ? osc_node_attribute(node, "perm") : NULL;
    return perm && perm->ints.len == rank && !memcmp(perm->ints.at, order, rank * sizeof *order);
}

bool osc_swaps_heads(const osc_node *node)
{
    return has_order(node, (int64_t[]){0, 2, 1, 3}, 4);
}

bool osc_swaps_last(const osc_node *node)
{
    return has_order(node, (int64_t[]){0, 1, 3, 2}, 4);
}

const osc_node *osc_head_repeater(const osc_scene *s, uint32_t value, uint32_t *source)
{
    const osc_node *expand = osc_input_by(s, osc_made_by(s, value, "Reshape"), 0, "Expand");
    const osc_node *lift = osc_input_by(s, expand, 0, "Unsqueeze");
    osc_ints axes;
    if (!osc_node_ints(s, lift, "axes", 1, &axes) || axes.len != 1 ||
        (axes.at[0] != 2 && axes.at[0] != -3))
        return NULL;
    *source = osc_node_input(lift, 0);
    return expand;
}

/* A Cast is one because every inner tensor must turn out to be float32. */
static bool is_copy(const osc_node *node)
{
    return osc_node_is(node, "Identity Cast") ||
           (osc_node_is(node, "Concat") && node->input_count == 1);
}

static uint32_t before_copies(osc_scene *s, osc_attention *a, uint32_t value)
{
    for (const osc_node *node;; value = osc_node_input(node, 0)) {
        OSC_PUSH(s->arena, a->inner, value);
        if (!is_copy(node = osc_value_producer(s->model, value)))
            return value;
    }
}

/* One number that comes of constants and of some tensor's last size. The samples then tell a head's
 * size from a length. */
static bool is_factor(const osc_scene *s, uint32_t value, int *budget)
{
    const osc_weight *weight = osc_constant(s, value);
    const osc_node *node = osc_made_by(
        s, value,
        "Cast CastLike Sqrt Pow Div Mul Add Reciprocal Squeeze ConstantOfShape Gather Slice");
    if (weight || !node || --*budget < 0)
        return weight && osc_shape_elements(&weight->shape) <= 1;
    if (osc_node_is(node, "Gather Slice")) {
        double index = osc_scalar(s, osc_node_input(node, 1));
        return osc_input_by(s, node, 0, "Shape") && (index == -1 || index == 3);
    }
    for (uint32_t i = 0; i < (osc_node_is(node, "CastLike") ? 1 : node->input_count); i++)
        if (!is_factor(s, osc_node_input(node, i), budget))
            return false;
    return true;
}

static bool scales(const osc_scene *s, const osc_node *node, uint32_t side)
{
    return osc_node_is(node, side ? "Mul" : "Mul Div") &&
           is_factor(s, osc_node_input(node, !side), &(int){MOST_FACTOR_NODES});
}

static uint32_t before_factors(osc_scene *s, osc_attention *a, uint32_t value)
{
    for (;;) {
        const osc_node *node = osc_value_producer(s->model, value = before_copies(s, a, value));
        uint32_t side = !scales(s, node, 0);
        if (side && !scales(s, node, 1))
            return value;
        OSC_PUSH(s->arena, a->steps, (osc_score_step){node, side});
        OSC_PUSH(s->arena, a->aside, node->inputs[!side]);
        value = osc_node_input(node, side);
    }
}

static const osc_node *before_norm(const osc_scene *s, uint32_t value, int depth)
{
    const osc_node *node = osc_made_by(s, value,
                                       "Reshape Cast Mul Div Add LayerNormalization "
                                       "RMSNormalization SimplifiedLayerNormalization");
    if (!node || osc_node_is(node, "Reshape"))
        return node;
    const osc_node *found = NULL;
    for (uint32_t i = 0; depth && !found && i < 2; i++)
        found = before_norm(s, osc_node_input(node, i), depth - 1);
    return found;
}

static void match_heads(osc_scene *s, osc_attention *a, uint32_t value, osc_heads *heads)
{
    heads->value = value;
    osc_rotary_match(s, a, heads);
    const osc_node *turn =
        osc_value_producer(s->model, heads->rotary.found ? heads->rotary.source : value);
    if (osc_swaps_heads(turn) &&
        (heads->split = before_norm(s, osc_node_input(turn, 0), MOST_NORM_NODES))) {
        OSC_PUSH(s->arena, a->inner, osc_node_input(turn, 0));
        OSC_PUSH(s->arena, a->aside, osc_node_input(heads->split, 0));
        OSC_PUSH(s->arena, a->aside, heads->split->outputs[0]);
    }
}

static bool match_cache(osc_scene *s, osc_attention *a, uint32_t value, osc_kv_cache *cache)
{
    uint32_t source;
    const osc_node *expand = osc_head_repeater(s, value, &source);
    cache->spread = cache->repeated = OSC_NONE;
    if (expand) {
        cache->repeated = value;
        OSC_PUSH(s->arena, a->inner, cache->spread = expand->outputs[0]);
        OSC_PUSH(s->arena, a->inner, expand->inputs[0]);
        value = before_copies(s, a, source);
    }
    const osc_node *concat = osc_made_by(s, value, "Concat");
    int64_t axis = concat ? osc_node_int(concat, "axis", 0) : 0;
    if ((axis != 2 && axis != -2) || concat->input_count != 2)
        return false;
    cache->present = value;
    cache->past = before_copies(s, a, concat->inputs[0]);
    match_heads(s, a, before_copies(s, a, concat->inputs[1]), &cache->fresh);
    return cache->past != OSC_NONE;
}

static bool leads_to_product(const osc_scene *s, uint32_t value, int depth)
{
    const osc_node *node = osc_made_by(s, value, "MatMul Identity Cast Add Mul Div Where Tanh Max");
    for (uint32_t i = 0; node && depth && i < OSC_MIN(node->input_count, 3); i++)
        if (osc_node_is(node, "MatMul") || leads_to_product(s, node->inputs[i], depth - 1))
            return true;
    return false;
}

/* torch.export's SDPA folds the batch and the heads together to transpose the keys. */
static uint32_t before_turn(osc_scene *s, osc_attention *a, uint32_t value)
{
    const osc_node *node = osc_value_producer(s->model, a->turned_keys = value);
    if (osc_swaps_last(node))
        return osc_node_input(node, 0);
    const osc_node *turn = osc_input_by(s, osc_made_by(s, value, "Reshape"), 0, "Transpose");
    const osc_node *fold = osc_input_by(s, turn, 0, "Reshape");
    if (!fold || !has_order(turn, (int64_t[]){0, 2, 1}, 3))
        return OSC_NONE;
    OSC_PUSH(s->arena, a->aside, a->folded_keys = turn->inputs[0]);
    return osc_node_input(fold, 0);
}

static bool match_scores(osc_scene *s, osc_attention *a, uint32_t value, int depth)
{
    const osc_node *node = osc_value_producer(s->model, before_copies(s, a, value));
    if (osc_node_is(node, "MatMul")) {
        a->product = node;
        match_heads(s, a, before_factors(s, a, osc_node_input(node, 0)), &a->query);
        uint32_t keys = before_turn(s, a, before_factors(s, a, osc_node_input(node, 1)));
        return keys != OSC_NONE && match_cache(s, a, before_factors(s, a, keys), &a->key);
    }
    if (!depth || !osc_node_is(node, "Add Mul Div Where Tanh Max"))
        return false;
    uint32_t side = osc_node_is(node, "Where");
    side += !leads_to_product(s, osc_node_input(node, side), depth);
    if (!match_scores(s, a, osc_node_input(node, side), depth - 1))
        return false;
    OSC_PUSH(s->arena, a->steps, (osc_score_step){node, side});
    if (osc_node_is(node, "Mul Div Max Where"))
        OSC_PUSH(s->arena, a->aside,
                 osc_node_input(node, osc_node_is(node, "Where") ? 3 - side : !side));
    return true;
}

/* SDPA zeroes the rows that are hidden whole, which only padded positions are. */
static const osc_node *softmax_of(osc_scene *s, osc_attention *a, uint32_t value)
{
    const osc_node *guard = osc_made_by(s, value = before_copies(s, a, value), "Where");
    const osc_node *test = osc_input_by(s, guard, 0, "IsNaN");
    if (test && osc_node_input(test, 0) == osc_node_input(guard, 2))
        value = before_copies(s, a, osc_node_input(guard, 2));
    const osc_node *softmax = osc_made_by(s, value, "Softmax");
    int64_t axis = softmax ? osc_node_int(softmax, "axis", s->model->opset < 13 ? 1 : -1) : 0;
    return axis == -1 || axis == 3 ? softmax : NULL;
}

static const osc_node *reader(const osc_scene *s, const osc_node *node, const char *op)
{
    const osc_value *value = &s->model->values.at[node->outputs[0]];
    for (uint32_t c = 0; c < value->consumer_count; c++) {
        const osc_node *next = &s->model->nodes.at[value->consumers[c]];
        if (next->graph == OSC_MAIN_GRAPH && osc_node_is(next, op) &&
            osc_node_output(next, 0) != OSC_NONE)
            return next;
    }
    return NULL;
}

bool osc_attention_match(osc_scene *s, const osc_node *sum, osc_attention *out)
{
    osc_attention *a = out;
    *a = (osc_attention){.sum = sum, .folded_keys = OSC_NONE};
    if (!osc_node_is(sum, "MatMul") || osc_node_output(sum, 0) == OSC_NONE ||
        !(a->softmax = softmax_of(s, a, osc_node_input(sum, 0))) ||
        !match_cache(s, a, before_copies(s, a, osc_node_input(sum, 1)), &a->value))
        return false;
    if (!match_scores(s, a, osc_node_input(a->softmax, 0), MOST_STEPS)) {
        osc_decline(s, "the scores of %s are not just a scaled and masked product with the cache",
                    osc_node_label(s->arena, s->model, a->softmax));
        return false;
    }
    OSC_PUSH(s->arena, a->inner, sum->outputs[0]);
    if (osc_swaps_heads(reader(s, sum, "Transpose"))) {
        a->turn = reader(s, sum, "Transpose");
        OSC_PUSH(s->arena, a->inner, a->turn->outputs[0]);
        if ((a->merge = reader(s, a->turn, "Reshape")))
            OSC_PUSH(s->arena, a->aside, a->merge->outputs[0]);
    }
    return true;
}

static bool cache_fits(const osc_scene *s, const osc_attention *a, const osc_kv_cache *cache)
{
    int64_t heads = a->kv_heads, size = a->head_size;
    return OSC_HAS_SIZES(s, cache->past, OSC_BATCH, heads, OSC_PAST, size) &&
           OSC_HAS_SIZES(s, cache->fresh.value, OSC_BATCH, heads, OSC_FRESH, size) &&
           (cache->spread == OSC_NONE ||
            (OSC_HAS_SIZES(s, cache->spread, OSC_BATCH, heads, a->heads / heads, OSC_TOTAL, size) &&
             OSC_HAS_SIZES(s, cache->repeated, OSC_BATCH, a->heads, OSC_TOTAL, size)));
}

static bool turn_fits(const osc_scene *s, const osc_attention *a)
{
    int64_t heads = a->key.spread == OSC_NONE ? a->kv_heads : a->heads;
    return OSC_HAS_SIZES(s, a->turned_keys, OSC_BATCH, heads, a->head_size, OSC_TOTAL) &&
           (a->folded_keys == OSC_NONE || (osc_has_size(s, a->folded_keys, 1, OSC_TOTAL) &&
                                           osc_has_size(s, a->folded_keys, 2, a->head_size)));
}

static bool is_whole_cache(const osc_scene *s, const osc_kv_cache *cache)
{
    return s->model->values.at[cache->past].is_input &&
           s->model->values.at[cache->present].is_output;
}

/* A softcap is cap * tanh(scale * x / cap), so the factors after the Tanh give the cap. */
static const char *measure_steps(const osc_scene *s, osc_attention *a)
{
    double factors[2] = {1, 1};
    size_t capped = 0, i = 0;
    for (; i < a->steps.len; i++) {
        osc_score_step step = a->steps.at[i];
        if (scales(s, step.node, step.side)) {
            double factor = osc_seen_scalar(s, step.node->inputs[!step.side]);
            factors[capped] *= osc_node_is(step.node, "Div") ? 1 / factor : factor;
        } else if (capped || !(capped = osc_node_is(step.node, "Tanh"))) {
            break;
        }
    }
    a->first_mask = i;
    a->scale = factors[0] * factors[1];
    a->softcap = capped ? factors[1] : 0;
    if (!(a->scale > 0 && factors[1] > 0 && isfinite(a->scale)))
        return "its scores are not scaled by one positive constant";
    for (; i < a->steps.len; i++) {
        osc_score_step step = a->steps.at[i];
        bool is_where = osc_node_is(step.node, "Where");
        uint32_t floor = osc_node_input(step.node, is_where ? 3 - step.side : !step.side);
        if (!osc_node_is(step.node, "Add") &&
            !(osc_node_is(step.node, "Where Max") && step.node->input_count == 2u + is_where &&
              is_factor(s, floor, &(int){MOST_FACTOR_NODES}) &&
              osc_seen_scalar(s, floor) <= -OSC_HIDDEN))
            return "its scores are changed by more than a scale, a softcap and then a mask";
    }
    return NULL;
}

const char *osc_attention_measure(const osc_scene *s, osc_attention *a)
{
    for (size_t i = 0; i < a->inner.len; i++) {
        const osc_feed *seen = osc_seen(s, a->inner.at[i], 0);
        if (!seen || seen->shape.type != OSC_FLOAT32)
            return "it is not all float32";
    }
    if (!is_whole_cache(s, &a->key) || !is_whole_cache(s, &a->value))
        return "its cache is cut or rearranged between the model's input and output";
    a->heads = osc_seen_size(s, a->query.value, 1);
    a->kv_heads = osc_seen_size(s, a->key.past, 1);
    a->head_size = osc_seen_size(s, a->query.value, 3);
    if (a->heads < 1 || a->kv_heads < 1 || a->head_size < 1 || a->heads % a->kv_heads ||
        !OSC_HAS_SIZES(s, a->query.value, OSC_BATCH, a->heads, OSC_FRESH, a->head_size) ||
        !OSC_HAS_SIZES(s, a->sum->outputs[0], OSC_BATCH, a->heads, OSC_FRESH, a->head_size) ||
        !cache_fits(s, a, &a->key) || !cache_fits(s, a, &a->value) || !turn_fits(s, a))
        return "its queries, keys and values are not all [batch, heads, tokens, size] of one size";
    if (a->head_size % 8)
        return "GroupQueryAttention needs a head size that is a multiple of 8";
    if (a->merge &&
        !OSC_HAS_SIZES(s, a->merge->outputs[0], OSC_BATCH, OSC_FRESH, a->heads * a->head_size))
        a->merge = NULL;
    osc_rotary_measure(s, a, &a->query.rotary);
    osc_rotary_measure(s, a, &a->key.fresh.rotary);
    a->value.fresh.rotary.found = false;
    return measure_steps(s, a);
}
