/* Reads elements from weights and operands, and stores those that their type can hold. */
#include "model/infer/elements.h"

#include "model/onnx/weights.h"

#include <math.h>

bool osc_is_integer_type(osc_dtype type)
{
    return osc_dtype_is_plain(type) && !osc_dtype_is_float(type);
}

static bool is_signed(osc_dtype type)
{
    return type == OSC_INT8 || type == OSC_INT16 || type == OSC_INT32 || type == OSC_INT64;
}

/* The largest whole number up to which a type other than the 64-bit integers holds them all. */
static int64_t largest_whole(osc_dtype type)
{
    switch (type) {
    case OSC_BOOL:
        return 1;
    case OSC_BFLOAT16:
        return 1 << 8;
    case OSC_FLOAT16:
        return 1 << 11;
    case OSC_FLOAT32:
        return 1 << 24;
    case OSC_FLOAT64:
        return INT64_C(1) << 51;
    default:
        return (INT64_C(1) << (osc_dtype_bits(type) - is_signed(type))) - 1;
    }
}

static osc_bounds whole_numbers_of(osc_dtype type)
{
    if (type == OSC_INT64)
        return (osc_bounds){.low = -INFINITY, .high = INFINITY};
    double most = (double)largest_whole(type);
    double least = osc_dtype_is_float(type) ? -most : is_signed(type) ? -most - 1 : 0;
    return (osc_bounds){.low = least, .high = most};
}

static osc_element new_element(const osc_rule_context *c, osc_dtype type, osc_atom_kind kind)
{
    return osc_integer_element(osc_size_new_within(c->sizes, kind, whole_numbers_of(type)));
}

bool osc_type_holds(const osc_rule_context *c, osc_dtype type, osc_size size)
{
    if (type == OSC_INT64 || !osc_dtype_is_plain(type))
        return type == OSC_INT64;
    if (type == OSC_UINT64)
        return osc_size_at_least(c->sizes, size, 0);
    osc_bounds held = whole_numbers_of(type);
    osc_size_entry entry = osc_size_entry_of(c->sizes, size);
    if (entry.bounds.low >= held.low && entry.bounds.high <= held.high)
        return true;
    /* No tensor is so large that a double could not count its elements. */
    bool may_assume =
        type == OSC_FLOAT64 || (c->assumes_declared && (type == OSC_INT32 || type == OSC_FLOAT32));
    return may_assume && entry.usual <= held.high;
}

bool osc_round_to_type(osc_dtype type, double *number)
{
    if (type == OSC_FLOAT64 || !isfinite(*number))
        return true;
    if (fabs(*number) > 0x1.fffffep127)
        return false;
    double direct, through_float, cell;
    osc_element_set(type, &cell, 0, *number);
    direct = osc_element_get(type, &cell, 0);
    osc_element_set(type, &cell, 0, (float)*number);
    through_float = osc_element_get(type, &cell, 0);
    /* Some releases cut off the bits that bfloat16 lacks, and others round. */
    bool is_agreed = type == OSC_BFLOAT16 ? direct == *number : direct == through_float;
    *number = direct;
    return is_agreed;
}

bool osc_is_small(const osc_rule_context *c, const osc_inferred *tensor, uint32_t *count)
{
    const int64_t too_many = OSC_MOST_INFERRED_ELEMENTS + 1;
    int64_t product = 1;
    for (uint32_t i = 0; i < tensor->rank; i++) {
        int64_t size;
        if (!osc_size_is_fixed(c->sizes, tensor->dims[i], &size) || size < 0)
            return false;
        product = OSC_MIN(product * OSC_MIN(size, too_many), too_many);
    }
    *count = (uint32_t)product;
    return tensor->has_rank && product < too_many;
}

uint32_t osc_small_dim(const osc_rule_context *c, const osc_inferred *tensor, uint32_t axis)
{
    int64_t size = 1;
    osc_size_is_fixed(c->sizes, tensor->dims[axis], &size);
    return (uint32_t)OSC_MAX(size, 1);
}

void osc_elements_push(osc_elements *list, osc_element element)
{
    if (list->is_known && list->count < OSC_MOST_INFERRED_ELEMENTS) {
        list->at[list->count++] = element;
    } else {
        list->is_known = false;
        list->count = 0;
    }
}

static bool store_integers(const osc_rule_context *c, osc_inferred *tensor, osc_element *elements,
                           uint32_t count)
{
    osc_size *integers = OSC_NEW(&c->inference->arena, osc_size, count);
    for (uint32_t i = 0; integers && i < count; i++) {
        if (elements[i].denominator != 1)
            return false;
        if (!osc_type_holds(c, tensor->type, elements[i].size)) {
            if (tensor->type == OSC_UINT64)
                return false;
            elements[i] = new_element(c, tensor->type, OSC_ATOM_UNKNOWN);
        }
        integers[i] = elements[i].size;
    }
    tensor->integers = integers;
    return integers != NULL;
}

static bool store_floats(const osc_rule_context *c, osc_inferred *tensor, osc_element *elements,
                         uint32_t count)
{
    double *numbers = OSC_NEW(&c->inference->arena, double, count);
    bool are_numbers = true;
    for (uint32_t i = 0; numbers && i < count; i++) {
        osc_element *element = &elements[i];
        int64_t fixed;
        if (element->denominator && !osc_type_holds(c, tensor->type, element->size))
            return false;
        if (element->denominator && osc_size_is_fixed(c->sizes, element->size, &fixed))
            *element = (osc_element){.number = (double)fixed / element->denominator};
        if (!element->denominator && !osc_round_to_type(tensor->type, &element->number))
            return false;
        are_numbers &= !element->denominator;
        numbers[i] = element->number;
    }
    tensor->numbers = are_numbers ? numbers : NULL;
    return numbers != NULL;
}

void osc_set_elements(const osc_rule_context *c, osc_inferred *tensor, const osc_elements *list)
{
    uint32_t count;
    if (!list->is_known || !osc_dtype_is_plain(tensor->type) || !osc_is_small(c, tensor, &count) ||
        count != list->count)
        return;
    osc_element *elements = OSC_NEW(&c->inference->arena, osc_element, count);
    if (!elements)
        return;
    memcpy(elements, list->at, count * sizeof *elements);
    if (osc_dtype_is_float(tensor->type) ? store_floats(c, tensor, elements, count)
                                         : store_integers(c, tensor, elements, count)) {
        tensor->elements = elements;
        tensor->count = count;
    }
}

void osc_give_elements(const osc_rule_context *c, uint32_t output, const osc_elements *list)
{
    osc_inferred *tensor = osc_facts_to_set(c, osc_node_output(c->node, output));
    if (tensor)
        osc_set_elements(c, tensor, list);
}

static osc_element read_element(const osc_rule_context *c, osc_dtype type, osc_str data, size_t i)
{
    if (osc_dtype_is_float(type))
        return (osc_element){.number = osc_element_get(type, data.at, i)};
    int64_t integer;
    if (osc_dtype_bits(type) == 64)
        memcpy(&integer, data.at + i * sizeof integer, sizeof integer);
    else
        integer = (int64_t)osc_element_get(type, data.at, i);
    return osc_integer_element(osc_size_of(c->sizes, integer));
}

osc_inferred osc_facts_of_weight(const osc_rule_context *c, const osc_weight *weight)
{
    osc_inferred tensor = {.type = weight->shape.type};
    osc_dim_list dims = {.is_known = weight->shape.rank <= OSC_MOST_INFERRED_RANK};
    for (uint32_t i = 0; dims.is_known && i < weight->shape.rank; i++)
        osc_dims_push(&dims, osc_size_of(c->sizes, weight->shape.dims[i]));
    osc_set_dims(c, &tensor, dims);

    uint32_t count;
    osc_str data = {0};
    if (!osc_dtype_is_plain(tensor.type) || !osc_is_small(c, &tensor, &count) ||
        (count && !osc_weight_data(c->model, weight, &data)) ||
        data.len < count * osc_dtype_bits(tensor.type) / 8)
        return tensor;
    osc_elements list = {.is_known = true};
    for (uint32_t i = 0; i < count; i++)
        osc_elements_push(&list, read_element(c, tensor.type, data, i));
    osc_set_elements(c, &tensor, &list);
    return tensor;
}

const osc_inferred *osc_input_with_atoms(const osc_rule_context *c, uint32_t position)
{
    osc_inferred *tensor = osc_facts_to_set(c, osc_node_input(c->node, position));
    uint32_t count;
    if (tensor && !tensor->elements && (tensor->type == OSC_INT64 || tensor->type == OSC_INT32) &&
        osc_is_small(c, tensor, &count)) {
        osc_elements list = {.is_known = true};
        for (uint32_t i = 0; i < count; i++)
            osc_elements_push(&list, new_element(c, tensor->type, OSC_ATOM_DATA));
        osc_set_elements(c, tensor, &list);
    }
    return osc_input(c, position);
}

osc_elements osc_integer_operand(const osc_rule_context *c, const char *attribute,
                                 uint32_t position)
{
    osc_elements list = {.is_known = true};
    const osc_attribute *given = attribute ? osc_node_attribute(c->node, attribute) : NULL;
    if (given) {
        for (size_t i = 0; list.is_known && i < given->ints.len; i++)
            osc_elements_push(&list, osc_integer_element(osc_size_of(c->sizes, given->ints.at[i])));
    } else if (osc_has_input(c, position)) {
        const osc_inferred *tensor = osc_input_with_atoms(c, position);
        list.is_known = tensor->integers != NULL;
        for (uint32_t i = 0; list.is_known && i < tensor->count; i++)
            osc_elements_push(&list, tensor->elements[i]);
    }
    return list;
}

bool osc_fixed_at(const osc_rule_context *c, const osc_elements *list, uint32_t index,
                  int64_t *number)
{
    return index < list->count && osc_size_is_fixed(c->sizes, list->at[index].size, number);
}

osc_element osc_scalar_input(const osc_rule_context *c, uint32_t position)
{
    const osc_inferred *tensor = osc_input_with_atoms(c, position);
    return tensor->integers && tensor->count == 1
               ? tensor->elements[0]
               : osc_integer_element(osc_size_new_integer(c->sizes, OSC_ATOM_UNKNOWN));
}

osc_dim_list osc_dims_of_elements(const osc_elements *list)
{
    osc_dim_list dims = {.is_known = list->is_known};
    for (uint32_t i = 0; i < list->count; i++)
        osc_dims_push(&dims, list->at[i].size);
    return dims;
}

bool osc_axis_mask(const osc_rule_context *c, const osc_elements *axes, uint32_t rank,
                   uint32_t *mask)
{
    *mask = 0;
    for (uint32_t i = 0; i < axes->count; i++) {
        int64_t given;
        uint32_t axis;
        if (!osc_fixed_at(c, axes, i, &given) || !osc_resolve_axis(given, rank, &axis) ||
            axis >= OSC_MOST_INFERRED_RANK)
            return false;
        *mask |= 1U << axis;
    }
    return axes->is_known;
}

osc_coordinates osc_coordinates_of(const osc_rule_context *c, const osc_inferred *tensor,
                                   uint32_t index)
{
    osc_coordinates coordinates = {0};
    for (uint32_t axis = tensor->rank; axis-- > 0;) {
        uint32_t size = osc_small_dim(c, tensor, axis);
        coordinates.at[axis] = index % size;
        index /= size;
    }
    return coordinates;
}

osc_element osc_element_at(const osc_rule_context *c, const osc_inferred *tensor,
                           const osc_coordinates *coordinates, uint32_t rank)
{
    /* Only a node that cannot run asks for an element that does not exist. */
    if (!tensor->count || tensor->rank > rank)
        return osc_integer_element(OSC_SIZE_ZERO);
    uint32_t index = 0;
    for (uint32_t axis = 0; axis < tensor->rank; axis++) {
        uint32_t size = osc_small_dim(c, tensor, axis);
        index = index * size + coordinates->at[rank - tensor->rank + axis] % size;
    }
    return tensor->elements[index];
}
