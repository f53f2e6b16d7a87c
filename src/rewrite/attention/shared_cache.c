/* A shared buffer is longer than what it holds, and only the padding mask tells by how much. So a
 * mask that is shorter than the cache and the new tokens must come to mean "the rest is unused".
 * That changes no result only if the original model fails on such a mask, which is proved here. */
#include "rewrite/attention/shared_cache.h"

#include "model/graph/edit.h"
#include "rewrite/match/emit.h"
#include "rewrite/match/query.h"

enum { TOKEN_AXIS = 2, MOST_INDEX_DEPTH = 10 };

/* Inputs of GroupQueryAttention and of our own operators. */
enum {
    NEW_VALUES = 2,
    PAST_KEYS = 3,
    PAST_VALUES = 4,
    OUR_PAST_TOKENS = 5,
    OUR_BIAS = 6,
    GUARDED_COLUMNS = 6
};

/* An input that a fused layer continues. */
typedef struct {
    uint32_t past;
    const osc_node *fused;
    osc_node *join; /* the Concat among a guarded layer's original nodes; NULL for our operator */
} cache;

typedef OSC_ARRAY(cache) caches;

/* ---- The caches ---- */

/* Whether a Shape's result is used only to pick out single sizes. */
static bool is_only_gathered(const osc_rewrite_context *c, const osc_node *shape)
{
    if (osc_node_output(shape, 0) == OSC_NONE)
        return false;
    const osc_value *value = &c->model->values.at[shape->outputs[0]];
    for (uint32_t i = 0; i < value->consumer_count; i++) {
        const osc_node *gather = &c->model->nodes.at[value->consumers[i]];
        if (!osc_node_is(gather, "Gather") || osc_known(c, gather->outputs[0])->count != 1 ||
            !osc_known(c, gather->outputs[0])->integers)
            return false;
    }
    return !value->is_output && osc_known(c, shape->outputs[0])->integers;
}

/* Whether the layer's If gives this cache only to the caller. */
static bool is_only_returned(const osc_model *model, const osc_node *join)
{
    const osc_graph *branch = &model->graphs.at[join->graph];
    const osc_node *guard = &model->nodes.at[branch->owner];
    for (uint32_t i = 0; i < branch->outputs.len; i++)
        if (branch->outputs.at[i] == join->outputs[0])
            return guard->graph == OSC_MAIN_GRAPH &&
                   !model->values.at[guard->outputs[i]].consumer_count;
    return false;
}

static bool is_ours(const osc_node *node)
{
    return osc_same(node->domain, OSC_OPS_DOMAIN) && strstr(node->op, "CachedAttention");
}

/* Whether our operator takes all of this cache, and gives it only to the caller. */
static bool is_continued_by_ours(const osc_rewrite_context *c, const cache *one)
{
    uint32_t output = 1 + (osc_node_input(one->fused, PAST_VALUES) == one->past);
    uint32_t present = osc_node_output(one->fused, output);
    const osc_node *length = osc_made_by(c, osc_node_input(one->fused, OUR_PAST_TOKENS), "Gather");
    const osc_inferred *tokens = osc_known(c, osc_node_input(one->fused, OUR_PAST_TOKENS));
    bool takes_all =
        length && osc_made_by(c, osc_node_input(length, 0), "Shape") && tokens->integers &&
        tokens->count == 1 &&
        tokens->integers[0] == osc_dim_of(c, osc_node_input(one->fused, PAST_KEYS), TOKEN_AXIS);
    return one->fused->graph == OSC_MAIN_GRAPH && present != OSC_NONE &&
           osc_node_input(one->fused, PAST_KEYS + output - 1) == one->past &&
           !c->model->values.at[present].consumer_count && takes_all;
}

static osc_size new_tokens_of(const osc_rewrite_context *c, const cache *one)
{
    return one->join ? osc_dim_of(c, one->join->inputs[1], TOKEN_AXIS)
                     : osc_dim_of(c, osc_node_input(one->fused, NEW_VALUES), 1);
}

/* Whether a fused layer is all that reads an input's elements. */
static bool is_cache(const osc_rewrite_context *c, uint32_t input, cache *out)
{
    const osc_value *value = &c->model->values.at[input];
    *out = (cache){.past = input};
    size_t readers = 0;
    for (uint32_t i = 0; i < value->consumer_count; i++) {
        osc_node *node = &c->model->nodes.at[value->consumers[i]];
        if (osc_node_continues_cache(node))
            out->fused = node;
        else if (osc_node_is(node, "Concat") && node->inputs[0] == input &&
                 c->model->graphs.at[node->graph].is_fallback)
            out->join = node;
        readers += !osc_node_is(node, "Shape") || !is_only_gathered(c, node);
    }
    if (!out->fused || value->is_output)
        return false;
    return is_ours(out->fused) ? readers == 1 && is_continued_by_ours(c, out)
                               : readers == 2 && out->join && is_only_returned(c->model, out->join);
}

/* Empty unless every fused layer has two of them, and no other input has a cache's length. */
static caches find_caches(osc_rewrite_context *c)
{
    const osc_model *model = c->model;
    const osc_ids *inputs = &model->graphs.at[OSC_MAIN_GRAPH].inputs;
    osc_intern lengths = {.arena = c->arena};
    osc_ids others = {0};
    caches found = {0};
    for (size_t i = 0; i < inputs->len; i++) {
        cache one;
        osc_size length = osc_dim_of(c, inputs->at[i], TOKEN_AXIS);
        if (!is_cache(c, inputs->at[i], &one) || osc_number_of(c, length, -1) >= 0)
            OSC_PUSH(c->arena, others, inputs->at[i]);
        else if (OSC_PUSH(c->arena, found, one))
            osc_intern_add(&lengths, OSC_KEY(length));
    }
    bool is_complete = true;
    for (size_t i = 0; i < others.len; i++) {
        for (int64_t axis = 0; axis < osc_rank_of(c, others.at[i]); axis++) {
            osc_size size = osc_dim_of(c, others.at[i], axis);
            is_complete &= osc_intern_find(&lengths, OSC_KEY(size)) == OSC_NONE;
        }
    }
    size_t layers = 0;
    for (size_t n = 0; n < model->nodes.len; n++)
        layers += osc_node_continues_cache(&model->nodes.at[n]);
    return is_complete && found.len == 2 * layers ? found : (caches){0};
}

/* ---- The proof that a short mask fails ---- */

typedef enum { MAY_BE_SHORT, SHORT_ONLY_IF_ONE, NEVER_SHORT } mask_length;

/* The last element of a tensor of indices, unless it is empty. */
static osc_size last_index(const osc_rewrite_context *c, uint32_t value, int depth)
{
    const osc_inferred *known = osc_known(c, value);
    if (known->integers && known->count)
        return known->integers[known->count - 1];
    const osc_node *node = depth ? osc_made_by(c, value, "Range Unsqueeze Reshape Add Mul") : NULL;
    if (!node || known->type != OSC_INT64)
        return OSC_NO_SIZE;
    if (osc_node_is(node, "Range"))
        return osc_scalar(c, osc_node_input(node, 2)) == 1
                   ? osc_sum(c, last_index(c, osc_node_input(node, 1), 0), osc_fixed(c, -1))
                   : OSC_NO_SIZE;
    osc_size left = last_index(c, osc_node_input(node, 0), depth - 1);
    if (!osc_node_is(node, "Add Mul"))
        return left;
    osc_size right = last_index(c, osc_node_input(node, 1), depth - 1);
    return osc_node_is(node, "Add") ? osc_sum(c, left, right) : osc_product(c, left, right);
}

/* Whether a node picks an element that lies past the end as soon as the mask is short. */
static bool indexes_past_short_mask(const osc_rewrite_context *c, const osc_node *node,
                                    osc_size mask, osc_size total)
{
    uint32_t indices = osc_node_input(node, 1);
    bool picks_along_one_axis =
        osc_node_is(node, "Gather") ||
        (osc_node_is(node, "GatherND") && osc_fixed_dim_of(c, indices, -1) == 1 &&
         !osc_node_int(node, "batch_dims", 0));
    if (!picks_along_one_axis)
        return false;
    osc_size length = osc_dim_of(c, node->inputs[0], osc_node_int(node, "axis", 0));
    osc_size end = osc_sum(c, last_index(c, indices, MOST_INDEX_DEPTH), osc_fixed(c, 1));
    return end != OSC_NO_SIZE && osc_sum(c, length, total) == osc_sum(c, end, mask);
}

/* A guarded layer takes that number as its total length. */
static osc_size columns_of_masks(const osc_rewrite_context *c, const cache *layer)
{
    if (!layer->join)
        return osc_dim_of(c, osc_node_input(layer->fused, OUR_BIAS), -1);
    const osc_inferred *length = osc_known(c, osc_node_input(layer->fused, GUARDED_COLUMNS));
    return length->integers && length->count == 1 ? length->integers[0] : OSC_NO_SIZE;
}

/* A mask that is broadcast against the scores may have one column, or else as many as they. */
static mask_length lengths_that_run(const osc_rewrite_context *c, const cache *layer, osc_size mask)
{
    osc_sizes *sizes = c->inference->sizes;
    osc_size total = osc_sum(c, osc_dim_of(c, layer->past, TOKEN_AXIS), new_tokens_of(c, layer));
    if (total == OSC_NO_SIZE || mask == total || !osc_size_atom(sizes, mask))
        return MAY_BE_SHORT;
    osc_size cut = osc_size_min(sizes, mask, total), both = osc_size_broadcast(sizes, mask, total);
    osc_size columns = columns_of_masks(c, layer);
    bool is_broadcast = columns == mask || (columns == cut && cut != total);
    const osc_graph *graph = &c->model->graphs.at[OSC_MAIN_GRAPH];
    for (uint32_t n = graph->first_node; n < graph->first_node + graph->node_count; n++) {
        const osc_node *node = &c->model->nodes.at[n];
        if (indexes_past_short_mask(c, node, mask, total))
            return NEVER_SHORT;
        is_broadcast |=
            both != total && both != mask && osc_dim_of(c, osc_node_output(node, 0), -1) == both;
    }
    return is_broadcast ? SHORT_ONLY_IF_ONE : MAY_BE_SHORT;
}

/* ---- The change ---- */

typedef struct {
    uint32_t is_shared; /* a truth value */
    uint32_t used;      /* the number of tokens in a shared buffer, before the step */
} buffer_use;

static buffer_use emit_buffer_use(osc_rewrite_context *c, const cache *layer, uint32_t mask,
                                  uint32_t token_input, mask_length lengths)
{
    uint32_t length = osc_emit_dim(c, mask, 1), zero = osc_emit_scalar(c, OSC_INT64, 0);
    uint32_t new_tokens = osc_emit_dim(c, token_input, 1);
    uint32_t used = OSC_EMIT(c, "Sub", length, new_tokens);
    uint32_t tokens = OSC_EMIT(c, "Mul", osc_emit_dim(c, layer->past, 0), new_tokens);
    uint32_t conditions[] = {
        OSC_EMIT(c, "Less", used, osc_emit_dim(c, layer->past, TOKEN_AXIS)),
        OSC_EMIT(c, "GreaterOrEqual", used, zero),
        OSC_EMIT(c, "Greater", tokens, zero),
        OSC_EMIT(c, "Greater", length, osc_emit_scalar(c, OSC_INT64, lengths == SHORT_ONLY_IF_ONE)),
    };
    uint32_t is_shared = conditions[0];
    for (size_t i = 1; i < OSC_COUNT_OF(conditions); i++)
        is_shared = OSC_EMIT(c, "And", is_shared, conditions[i]);
    return (buffer_use){.is_shared = is_shared, .used = used};
}

static uint32_t emit_past_tokens(osc_rewrite_context *c, const cache *one, buffer_use use)
{
    return OSC_EMIT(c, "Where", use.is_shared, use.used, osc_emit_dim(c, one->past, TOKEN_AXIS));
}

/* Wherever the model reads the cache's length, it now gets the number of tokens in use. */
static void replace_lengths(osc_rewrite_context *c, const cache *one, buffer_use use)
{
    const osc_model *model = c->model;
    osc_value past = model->values.at[one->past];
    for (uint32_t i = 0; i < past.consumer_count; i++) {
        const osc_node *node = &model->nodes.at[past.consumers[i]];
        osc_value shape =
            osc_node_is(node, "Shape") ? model->values.at[node->outputs[0]] : (osc_value){0};
        for (uint32_t k = 0; k < shape.consumer_count; k++) {
            const osc_node *gather = &model->nodes.at[shape.consumers[k]];
            const osc_inferred *size = osc_known(c, gather->outputs[0]);
            if (size->integers[0] != osc_dim_of(c, one->past, TOKEN_AXIS))
                continue;
            osc_begin_match(c, gather->graph, gather);
            uint32_t tokens = emit_past_tokens(c, one, use);
            for (uint32_t axis = 0; axis < size->rank; axis++)
                tokens = osc_emit_on_axis(c, "Unsqueeze", tokens, 0);
            osc_replace(c, gather->outputs[0], tokens);
        }
    }
}

/* The original nodes get the part that is in use, and return it with the rest of the buffer. */
static void cut_in_fallback(osc_rewrite_context *c, const cache *one, buffer_use use)
{
    osc_model *model = c->model;
    uint32_t joined = one->join->outputs[0];
    /* In a branch, a device would take over this arithmetic, and each layer would wait for it. */
    osc_begin_match(c, OSC_MAIN_GRAPH, one->join);
    uint32_t used = osc_emit_on_axis(c, "Unsqueeze", emit_past_tokens(c, one, use), 0);
    osc_begin_match(c, one->join->graph, one->join);
    uint32_t axis = OSC_INTS(c, TOKEN_AXIS);
    one->join->inputs[0] = OSC_EMIT(c, "Slice", one->past, OSC_INTS(c, 0), used, axis);
    uint32_t end = osc_emit_on_axis(c, "Unsqueeze", osc_emit_dim(c, joined, TOKEN_AXIS), 0);
    uint32_t rest = OSC_EMIT(c, "Slice", one->past, end, OSC_INTS(c, INT64_MAX), axis);
    osc_graph_move_output(model, c->graph, joined, OSC_CONCAT(c, TOKEN_AXIS, joined, rest));
}

static uint32_t input_with_columns(const osc_rewrite_context *c, osc_size columns)
{
    const osc_ids *inputs = &c->model->graphs.at[OSC_MAIN_GRAPH].inputs;
    for (size_t i = 0; i < inputs->len; i++)
        if (columns != OSC_NO_SIZE && osc_dim_of(c, inputs->at[i], 1) == columns)
            return inputs->at[i];
    return OSC_NONE;
}

void osc_allow_shared_cache(osc_rewrite_context *c)
{
    osc_begin_match(c, OSC_MAIN_GRAPH, NULL);
    caches all = find_caches(c);
    osc_ids inputs = c->model->graphs.at[OSC_MAIN_GRAPH].inputs;
    const cache *first = all.at;
    uint32_t tokens = all.len ? input_with_columns(c, new_tokens_of(c, first)) : OSC_NONE;
    for (size_t i = 0; tokens != OSC_NONE && i < inputs.len; i++) {
        mask_length lengths = osc_rank_of(c, inputs.at[i]) == 2
                                  ? lengths_that_run(c, first, osc_dim_of(c, inputs.at[i], 1))
                                  : MAY_BE_SHORT;
        if (lengths == MAY_BE_SHORT)
            continue;
        buffer_use use = emit_buffer_use(c, first, inputs.at[i], tokens, lengths);
        for (size_t k = 0; k < all.len; k++) {
            replace_lengths(c, &all.at[k], use);
            if (all.at[k].join)
                cut_in_fallback(c, &all.at[k], use);
        }
        OSC_PUSH(c->arena, c->notes,
                 lengths == NEVER_SHORT ? "Past and present may be bound to one buffer."
                                        : "Past and present may be bound to one buffer, for "
                                          "prompts of two tokens or more.");
        return;
    }
}
