/* ORT fuses Add and LayerNormalization into SkipLayerNormalization, whose CPU kernel takes two to
 * three times as long as both (release 1.32). It leaves a Sum alone. */
#include "rewrite/norm/norm.h"

#include "rewrite/match/emit.h"
#include "rewrite/match/flow.h"
#include "rewrite/match/query.h"

static void rewrite_model(osc_rewrite_context *c)
{
    OSC_EACH_ANCHOR (c, node) {
        osc_norm norm;
        if (!osc_layer_norm_at(c, node, &norm) || !norm.is_fused_by_ort || osc_is_folded(c, norm.x))
            continue;
        const osc_node *add = osc_made_by(c, norm.x, "Add");
        if (!add || add->input_count != 2 || osc_rank_of(c, add->inputs[0]) != 3 ||
            osc_rank_of(c, add->inputs[1]) != 3 || osc_is_replaced(c, norm.x) ||
            !osc_may_round(c, norm.x))
            continue;
        /* ORT does not fuse a sum that is needed elsewhere. A norm that is spelled out reads it
         * twice. */
        if (c->model->values.at[norm.x].consumer_count >
            (osc_node_is(node, "LayerNormalization") ? 1U : 2U))
            continue;
        uint32_t sum = osc_emit(c, "Sum", add->inputs, 2);
        osc_stand_for(c, add);
        osc_replace(c, norm.x, sum);
    }
}

const osc_rewrite osc_rewrite_plain_residuals = {
    .name = "plain-residuals",
    .family = OSC_FAMILY_ACTIVATIONS_NORMS,
    .summary =
        "Spells the residual before a layer norm as Sum, so that ONNX Runtime does not form its "
        "slower SkipLayerNormalization.",
    .least_opset = 8,
    .cpu_only = true,
    .rounds_differently = true,
    .rewrite_model = rewrite_model,
};
