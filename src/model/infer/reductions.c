/* Operators that reduce axes to one element. */
#include "model/infer/operators.h"

/* Releases of ONNX Runtime mistreat empty inputs in two ways. Early ones keep a reduced axis of
 * size 0, and later ones (1.31 among them) do not reduce an axis that is counted from the end. */
static void reduce(const osc_rule_context *c, const osc_elements *axes)
{
    const osc_inferred *input = osc_input(c, 0);
    bool keeps_axes = osc_node_int(c->node, "keepdims", 1) != 0;
    uint32_t mask, from_end = 0, axis;
    if (!input->has_rank || !osc_axis_mask(c, axes, input->rank, &mask)) {
        if (!keeps_axes && axes->is_known && !axes->count)
            osc_give_dims(c, 0, OSC_SCALAR_DIMS);
        else if (keeps_axes && input->has_rank)
            osc_give_dims(c, 0, osc_unknown_dims(c, input->rank));
        return;
    }
    bool may_be_mistreated = !c->assumes_declared && !osc_is_never_empty(c, input);
    for (uint32_t i = 0; may_be_mistreated && i < axes->count; i++) {
        int64_t given;
        if (osc_fixed_at(c, axes, i, &given) && given < 0 &&
            osc_resolve_axis(given, input->rank, &axis))
            from_end |= 1U << axis;
    }
    osc_dim_list dims = {.is_known = keeps_axes || !from_end};
    for (axis = 0; axis < input->rank; axis++) {
        osc_size dim = input->dims[axis];
        bool is_doubtful = (from_end >> axis & 1 && dim != OSC_SIZE_ONE) ||
                           (may_be_mistreated && !osc_size_at_least(c->sizes, dim, 1));
        if (axes->count && !(mask >> axis & 1))
            osc_dims_push(&dims, dim);
        else if (keeps_axes)
            osc_dims_push(&dims, is_doubtful ? osc_unknown_size(c) : OSC_SIZE_ONE);
    }
    osc_give_dims(c, 0, dims);
}

static bool does_nothing(const osc_rule_context *c, const osc_elements *axes)
{
    return axes->is_known && !axes->count && osc_node_int(c->node, "noop_with_empty_axes", 0);
}

void osc_infer_reduction(const osc_rule_context *c)
{
    osc_elements axes = osc_integer_operand(c, "axes", 1);
    if (does_nothing(c, &axes))
        osc_infer_same_shape(c);
    else
        reduce(c, &axes);
}

void osc_infer_arg_reduction(const osc_rule_context *c)
{
    osc_elements axes = {.is_known = true};
    osc_size axis = osc_size_of(c->sizes, osc_node_int(c->node, "axis", 0));
    osc_elements_push(&axes, osc_integer_element(axis));
    reduce(c, &axes);
}

/* Only integers, since the order in which floats are combined changes the result. */
void osc_evaluate_reduction(const osc_rule_context *c)
{
    const osc_inferred *input = osc_input(c, 0);
    osc_elements axes = osc_integer_operand(c, "axes", 1), list = {.is_known = true};
    uint32_t mask;
    if (!input->integers || !input->count || does_nothing(c, &axes) ||
        !osc_axis_mask(c, &axes, input->rank, &mask))
        return;
    for (uint32_t i = 0; i < input->count; i++) {
        osc_coordinates at = osc_coordinates_of(c, input, i);
        uint32_t index = 0;
        for (uint32_t axis = 0; axes.count && axis < input->rank; axis++)
            if (!(mask >> axis & 1))
                index = index * osc_small_dim(c, input, axis) + at.at[axis];
        if (index == list.count)
            osc_elements_push(&list, input->elements[i]);
        else if (!c->row->compute(c, list.at[index], input->elements[i], &list.at[index]))
            return;
        /* ONNX Runtime accumulates integers in doubles. */
        if (!osc_type_holds(c, OSC_FLOAT64, list.at[index].size) ||
            !osc_type_holds(c, OSC_FLOAT64, input->integers[i]))
            return;
    }
    osc_give_elements(c, 0, &list);
}

void osc_infer_loss(const osc_rule_context *c)
{
    bool keeps_all = osc_node_text_is(c->node, "reduction", "mean", "none");
    osc_give_dims(c, 0, keeps_all ? osc_input_dims(c, 1) : OSC_SCALAR_DIMS);
    osc_give_dims(c, 1, osc_input_dims(c, 0));
}
