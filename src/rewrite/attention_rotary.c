/* Finds the rotary embedding that turns the two halves of a head. Any other stays as it is. */
#include "rewrite/attention.h"

static const osc_node *pair_on_last_axis(const osc_scene *s, uint32_t value)
{
    const osc_node *node = osc_made_by(s, value, "Concat");
    int64_t axis = node && node->input_count == 2 ? osc_node_int(node, "axis", 0) : 0;
    return axis == -1 || axis == 3 ? node : NULL;
}

/* What a value is a part of, or OSC_NONE. */
static uint32_t whole_of(const osc_scene *s, uint32_t part)
{
    const osc_node *cut = osc_made_by(s, part, "Slice Split");
    return cut ? osc_node_input(cut, 0) : OSC_NONE;
}

static bool match_terms(const osc_scene *s, const osc_node *straight, const osc_node *crossed,
                        osc_rotary *r)
{
    for (uint32_t i = 0; straight && crossed && i < 4; i++) {
        const osc_node *swap = pair_on_last_axis(s, osc_node_input(crossed, i / 2));
        const osc_node *negation = osc_input_by(s, swap, 0, "Neg");
        if (!negation)
            continue;
        *r = (osc_rotary){.x = osc_node_input(straight, i % 2),
                          .cos = osc_node_input(straight, !(i % 2)),
                          .sin = osc_node_input(crossed, !(i / 2)),
                          .high = osc_node_input(negation, 0),
                          .low = swap->inputs[1]};
        if (r->x != OSC_NONE && whole_of(s, r->low) == r->x && whole_of(s, r->high) == r->x)
            return true;
    }
    return false;
}

static void note_part(osc_scene *s, osc_attention *a, uint32_t part)
{
    const osc_node *cut = osc_value_producer(s->model, part);
    OSC_PUSH(s->arena, a->inner, part);
    OSC_PUSH(s->arena, a->inner, whole_of(s, part));
    if (osc_node_is(cut, "Slice") && !osc_constant(s, osc_node_input(cut, 1)))
        OSC_PUSH(s->arena, a->aside, osc_node_input(cut, 1));
}

void osc_rotary_match(osc_scene *s, osc_attention *a, osc_heads *heads)
{
    osc_rotary *r = &heads->rotary;
    const osc_node *join = pair_on_last_axis(s, heads->value);
    const osc_node *add = osc_made_by(s, join ? join->inputs[0] : heads->value, "Add");
    const osc_node *first = osc_input_by(s, add, 0, "Mul"),
                   *second = osc_input_by(s, add, 1, "Mul");
    if (!match_terms(s, first, second, r) && !match_terms(s, second, first, r))
        return;
    r->rest = join ? join->inputs[1] : OSC_NONE;
    r->source = join ? whole_of(s, r->x) : r->x;
    if (join && (r->source == OSC_NONE || whole_of(s, r->rest) != r->source))
        return;
    r->found = true;
    note_part(s, a, r->low);
    note_part(s, a, r->high);
    if (join) {
        note_part(s, a, r->x);
        note_part(s, a, r->rest);
    }
    OSC_PUSH(s->arena, a->aside, r->cos);
    OSC_PUSH(s->arena, a->aside, r->sin);
}

/* Whether a part is the `size` elements from `start` on. It is shorter along the last axis, so a
 * cut along one axis is along that. */
static bool is_part(const osc_scene *s, uint32_t part, int64_t start, int64_t size)
{
    const osc_node *cut = osc_value_producer(s->model, part);
    int64_t whole = osc_seen_size(s, whole_of(s, part), -1);
    if (osc_seen_size(s, part, -1) != size || size >= whole)
        return false;
    if (osc_node_is(cut, "Split"))
        return cut->output_count == 2 && start == (cut->outputs[0] == part ? 0 : whole - size);
    double from = osc_seen_scalar(s, osc_node_input(cut, 1));
    return (from == (double)start || from == (double)(start - whole)) &&
           (osc_node_input(cut, 4) == OSC_NONE || osc_scalar(s, cut->inputs[4]) == 1);
}

static bool serves_all_heads(const osc_scene *s, uint32_t table, int64_t size)
{
    return osc_seen_size(s, table, -1) == size &&
           (osc_seen(s, table, 0)->shape.rank < 3 || osc_seen_size(s, table, -3) == 1);
}

void osc_rotary_measure(const osc_scene *s, const osc_attention *a, osc_rotary *r)
{
    if (!r->found)
        return;
    int64_t size = r->size = osc_seen_size(s, r->x, -1);
    int64_t heads = r == &a->query.rotary ? a->heads : a->kv_heads;
    r->found = size > 0 && size % 2 == 0 &&
               OSC_HAS_SIZES(s, r->source, OSC_BATCH, heads, OSC_FRESH, a->head_size) &&
               is_part(s, r->low, 0, size / 2) && is_part(s, r->high, size / 2, size / 2) &&
               serves_all_heads(s, r->cos, size) && serves_all_heads(s, r->sin, size) &&
               (r->rest == OSC_NONE ||
                (is_part(s, r->x, 0, size) && is_part(s, r->rest, size, a->head_size - size)));
}

bool osc_rotary_halves_agree(const osc_feed *table)
{
    size_t half = (size_t)osc_shape_dim(&table->shape, -1) / 2 * sizeof(float);
    for (size_t at = 0; half && at + 2 * half <= table->data.len; at += 2 * half)
        if (memcmp(table->data.at + at, table->data.at + at + half, half) != 0)
            return false;
    return true;
}
