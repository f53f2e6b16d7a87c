/* The fused attention operators of ONNX, of ONNX Runtime and of our own domain. */
#include "model/infer/operators.h"

/* The first two axes of the first input, and then `width`. */
static osc_dim_list token_dims(const osc_rule_context *c, osc_size width)
{
    osc_size batch = osc_dim(c, osc_input(c, 0), 0), length = osc_dim(c, osc_input(c, 0), 1);
    return OSC_DIMS(batch, length, width);
}

/* As [batch, heads, length, head size], from that or from [batch, length, heads * head size]. */
static osc_dim_list split_heads(const osc_rule_context *c, uint32_t position, const char *attribute)
{
    osc_dim_list dims = osc_input_dims(c, position);
    if (dims.rank != 3)
        return dims.rank == 4 ? dims : osc_unknown_dims(c, 4);
    osc_size heads = osc_attribute_size(c, attribute);
    osc_size head_size = osc_size_divide(c->sizes, dims.at[2], heads);
    return OSC_DIMS(dims.at[0], heads, dims.at[1], head_size);
}

/* The cache at an input, if there is one, followed by the new tokens. */
static osc_dim_list extend_cache(const osc_rule_context *c, osc_dim_list tokens, uint32_t past)
{
    if (osc_has_input(c, past))
        tokens.at[2] = osc_size_add(c->sizes, tokens.at[2], osc_dim(c, osc_input(c, past), 2));
    return tokens;
}

void osc_infer_attention(const osc_rule_context *c)
{
    osc_dim_list queries = split_heads(c, 0, "q_num_heads");
    osc_dim_list keys = extend_cache(c, split_heads(c, 1, "kv_num_heads"), 4);
    osc_dim_list values = extend_cache(c, split_heads(c, 2, "kv_num_heads"), 5);
    if (osc_has_rank(osc_input(c, 0), 3))
        osc_give_dims(c, 0,
                      token_dims(c, osc_size_multiply(c->sizes, queries.at[1], values.at[3])));
    else if (osc_has_rank(osc_input(c, 0), 4))
        osc_give_dims(c, 0, osc_dims_with(queries, 3, values.at[3]));
    osc_give_dims(c, 1, keys);
    osc_give_dims(c, 2, values);
    osc_give_dims(c, 3, osc_dims_with(queries, 3, keys.at[2]));
}

void osc_infer_multi_head_attention(const osc_rule_context *c)
{
    const osc_inferred *query = osc_input(c, 0), *value = osc_input(c, 2);
    osc_size width;
    if (osc_has_rank(value, 3))
        width = value->dims[2];
    else if (osc_has_rank(value, 4))
        width = osc_size_multiply(c->sizes, value->dims[1], value->dims[3]);
    else if (osc_has_rank(query, 5))
        width = osc_size_multiply(c->sizes, query->dims[2], query->dims[4]);
    else
        width = osc_unknown_size(c);
    osc_give_dims(c, 0, token_dims(c, width));
    /* With a `past_sequence_length`, the cache is a buffer that is filled in place. */
    for (uint32_t i = 1; i <= 2; i++)
        if (osc_has_rank(osc_input(c, i), 3) && !osc_has_input(c, 8))
            osc_give_dims(c, i, extend_cache(c, split_heads(c, i, "num_heads"), 5 + i));
}

void osc_infer_group_query_attention(const osc_rule_context *c)
{
    osc_size width = osc_dim(c, osc_input(c, 0), 2), heads = osc_attribute_size(c, "num_heads");
    osc_size cache_heads = osc_attribute_size(c, "kv_num_heads");
    if (!osc_has_input(c, 1)) { /* The queries, keys and values are packed into one tensor. */
        osc_size all = osc_size_add(c->sizes, heads, osc_size_affine(c->sizes, cache_heads, 2, 0));
        width = osc_size_multiply(c->sizes, osc_size_divide(c->sizes, width, all), heads);
    }
    osc_give_dims(c, 0, token_dims(c, width));
    for (uint32_t i = 1; i <= 2; i++) {
        const osc_inferred *past = osc_input(c, 2 + i);
        bool has_past = osc_has_input(c, 2 + i);
        osc_size batch = osc_dim(c, osc_input(c, 0), 0), length = osc_scalar_input(c, 6).size;
        osc_size head_size =
            has_past ? osc_dim(c, past, 3) : osc_size_divide(c->sizes, width, heads);
        if (has_past) /* A cache that has room is filled in place. */
            length = osc_size_max(c->sizes, length, osc_dim(c, past, 2));
        if (osc_node_int(c->node, "sliding_window_cache", 0))
            length = osc_unknown_size(c);
        osc_give_type(c, i, has_past ? past->type : osc_input(c, 0)->type);
        osc_give_dims(c, i, OSC_DIMS(batch, cache_heads, length, head_size));
    }
}

/* ONNX Runtime's Attention and QAttention, which also project their input. */
void osc_infer_packed_attention(const osc_rule_context *c)
{
    int64_t given = osc_node_int_at(c->node, "qkv_hidden_sizes", 2, -1);
    osc_size width = given >= 0 ? osc_size_of(c->sizes, given)
                                : osc_size_divide(c->sizes, osc_dim(c, osc_input(c, 1), 1),
                                                  osc_size_of(c->sizes, 3));
    osc_give_dims(c, 0, token_dims(c, width));
}

void osc_infer_linear_attention(const osc_rule_context *c)
{
    for (uint32_t state = 1; state <= 2; state++)
        osc_give_type(c, state, osc_input(c, osc_has_input(c, 3) ? 3 : 0)->type);
}

void osc_infer_deformable_attention(const osc_rule_context *c)
{
    const osc_inferred *value = osc_input(c, 0), *offsets = osc_input(c, 2);
    osc_size batch = osc_dim(c, value, 0), queries = osc_dim(c, offsets, 1);
    osc_size width = osc_size_multiply(c->sizes, osc_dim(c, value, 2), osc_dim(c, value, 3));
    osc_give_dims(c, 0, OSC_DIMS(batch, queries, width));
}

/* The bias is added to the scores, so it may repeat a single query. */
static void give_attended(const osc_rule_context *c, uint32_t bias)
{
    osc_dim_list queries = osc_input_dims(c, 0);
    osc_size rows = osc_size_broadcast(c->sizes, osc_dim(c, osc_input(c, 0), 1),
                                       osc_dim(c, osc_input(c, bias), 2));
    osc_give_dims(c, 0, osc_dims_with(queries, 1, rows));
}

void osc_infer_our_attention(const osc_rule_context *c)
{
    give_attended(c, 3);
}

void osc_infer_our_cached_attention(const osc_rule_context *c)
{
    give_attended(c, 6);
    osc_size used =
        osc_size_add(c->sizes, osc_scalar_input(c, 5).size, osc_dim(c, osc_input(c, 0), 1));
    for (uint32_t i = 1; i <= 2; i++) {
        osc_size length = osc_size_max(c->sizes, used, osc_dim(c, osc_input(c, 2 + i), 2));
        osc_give_dims(c, i, osc_dims_with(osc_input_dims(c, 2 + i), 2, length));
    }
}
