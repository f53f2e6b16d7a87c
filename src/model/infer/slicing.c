/* Operators that cut, join or pad tensors along their axes. */
#include "model/infer/operators.h"

#include <stdlib.h>

/* An index beyond this lies outside any axis. Exporters spell "to the end" in several ways. */
static const int64_t FAR_INDEX = INT64_C(1) << 61;

typedef struct {
    osc_dim_list dims;
    osc_size starts[OSC_MOST_INFERRED_RANK];
    int64_t steps[OSC_MOST_INFERRED_RANK]; /* 0 where the axis is kept whole */
} slice;

/* Counts an index from the start, and clamps it to between `low` and `dim + low`.
 * OSC_NONE if its sign is unknown. */
static osc_size clamp_index(const osc_rule_context *c, osc_element index, osc_size dim, int64_t low)
{
    osc_sizes *sizes = c->sizes;
    osc_size least = osc_size_of(sizes, low), most = osc_size_add(sizes, dim, least);
    int64_t fixed;
    if (osc_size_is_fixed(sizes, index.size, &fixed) && (fixed > FAR_INDEX || fixed < -FAR_INDEX))
        return fixed > 0 ? most : least;
    if (index.size == OSC_SIZE_ZERO && low == 0)
        return OSC_SIZE_ZERO;
    if (index.size == dim)
        return most;
    if (osc_is_never_negative(c, index))
        return osc_size_min(sizes, index.size, most);
    /* x[-n:] is all of x when n is 0. */
    osc_size back = osc_size_affine(sizes, index.size, -1, 0);
    if (!osc_size_at_least(sizes, back, 0) || (low != 0 && !osc_size_at_least(sizes, back, 1)))
        return OSC_NONE;
    back = osc_size_unless_zero(sizes, back, dim);
    return osc_size_subtract(sizes, dim,
                             osc_size_min(sizes, back, osc_size_subtract(sizes, dim, least)));
}

static osc_size sliced_length(const osc_rule_context *c, osc_size dim, osc_element start,
                              osc_element end, int64_t step, osc_size *first)
{
    osc_sizes *sizes = c->sizes;
    int64_t low = step < 0 ? -1 : 0;
    /* ONNX Runtime reads these two as "to the end", in either direction. */
    bool is_open =
        osc_size_is(sizes, end.size, INT32_MAX) || osc_size_is(sizes, end.size, INT64_MAX);
    osc_size last = !is_open   ? clamp_index(c, end, dim, low)
                    : step < 0 ? osc_size_of(sizes, -1)
                               : dim;
    *first = clamp_index(c, start, dim, low);
    if (*first == OSC_NONE || last == OSC_NONE) {
        bool is_data = osc_size_involves(sizes, start.size, OSC_ATOM_DATA) ||
                       osc_size_involves(sizes, end.size, OSC_ATOM_DATA);
        return is_data ? osc_data_size(c) : osc_unknown_size(c);
    }
    if (step < 0) /* Backward, a start before the first element means the first element. */
        *first = osc_size_max(
            sizes, *first, osc_size_min(sizes, osc_size_affine(sizes, dim, 1, -1), OSC_SIZE_ZERO));
    osc_size span =
        step < 0 ? osc_size_subtract(sizes, *first, last) : osc_size_subtract(sizes, last, *first);
    if (span != dim && !(step > 0 && (*first == OSC_SIZE_ZERO || last == dim)))
        span = osc_size_max(sizes, span, OSC_SIZE_ZERO);
    int64_t stride = step < -FAR_INDEX || step > FAR_INDEX ? FAR_INDEX : llabs(step);
    return osc_size_divide(sizes, osc_size_affine(sizes, span, 1, stride - 1),
                           osc_size_of(sizes, stride));
}

static slice plan_slice(const osc_rule_context *c)
{
    slice plan = {.dims = osc_input_dims(c, 0)};
    osc_elements starts = osc_integer_operand(c, "starts", 1),
                 ends = osc_integer_operand(c, "ends", 2);
    osc_elements axes = osc_integer_operand(c, "axes", 3), steps = osc_integer_operand(c, NULL, 4);
    bool has_bounds = starts.is_known && ends.is_known && starts.count == ends.count;
    if (axes.is_known && !axes.count) {
        axes.is_known = has_bounds;
        for (uint32_t i = 0; i < starts.count; i++)
            osc_elements_push(&axes, osc_integer_element(osc_size_of(c->sizes, i)));
    }
    uint32_t mask, axis;
    if (!plan.dims.is_known)
        return plan;
    if (!osc_axis_mask(c, &axes, plan.dims.rank, &mask))
        return (slice){.dims = osc_unknown_dims(c, plan.dims.rank)};
    for (uint32_t i = 0; i < axes.count; i++) {
        int64_t given = 0, step = 1;
        if (!osc_fixed_at(c, &axes, i, &given) || !osc_resolve_axis(given, plan.dims.rank, &axis))
            continue;
        bool has_step = (steps.is_known && !steps.count) || osc_fixed_at(c, &steps, i, &step);
        plan.steps[axis] = step;
        plan.dims.at[axis] = has_bounds && i < starts.count && has_step && step
                                 ? sliced_length(c, plan.dims.at[axis], starts.at[i], ends.at[i],
                                                 step, &plan.starts[axis])
                                 : osc_unknown_size(c);
    }
    return plan;
}

void osc_infer_slice(const osc_rule_context *c)
{
    osc_give_dims(c, 0, plan_slice(c).dims);
}

static void evaluate_part(const osc_rule_context *c, uint32_t position, const slice *plan)
{
    const osc_inferred *input = osc_input(c, 0), *output = osc_output(c, position);
    uint32_t count;
    osc_elements list = {.is_known =
                             osc_is_small(c, output, &count) && output->rank == input->rank};
    for (uint32_t i = 0; list.is_known && i < count; i++) {
        osc_coordinates at = osc_coordinates_of(c, output, i);
        for (uint32_t axis = 0; axis < output->rank; axis++) {
            int64_t start;
            if (!plan->steps[axis])
                continue;
            if (!osc_size_is_fixed(c->sizes, plan->starts[axis], &start))
                return;
            at.at[axis] = (uint32_t)start + at.at[axis] * (uint32_t)plan->steps[axis];
        }
        osc_elements_push(&list, osc_element_at(c, input, &at, output->rank));
    }
    osc_give_elements(c, position, &list);
}

void osc_evaluate_slice(const osc_rule_context *c)
{
    if (osc_input(c, 0)->elements) {
        slice plan = plan_slice(c);
        evaluate_part(c, 0, &plan);
    }
}

/* The size of one output of a Split, along its axis. */
static osc_size part_size(const osc_rule_context *c, const osc_elements *given, osc_size dim,
                          uint32_t position)
{
    int64_t count = c->node->output_count;
    if (!given->is_known || given->count)
        return position < given->count ? given->at[position].size : osc_unknown_size(c);
    if (osc_node_int(c->node, "num_outputs", count) != count)
        return osc_unknown_size(c);
    bool may_be_uneven = osc_node_attribute(c->node, "num_outputs") != NULL;
    osc_size part =
        osc_size_divide(c->sizes, osc_size_affine(c->sizes, dim, 1, may_be_uneven ? count - 1 : 0),
                        osc_size_of(c->sizes, count));
    bool takes_rest = may_be_uneven && position == count - 1;
    return takes_rest ? osc_size_add(c->sizes, dim, osc_size_affine(c->sizes, part, 1 - count, 0))
                      : part;
}

void osc_infer_split(const osc_rule_context *c)
{
    osc_elements given = osc_integer_operand(c, "split", 1);
    int64_t axis = osc_node_int(c->node, "axis", 0);
    osc_size dim = osc_dim(c, osc_input(c, 0), axis);
    for (uint32_t i = 0; i < c->node->output_count; i++)
        osc_give_dims(c, i,
                      osc_dims_with(osc_input_dims(c, 0), axis, part_size(c, &given, dim, i)));
}

void osc_evaluate_split(const osc_rule_context *c)
{
    const osc_inferred *input = osc_input(c, 0);
    uint32_t axis;
    if (!input->elements || !osc_resolve_axis(osc_node_int(c->node, "axis", 0), input->rank, &axis))
        return;
    slice plan = {0};
    plan.steps[axis] = 1;
    for (uint32_t i = 0; i < c->node->output_count; i++) {
        evaluate_part(c, i, &plan);
        plan.starts[axis] =
            osc_size_add(c->sizes, plan.starts[axis], osc_dim(c, osc_output(c, i), axis));
    }
}

/* ONNX Runtime checks only the inputs that are not empty, and takes the other sizes from the first
 * of those, or from the first input if all are empty. */
osc_dim_list osc_concatenated_dims(const osc_rule_context *c, const osc_inferred *tensors,
                                   size_t count, int64_t axis)
{
    osc_dim_list agreed = count ? osc_dims_of(&tensors[0]) : (osc_dim_list){0}, certain = {0};
    uint32_t disputed = 0;
    osc_size total = OSC_SIZE_ZERO;
    for (size_t t = 0; t < count; t++) {
        const osc_inferred *tensor = &tensors[t];
        total = osc_size_add(c->sizes, total, osc_dim(c, tensor, axis));
        agreed.is_known &= osc_has_rank(tensor, agreed.rank);
        for (uint32_t i = 0; agreed.is_known && i < agreed.rank; i++)
            disputed |= (uint32_t)(agreed.at[i] != tensor->dims[i]) << i;
        if (!osc_is_never_empty(c, tensor))
            continue;
        if (!certain.is_known)
            certain = osc_dims_of(tensor);
        for (uint32_t i = 0; i < certain.rank && i < tensor->rank; i++)
            certain.at[i] = osc_equal_sizes(c, certain.at[i], tensor->dims[i]);
    }
    if (certain.is_known)
        return osc_dims_with(certain, axis, agreed.is_known ? total : osc_unknown_size(c));
    uint32_t along;
    if (!agreed.is_known || !osc_resolve_axis(axis, agreed.rank, &along))
        return (osc_dim_list){0};
    for (uint32_t i = 0; i < agreed.rank; i++)
        if (i == along || disputed >> i & 1)
            agreed.at[i] = i == along ? total : osc_unknown_size(c);
    return agreed;
}

void osc_infer_concat(const osc_rule_context *c)
{
    enum { FEW = 8 };
    osc_arena scratch = {0};
    uint32_t count = c->node->input_count;
    osc_inferred few[FEW], *tensors = count <= FEW ? few : OSC_NEW(&scratch, osc_inferred, count);
    for (uint32_t i = 0; tensors && i < count; i++)
        tensors[i] = *osc_input(c, i);
    if (tensors)
        osc_give_dims(c, 0,
                      osc_concatenated_dims(c, tensors, count, osc_node_int(c->node, "axis", 1)));
    osc_arena_finish(&scratch, &c->inference->arena);
}

void osc_evaluate_concat(const osc_rule_context *c)
{
    const osc_inferred *output = osc_output(c, 0);
    uint32_t axis, count;
    bool any_is_known = false;
    for (uint32_t i = 0; i < c->node->input_count; i++)
        any_is_known |= osc_input(c, i)->elements != NULL;
    if (!any_is_known || !osc_is_small(c, output, &count) ||
        !osc_resolve_axis(osc_node_int(c->node, "axis", 1), output->rank, &axis))
        return;
    size_t rows = 1;
    for (uint32_t i = 0; count && i < axis; i++)
        rows *= osc_small_dim(c, output, i);
    osc_elements list = {.is_known = true};
    for (size_t row = 0; row < rows; row++) {
        for (uint32_t i = 0; i < c->node->input_count; i++) {
            /* A shape with one entry that depends on data still has its other entries. */
            const osc_inferred *input =
                output->rank == 1 ? osc_input_with_atoms(c, i) : osc_input(c, i);
            if (!input->elements)
                return;
            size_t width = input->count / rows;
            for (size_t e = 0; e < width; e++)
                osc_elements_push(&list, input->elements[row * width + e]);
        }
    }
    osc_give_elements(c, 0, &list);
}

void osc_infer_pad(const osc_rule_context *c)
{
    osc_dim_list dims = osc_input_dims(c, 0);
    osc_elements pads = osc_integer_operand(c, "pads", 1), axes = osc_integer_operand(c, NULL, 3);
    for (uint32_t i = 0; !osc_has_input(c, 3) && i < dims.rank; i++)
        osc_elements_push(&axes, osc_integer_element(osc_size_of(c->sizes, i)));
    uint32_t mask, axis;
    if (!dims.is_known)
        return;
    if (!osc_axis_mask(c, &axes, dims.rank, &mask) || !pads.is_known ||
        pads.count != 2 * axes.count || (uint32_t)__builtin_popcount(mask) != axes.count) {
        osc_give_dims(c, 0, osc_unknown_dims(c, dims.rank));
        return;
    }
    for (uint32_t i = 0; i < axes.count; i++) {
        int64_t given;
        osc_size added = osc_size_add(c->sizes, pads.at[i].size, pads.at[axes.count + i].size);
        if (osc_fixed_at(c, &axes, i, &given) && osc_resolve_axis(given, dims.rank, &axis))
            dims.at[axis] = osc_size_add(c->sizes, dims.at[axis], added);
    }
    osc_give_dims(c, 0, dims);
}
