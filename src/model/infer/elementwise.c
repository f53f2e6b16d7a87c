/* Operators that keep or broadcast the shapes of their inputs. */
#include "model/infer/operators.h"

void osc_infer_identity(const osc_rule_context *c)
{
    osc_give_facts(c, 0, *osc_input(c, 0));
}

void osc_infer_same_shape(const osc_rule_context *c)
{
    osc_give_dims(c, 0, osc_input_dims(c, 0));
}

void osc_infer_dropout(const osc_rule_context *c)
{
    osc_infer_same_shape(c);
    /* Before opset 10 the mask had the input's type, and releases differ on whether they make it.
     */
    osc_give_type(c, 1, c->model->opset >= 10 ? OSC_BOOL : OSC_UNDEFINED);
    if (c->model->opset >= 10)
        osc_give_dims(c, 1, osc_input_dims(c, 0));
}

void osc_infer_broadcast(const osc_rule_context *c)
{
    osc_dim_list dims = osc_input_dims(c, 0);
    /* Before opset 7, an attribute asked for another way to broadcast. */
    if (c->model->opset >= 7 || !osc_is_onnx_domain(c->node->domain))
        for (uint32_t i = 1; i < c->node->input_count; i++)
            dims = osc_dims_broadcast(c, dims, osc_input_dims(c, i));
    osc_give_dims(c, 0, dims);
}

void osc_infer_quantized_broadcast(const osc_rule_context *c)
{
    osc_give_dims(c, 0, osc_dims_broadcast(c, osc_input_dims(c, 0), osc_input_dims(c, 3)));
}

void osc_infer_halved(const osc_rule_context *c)
{
    osc_size half =
        osc_size_divide(c->sizes, osc_dim(c, osc_input(c, 0), -1), osc_size_of(c->sizes, 2));
    osc_give_dims(c, 0, osc_dims_with(osc_input_dims(c, 0), -1, half));
}

void osc_infer_cast(const osc_rule_context *c)
{
    osc_give_type(c, 0, osc_type_attribute(c, "to", OSC_UNDEFINED));
    osc_infer_same_shape(c);
}

void osc_infer_quantize(const osc_rule_context *c)
{
    osc_give_type(c, 0,
                  osc_has_input(c, 2) ? osc_input(c, 2)->type
                                      : osc_type_attribute(c, "output_dtype", OSC_UINT8));
    osc_infer_same_shape(c);
}

void osc_infer_dequantize(const osc_rule_context *c)
{
    osc_give_type(c, 0, osc_type_attribute(c, "output_dtype", osc_input(c, 1)->type));
    osc_infer_same_shape(c);
}

void osc_infer_pack(const osc_rule_context *c)
{
    osc_give_type(c, 0, osc_type_attribute(c, "output_type", OSC_UINT8));
}

void osc_infer_dequantize_packed(const osc_rule_context *c)
{
    osc_give_type(c, 0, osc_type_attribute(c, "output_dtype", OSC_FLOAT32));
}

void osc_infer_dynamic_quantize(const osc_rule_context *c)
{
    osc_infer_same_shape(c);
    osc_give_dims(c, 1, OSC_SCALAR_DIMS);
    osc_give_dims(c, 2, OSC_SCALAR_DIMS);
}

/* Computes the element of the output at these coordinates. */
typedef bool element_maker(const osc_rule_context *c, const osc_coordinates *at, osc_element *out);

static osc_element operand(const osc_rule_context *c, uint32_t position, const osc_coordinates *at)
{
    return osc_element_at(c, osc_input(c, position), at, osc_output(c, 0)->rank);
}

/* `used` is the number of inputs whose elements matter. All but the first may be absent. */
static void evaluate_each(const osc_rule_context *c, uint32_t used, element_maker *make)
{
    uint32_t count;
    for (uint32_t i = 0; i < used; i++)
        if (!osc_input(c, i)->elements && (i == 0 || osc_has_input(c, i)))
            return;
    osc_elements list = {.is_known = osc_is_small(c, osc_output(c, 0), &count)};
    for (; list.is_known && list.count < count; list.count++) {
        osc_coordinates at = osc_coordinates_of(c, osc_output(c, 0), list.count);
        list.is_known = make(c, &at, &list.at[list.count]);
    }
    osc_give_elements(c, 0, &list);
}

static bool make_unary(const osc_rule_context *c, const osc_coordinates *at, osc_element *out)
{
    osc_element element = operand(c, 0, at);
    return c->row->compute(c, element, element, out);
}

void osc_evaluate_unary(const osc_rule_context *c)
{
    evaluate_each(c, 1, make_unary);
}

static bool make_binary(const osc_rule_context *c, const osc_coordinates *at, osc_element *out)
{
    *out = operand(c, 0, at);
    for (uint32_t i = 1; i < c->node->input_count; i++)
        if (!c->row->compute(c, *out, operand(c, i, at), out))
            return false;
    return true;
}

void osc_evaluate_binary(const osc_rule_context *c)
{
    bool depends_on_order = c->node->input_count > 2 && c->row->compute == osc_compute_add;
    if (c->model->opset >= 7 && !depends_on_order)
        evaluate_each(c, c->node->input_count, make_binary);
}

static bool make_clipped(const osc_rule_context *c, const osc_coordinates *at, osc_element *out)
{
    static const struct {
        const char *attribute;
        osc_element_function *apply;
    } limits[] = {{"min", osc_compute_max}, {"max", osc_compute_min}};
    *out = operand(c, 0, at);
    /* A limit that is absent is the largest finite number. */
    if (!out->denominator && !(out->number > -65504 && out->number < 65504))
        return false;
    for (uint32_t i = 0; i < OSC_COUNT_OF(limits); i++) {
        const osc_attribute *early = osc_node_attribute(c->node, limits[i].attribute);
        osc_element limit = early ? (osc_element){.number = early->number} : operand(c, i + 1, at);
        if ((early || osc_has_input(c, i + 1)) && !limits[i].apply(c, *out, limit, out))
            return false;
    }
    return true;
}

void osc_evaluate_clip(const osc_rule_context *c)
{
    evaluate_each(c, 3, make_clipped);
}

static bool make_chosen(const osc_rule_context *c, const osc_coordinates *at, osc_element *out)
{
    osc_size condition = operand(c, 0, at).size;
    osc_element a = operand(c, 1, at), b = operand(c, 2, at);
    if (condition == OSC_SIZE_ZERO || condition == OSC_SIZE_ONE) {
        *out = condition == OSC_SIZE_ONE ? a : b;
        return true;
    }
    osc_size gain =
        osc_size_multiply(c->sizes, condition, osc_size_subtract(c->sizes, a.size, b.size));
    *out = osc_integer_element(osc_size_add(c->sizes, b.size, gain));
    out->is_length = osc_is_never_negative(c, a) && osc_is_never_negative(c, b);
    return osc_is_integer_type(osc_output(c, 0)->type);
}

void osc_evaluate_where(const osc_rule_context *c)
{
    evaluate_each(c, 3, make_chosen);
}
