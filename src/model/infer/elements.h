/* The elements of small tensors, as rules read and write them. */
#ifndef OSC_MODEL_INFER_ELEMENTS_H
#define OSC_MODEL_INFER_ELEMENTS_H

#include "model/infer/rule.h"

/* An integer is `size`, with a denominator of 1. A float is `number`, with a denominator of 0, or
 * else `size / denominator` as its type rounds that, where the type holds `size` exactly. */
typedef struct osc_element {
    double number;
    osc_size size;
    uint16_t denominator;
    bool
        is_length; /* it is never negative, even if `size`, such as `width - 2`, does not show it */
} osc_element;

/* Elements that are being built. All zeros is unknown. */
typedef struct {
    bool is_known;
    uint32_t count;
    osc_element at[OSC_MOST_INFERRED_ELEMENTS];
} osc_elements;

static inline osc_element osc_integer_element(osc_size size)
{
    return (osc_element){.size = size, .denominator = 1};
}

static inline osc_element osc_length_element(osc_size size)
{
    return (osc_element){.size = size, .denominator = 1, .is_length = true};
}

static inline bool osc_is_never_negative(const osc_rule_context *c, osc_element element)
{
    return element.is_length || osc_size_at_least(c->sizes, element.size, 0);
}

/* Whether the elements of this type are sizes: integers of whole bytes, and truth values. */
bool osc_is_integer_type(osc_dtype type);

/* Whether a type is known to hold a size exactly. */
bool osc_type_holds(const osc_rule_context *c, osc_dtype type, osc_size size);

/* Rounds as a float type does. False if runtimes may not agree on the result. */
bool osc_round_to_type(osc_dtype type, double *number);

/* Whether every size is fixed and there are few enough elements to work out. */
bool osc_is_small(const osc_rule_context *c, const osc_inferred *tensor, uint32_t *count);

/* The size of an axis of a small tensor that is not empty. */
uint32_t osc_small_dim(const osc_rule_context *c, const osc_inferred *tensor, uint32_t axis);

void osc_elements_push(osc_elements *list, osc_element element);

/* Has no effect unless the list fits the tensor's type and shape. An integer that may wrap around
 * in the type becomes a new atom. */
void osc_set_elements(const osc_rule_context *c, osc_inferred *tensor, const osc_elements *list);
void osc_give_elements(const osc_rule_context *c, uint32_t output, const osc_elements *list);

/* All that is known of a weight that cannot be replaced. */
osc_inferred osc_facts_of_weight(const osc_rule_context *c, const osc_weight *weight);

/* An input's facts. If it is a small tensor of integers whose elements are unknown, each first gets
 * an atom, which all its later users share. */
const osc_inferred *osc_input_with_atoms(const osc_rule_context *c, uint32_t position);

/* The integers of an attribute, where early opsets have them, or else of an input. `attribute` may
 * be NULL. With neither, the list is known and empty. */
osc_elements osc_integer_operand(const osc_rule_context *c, const char *attribute,
                                 uint32_t position);

/* Whether the list has this element and it is fixed. */
bool osc_fixed_at(const osc_rule_context *c, const osc_elements *list, uint32_t index,
                  int64_t *number);

/* The only element of an input of integers, or a new atom. */
osc_element osc_scalar_input(const osc_rule_context *c, uint32_t position);

/* The shape that a list of sizes spells. */
osc_dim_list osc_dims_of_elements(const osc_elements *list);

/* A bit for each axis that the list names. False if one is not fixed, or is out of range. */
bool osc_axis_mask(const osc_rule_context *c, const osc_elements *axes, uint32_t rank,
                   uint32_t *mask);

/* The coordinates of an element of a small tensor. */
typedef struct {
    uint32_t at[OSC_MOST_INFERRED_RANK];
} osc_coordinates;

osc_coordinates osc_coordinates_of(const osc_rule_context *c, const osc_inferred *tensor,
                                   uint32_t index);

/* The element at the last coordinates of `rank`. Each wraps around, which broadcasts and tiles. */
osc_element osc_element_at(const osc_rule_context *c, const osc_inferred *tensor,
                           const osc_coordinates *coordinates, uint32_t rank);

#endif
