/* quantize_dynamic turns each Conv into ConvInteger, which ORT runs several times slower than
 * float32, and each MatMul into MatMulInteger, which is slow with unsigned weights. CUDA runs
 * neither. Here a layer
 * gets its float input back, and its weights are dequantized, so that the other rewrites can go on
 * with it. The last of those may quantize it anew. */
#include "model/onnx/weights.h"
#include "rewrite/match/emit.h"
#include "rewrite/match/pattern.h"
#include "rewrite/match/query.h"

#define PATTERN(op) \
    "y=Mul(Cast(sums=" op "(quantized=DynamicQuantizeLinear(x), weights, ...)), scales=Mul(_, _))"

/* A constant of one number, or of one for each column of the weights. */
typedef struct {
    osc_dtype type;
    const char *elements; /* NULL stands for 0 */
    size_t count;
} column_numbers;

typedef struct {
    osc_dtype type;
    const char *elements;
    column_numbers zeros, scales;
} dequantizing;

static double number_at(const column_numbers *numbers, size_t index)
{
    return numbers->elements
               ? osc_element_get(numbers->type, numbers->elements, index % numbers->count)
               : 0;
}

static void compute_floats(const void *recipe, size_t first, size_t count, void *out)
{
    const dequantizing *d = recipe;
    for (size_t at = first; at < first + count; at++)
        osc_element_set(OSC_FLOAT32, out, at - first,
                        (osc_element_get(d->type, d->elements, at) - number_at(&d->zeros, at)) *
                            number_at(&d->scales, at));
}

static bool read_numbers(osc_rewrite_context *c, uint32_t value, int64_t columns,
                         column_numbers *out)
{
    const osc_weight *weight = osc_value_constant(c->model, value);
    osc_str elements;
    if (!weight || weight->shape.rank > 1 || !osc_dtype_is_plain(weight->shape.type) ||
        !osc_weight_data(c->model, weight, &elements))
        return false;
    *out = (column_numbers){.type = weight->shape.type,
                            .elements = elements.at,
                            .count = (size_t)osc_shape_elements(&weight->shape)};
    return out->count == 1 || (out->count && out->count == (size_t)columns);
}

static void rewrite_match(osc_rewrite_context *c, const osc_match *match)
{
    enum { SCALE = 1, ZERO_POINT = 2, WEIGHT_ZERO_POINT = 3 };
    const osc_node *layer = c->anchor = osc_value_producer(c->model, osc_captured(match, "sums"));
    const osc_node *quantize = osc_value_producer(c->model, osc_captured(match, "quantized"));
    uint32_t y = osc_captured(match, "y"), zero = osc_node_input(layer, WEIGHT_ZERO_POINT);
    const osc_node *scaling = osc_value_producer(c->model, osc_captured(match, "scales"));
    uint32_t scale = osc_other_input(scaling, osc_node_output(quantize, SCALE));
    if (scale == OSC_NONE || !osc_is_float32(c, y) ||
        osc_node_input(layer, ZERO_POINT) != osc_node_output(quantize, ZERO_POINT))
        return;
    const osc_weight *weight = osc_value_constant(c->model, osc_captured(match, "weights"));
    bool is_conv = osc_node_is(layer, "ConvInteger");
    int64_t columns = weight && !is_conv ? osc_shape_dim(&weight->shape, -1) : 1;
    dequantizing d = {0};
    osc_str elements;
    if (!weight || weight->shape.rank < 2 || !osc_dtype_is_plain(weight->shape.type) ||
        !osc_weight_data(c->model, weight, &elements) ||
        !read_numbers(c, scale, columns, &d.scales) ||
        (zero != OSC_NONE && !read_numbers(c, zero, columns, &d.zeros))) {
        osc_decline(c, "its weights are not constant, with one scale and one zero point%s",
                    is_conv ? "" : " for each column");
        return;
    }
    d.type = weight->shape.type;
    d.elements = elements.at;
    osc_shape shape = {.type = OSC_FLOAT32, .rank = weight->shape.rank, .dims = weight->shape.dims};
    dequantizing *kept = OSC_NEW(&c->model->arena, dequantizing, 1);
    if (!kept)
        return;
    *kept = d;
    uint32_t result = OSC_EMIT(c, is_conv ? "Conv" : "MatMul", osc_captured(match, "x"),
                               osc_emit_computed(c, shape, compute_floats, kept));
    osc_stand_for(c, layer);
    if (c->latest) {
        c->latest->attributes = layer->attributes;
        c->latest->attribute_count = layer->attribute_count;
    }
    osc_replace(c, y, result);
}

const osc_rewrite osc_rewrite_float_conv = {
    .name = "float-conv",
    .family = OSC_FAMILY_WEIGHTS_TYPES,
    .summary = "Computes dynamically quantized convolutions in float32 again, which is faster.",
    .changes = "it no longer rounds the inputs of convolutions to 8 bits",
    .note = "The weights of convolutions are stored as float32 again, at four times their size, "
            "unless they are quantized anew.",
    .least_opset = 11,
    .dequantizes = true,
    .patterns = (const char *const[]){PATTERN("ConvInteger"), NULL},
    .rewrite_match = rewrite_match,
};

const osc_rewrite osc_rewrite_float_matmul = {
    .name = "float-matmul",
    .family = OSC_FAMILY_WEIGHTS_TYPES,
    .summary = "Undoes the dynamic quantization of products, so that they can be quantized anew, "
               "or run on a device.",
    .changes = "it no longer rounds the inputs of products as the model did",
    .needs_quality_limit = true,
    .least_opset = 11,
    .dequantizes = true,
    .patterns = (const char *const[]){PATTERN("MatMulInteger"), NULL},
    .rewrite_match = rewrite_match,
};
