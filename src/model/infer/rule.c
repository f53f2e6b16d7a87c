/* Reads a node's inputs, builds shapes, and gives them to its outputs. */
#include "model/infer/rule.h"

osc_inferred *osc_facts_to_set(const osc_rule_context *c, uint32_t value)
{
    return value < c->inference->value_count ? &c->inference->values[value] : NULL;
}

osc_size osc_attribute_size(const osc_rule_context *c, const char *name)
{
    int64_t number = osc_node_int(c->node, name, -1);
    return number < 0 ? osc_unknown_size(c) : osc_size_of(c->sizes, number);
}

osc_size osc_unknown_size(const osc_rule_context *c)
{
    return osc_size_new_length(c->sizes, OSC_ATOM_UNKNOWN);
}

osc_size osc_data_size(const osc_rule_context *c)
{
    return osc_size_new_length(c->sizes, OSC_ATOM_DATA);
}

bool osc_resolve_axis(int64_t axis, uint32_t rank, uint32_t *out)
{
    if (axis < -(int64_t)rank || axis >= rank)
        return false;
    *out = (uint32_t)(axis < 0 ? axis + rank : axis);
    return true;
}

osc_size osc_dim(const osc_rule_context *c, const osc_inferred *tensor, int64_t axis)
{
    uint32_t at;
    return osc_resolve_axis(axis, tensor->rank, &at) ? tensor->dims[at] : osc_unknown_size(c);
}

osc_size osc_equal_sizes(const osc_rule_context *c, osc_size a, osc_size b)
{
    int64_t number;
    if (osc_size_is_fixed(c->sizes, a, &number))
        return a;
    bool only_b_is_derived = osc_size_involves(c->sizes, a, OSC_ATOM_UNKNOWN) &&
                             !osc_size_involves(c->sizes, b, OSC_ATOM_UNKNOWN);
    return only_b_is_derived || osc_size_is_fixed(c->sizes, b, &number) ? b : a;
}

bool osc_is_never_empty(const osc_rule_context *c, const osc_inferred *tensor)
{
    for (uint32_t i = 0; i < tensor->rank; i++)
        if (!osc_size_at_least(c->sizes, tensor->dims[i], 1))
            return false;
    return tensor->has_rank;
}

osc_dim_list osc_dims_of(const osc_inferred *tensor)
{
    osc_dim_list dims = {.is_known = tensor->has_rank};
    for (uint32_t i = 0; i < tensor->rank; i++)
        osc_dims_push(&dims, tensor->dims[i]);
    return dims;
}

osc_dim_list osc_input_dims(const osc_rule_context *c, uint32_t position)
{
    return osc_dims_of(osc_input(c, position));
}

osc_dim_list osc_unknown_dims(const osc_rule_context *c, int64_t rank)
{
    osc_dim_list dims = {.is_known = rank >= 0 && rank <= OSC_MOST_INFERRED_RANK};
    while (dims.is_known && dims.rank < rank)
        osc_dims_push(&dims, osc_unknown_size(c));
    return dims;
}

void osc_dims_push(osc_dim_list *dims, osc_size size)
{
    if (dims->is_known && dims->rank < OSC_MOST_INFERRED_RANK)
        dims->at[dims->rank++] = size;
    else
        *dims = (osc_dim_list){0};
}

osc_dim_list osc_dims_part(osc_dim_list dims, int64_t first, int64_t end)
{
    osc_dim_list part = {.is_known =
                             dims.is_known && first >= 0 && first <= end && end <= dims.rank};
    for (int64_t i = first; part.is_known && i < end; i++)
        osc_dims_push(&part, dims.at[i]);
    return part;
}

osc_dim_list osc_dims_join(osc_dim_list first, osc_dim_list second)
{
    for (uint32_t i = 0; i < second.rank; i++)
        osc_dims_push(&first, second.at[i]);
    return second.is_known ? first : second;
}

osc_dim_list osc_dims_with(osc_dim_list dims, int64_t axis, osc_size size)
{
    uint32_t at;
    if (!osc_resolve_axis(axis, dims.rank, &at))
        return (osc_dim_list){0};
    dims.at[at] = size;
    return dims;
}

osc_dim_list osc_dims_insert(osc_dim_list dims, int64_t axis, osc_size size)
{
    uint32_t at;
    if (!osc_resolve_axis(axis, dims.rank + 1, &at))
        return (osc_dim_list){0};
    osc_dim_list start = osc_dims_part(dims, 0, at);
    osc_dims_push(&start, size);
    return osc_dims_join(start, osc_dims_part(dims, at, dims.rank));
}

osc_dim_list osc_dims_remove(osc_dim_list dims, int64_t axis)
{
    uint32_t at;
    if (!osc_resolve_axis(axis, dims.rank, &at))
        return (osc_dim_list){0};
    return osc_dims_join(osc_dims_part(dims, 0, at), osc_dims_part(dims, at + 1, dims.rank));
}

/* If a last size of min(n, limit) broadcasts against n, and the limit is above 1, then n is within
 * the limit. That settles the other sizes of a mask that is cut from a table, as GPT-2's is. */
static osc_dim_list within_limit(const osc_rule_context *c, osc_dim_list cut, osc_dim_list other)
{
    const osc_atom *last =
        cut.rank && other.rank ? osc_size_atom(c->sizes, cut.at[cut.rank - 1]) : NULL;
    if (!last || last->kind != OSC_ATOM_MIN)
        return cut;
    osc_size length = other.at[other.rank - 1], limit = last->operands[last->operands[0] == length];
    if ((last->operands[0] != length && last->operands[1] != length) ||
        !osc_size_at_least(c->sizes, limit, 2))
        return cut;
    for (uint32_t i = 0; i < cut.rank; i++)
        cut.at[i] = osc_size_given_bound(c->sizes, cut.at[i], length, limit);
    return cut;
}

osc_dim_list osc_dims_broadcast(const osc_rule_context *c, osc_dim_list a, osc_dim_list b)
{
    if (!a.is_known || !b.is_known)
        return (osc_dim_list){0};
    a = within_limit(c, a, b);
    b = within_limit(c, b, a);
    osc_dim_list result = a.rank >= b.rank ? a : b;
    for (uint32_t back = 1; back <= OSC_MIN(a.rank, b.rank); back++)
        result.at[result.rank - back] =
            osc_size_broadcast(c->sizes, a.at[a.rank - back], b.at[b.rank - back]);
    return result;
}

osc_size osc_dims_product(const osc_rule_context *c, osc_dim_list dims)
{
    osc_size product = dims.is_known ? OSC_SIZE_ONE : osc_unknown_size(c);
    for (uint32_t i = 0; i < dims.rank; i++)
        product = osc_size_multiply(c->sizes, product, dims.at[i]);
    return product;
}

/* Most nodes keep the shape of their first input, whose list can then be shared. */
static const osc_size *store_dims(const osc_rule_context *c, const osc_dim_list *dims)
{
    size_t bytes = dims->rank * sizeof *dims->at;
    const osc_inferred *first = c->node ? osc_input(c, 0) : NULL;
    if (first && osc_has_rank(first, dims->rank) && memcmp(first->dims, dims->at, bytes) == 0)
        return first->dims;
    osc_size *stored = OSC_NEW(&c->inference->arena, osc_size, dims->rank);
    return stored ? memcpy(stored, dims->at, bytes) : NULL;
}

void osc_set_dims(const osc_rule_context *c, osc_inferred *tensor, osc_dim_list dims)
{
    /* No run gets past a node with a negative size, and later rules need not expect one. */
    for (uint32_t i = 0; i < dims.rank; i++) {
        if (osc_size_bounds(c->sizes, dims.at[i]).high < 0)
            dims.at[i] = osc_unknown_size(c);
        osc_size_note_length(c->sizes, dims.at[i]);
    }
    const osc_size *stored = dims.is_known ? store_dims(c, &dims) : NULL;
    *tensor = (osc_inferred){.type = tensor->type,
                             .has_rank = stored != NULL,
                             .rank = stored ? dims.rank : 0,
                             .dims = stored};
}

void osc_give_dims(const osc_rule_context *c, uint32_t output, osc_dim_list dims)
{
    osc_inferred *tensor = osc_facts_to_set(c, osc_node_output(c->node, output));
    if (tensor)
        osc_set_dims(c, tensor, dims);
}

void osc_give_type(const osc_rule_context *c, uint32_t output, osc_dtype type)
{
    osc_inferred *tensor = osc_facts_to_set(c, osc_node_output(c->node, output));
    if (tensor)
        tensor->type = type;
}

void osc_give_facts(const osc_rule_context *c, uint32_t output, osc_inferred facts)
{
    osc_inferred *tensor = osc_facts_to_set(c, osc_node_output(c->node, output));
    if (tensor)
        *tensor = facts;
}

osc_dtype osc_type_attribute(const osc_rule_context *c, const char *name, osc_dtype otherwise)
{
    int64_t type = osc_node_int(c->node, name, 0);
    return !type ? otherwise : type > 0 && type <= UINT8_MAX ? (osc_dtype)type : OSC_UNDEFINED;
}
