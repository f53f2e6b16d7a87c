/* A node for which CUDA has no kernel runs on the CPU, between two copies that each wait for the
 * device. Here it is computed in a type that has a kernel, or by other operators. The tables follow
 * the provider's registry of kernels in ONNX Runtime 1.22 to 1.32. */
#include "rewrite/match/emit.h"
#include "rewrite/match/flow.h"
#include "rewrite/match/query.h"

/* Operators that only move, choose or compare elements, so a wider type gives the same result. */
typedef struct {
    const char *ops;
    osc_dtype types[3]; /* without a kernel */
    osc_dtype wider;
} widening;

static const widening WIDENINGS[] = {
    {"ArgMax ArgMin Pad", {OSC_INT32, OSC_INT64}, OSC_FLOAT64},
    {"ArgMax ArgMin Pad DepthToSpace SpaceToDepth", {OSC_UINT8, OSC_INT8}, OSC_FLOAT32},
    {"Clip GatherND", {OSC_INT32}, OSC_INT64},
    {"GatherND", {OSC_UINT8, OSC_INT8}, OSC_INT64},
    {"Equal Greater GreaterOrEqual Less LessOrEqual Max Min Mod", {OSC_UINT8}, OSC_INT32},
    {"Tile", {OSC_BOOL, OSC_UINT8, OSC_INT8}, OSC_INT32},
    {"ReduceMax ReduceMin", {OSC_BOOL}, OSC_UINT8},
};

static const widening *widening_of(const osc_node *node, osc_dtype type)
{
    for (const widening *w = WIDENINGS; w < WIDENINGS + OSC_COUNT_OF(WIDENINGS); w++)
        for (size_t i = 0; i < OSC_COUNT_OF(w->types) && w->types[i]; i++)
            if (w->types[i] == type && osc_node_is(node, w->ops))
                return w;
    return NULL;
}

/* Whether an input has the type of the first, and is no list of sizes, axes or indices. */
static bool holds_elements(const osc_node *node, uint32_t position)
{
    enum { PAD_VALUE = 2 };
    if (osc_node_is(node, "Pad"))
        return position == 0 || position == PAD_VALUE;
    return position == 0 || !osc_node_is(node, "GatherND Tile ReduceMax ReduceMin");
}

/* Whether float64 holds every number that an int64 value may have. */
static bool fits_in_float64(const osc_rewrite_context *c, uint32_t value)
{
    double number = osc_scalar(c, value);
    const osc_node *cast = osc_made_by(c, value, "Cast");
    osc_dtype from = cast ? osc_known(c, osc_node_input(cast, 0))->type : OSC_UNDEFINED;
    return (number > -0x1p53 && number < 0x1p53) || from == OSC_BOOL || from == OSC_UINT8 ||
           from == OSC_INT8 || from == OSC_INT32;
}

static uint32_t emit_widened(osc_rewrite_context *c, const osc_node *node, const widening *w)
{
    uint32_t *inputs = OSC_NEW(c->arena, uint32_t, node->input_count);
    for (uint32_t i = 0; inputs && i < node->input_count; i++) {
        inputs[i] = node->inputs[i];
        if (inputs[i] == OSC_NONE || !holds_elements(node, i))
            continue;
        if (osc_known(c, inputs[i])->type == OSC_INT64 && !fits_in_float64(c, inputs[i])) {
            osc_decline(c, "CUDA has no kernel for int64, and float64 may not hold its numbers; "
                           "cast them to int32 before it in the export");
            return OSC_NONE;
        }
        inputs[i] = osc_emit_cast(c, inputs[i], w->wider);
    }
    uint32_t y = osc_emit_copy_with(c, node, inputs);
    bool keeps_type =
        !osc_node_is(node, "ArgMax ArgMin Equal Greater GreaterOrEqual Less LessOrEqual");
    return keeps_type ? osc_emit_cast(c, y, osc_known(c, node->inputs[0])->type) : y;
}

static uint32_t emit_integer_relu(osc_rewrite_context *c, const osc_node *node)
{
    return OSC_EMIT(c, "Max", node->inputs[0], osc_emit_scalar(c, OSC_INT32, 0));
}

static uint32_t emit_mean(osc_rewrite_context *c, const osc_node *node)
{
    uint32_t sum = osc_emit(c, "Sum", node->inputs, node->input_count);
    return OSC_EMIT(c, "Div", sum, osc_emit_float(c, node->input_count));
}

static uint32_t emit_tan(osc_rewrite_context *c, const osc_node *node)
{
    uint32_t sine = OSC_EMIT(c, "Sin", node->inputs[0]);
    return OSC_EMIT(c, "Div", sine, OSC_EMIT(c, "Cos", node->inputs[0]));
}

static uint32_t emit_celu(osc_rewrite_context *c, const osc_node *node)
{
    double alpha = osc_node_float(node, "alpha", 1);
    if (!(alpha > 0))
        return OSC_NONE;
    uint32_t factor = osc_emit_float(c, alpha);
    uint32_t elu = OSC_EMIT(c, "Elu", OSC_EMIT(c, "Div", node->inputs[0], factor));
    return OSC_EMIT(c, "Mul", elu, factor);
}

static const struct {
    const char *op;
    osc_dtype type;
    uint32_t (*emit)(osc_rewrite_context *c, const osc_node *node);
} FORMULAS[] = {
    {"Relu", OSC_INT32, emit_integer_relu},
    {"Mean", OSC_FLOAT32, emit_mean},
    {"Tan", OSC_FLOAT32, emit_tan},
    {"Celu", OSC_FLOAT32, emit_celu},
};

static uint32_t emit_for_device(osc_rewrite_context *c, const osc_node *node)
{
    osc_dtype type = osc_known(c, node->inputs[0])->type;
    const widening *w = widening_of(node, type);
    if (w)
        return emit_widened(c, node, w);
    for (size_t i = 0; i < OSC_COUNT_OF(FORMULAS); i++)
        if (FORMULAS[i].type == type && osc_node_is(node, FORMULAS[i].op) &&
            (type != OSC_FLOAT32 || osc_may_round(c, node->outputs[0])))
            return FORMULAS[i].emit(c, node);
    return OSC_NONE;
}

static void rewrite_model(osc_rewrite_context *c)
{
    OSC_EACH_ANCHOR (c, node) {
        /* ORT computes constants at load, and keeps arithmetic on sizes on the CPU on purpose. */
        uint32_t x = osc_node_input(node, 0), y = node->outputs[0];
        if (x == OSC_NONE || osc_known(c, x)->integers || osc_is_folded(c, y))
            continue;
        uint32_t replacement = emit_for_device(c, node);
        if (replacement != OSC_NONE)
            osc_replace(c, y, replacement);
    }
}

const osc_rewrite osc_rewrite_stay_on_device = {
    .name = "stay-on-device",
    .family = OSC_FAMILY_SLOW_OPERATORS,
    .summary = "Respells nodes for which CUDA has no kernel, so that they stay off the CPU.",
    .least_opset = 11,
    .cuda_only = true,
    .rewrite_model = rewrite_model,
};
