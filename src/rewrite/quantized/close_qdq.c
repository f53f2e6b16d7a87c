/* ORT runs a layer in integers only if its QuantizeLinear follows at once. A clamp in between is
 * needless if QuantizeLinear saturates no later than it. Without it the layer's sums are exact, and
 * not rounded as floats, which can move a result by one step. */
#include "rewrite/match/emit.h"
#include "rewrite/match/pattern.h"
#include "rewrite/match/query.h"

#include <math.h>

static const char *const PATTERNS[] = {"y=QuantizeLinear(clamped, #scale, #zero)", NULL};

/* ORT drops a Relu or a Clip by itself. Gives the input of a Max or a Min with a number, or
 * OSC_NONE. */
static uint32_t before_clamp(osc_rewrite_context *c, uint32_t value, double bounds[2])
{
    osc_match m;
    bool is_floor = osc_matches(c, value, "Max(x, #bound)", &m);
    if ((!is_floor && !osc_matches(c, value, "Min(x, #bound)", &m)) ||
        !osc_only_consumer(c, value) || !osc_have_same_shape(c, value, osc_captured(&m, "x")))
        return OSC_NONE;
    double bound = osc_scalar(c, osc_captured(&m, "bound"));
    bounds[!is_floor] = is_floor ? fmax(bounds[0], bound) : fmin(bounds[1], bound);
    return isnan(bound) ? OSC_NONE : osc_captured(&m, "x");
}

static void rewrite_match(osc_rewrite_context *c, const osc_match *match)
{
    uint32_t clamped = osc_captured(match, "clamped"), x = clamped,
             zero = osc_captured(match, "zero");
    double bounds[2] = {-INFINITY, INFINITY}, scale = osc_scalar(c, osc_captured(match, "scale"));
    for (uint32_t before; (before = before_clamp(c, x, bounds)) != OSC_NONE;)
        x = before;
    const osc_node *layer = osc_made_by(c, x, "Conv MatMul Gemm Add Mul");
    osc_dtype type = osc_known(c, zero)->type;
    if (x == clamped || !layer || !osc_made_by(c, osc_node_input(layer, 0), "DequantizeLinear") ||
        (type != OSC_UINT8 && type != OSC_INT8) || !(scale > 0))
        return;
    if (c->target.provider == OSC_FOR_CUDA) {
        osc_decline(c, "CUDA computes the layer in floats either way");
        return;
    }
    double lowest = (type == OSC_UINT8 ? 0 : INT8_MIN) - osc_scalar(c, zero);
    if (!(bounds[0] / scale < lowest + 0.49 && bounds[1] / scale > lowest + UINT8_MAX - 0.49)) {
        osc_decline(c, "the clamp before it cuts off more than it does itself");
        return;
    }
    uint32_t y = osc_emit_copy(c, c->anchor);
    osc_set_input(c, 0, x);
    osc_replace(c, osc_captured(match, "y"), y);
}

const osc_rewrite osc_rewrite_close_qdq = {
    .name = "close-qdq",
    .family = OSC_FAMILY_WEIGHTS_TYPES,
    .summary = "Drops a needless clamp that keeps a quantized layer from running in integers.",
    .changes = "it rounds some results to a neighbouring step",
    .least_opset = 10,
    .patterns = PATTERNS,
    .rewrite_match = rewrite_match,
};
