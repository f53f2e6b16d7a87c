/* ORT's transformer optimizer leaves SkipLayerNormalization in a model. See plain_residuals.c for
 * why it is better taken apart. */
#include "rewrite/norm/norm.h"

#include "rewrite/match/emit.h"
#include "rewrite/match/pattern.h"
#include "rewrite/match/query.h"

enum { SHIFT = 3, BIAS = 4, SUM = 3 };

static const char *const PATTERNS[] = {
    "y=com.microsoft:SkipLayerNormalization(x, skip, scale, shift, ...)", NULL};

static void rewrite_match(osc_rewrite_context *c, const osc_match *match)
{
    const osc_node *node = c->anchor;
    uint32_t x = osc_captured(match, "x"), bias = osc_node_input(node, BIAS);
    if (!osc_is_float32(c, x) || osc_node_input(node, SHIFT) == OSC_NONE)
        return;
    for (uint32_t o = 1; o < SUM; o++) {
        if (osc_node_output(node, o) != OSC_NONE) {
            osc_decline(c, "it gives its statistics too");
            return;
        }
    }
    uint32_t sum = OSC_EMIT(c, "Sum", bias == OSC_NONE ? x : OSC_EMIT(c, "Add", x, bias),
                            osc_captured(match, "skip"));
    uint32_t y = osc_emit_layer_norm(c, sum, osc_captured(match, "scale"), node->inputs[SHIFT],
                                     osc_node_float(node, "epsilon", 1e-12));
    osc_stand_for(c, node);
    osc_replace(c, osc_captured(match, "y"), y);
    osc_replace(c, osc_node_output(node, SUM), sum);
}

const osc_rewrite osc_rewrite_split_skip_norms = {
    .name = "split-skip-norms",
    .family = OSC_FAMILY_ACTIVATIONS_NORMS,
    .summary =
        "Takes SkipLayerNormalization apart into Sum and LayerNormalization, which are faster.",
    .least_opset = 11,
    .cpu_only = true,
    .rounds_differently = true,
    .patterns = PATTERNS,
    .rewrite_match = rewrite_match,
};
