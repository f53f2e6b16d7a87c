/* The facts of tensors and of sequences, and what two values have in common. */
#include "model/infer/facts.h"

osc_inferred osc_facts_of_tensor(const osc_rule_context *c, osc_dtype type, osc_dim_list dims)
{
    osc_inferred tensor = {.type = type};
    osc_set_dims(c, &tensor, dims);
    return tensor;
}

osc_inferred osc_facts_of_sequence(const osc_rule_context *c, osc_sequence sequence)
{
    sequence.each.type = sequence.type;
    return (osc_inferred){.sequence =
                              osc_arena_copy(&c->inference->arena, &sequence, sizeof sequence)};
}

osc_inferred osc_unknown_sequence(const osc_rule_context *c, osc_dtype type)
{
    return osc_facts_of_sequence(c, (osc_sequence){.type = type, .length = osc_unknown_size(c)});
}

osc_inferred osc_type_alone(const osc_rule_context *c, const osc_inferred *facts)
{
    return facts->sequence ? osc_unknown_sequence(c, facts->sequence->type)
                           : (osc_inferred){.type = facts->type};
}

osc_inferred osc_common_facts(const osc_rule_context *c, const osc_inferred *a,
                              const osc_inferred *b)
{
    if (a->sequence && b->sequence)
        return a->sequence == b->sequence ? *a : osc_type_alone(c, a);
    osc_dim_list dims = osc_has_rank(b, a->rank) ? osc_dims_of(a) : (osc_dim_list){0};
    for (uint32_t i = 0; i < dims.rank; i++)
        if (dims.at[i] != b->dims[i])
            dims.at[i] = osc_unknown_size(c);
    osc_inferred common =
        osc_facts_of_tensor(c, a->type == b->type ? a->type : OSC_UNDEFINED, dims);
    osc_elements list = {.is_known = a->elements && b->elements && a->count == b->count};
    for (uint32_t i = 0; list.is_known && i < a->count; i++) {
        osc_element x = a->elements[i], y = b->elements[i];
        bool are_same = x.denominator == y.denominator && x.size == y.size &&
                        osc_str_equal(OSC_KEY(x.number), OSC_KEY(y.number));
        if (!are_same && !a->integers)
            return common;
        x.size = are_same ? x.size : osc_size_new_integer(c->sizes, OSC_ATOM_UNKNOWN);
        x.is_length = osc_is_never_negative(c, a->elements[i]) && osc_is_never_negative(c, y);
        osc_elements_push(&list, x);
    }
    osc_set_elements(c, &common, &list);
    return common;
}
