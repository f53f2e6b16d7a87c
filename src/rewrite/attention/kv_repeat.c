/* Keys and values are copied for each query head of their group, only to be multiplied. Laying the
 * group's queries end to end gives the same product with no copy. */
#include "rewrite/attention/attention.h"
#include "rewrite/match/emit.h"
#include "rewrite/match/query.h"

static const char *const PATTERNS[] = {
    "product=MatMul(left, outer=Mul|Div?(swapped=Transpose?[perm=0 1 3 2](inner=Mul|Div?("
    "    repeated=Reshape(Expand(Unsqueeze|Reshape(_, ...), _), _), #inner_factor)), "
    "#outer_factor))",
    NULL,
};

/* A node of the match once more, on another tensor. */
static uint32_t emit_step(osc_rewrite_context *c, uint32_t step, uint32_t factor, uint32_t input)
{
    const osc_node *node = osc_value_producer(c->model, step);
    if (!node)
        return input;
    uint32_t output = osc_emit_copy(c, node);
    osc_set_input(c, node->inputs[0] == factor, input);
    return output;
}

static uint32_t emit_dim_list(osc_rewrite_context *c, uint32_t input, int64_t axis)
{
    return osc_emit_on_axis(c, "Unsqueeze", osc_emit_dim(c, input, axis), 0);
}

/* Changes the two middle axes of four. Every size is spelled out, since ORT turns a lone computed
 * one into -1, which fails on an empty batch. A size of 0 copies an axis that is empty too. */
static uint32_t emit_regrouped(osc_rewrite_context *c, uint32_t input, int64_t heads, uint32_t rows)
{
    uint32_t sizes = OSC_CONCAT(c, 0, emit_dim_list(c, input, 0), OSC_INTS(c, heads), rows,
                                emit_dim_list(c, input, 3));
    return OSC_EMIT(c, "Reshape", input, sizes);
}

/* Whether the copy would go: it may be read only on the way to this product. */
static bool is_only_for_product(const osc_rewrite_context *c, const osc_match *match)
{
    static const char *const steps[] = {"repeated", "inner", "swapped", "outer"};
    for (size_t i = 0; i < OSC_COUNT_OF(steps); i++)
        if (osc_captured(match, steps[i]) != OSC_NONE &&
            !osc_only_reader(c, osc_captured(match, steps[i])))
            return false;
    return true;
}

static void rewrite_match(osc_rewrite_context *c, const osc_match *match)
{
    uint32_t left = osc_captured(match, "left"), product = osc_captured(match, "product"), source;
    int64_t group;
    if (!osc_repeats_heads(c, osc_captured(match, "repeated"), &source, &group)) {
        osc_decline(c, "its Expand and Reshape are not proved to repeat each head in place");
        return;
    }
    int64_t heads = osc_fixed_dim_of(c, source, 1);
    if (group == 1 || heads < 1 || osc_rank_of(c, left) != 4 || osc_rank_of(c, product) != 4 ||
        osc_dim_of(c, left, 1) != osc_product(c, osc_fixed(c, heads), osc_fixed(c, group)))
        return;
    if (!is_only_for_product(c, match)) {
        osc_decline(c, "the repeated heads are needed elsewhere");
        return;
    }
    uint32_t right =
        emit_step(c, osc_captured(match, "inner"), osc_captured(match, "inner_factor"), source);
    right = emit_step(c, osc_captured(match, "swapped"), OSC_NONE, right);
    right = emit_step(c, osc_captured(match, "outer"), osc_captured(match, "outer_factor"), right);
    uint32_t rows = emit_dim_list(c, left, 2);
    uint32_t group_rows = OSC_EMIT(c, "Mul", rows, OSC_INTS(c, group));
    uint32_t grouped = OSC_EMIT(c, "MatMul", emit_regrouped(c, left, heads, group_rows), right);
    osc_replace(c, product, emit_regrouped(c, grouped, heads * group, rows));
}

const osc_rewrite osc_rewrite_kv_repeat = {
    .name = "kv-repeat",
    .family = OSC_FAMILY_ATTENTION,
    .summary = "Groups the queries by KV head, so that keys and values are not copied for each.",
    .least_opset = 10,
    .assumption = OSC_ASSUME_DECLARED_SIZES,
    .patterns = PATTERNS,
    .rewrite_match = rewrite_match,
};
