/* An exporter splits the heads with a Reshape and a Transpose, and joins them again with the
 * reverse. Where it has done so, the fused operator takes the place of those nodes too. */
#include "rewrite/attention/operands.h"

#include "rewrite/match/emit.h"
#include "rewrite/match/query.h"

#include <math.h>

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

double osc_swallowing_floor(const osc_attention *a)
{
    return a->type == OSC_FLOAT16 ? -65504 : -1e30;
}

const char *osc_why_masks_cannot_be_added(const osc_rewrite_context *c, const osc_attention *a)
{
    double swallowing_floor = osc_swallowing_floor(a);
    bool is_exact = a->clamp <= swallowing_floor;
    for (size_t i = 0; i < a->masks.len; i++) {
        osc_attention_mask mask = a->masks.at[i];
        is_exact &= mask.kind == OSC_MASK_ADDS || mask.floor <= swallowing_floor;
        if (osc_rank_of(c, mask.tensor) < 0)
            return "the rank of its mask is not proved";
    }
    return is_exact ? NULL
                    : "it replaces hidden scores with a number that is not low enough to be added "
                      "instead";
}

uint32_t osc_emit_swapped_heads(osc_rewrite_context *c, uint32_t value)
{
    return osc_emit_transpose(c, value, (int64_t[]){0, 2, 1, 3}, 4);
}

/* Of [batch, tokens, heads, size], the value that it was reshaped from if that has the heads side
 * by side. Else OSC_NONE. */
static uint32_t before_split(osc_rewrite_context *c, uint32_t by_token, int64_t width)
{
    osc_match split;
    bool was_merged = osc_matches(c, by_token, "Reshape(merged, _)", &split) &&
                      OSC_HAS_DIMS(c, osc_captured(&split, "merged"), osc_dim_of(c, by_token, 0),
                                   osc_dim_of(c, by_token, 1), osc_fixed(c, width));
    return was_merged ? osc_captured(&split, "merged") : OSC_NONE;
}

static uint32_t before_swap(osc_rewrite_context *c, uint32_t heads)
{
    osc_match swapped;
    return osc_matches(c, heads, SWAPPED, &swapped) ? osc_captured(&swapped, "x") : OSC_NONE;
}

uint32_t osc_emit_merged_heads(osc_rewrite_context *c, uint32_t graph, const osc_attention *a,
                               uint32_t heads, int64_t count)
{
    int64_t width = count * a->head_size;
    uint32_t new_nodes_graph = c->graph;
    c->graph = graph;
    uint32_t by_token = before_swap(c, heads), merged = before_split(c, by_token, width);
    c->graph = new_nodes_graph;
    if (merged != OSC_NONE)
        return merged;
    if (by_token == OSC_NONE)
        by_token = osc_emit_swapped_heads(c, heads);
    return OSC_EMIT(c, "Reshape", by_token, OSC_INTS(c, 0, 0, width));
}

bool osc_is_by_token(osc_rewrite_context *c, const osc_attention_operand *operand)
{
    return operand->is_by_token || before_swap(c, operand->all) != OSC_NONE;
}

void osc_emit_merged_operands(osc_rewrite_context *c, osc_attention *a, uint32_t out[3])
{
    int64_t width = a->kv_heads * a->head_size;
    if (a->is_folded) {
        out[0] = a->queries;
        out[1] = osc_emit_transpose(c, a->keys.all, (int64_t[]){0, 2, 1}, 3);
        out[2] = a->values.all;
        return;
    }
    out[0] = osc_emit_merged_heads(c, c->graph, a, a->queries, a->heads);
    out[1] = !a->keys.is_by_token ? osc_emit_merged_heads(c, c->graph, a, a->keys.all, a->kv_heads)
                                  : before_split(c, a->keys.all, width);
    if (out[1] == OSC_NONE)
        out[1] = OSC_EMIT(c, "Reshape", a->keys.all, OSC_INTS(c, 0, 0, width));
    out[2] = osc_emit_merged_heads(c, c->graph, a, a->values.all, a->kv_heads);
    for (size_t i = 0; i < 2; i++) {
        osc_match scaled;
        if (!osc_matches(c, out[i] < c->inference->value_count ? out[i] : OSC_NONE,
                         "Mul(x, #factor)", &scaled))
            continue;
        double scale = a->scale * osc_scalar(c, osc_captured(&scaled, "factor"));
        if (isnormal((float)scale) && scale > 0 &&
            osc_rank_of(c, osc_captured(&scaled, "x")) == 3) {
            a->scale = scale;
            out[i] = osc_captured(&scaled, "x");
        }
    }
}

/* Spreads a mask over the leading axes of its view, and gives those the form [batch, heads]. */
static uint32_t emit_mask_of_view(osc_rewrite_context *c, const osc_attention *a,
                                  const osc_attention_mask *mask)
{
    int64_t rank = osc_rank_of(c, mask->view), dims[OSC_MOST_INFERRED_RANK];
    for (int64_t axis = 0; axis < rank; axis++)
        dims[axis] = axis == 0 ? -1 : axis < rank - 2 ? osc_fixed_dim_of(c, mask->view, axis) : 1;
    uint32_t batch = osc_emit_slice(c, OSC_EMIT(c, "Shape", a->queries), 0, 0, 1);
    uint32_t leading = OSC_CONCAT(c, 0, batch, OSC_INTS(c, a->heads));
    uint32_t zeros = OSC_EMIT(c, "Expand", osc_emit_scalar(c, a->type, 0), leading);
    zeros = OSC_EMIT(c, "Reshape", zeros, osc_emit_ints(c, dims, (size_t)rank));
    uint32_t expanded = OSC_EMIT(c, "Add", zeros, mask->tensor);
    uint32_t last = osc_emit_slice(c, OSC_EMIT(c, "Shape", expanded), 0, -2, INT64_MAX);
    return OSC_EMIT(c, "Reshape", expanded, OSC_CONCAT(c, 0, leading, last));
}

uint32_t osc_emit_attention_bias(osc_rewrite_context *c, const osc_attention *a)
{
    for (size_t i = 0; i < a->masks.len; i++) {
        osc_attention_mask *mask = &a->masks.at[i];
        if (mask->view == OSC_NONE && !(a->is_folded && mask->rank == 3))
            continue;
        mask->tensor = mask->view != OSC_NONE ? emit_mask_of_view(c, a, mask)
                                              : osc_emit_on_axis(c, "Unsqueeze", mask->tensor, 1);
        mask->rank = 4;
        mask->view = OSC_NONE;
    }
    uint32_t bias = osc_emit_sum_of_masks(c, a, &(uint32_t){OSC_NONE});
    if (a->clamp > -INFINITY)
        bias = OSC_EMIT(c, "Max", bias, osc_emit_scalar(c, a->type, a->clamp));
    int64_t rank = 0;
    for (size_t i = 0; i < a->masks.len; i++)
        rank = OSC_MAX(rank, a->masks.at[i].rank);
    return osc_emit_with_rank(c, bias, rank, 4);
}

osc_output_form osc_find_attention_output(osc_rewrite_context *c, const osc_attention *a,
                                          osc_size rows, uint32_t *output)
{
    osc_match match;
    const osc_node *transpose = osc_only_reader(c, *output = a->output);
    if (a->is_folded)
        return OSC_HEADS_MERGED;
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
        bias = OSC_EMIT(c, "Where", hides, osc_emit_scalar(c, a->type, mask.floor),
                        bias == OSC_NONE ? osc_emit_scalar(c, a->type, 0) : bias);
        *is_replaced = *is_replaced == OSC_NONE ? hides : OSC_EMIT(c, "Or", *is_replaced, hides);
    }
    return bias == OSC_NONE ? osc_emit_scalar(c, a->type, 0) : bias;
}
