/* Operators that make a tensor from sizes or from attributes. */
#include "model/infer/operators.h"

#include <math.h>

void osc_infer_scalar(const osc_rule_context *c)
{
    osc_give_dims(c, 0, OSC_SCALAR_DIMS);
}

void osc_infer_constant(const osc_rule_context *c)
{
    const osc_weight *weight = osc_value_constant(c->model, osc_node_output(c->node, 0));
    const osc_attribute *tensor = osc_node_attribute(c->node, "value");
    const osc_attribute *floats = osc_node_attribute(c->node, "value_floats");
    if (!weight && tensor && tensor->weight != OSC_NONE)
        weight = &c->model->weights.at[tensor->weight];
    if (weight) {
        osc_give_facts(c, 0, osc_facts_of_weight(c, weight));
    } else if (floats) {
        osc_give_type(c, 0, OSC_FLOAT32);
        osc_give_dims(c, 0, OSC_DIMS(osc_size_of(c->sizes, (int64_t)floats->floats.len)));
    } else if (osc_node_attribute(c->node, "value_string") ||
               osc_node_attribute(c->node, "value_strings")) {
        osc_give_type(c, 0, OSC_STRING);
    }
}

static int64_t clamp_to_rank(int64_t axis, int64_t rank)
{
    return axis < 0 ? OSC_MAX(axis + rank, 0) : OSC_MIN(axis, rank);
}

/* The sizes that a Shape node gives. */
static osc_dim_list chosen_dims(const osc_rule_context *c)
{
    osc_dim_list dims = osc_input_dims(c, 0);
    const osc_attribute *start = osc_node_attribute(c->node, "start");
    const osc_attribute *end = osc_node_attribute(c->node, "end");
    /* Either may be too large for osc_node_int, and then its sign decides. */
    int64_t first = start ? osc_node_int(c->node, "start", start->number < 0 ? 0 : dims.rank) : 0;
    int64_t last = osc_node_int(c->node, "end", end && end->number < 0 ? 0 : dims.rank);
    first = clamp_to_rank(first, dims.rank);
    return osc_dims_part(dims, first, OSC_MAX(first, clamp_to_rank(last, dims.rank)));
}

void osc_infer_shape(const osc_rule_context *c)
{
    osc_dim_list dims = chosen_dims(c);
    osc_size length = dims.is_known ? osc_size_of(c->sizes, dims.rank) : osc_unknown_size(c);
    osc_give_dims(c, 0, OSC_DIMS(length));
}

void osc_evaluate_shape(const osc_rule_context *c)
{
    osc_dim_list dims = chosen_dims(c);
    osc_elements list = {.is_known = dims.is_known};
    for (uint32_t i = 0; i < dims.rank; i++)
        osc_elements_push(&list, osc_length_element(dims.at[i]));
    osc_give_elements(c, 0, &list);
}

void osc_evaluate_size(const osc_rule_context *c)
{
    osc_elements list = {.is_known = true};
    osc_elements_push(&list, osc_length_element(osc_dims_product(c, osc_input_dims(c, 0))));
    osc_give_elements(c, 0, &list);
}

static const osc_weight *filling(const osc_rule_context *c)
{
    const osc_attribute *value = osc_node_attribute(c->node, "value");
    return value && value->weight != OSC_NONE ? &c->model->weights.at[value->weight] : NULL;
}

void osc_infer_constant_of_shape(const osc_rule_context *c)
{
    const osc_weight *weight = filling(c);
    osc_elements shape = osc_integer_operand(c, NULL, 0);
    osc_give_type(c, 0, weight ? weight->shape.type : OSC_FLOAT32);
    osc_give_dims(c, 0, osc_dims_of_elements(&shape));
}

void osc_evaluate_constant_of_shape(const osc_rule_context *c)
{
    const osc_weight *weight = filling(c);
    osc_inferred value = weight ? osc_facts_of_weight(c, weight) : (osc_inferred){0};
    uint32_t count;
    if ((weight && value.count != 1) || !osc_is_small(c, osc_output(c, 0), &count))
        return;
    osc_elements list = {.is_known = true};
    for (uint32_t i = 0; i < count; i++)
        osc_elements_push(&list, weight ? value.elements[0] : (osc_element){.number = 0});
    osc_give_elements(c, 0, &list);
}

/* The start, the limit and the step of a Range. False if one is unknown. */
static bool read_range(const osc_rule_context *c, osc_element *operands)
{
    for (uint32_t i = 0; i < 3; i++) {
        const osc_inferred *input = osc_input_with_atoms(c, i);
        if (input->count != 1)
            return false;
        operands[i] = input->elements[0];
    }
    return true;
}

static bool make_whole_range(const osc_rule_context *c, osc_element *operands, int64_t *step)
{
    return osc_common_denominator(c, &operands[0], &operands[1]) &&
           osc_common_denominator(c, &operands[1], &operands[2]) &&
           osc_common_denominator(c, &operands[0], &operands[1]) &&
           osc_size_is_fixed(c->sizes, operands[2].size, step) && *step && *step != INT64_MIN;
}

/* Releases subtract in the type itself or in double, so both must agree. */
static osc_size length_of_float_range(const osc_rule_context *c, const osc_element *operands)
{
    double exact = operands[1].number - operands[0].number, rounded = exact;
    if (operands[2].number == 0 || !osc_round_to_type(osc_input(c, 0)->type, &rounded))
        return osc_unknown_size(c);
    double length = ceil(exact / operands[2].number);
    return length == ceil(rounded / operands[2].number) && length < 0x1p53
               ? osc_size_of(c->sizes, (int64_t)fmax(length, 0))
               : osc_unknown_size(c);
}

static osc_size length_of_range(const osc_rule_context *c)
{
    osc_element operands[3];
    int64_t step, fixed;
    if (!read_range(c, operands))
        return osc_data_size(c);
    if (!operands[0].denominator && !operands[1].denominator && !operands[2].denominator)
        return length_of_float_range(c, operands);
    if (!make_whole_range(c, operands, &step))
        return osc_unknown_size(c);
    osc_element from = operands[step < 0], to = operands[step > 0];
    osc_size span = osc_size_subtract(c->sizes, to.size, from.size);
    osc_dtype type = osc_input(c, 0)->type;
    bool is_fixed = osc_size_is_fixed(c->sizes, span, &fixed);
    bool may_not_fit = type != OSC_INT64 && (is_fixed || from.size != OSC_SIZE_ZERO);
    if ((may_not_fit && !osc_type_holds(c, type, span)) ||
        (is_fixed && !osc_type_holds(c, OSC_FLOAT64, span)))
        return osc_unknown_size(c);
    if (!to.is_length || from.size != OSC_SIZE_ZERO)
        span = osc_size_max(c->sizes, span, OSC_SIZE_ZERO);
    step = step < 0 ? -step : step;
    return osc_size_divide(c->sizes, osc_size_affine(c->sizes, span, 1, step - 1),
                           osc_size_of(c->sizes, step));
}

void osc_infer_range(const osc_rule_context *c)
{
    osc_size length = length_of_range(c);
    osc_give_dims(c, 0, OSC_DIMS(length));
}

void osc_evaluate_range(const osc_rule_context *c)
{
    osc_element operands[3];
    int64_t step;
    uint32_t count;
    if (!read_range(c, operands) || !make_whole_range(c, operands, &step) ||
        !osc_is_small(c, osc_output(c, 0), &count))
        return;
    osc_elements list = {.is_known = true};
    for (osc_element element = operands[0]; list.count < count;) {
        osc_elements_push(&list, element);
        element.size = osc_size_add(c->sizes, element.size, operands[2].size);
        element.is_length = false;
    }
    osc_give_elements(c, 0, &list);
}

void osc_infer_generated_like(const osc_rule_context *c)
{
    osc_give_type(c, 0, osc_type_attribute(c, "dtype", osc_input(c, 0)->type));
    osc_infer_same_shape(c);
}

void osc_infer_random(const osc_rule_context *c)
{
    osc_elements shape = osc_integer_operand(c, "shape", 0);
    osc_give_type(c, 0, osc_type_attribute(c, "dtype", OSC_FLOAT32));
    osc_give_dims(c, 0, osc_dims_of_elements(&shape));
}

void osc_infer_multinomial(const osc_rule_context *c)
{
    osc_size samples = osc_size_of(c->sizes, osc_node_int(c->node, "sample_size", 1));
    osc_size batch = osc_dim(c, osc_input(c, 0), 0);
    osc_give_type(c, 0, osc_type_attribute(c, "dtype", OSC_INT32));
    osc_give_dims(c, 0, OSC_DIMS(batch, samples));
}

void osc_infer_one_hot(const osc_rule_context *c)
{
    const osc_inferred *depth = osc_input(c, 1);
    bool is_number = depth->numbers && depth->count == 1 && fabs(depth->numbers[0]) < 0x1p53;
    osc_size size =
        is_number ? osc_size_of(c->sizes, (int64_t)depth->numbers[0]) : osc_scalar_input(c, 1).size;
    osc_give_dims(c, 0,
                  osc_dims_insert(osc_input_dims(c, 0), osc_node_int(c->node, "axis", -1), size));
}
