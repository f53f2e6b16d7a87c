/* The CPU's PRelu kernel branches on every element in some releases, 1.27 and 1.31 among them. */
#include "model/onnx/weights.h"
#include "rewrite/match/emit.h"
#include "rewrite/match/pattern.h"

#include <math.h>

static const char *const PATTERNS[] = {"result=PRelu(x, slope)", NULL};

static void rewrite_match(osc_rewrite_context *c, const osc_match *match)
{
    uint32_t x = osc_captured(match, "x"), slope = osc_captured(match, "slope");
    const osc_weight *weight = osc_value_constant(c->model, slope);
    osc_str slopes;
    if (!weight || weight->shape.type != OSC_FLOAT32 || !osc_weight_data(c->model, weight, &slopes))
        return;
    for (size_t i = 0; i < slopes.len / sizeof(float); i++) {
        if (!isfinite(osc_element_get(OSC_FLOAT32, slopes.at, i))) {
            osc_decline(c, "a slope is not finite, so multiplying it by 0 would give NaN");
            return;
        }
    }
    uint32_t below = OSC_EMIT(c, "Min", x, osc_emit_scalar(c, OSC_FLOAT32, 0));
    below = OSC_EMIT(c, "Mul", below, slope);
    uint32_t y = OSC_EMIT(c, "Add", OSC_EMIT(c, "Relu", x), below);
    osc_stand_for(c, c->anchor);
    osc_replace(c, osc_captured(match, "result"), y);
}

const osc_rewrite osc_rewrite_prelu = {
    .name = "prelu",
    .family = OSC_FAMILY_ACTIVATIONS_NORMS,
    .summary = "Spells PRelu as Relu(x) + slope * Min(x, 0), which some releases run faster.",
    .least_opset = 8,
    .cpu_only = true,
    .patterns = PATTERNS,
    .rewrite_match = rewrite_match,
};
