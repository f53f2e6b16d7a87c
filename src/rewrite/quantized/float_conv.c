/* quantize_dynamic turns each Conv into ConvInteger, which ORT runs several times slower than
 * float32. The Conv gets its float input back, and its weights are dequantized, so that the
 * rewrites of convolutions can go on with it. */
#include "model/onnx/weights.h"
#include "rewrite/match/emit.h"
#include "rewrite/match/pattern.h"
#include "rewrite/match/query.h"

#include <math.h>

static const char *const PATTERNS[] = {
    "y=Mul(Cast(sums=ConvInteger(quantized=DynamicQuantizeLinear(x), weights, ...)), Mul(x_scale, "
    "#scale))",
    NULL};

typedef struct {
    osc_shape shape;
    const char *elements;
    double zero, scale;
} dequantizing;

static void compute_floats(const void *recipe, size_t first, size_t count, void *out)
{
    const dequantizing *d = recipe;
    for (size_t i = 0; i < count; i++)
        osc_element_set(OSC_FLOAT32, out, i,
                        (osc_element_get(d->shape.type, d->elements, first + i) - d->zero) *
                            d->scale);
}

static void rewrite_match(osc_rewrite_context *c, const osc_match *match)
{
    enum { SCALE = 1, ZERO_POINT = 2, WEIGHT_ZERO_POINT = 3 };
    const osc_node *conv = c->anchor = osc_value_producer(c->model, osc_captured(match, "sums"));
    const osc_node *quantize = osc_value_producer(c->model, osc_captured(match, "quantized"));
    uint32_t y = osc_captured(match, "y"), zero = osc_node_input(conv, WEIGHT_ZERO_POINT);
    const osc_weight *weight = osc_value_constant(c->model, osc_captured(match, "weights"));
    dequantizing d = {.zero = zero == OSC_NONE ? 0 : osc_scalar(c, zero),
                      .scale = osc_scalar(c, osc_captured(match, "scale"))};
    osc_str elements;
    if (osc_captured(match, "x_scale") != osc_node_output(quantize, SCALE) ||
        !osc_is_float32(c, y) ||
        osc_node_input(conv, ZERO_POINT) != osc_node_output(quantize, ZERO_POINT))
        return;
    if (!weight || isnan(d.zero) || !osc_dtype_is_plain(weight->shape.type) ||
        !osc_weight_data(c->model, weight, &elements)) {
        osc_decline(c, "its weights are not constant, with one zero point");
        return;
    }
    d.shape = weight->shape;
    d.elements = elements.at;
    osc_shape shape = {.type = OSC_FLOAT32, .rank = d.shape.rank, .dims = d.shape.dims};
    dequantizing *kept = OSC_NEW(&c->model->arena, dequantizing, 1);
    if (!kept)
        return;
    *kept = d;
    uint32_t result = OSC_EMIT(c, "Conv", osc_captured(match, "x"),
                               osc_emit_computed(c, shape, compute_floats, kept));
    osc_stand_for(c, conv);
    if (c->latest) {
        c->latest->attributes = conv->attributes;
        c->latest->attribute_count = conv->attribute_count;
    }
    osc_replace(c, y, result);
}

const osc_rewrite osc_rewrite_float_conv = {
    .name = "float-conv",
    .family = OSC_FAMILY_WEIGHTS_TYPES,
    .summary = "Computes dynamically quantized convolutions in float32 again, which is faster.",
    .changes = "it no longer rounds the inputs of convolutions to 8 bits",
    .note = "The weights of convolutions are stored as float32 again, at four times their size.",
    .least_opset = 11,
    .cpu_only = true,
    .patterns = PATTERNS,
    .rewrite_match = rewrite_match,
};
