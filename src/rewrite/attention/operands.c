/* An exporter splits the heads with a Reshape and a Transpose, and joins them again with the
 * reverse. Where it has done so, the fused operator takes the place of those nodes too. */
#include "rewrite/attention/operands.h"

#include "rewrite/match/emit.h"
#include "rewrite/match/query.h"

static const char SWAPPED[] = "Transpose[perm=0 2 1 3](x)";

bool osc_is_beside_fused_layer(const osc_rewrite_context *c)
{
    const osc_model *model = c->model;
    uint32_t owner = model->graphs.at[c->graph].owner;
    const osc_attribute *other =
        owner == OSC_NONE ? NULL : osc_node_attribute(&model->nodes.at[owner], "then_branch");
    if (!other || other->graph == OSC_NONE || other->graph == c->graph)
        return false;
    const osc_ids *outputs = &model->graphs.at[other->graph].outputs;
    return outputs->len && osc_node_is(osc_value_producer(model, outputs->at[outputs->len - 1]),
                                       "com.microsoft:GroupQueryAttention");
}

const char *osc_why_not_cached(const osc_rewrite_context *c, const osc_attention *a)
{
    if (a->keys.past == OSC_NONE || a->values.past == OSC_NONE)
        return "its keys and its values do not both continue a cache";
    osc_size heads = osc_fixed(c, a->kv_heads), size = osc_fixed(c, a->head_size);
    if (a->keys.all == a->values.all ||
        !OSC_HAS_DIMS(c, a->keys.past, a->batch, heads, osc_dim_of(c, a->keys.past, 2), size) ||
        !OSC_HAS_DIMS(c, a->values.past, a->batch, heads, osc_dim_of(c, a->values.past, 2), size) ||
        !OSC_HAS_DIMS(c, a->keys.new_tokens, a->batch, heads, a->new_tokens, size) ||
        !OSC_HAS_DIMS(c, a->values.new_tokens, a->batch, heads, a->new_tokens, size))
        return "its two caches are not proved to get one new token for each query";
    return NULL;
}

uint32_t osc_emit_swapped_heads(osc_rewrite_context *c, uint32_t value)
{
    return osc_emit_transpose(c, value, (int64_t[]){0, 2, 1, 3}, 4);
}

uint32_t osc_emit_merged_heads(osc_rewrite_context *c, uint32_t graph, const osc_attention *a,
                               uint32_t heads, int64_t count)
{
    osc_match swapped, split;
    int64_t width = count * a->head_size;
    uint32_t new_nodes_graph = c->graph;
    c->graph = graph;
    uint32_t by_token =
        osc_matches(c, heads, SWAPPED, &swapped) ? osc_captured(&swapped, "x") : OSC_NONE;
    bool was_merged = osc_matches(c, by_token, "Reshape(merged, _)", &split) &&
                      OSC_HAS_DIMS(c, osc_captured(&split, "merged"), a->batch, a->new_tokens,
                                   osc_fixed(c, width));
    c->graph = new_nodes_graph;
    if (was_merged)
        return osc_captured(&split, "merged");
    if (by_token == OSC_NONE)
        by_token = osc_emit_swapped_heads(c, heads);
    return OSC_EMIT(c, "Reshape", by_token, OSC_INTS(c, 0, 0, width));
}

osc_output_form osc_find_attention_output(osc_rewrite_context *c, const osc_attention *a,
                                          osc_size rows, uint32_t *output)
{
    osc_match match;
    const osc_node *transpose = osc_only_reader(c, *output = a->output);
    if (!transpose || !osc_matches(c, transpose->outputs[0], SWAPPED, &match))
        return OSC_BY_HEAD;
    const osc_node *merge = osc_only_reader(c, *output = transpose->outputs[0]);
    uint32_t merged = osc_node_is(merge, "Reshape") ? merge->outputs[0] : OSC_NONE;
    osc_size merged_rows = osc_dim_of(c, merged, 1);
    if (osc_rank_of(c, merged) != 3 || osc_dim_of(c, merged, 0) != a->batch ||
        (merged_rows != rows && merged_rows != osc_dim_of(c, a->output, 2)))
        return OSC_BY_TOKEN;
    *output = merged;
    return OSC_HEADS_MERGED;
}

uint32_t osc_emit_attention_output(osc_rewrite_context *c, const osc_attention *a, uint32_t merged,
                                   osc_output_form form)
{
    if (form == OSC_HEADS_MERGED)
        return merged;
    uint32_t by_token = OSC_EMIT(c, "Reshape", merged, OSC_INTS(c, 0, 0, a->heads, a->head_size));
    return form == OSC_BY_HEAD ? osc_emit_swapped_heads(c, by_token) : by_token;
}

uint32_t osc_emit_sum_of_masks(osc_rewrite_context *c, const osc_attention *a,
                               uint32_t *is_replaced)
{
    uint32_t bias = OSC_NONE;
    for (size_t i = 0; i < a->masks.len; i++) {
        osc_attention_mask mask = a->masks.at[i];
        if (mask.kind == OSC_MASK_ADDS) {
            bias = bias == OSC_NONE ? mask.tensor : OSC_EMIT(c, "Add", bias, mask.tensor);
            continue;
        }
        uint32_t hides =
            mask.kind == OSC_MASK_HIDES_TRUE ? mask.tensor : OSC_EMIT(c, "Not", mask.tensor);
        bias = OSC_EMIT(c, "Where", hides, osc_emit_float(c, mask.floor),
                        bias == OSC_NONE ? osc_emit_float(c, 0) : bias);
        *is_replaced = *is_replaced == OSC_NONE ? hides : OSC_EMIT(c, "Or", *is_replaced, hides);
    }
    return bias == OSC_NONE ? osc_emit_float(c, 0) : bias;
}
