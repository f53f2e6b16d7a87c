/* ORT folds all constant work at load but DequantizeLinear, which it keeps for its integer kernels.
 * Spelled as Cast, Sub and Mul it is folded too, and the file keeps its small weights. */
#include "rewrite/match/emit.h"
#include "rewrite/match/pattern.h"
#include "rewrite/match/query.h"

static const char *const PATTERNS[] = {"result=DequantizeLinear(weight, scale, ...)", NULL};

/* With quantized activations, the DequantizeLinear may be part of an integer kernel. */
static bool meets_quantized_input(const osc_model *model, uint32_t result)
{
    const osc_value *value = &model->values.at[result];
    for (uint32_t i = 0; i < value->consumer_count; i++) {
        const osc_node *reader = &model->nodes.at[value->consumers[i]];
        for (uint32_t position = 0; position < 2; position++) {
            const osc_node *other = osc_value_producer(model, osc_node_input(reader, position));
            if (osc_node_is(other, "DequantizeLinear") &&
                !osc_value_constant(model, osc_node_input(other, 0)))
                return true;
        }
    }
    return false;
}

/* A scale or a zero point as floats, laid along the weight's quantized axis. */
static uint32_t emit_along_axis(osc_rewrite_context *c, uint32_t value, uint32_t weight)
{
    int64_t axis = osc_axis_of(c, weight, osc_node_int(c->anchor, "axis", 1));
    osc_ints sizes = {0};
    for (int64_t i = 0; i < osc_rank_of(c, weight); i++)
        OSC_PUSH(c->arena, sizes, i == axis ? -1 : 1);
    uint32_t floats = osc_emit_cast(c, value, OSC_FLOAT32);
    return osc_rank_of(c, value) == 0
               ? floats
               : OSC_EMIT(c, "Reshape", floats, osc_emit_ints(c, sizes.at, sizes.len));
}

static void rewrite_match(osc_rewrite_context *c, const osc_match *match)
{
    const osc_node *node = c->anchor;
    uint32_t result = osc_captured(match, "result"), weight = osc_captured(match, "weight");
    uint32_t scale = osc_captured(match, "scale"), zero = osc_node_input(node, 2);
    if (!osc_value_constant(c->model, weight) || !osc_value_constant(c->model, scale) ||
        (zero != OSC_NONE && !osc_value_constant(c->model, zero)) ||
        meets_quantized_input(c->model, result))
        return;
    if (osc_known(c, scale)->type != OSC_FLOAT32 || osc_known(c, result)->type != OSC_FLOAT32) {
        osc_decline(c, "the weight is not dequantized to float32");
        return;
    }
    if (osc_rank_of(c, scale) > 1 || osc_node_int(node, "block_size", 0)) {
        osc_decline(c, "the weight is quantized in blocks");
        return;
    }
    uint32_t floats = osc_emit_cast(c, weight, OSC_FLOAT32);
    if (zero != OSC_NONE)
        floats = OSC_EMIT(c, "Sub", floats, emit_along_axis(c, zero, weight));
    osc_replace(c, result, OSC_EMIT(c, "Mul", floats, emit_along_axis(c, scale, weight)));
}

const osc_rewrite osc_rewrite_constant_work = {
    .name = "constant-work",
    .family = OSC_FAMILY_WEIGHTS_TYPES,
    .summary = "Has weights dequantized once, at load, and not in every run.",
    .note = "Dequantized weights are now held as floats in memory; the file stays as small.",
    .least_opset = 10,
    .patterns = PATTERNS,
    .rewrite_match = rewrite_match,
};
