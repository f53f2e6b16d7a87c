/* Operators that rearrange or repeat all the elements of one tensor. */
#include "model/infer/operators.h"

void osc_evaluate_same_order(const osc_rule_context *c)
{
    const osc_inferred *input = osc_input(c, 0);
    osc_elements list = {.is_known = input->elements != NULL};
    for (uint32_t i = 0; input->elements && i < input->count; i++)
        osc_elements_push(&list, input->elements[i]);
    osc_give_elements(c, 0, &list);
}

static bool is_among(osc_size size, const osc_dim_list *dims, uint32_t *axis)
{
    for (*axis = 0; *axis < dims->rank; ++*axis)
        if (dims->at[*axis] == size)
            return true;
    return false;
}

static bool has_no_zero(const osc_rule_context *c, const osc_dim_list *dims)
{
    return osc_is_never_empty(
        c, &(osc_inferred){.has_rank = dims->is_known, .rank = dims->rank, .dims = dims->at});
}

/* The size that makes `others` hold as many elements as `input`. */
static osc_size remaining_size(const osc_rule_context *c, osc_dim_list input, osc_dim_list others,
                               bool allows_zero)
{
    bool may_be_zero = allows_zero && !c->assumes_declared && !has_no_zero(c, &others);
    for (uint32_t i = others.rank, axis; i-- > 0;) {
        if (is_among(others.at[i], &input, &axis)) {
            input = osc_dims_remove(input, axis);
            others = osc_dims_remove(others, i);
        }
    }
    /* Where zeros are allowed, some releases leave them out of both products. */
    if (!input.is_known || (may_be_zero && !(has_no_zero(c, &input) && has_no_zero(c, &others))))
        return osc_unknown_size(c);
    return osc_size_divide(c->sizes, osc_dims_product(c, input), osc_dims_product(c, others));
}

/* The size that an entry other than -1 gives, or OSC_NONE if it may be -1 in some run. */
static osc_size size_of_entry(const osc_rule_context *c, osc_element entry, uint32_t axis,
                              bool allows_zero)
{
    const osc_inferred *input = osc_input(c, 0);
    osc_dim_list dims = osc_dims_of(input);
    uint32_t found;
    if (!osc_is_never_negative(c, entry) && !is_among(entry.size, &dims, &found))
        return OSC_NONE;
    bool zero_fails = input->has_rank && axis >= input->rank;
    if (allows_zero || zero_fails || (c->assumes_declared && entry.size != OSC_SIZE_ZERO))
        return entry.size;
    return osc_size_unless_zero(c->sizes, entry.size, osc_dim(c, input, axis));
}

/* If one size alone is not simply its entry, the number of elements may still settle it. */
static osc_size settle_by_count(const osc_rule_context *c, osc_dim_list dims, uint32_t axis,
                                osc_size entry)
{
    osc_dim_list input = osc_input_dims(c, 0), others = osc_dims_remove(dims, axis);
    if (!input.is_known)
        return dims.at[axis];
    if (has_no_zero(c, &others))
        return remaining_size(c, input, others, false);
    bool entry_fits = c->assumes_declared && remaining_size(c, input, others, false) == entry;
    return entry_fits ? entry : dims.at[axis];
}

void osc_infer_reshape(const osc_rule_context *c)
{
    osc_elements entries = osc_integer_operand(c, "shape", 1);
    osc_dim_list dims = osc_dims_of_elements(&entries);
    bool allows_zero = osc_node_int(c->node, "allowzero", 0) == 1;
    uint32_t open_axis, doubtful_axis = 0, doubtful_count = 0;
    bool has_open_axis = is_among(osc_size_of(c->sizes, -1), &dims, &open_axis);
    for (uint32_t i = 0; i < dims.rank; i++) {
        if (has_open_axis && i == open_axis)
            continue;
        osc_element entry = entries.at[i];
        entry.is_length |= has_open_axis; /* A second -1 fails. */
        osc_size size = size_of_entry(c, entry, i, allows_zero);
        if (size != entry.size && entry.size != OSC_SIZE_ZERO) {
            doubtful_axis = i;
            doubtful_count++;
        }
        bool is_data = osc_size_involves(c->sizes, entry.size, OSC_ATOM_DATA);
        dims.at[i] = size != OSC_NONE ? size : is_data ? osc_data_size(c) : osc_unknown_size(c);
    }
    if (has_open_axis)
        dims.at[open_axis] =
            remaining_size(c, osc_input_dims(c, 0), osc_dims_remove(dims, open_axis), allows_zero);
    else if (doubtful_count == 1)
        dims.at[doubtful_axis] =
            settle_by_count(c, dims, doubtful_axis, entries.at[doubtful_axis].size);
    osc_give_dims(c, 0, dims);
}

void osc_infer_flatten(const osc_rule_context *c)
{
    osc_dim_list dims = osc_input_dims(c, 0);
    int64_t axis = osc_node_int(c->node, "axis", 1);
    axis += axis < 0 ? dims.rank : 0;
    osc_size rows = osc_dims_product(c, osc_dims_part(dims, 0, axis));
    osc_size columns = osc_dims_product(c, osc_dims_part(dims, axis, dims.rank));
    osc_give_dims(c, 0, OSC_DIMS(rows, columns));
}

void osc_infer_squeeze(const osc_rule_context *c)
{
    osc_dim_list input = osc_input_dims(c, 0), dims = {.is_known = input.is_known};
    osc_elements axes = osc_integer_operand(c, "axes", 1);
    uint32_t mask;
    if (!osc_axis_mask(c, &axes, input.rank, &mask))
        return;
    for (uint32_t i = 0; i < input.rank; i++) {
        if (axes.count ? mask >> i & 1 : input.at[i] == OSC_SIZE_ONE)
            continue;
        if (!axes.count && !osc_size_differs(c->sizes, input.at[i], OSC_SIZE_ONE))
            return;
        osc_dims_push(&dims, input.at[i]);
    }
    osc_give_dims(c, 0, dims);
}

void osc_infer_unsqueeze(const osc_rule_context *c)
{
    osc_dim_list dims = osc_input_dims(c, 0);
    osc_elements axes = osc_integer_operand(c, "axes", 1);
    uint32_t mask, rank = dims.rank + axes.count;
    if (!dims.is_known || !axes.is_known)
        return;
    if (!osc_axis_mask(c, &axes, rank, &mask))
        dims = osc_unknown_dims(c, rank);
    else
        for (uint32_t i = 0; i < OSC_MOST_INFERRED_RANK; i++)
            dims = mask >> i & 1 ? osc_dims_insert(dims, i, OSC_SIZE_ONE) : dims;
    osc_give_dims(c, 0, dims);
}

/* The axis of the input that an axis of the output comes from. */
static int64_t source_axis(const osc_rule_context *c, uint32_t axis, uint32_t rank)
{
    return osc_node_int_at(c->node, "perm", axis, (int64_t)rank - 1 - axis);
}

void osc_infer_transpose(const osc_rule_context *c)
{
    const osc_inferred *input = osc_input(c, 0);
    const osc_attribute *order = osc_node_attribute(c->node, "perm");
    size_t rank = order && order->ints.len ? order->ints.len : input->rank;
    osc_dim_list dims = {.is_known = input->has_rank ? rank == input->rank : rank > 0};
    for (uint32_t i = 0; dims.is_known && i < rank; i++)
        osc_dims_push(&dims, osc_dim(c, input, source_axis(c, i, input->rank)));
    osc_give_dims(c, 0, dims);
}

void osc_evaluate_transpose(const osc_rule_context *c)
{
    const osc_inferred *input = osc_input(c, 0), *output = osc_output(c, 0);
    osc_elements list = {.is_known = input->elements != NULL};
    for (uint32_t i = 0; i < input->count; i++) {
        osc_coordinates to = osc_coordinates_of(c, output, i), from = {0};
        for (uint32_t axis = 0, source; axis < input->rank; axis++)
            if (osc_resolve_axis(source_axis(c, axis, input->rank), input->rank, &source))
                from.at[source] = to.at[axis];
        osc_elements_push(&list, osc_element_at(c, input, &from, input->rank));
    }
    osc_give_elements(c, 0, &list);
}

void osc_infer_expand(const osc_rule_context *c)
{
    osc_elements shape = osc_integer_operand(c, NULL, 1);
    osc_give_dims(c, 0, osc_dims_broadcast(c, osc_input_dims(c, 0), osc_dims_of_elements(&shape)));
}

void osc_infer_tile(const osc_rule_context *c)
{
    const osc_inferred *input = osc_input(c, 0);
    osc_elements repeats = osc_integer_operand(c, NULL, 1);
    osc_dim_list dims = osc_dims_of_elements(&repeats);
    if (input->has_rank && (!dims.is_known || dims.rank != input->rank || osc_has_input(c, 2)))
        dims = osc_unknown_dims(c, input->rank);
    else
        for (uint32_t i = 0; i < dims.rank; i++)
            dims.at[i] = osc_size_multiply(c->sizes, dims.at[i], osc_dim(c, input, i));
    osc_give_dims(c, 0, dims);
}

void osc_evaluate_repeated(const osc_rule_context *c)
{
    const osc_inferred *input = osc_input(c, 0), *output = osc_output(c, 0);
    uint32_t count;
    osc_elements list = {.is_known = osc_is_small(c, output, &count) && input->elements};
    for (uint32_t i = 0; list.is_known && i < count; i++) {
        osc_coordinates at = osc_coordinates_of(c, output, i);
        osc_elements_push(&list, osc_element_at(c, input, &at, output->rank));
    }
    osc_give_elements(c, 0, &list);
}
