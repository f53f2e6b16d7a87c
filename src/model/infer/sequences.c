/* Operators on sequences of tensors. */
#include "model/infer/operators.h"

enum { MOST_LISTED_ITEMS = OSC_MOST_INFERRED_ELEMENTS };

static void give_items(const osc_rule_context *c, osc_dtype type, const osc_inferred *items,
                       uint32_t count)
{
    osc_sequence sequence = {.type = type,
                             .length = osc_size_of(c->sizes, count),
                             .items =
                                 osc_arena_copy(&c->inference->arena, items, count * sizeof *items),
                             .item_count = count};
    osc_give_facts(c, 0, osc_facts_of_sequence(c, sequence));
}

static osc_sequence input_sequence(const osc_rule_context *c)
{
    const osc_sequence *sequence = osc_input(c, 0)->sequence;
    return sequence ? *sequence : (osc_sequence){.length = osc_unknown_size(c)};
}

/* The fixed position at an input, counted from the start. */
static bool read_position(const osc_rule_context *c, uint32_t input, uint32_t count, uint32_t *out)
{
    int64_t given;
    return osc_size_is_fixed(c->sizes, osc_scalar_input(c, input).size, &given) &&
           osc_resolve_axis(given, count, out);
}

/* What holds of every item. */
static osc_inferred any_item(const osc_rule_context *c, const osc_sequence *sequence)
{
    osc_inferred item = sequence->each;
    for (uint32_t i = 0; sequence->items && i < sequence->item_count; i++)
        item = i ? osc_common_facts(c, &item, &sequence->items[i]) : sequence->items[0];
    return item;
}

void osc_infer_sequence_empty(const osc_rule_context *c)
{
    give_items(c, osc_type_attribute(c, "dtype", OSC_FLOAT32), NULL, 0);
}

void osc_infer_sequence_construct(const osc_rule_context *c)
{
    osc_inferred items[MOST_LISTED_ITEMS];
    uint32_t count = c->node->input_count;
    if (count > MOST_LISTED_ITEMS) {
        osc_give_facts(c, 0, osc_unknown_sequence(c, osc_input(c, 0)->type));
        return;
    }
    for (uint32_t i = 0; i < count; i++)
        items[i] = *osc_input(c, i);
    give_items(c, osc_input(c, 0)->type, items, count);
}

void osc_infer_sequence_insert(const osc_rule_context *c)
{
    osc_sequence old = input_sequence(c);
    osc_inferred items[MOST_LISTED_ITEMS];
    uint32_t at = old.item_count;
    if (!old.items || old.item_count == MOST_LISTED_ITEMS ||
        (osc_has_input(c, 2) && !read_position(c, 2, old.item_count, &at))) {
        osc_sequence longer = {.type = osc_input(c, 1)->type,
                               .length = osc_size_add(c->sizes, old.length, OSC_SIZE_ONE)};
        osc_give_facts(c, 0, osc_facts_of_sequence(c, longer));
        return;
    }
    for (uint32_t i = 0; i <= old.item_count; i++)
        items[i] = i == at ? *osc_input(c, 1) : old.items[i - (i > at)];
    give_items(c, osc_input(c, 1)->type, items, old.item_count + 1);
}

void osc_infer_sequence_erase(const osc_rule_context *c)
{
    osc_sequence old = input_sequence(c);
    osc_sequence shorter = {.type = old.type,
                            .length = osc_size_subtract(c->sizes, old.length, OSC_SIZE_ONE),
                            .each = old.each};
    osc_give_facts(c, 0, osc_facts_of_sequence(c, shorter));
}

void osc_infer_sequence_at(const osc_rule_context *c)
{
    osc_sequence sequence = input_sequence(c);
    uint32_t at;
    bool is_listed = sequence.items && read_position(c, 1, sequence.item_count, &at);
    osc_give_facts(c, 0, is_listed ? sequence.items[at] : any_item(c, &sequence));
}

void osc_evaluate_sequence_length(const osc_rule_context *c)
{
    osc_elements list = {.is_known = true};
    osc_elements_push(&list, osc_length_element(input_sequence(c).length));
    osc_give_elements(c, 0, &list);
}

/* The sizes of the parts along the axis, if there is a fixed, small number of them. */
static osc_elements part_sizes(const osc_rule_context *c, osc_size dim)
{
    if (osc_has_rank(osc_input(c, 1), 1))
        return osc_integer_operand(c, NULL, 1);
    int64_t left = 0, part = 1;
    bool has_part = osc_has_rank(osc_input(c, 1), 0) &&
                    osc_size_is_fixed(c->sizes, osc_scalar_input(c, 1).size, &part) && part > 0;
    osc_elements sizes = {.is_known = osc_size_is_fixed(c->sizes, dim, &left) && has_part};
    for (; sizes.is_known && left > 0; left -= part)
        osc_elements_push(&sizes, osc_integer_element(osc_size_of(c->sizes, OSC_MIN(left, part))));
    return sizes;
}

void osc_infer_split_to_sequence(const osc_rule_context *c)
{
    const osc_inferred *input = osc_input(c, 0);
    int64_t axis = osc_node_int(c->node, "axis", 0);
    bool keeps_axis = osc_node_int(c->node, "keepdims", 1) != 0;
    osc_size dim = osc_dim(c, input, axis);
    if (!osc_has_input(c, 1)) {
        osc_sequence slices = {.type = input->type, .length = dim};
        osc_set_dims(c, &slices.each,
                     keeps_axis ? osc_dims_with(osc_dims_of(input), axis, OSC_SIZE_ONE)
                                : osc_dims_remove(osc_dims_of(input), axis));
        osc_give_facts(c, 0, osc_facts_of_sequence(c, slices));
        return;
    }
    /* ONNX says that `keepdims` is then ignored, but ONNX Runtime heeds it for a scalar. */
    osc_elements sizes = part_sizes(c, dim);
    if (!sizes.is_known || (!keeps_axis && !osc_has_rank(osc_input(c, 1), 1))) {
        osc_give_facts(c, 0, osc_unknown_sequence(c, input->type));
        return;
    }
    osc_inferred items[MOST_LISTED_ITEMS];
    for (uint32_t i = 0; i < sizes.count; i++) {
        items[i] = (osc_inferred){.type = input->type};
        osc_set_dims(c, &items[i], osc_dims_with(osc_dims_of(input), axis, sizes.at[i].size));
    }
    give_items(c, input->type, items, sizes.count);
}

void osc_infer_concat_from_sequence(const osc_rule_context *c)
{
    osc_sequence sequence = input_sequence(c);
    int64_t axis = osc_node_int(c->node, "axis", 0);
    osc_dim_list dims = osc_dims_of(&sequence.each);
    if (osc_node_int(c->node, "new_axis", 0)) {
        osc_inferred item = any_item(c, &sequence);
        dims = osc_dims_insert(osc_dims_of(&item), axis, sequence.length);
    } else if (sequence.items) {
        dims = osc_concatenated_dims(c, sequence.items, sequence.item_count, axis);
    } else {
        osc_size each = osc_dim(c, &sequence.each, axis);
        dims = osc_dims_with(dims, axis, osc_size_multiply(c->sizes, each, sequence.length));
    }
    osc_give_type(c, 0, sequence.type);
    osc_give_dims(c, 0, dims);
}
