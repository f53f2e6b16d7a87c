/* ORT fuses one spelling of a layer norm, and none of an instance norm. Any other takes seven
 * passes over memory. */
#include "rewrite/norm/norm.h"

#include "rewrite/match/emit.h"
#include "rewrite/match/flow.h"
#include "rewrite/match/query.h"
#include "rewrite/weights/floats.h"

static void rewrite_model(osc_rewrite_context *c)
{
    OSC_EACH_ANCHOR (c, node) {
        osc_norm norm;
        bool is_layer = osc_layer_norm_at(c, node, &norm);
        if (is_layer ? norm.is_fused_by_ort
                     : !osc_plain_norm_at(c, node, &norm) || !osc_is_instance_norm(c, &norm))
            continue;
        int64_t size = osc_fixed_dim_of(c, norm.x, is_layer ? -1 : 1);
        if (size <= 0 || osc_is_folded(c, norm.x) || !osc_may_round(c, norm.out))
            continue;
        uint32_t scale = osc_emit_float_list(c, norm.scale, size, 1);
        uint32_t shift = osc_emit_float_list(c, norm.shift, size, 0), y;
        if (is_layer) {
            y = osc_emit_layer_norm(c, norm.x, scale, shift, norm.epsilon);
        } else {
            y = OSC_EMIT(c, "InstanceNormalization", norm.x, scale, shift);
            osc_set_float(c, "epsilon", norm.epsilon);
        }
        osc_replace(c, norm.out, y);
    }
}

const osc_rewrite osc_rewrite_compact_norms = {
    .name = "compact-norms",
    .family = OSC_FAMILY_ACTIVATIONS_NORMS,
    .summary = "Turns a norm that is spelled out into LayerNormalization or InstanceNormalization.",
    .least_opset = 11,
    .rounds_differently = true,
    .rewrite_model = rewrite_model,
};
