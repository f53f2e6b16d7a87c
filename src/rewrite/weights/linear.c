/* The operator always takes a bias, and only its body leaves out one of zeros. */
#include "rewrite/weights/linear.h"

#include "rewrite/match/emit.h"
#include "rewrite/match/function.h"
#include "rewrite/match/query.h"
#include "rewrite/weights/floats.h"

enum { NAMES = 8 };

bool osc_find_linear(osc_rewrite_context *c, const osc_activations *activations, osc_linear *out)
{
    uint32_t product = c->anchor->outputs[0], addend = osc_node_input(c->anchor, 2);
    const osc_node *next = osc_only_consumer(c, product);
    *out = (osc_linear){.out = product};
    if (addend != OSC_NONE && !osc_floats_along(c, addend, product, -1, &out->bias))
        return false;
    if (!out->bias && osc_node_is(next, "Add") &&
        osc_floats_along(c, osc_other_input(next, product), product, -1, &out->bias))
        out->out = next->outputs[0];
    if ((out->activation = activations->after[out->out]))
        out->out = out->activation->out;
    return true;
}

uint32_t osc_emit_unpacked_panels(osc_rewrite_context *c, uint32_t panels, uint32_t bias)
{
    uint32_t matrix =
        OSC_EMIT(c, "Flatten", osc_emit_transpose(c, panels, (int64_t[]){1, 0, 2}, 3));
    uint32_t first = OSC_INTS(c, 0), end = OSC_EMIT(c, "Shape", bias);
    return OSC_EMIT(c, "Slice", matrix, first, end, OSC_INTS(c, 1));
}

static const char *define(osc_rewrite_context *c, const osc_linear *linear, osc_dtype type)
{
    osc_function_body body;
    const char *stem = type == OSC_FLOAT32   ? "Linear"
                       : type == OSC_FLOAT16 ? "LinearFp16"
                                             : "LinearBf16";
    osc_numbered_function_begin(c, &body, stem,
                                (const char *[]){"columns", OSC_ACTIVATION_ATTRIBUTE_NAMES, NULL});
    uint32_t x = osc_function_input(c, &body, "x"), panels = osc_function_input(c, &body, "panels");
    uint32_t bias = osc_function_input(c, &body, "bias");
    uint32_t matrix = osc_emit_unpacked_panels(c, panels, bias);
    uint32_t y = OSC_EMIT(c, "MatMul", x,
                          type == OSC_FLOAT32 ? matrix : osc_emit_cast(c, matrix, OSC_FLOAT32));
    y = osc_emit_activation(c, linear->activation, linear->bias ? OSC_EMIT(c, "Add", y, bias) : y);
    return osc_numbered_function_end(c, &body, &y, 1, NAMES);
}

bool osc_replace_linear(osc_rewrite_context *c, const osc_linear *linear, osc_known_matrix *matrix)
{
    const char *op = define(c, linear, matrix->type);
    if (!op)
        return false;
    int64_t columns = (int64_t)matrix->matrix.columns;
    uint32_t panels = osc_emit_known_matrix(c, matrix, true);
    uint32_t y = OSC_EMIT(c, op, c->anchor->inputs[0], panels,
                          osc_emit_float_list(c, linear->bias, columns, 0));
    osc_stand_for(c, c->anchor);
    osc_set_int(c, "columns", columns);
    osc_set_activation(c, linear->activation);
    osc_declare_like(c, y, OSC_AS_INNER, linear->out);
    osc_replace(c, linear->out, y);
    return true;
}
