/* Attention becomes one of our operators: with its KV cache and its rotary embedding where it has
 * them, and else by itself, as in an encoder or in cross-attention.
 *
 * The operator adds the model's own mask to its scores, so it needs no guard. */
#include "rewrite/attention/body.h"
#include "rewrite/attention/group_query.h"
#include "rewrite/attention/operands.h"
#include "rewrite/attention/rotary.h"
#include "rewrite/attention/shared_cache.h"
#include "rewrite/match/emit.h"
#include "rewrite/match/query.h"

#include <math.h>

enum { TOKEN_AXIS = 2, MOST_INNER_VALUES = 64 };

static const char *const PATTERNS[] = {
    OSC_ATTENTION_PATTERNS,
    "fused=com.microsoft:GroupQueryAttention(_, ...)",
    NULL,
};

/* The values that the fused operator makes needless. */
typedef struct {
    uint32_t at[MOST_INNER_VALUES];
    size_t len;
    osc_ids row_counts; /* sizes that are read from their shapes, and that the output has too */
} inner_values;

static bool is_inner(const inner_values *inner, uint32_t value)
{
    for (size_t i = 0; i < inner->len; i++)
        if (inner->at[i] == value)
            return true;
    return false;
}

/* Whether a Shape is used only for the number of rows, and only after the Softmax. */
static bool only_counts_rows(const osc_rewrite_context *c, const osc_attention *a,
                             const osc_node *shape, inner_values *inner)
{
    const osc_model *model = c->model;
    if (a->is_folded || !osc_node_is(shape, "Shape") || osc_node_output(shape, 0) == OSC_NONE)
        return false;
    const osc_value *sizes = &model->values.at[shape->outputs[0]];
    for (uint32_t i = 0; i < sizes->consumer_count; i++) {
        const osc_node *gather = &model->nodes.at[sizes->consumers[i]];
        const osc_inferred *size = osc_known(c, osc_node_output(gather, 0));
        if (gather->graph != c->graph ||
            sizes->consumers[i] < model->values.at[a->weights].producer ||
            !osc_node_is(gather, "Gather") || size->count != 1 || !size->integers ||
            size->integers[0] != osc_dim_of(c, a->output, 2))
            return false;
        OSC_PUSH(c->arena, inner->row_counts, gather->outputs[0]);
    }
    return !sizes->is_output;
}

/* Whether all that is computed from a value ends in the attention's output. It joins `inner`. */
static bool ends_in_output(const osc_rewrite_context *c, const osc_attention *a, uint32_t value,
                           inner_values *inner)
{
    const osc_model *model = c->model;
    const osc_value *source = &model->values.at[value];
    for (uint32_t i = 0; i < source->consumer_count; i++) {
        const osc_node *node = &model->nodes.at[source->consumers[i]];
        if (only_counts_rows(c, a, node, inner))
            continue;
        if (node->graph != c->graph || source->consumers[i] > model->values.at[a->output].producer)
            return false;
        for (uint32_t o = 0; o < node->output_count; o++) {
            uint32_t made = node->outputs[o];
            if (made == OSC_NONE || made == a->output || is_inner(inner, made))
                continue;
            if (inner->len == MOST_INNER_VALUES || model->values.at[made].is_output)
                return false;
            inner->at[inner->len++] = made;
            if (!ends_in_output(c, a, made, inner))
                return false;
        }
    }
    return true;
}

static bool is_input(const osc_rewrite_context *c, uint32_t value)
{
    return value != OSC_NONE && c->model->values.at[value].is_input;
}

/* The numbers differ only in a run that fails, or if a mask spreads one key over many columns.
 * torch.export names the length of each cache apart. We take a caller to give as many keys as
 * values, and the operator refuses anything else. */
static bool has_a_value_for_each_key(const osc_rewrite_context *c, const osc_attention *a)
{
    osc_size keys = osc_attention_tokens(c, &a->keys);
    return keys == osc_attention_tokens(c, &a->values) || keys == osc_dim_of(c, a->weights, 3) ||
           (!osc_why_not_cached(c, a) && is_input(c, a->keys.past) && is_input(c, a->values.past));
}

static const char *why_unfit(const osc_rewrite_context *c, const osc_attention *a,
                             inner_values *inner)
{
    const char *obstacle = osc_why_masks_cannot_be_added(c, a);
    if (obstacle)
        return obstacle;
    if (a->is_folded && a->softcap > 0)
        return "its heads are folded into the batch, and it has a softcap";
    if (!a->is_folded && !has_a_value_for_each_key(c, a))
        return "its keys and values are not proved to have the same number of tokens";
    if (c->model->values.at[a->product].is_output || !ends_in_output(c, a, a->product, inner))
        return "its scores or its weights are needed elsewhere";
    return NULL;
}

/* Whether the operator can make the two caches: nothing that it reads may come from them. */
static bool can_take_cache(const osc_rewrite_context *c, const osc_attention *a)
{
    inner_values inner = {.at = {a->keys.all, a->values.all}, .len = 2};
    if (osc_why_not_cached(c, a) || !ends_in_output(c, a, a->keys.all, &inner) ||
        !ends_in_output(c, a, a->values.all, &inner))
        return false;
    const uint32_t read[] = {a->queries, a->keys.past, a->keys.new_tokens, a->values.past,
                             a->values.new_tokens};
    bool reads_own_result = false;
    for (size_t i = 0; i < OSC_COUNT_OF(read); i++)
        reads_own_result |= is_inner(&inner, read[i]);
    for (size_t i = 0; i < a->masks.len; i++)
        reads_own_result |= is_inner(&inner, a->masks.at[i].tensor);
    return !reads_own_result;
}

/* Whether the queries and the new keys have the same rotary embedding. */
static bool find_rotary(osc_rewrite_context *c, const osc_attention *a, osc_rotary *queries,
                        osc_rotary *keys)
{
    return osc_rotary_recognize(c, a->queries, queries) &&
           osc_rotary_recognize(c, a->keys.new_tokens, keys) && queries->size == keys->size &&
           queries->cosines == keys->cosines && queries->sines == keys->sines &&
           osc_rank_of(c, keys->cosines) > 0 && osc_rank_of(c, keys->sines) > 0;
}

typedef struct {
    uint32_t at[9];
    size_t len;
    int64_t rotary_size; /* or 0 */
} input_list;

static const char *prepare_by_token(osc_rewrite_context *c, osc_attention *a, input_list *in)
{
    osc_emit_merged_operands(c, a, in->at);
    in->at[3] = osc_emit_attention_bias(c, a);
    in->len = 4;
    return osc_define_token_attention(c, a);
}

static const char *prepare_by_head(osc_rewrite_context *c, const osc_attention *a, bool is_cached,
                                   input_list *in)
{
    if (c->model->opset < 12) {
        osc_decline(c,
                    "attention with a cache, a softcap or grouped heads needs opset 12 or later");
        return NULL;
    }
    osc_rotary queries = {0}, keys = {0};
    osc_attention_variant variant = {.is_cached = is_cached,
                                     .is_rotary = is_cached && find_rotary(c, a, &queries, &keys),
                                     .is_capped = a->softcap > 0,
                                     .zeroes_nan = a->zeroes_nan};
    in->at[in->len++] = osc_emit_merged_heads(
        c, c->graph, a, variant.is_rotary ? queries.source : a->queries, a->heads);
    if (is_cached) {
        in->at[in->len++] = osc_emit_merged_heads(
            c, c->graph, a, variant.is_rotary ? keys.source : a->keys.new_tokens, a->kv_heads);
        in->at[in->len++] =
            osc_emit_merged_heads(c, c->graph, a, a->values.new_tokens, a->kv_heads);
        in->at[in->len++] = a->keys.past;
        in->at[in->len++] = a->values.past;
        in->at[in->len++] = osc_emit_dim(c, a->keys.past, TOKEN_AXIS);
    } else {
        in->at[in->len++] =
            a->keys.is_by_token ? osc_emit_swapped_heads(c, a->keys.all) : a->keys.all;
        in->at[in->len++] = a->values.all;
    }
    in->at[in->len++] = osc_emit_attention_bias(c, a);
    if (variant.is_rotary) {
        in->at[in->len++] = osc_emit_with_rank(c, keys.cosines, osc_rank_of(c, keys.cosines), 4);
        in->at[in->len++] = osc_emit_with_rank(c, keys.sines, osc_rank_of(c, keys.sines), 4);
        in->rotary_size = keys.size;
    }
    return osc_define_attention(c, variant);
}

static void fuse(osc_rewrite_context *c, osc_attention *a, osc_ids row_counts)
{
    input_list in = {0};
    bool is_cached = can_take_cache(c, a);
    bool is_plain = !is_cached && !(a->softcap > 0) && a->heads == a->kv_heads;
    bool is_by_token = a->is_folded || c->model->opset < 12 ||
                       (osc_is_by_token(c, &a->keys) && osc_is_by_token(c, &a->values));
    const char *op = is_plain && is_by_token ? prepare_by_token(c, a, &in)
                                             : prepare_by_head(c, a, is_cached, &in);
    if (!op)
        return;
    uint32_t merged = osc_emit(c, op, in.at, in.len);
    osc_stand_for(c, c->anchor);
    osc_set_int(c, "num_heads", a->heads);
    osc_set_int(c, "kv_num_heads", a->kv_heads);
    osc_set_int(c, "head_size", a->head_size);
    osc_set_float(c, "scale", a->scale);
    osc_set_float(c, "softcap", a->softcap);
    if (in.rotary_size)
        osc_set_int(c, "rotary_size", in.rotary_size);
    if (is_cached) {
        osc_replace(c, a->keys.all, osc_emit_output(c));
        osc_replace(c, a->values.all, osc_emit_output(c));
    }
    for (size_t i = 0; i < row_counts.len; i++) {
        uint32_t rows = osc_emit_dim(c, merged, 1);
        for (int64_t rank = osc_rank_of(c, row_counts.at[i]); rank > 0; rank--)
            rows = osc_emit_on_axis(c, "Unsqueeze", rows, 0);
        osc_replace(c, row_counts.at[i], rows);
    }
    uint32_t old;
    osc_output_form form = osc_find_attention_output(c, a, OSC_NO_SIZE, &old);
    osc_replace(c, old, osc_emit_attention_output(c, a, merged, form));
}

static void rewrite_match(osc_rewrite_context *c, const osc_match *match)
{
    const osc_node *fused = osc_value_producer(c->model, osc_captured(match, "fused"));
    if (fused) {
        osc_replace_group_query_attention(c, fused);
        return;
    }
    if (osc_is_beside_fused_layer(c))
        return;
    osc_attention a;
    inner_values inner = {0};
    const char *obstacle = osc_attention_recognize_all_forms(c, match, &a);
    if (obstacle || (obstacle = why_unfit(c, &a, &inner)))
        osc_decline(c, "%s", obstacle);
    else
        fuse(c, &a, inner.row_counts);
}

const osc_rewrite osc_rewrite_fused_attention = {
    .name = "fused-attention",
    .family = OSC_FAMILY_ATTENTION,
    .summary = "Computes attention, with its rotary embedding and KV cache, in one kernel of ours.",
    .least_opset = 11,
    .uses_kernels = true,
    .assumption = OSC_ASSUME_DECLARED_SIZES,
    .patterns = PATTERNS,
    .rewrite_match = rewrite_match,
    .finish = osc_allow_shared_cache,
};
