/* ORT fuses a few spellings of an activation, and runs any other as a pass over memory for each
 * node. Its Softplus, which Mish has inside, calls the C library for each element. */
#include "rewrite/activation/activation.h"

#include "rewrite/match/flow.h"
#include "rewrite/match/pattern.h"

static const char *const FUSED_BY_ORT[] = {
    "Mul(Mul(x, Add(Erf(Div(x, _)), _)), 0.5)",
    "Mul(Mul(x, 0.5), Add(Erf(Div(x, _)), _))",
    "Mul(Mul(x, 0.5), Add(Tanh(Mul(Add(x, Mul(Pow(x, _), _)), _)), _))",
    "Mul(x, Sigmoid(x))",
    "Mul(x, Sigmoid(Mul(x, #alpha)))",
    "Mul(x, HardSigmoid(x))",
};

static bool is_slow(osc_rewrite_context *c, const osc_activation_match *a)
{
    osc_match match;
    for (size_t i = 0; i < OSC_COUNT_OF(FUSED_BY_ORT); i++)
        if (osc_matches(c, a->out, FUSED_BY_ORT[i], &match))
            return false;
    return a->node_count > 1 || osc_same(a->function, "Mish");
}

static void rewrite_model(osc_rewrite_context *c)
{
    osc_activations all;
    if (!osc_find_activations(c, &all))
        return;
    OSC_EACH_ANCHOR (c, node) {
        const osc_activation_match *a = all.making[node->outputs[0]];
        if (a && is_slow(c, a) && !osc_is_folded(c, a->out) && osc_may_round(c, a->out))
            osc_replace(c, a->out, osc_emit_activation(c, a, a->x));
    }
}

const osc_rewrite osc_rewrite_compact_activations = {
    .name = "compact-activations",
    .family = OSC_FAMILY_ACTIVATIONS_NORMS,
    .summary =
        "Spells Gelu, Swish, HardSwish and Mish in the forms that ONNX Runtime runs fastest.",
    .least_opset = 8,
    .rounds_differently = true,
    .rewrite_model = rewrite_model,
};
