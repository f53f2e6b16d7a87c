/* Keys and values are copied for each query head of their group, only to be multiplied. Laying the
 * group's queries end to end gives the same product with no copy. */
#include "rewrite/attention.h"

typedef struct {
    const osc_node *product, *expand;
    const osc_node *between[2]; /* a Transpose or a factor, from the product back; or NULL */
    uint32_t source, repeated;
} repeat;

static bool match(const osc_scene *s, const osc_node *node, repeat *r)
{
    *r = (repeat){node, .repeated = osc_node_input(node, 1)};
    if (!osc_node_is(node, "MatMul") || osc_node_output(node, 0) == OSC_NONE)
        return false;
    for (size_t i = 0; i < OSC_COUNT_OF(r->between); i++) {
        const osc_node *step = osc_value_producer(s->model, r->repeated);
        if (osc_swaps_last(step) || osc_node_is(step, "Mul Div"))
            r->repeated = osc_node_input(r->between[i] = step, 0);
    }
    return (r->expand = osc_head_repeater(s, r->repeated, &r->source)) != NULL;
}

static bool is_sized(const osc_feed *seen, const int64_t *sizes, uint32_t rank)
{
    return seen && seen->shape.rank == rank &&
           !memcmp(seen->shape.dims, sizes, rank * sizeof *sizes);
}

static bool fits(const osc_scene *s, const repeat *r, int64_t heads, int64_t group)
{
    bool fits = heads > 0 && group > 1 &&
                osc_seen_size(s, r->product->inputs[0], 1) == heads * group &&
                osc_seen(s, r->product->inputs[0], 0)->shape.rank == 4;
    for (size_t i = 0; fits && i < s->samples->len; i++) {
        const osc_shape *own = &osc_seen(s, r->source, i)->shape;
        const int64_t *d = own->dims;
        fits =
            own->rank == 4 &&
            is_sized(osc_seen(s, r->expand->outputs[0], i),
                     (int64_t[]){d[0], heads, group, d[2], d[3]}, 5) &&
            is_sized(osc_seen(s, r->repeated, i), (int64_t[]){d[0], heads * group, d[2], d[3]}, 4);
        for (size_t b = 0; b < OSC_COUNT_OF(r->between); b++) {
            const osc_feed *factor =
                r->between[b] ? osc_seen(s, osc_node_input(r->between[b], 1), i) : NULL;
            fits &= !factor || (osc_shape_elements(&factor->shape) == 1 && factor->shape.rank <= 4);
        }
    }
    return fits;
}

static void emit(osc_scene *s, const repeat *r, int64_t heads, int64_t group)
{
    osc_match m;
    osc_match_begin(&m, s, r->product);
    osc_absorb(&m, r->expand);
    const char *source = osc_name_of(s, r->source), *right = source;
    for (size_t b = OSC_COUNT_OF(r->between); b-- > 0;) {
        const osc_node *step = r->between[b];
        if (osc_swaps_last(step)) {
            right = OSC_EMIT(&m, "Transpose", NULL, right);
            osc_onnx_put_ints(OSC_ATTRIBUTES(&m), "perm", (int64_t[]){0, 1, 3, 2}, 4);
        } else if (step) {
            right = OSC_EMIT(&m, step->op, NULL, right, osc_name_of(s, osc_node_input(step, 1)));
        }
    }
    const char *left = OSC_EMIT(&m, "Reshape", NULL, osc_name_of(s, r->product->inputs[0]),
                                OSC_INTS(&m, 0, heads, -1, 0));
    const char *product = OSC_EMIT(&m, "MatMul", NULL, left, right);
    OSC_EMIT(&m, "Reshape", osc_name_of(s, r->product->outputs[0]), product,
             OSC_INTS(&m, 0, heads * group, -1, 0));
    /* Masks are cut to the length of the copy. */
    const osc_value *repeated = &s->model->values.at[r->repeated];
    for (uint32_t c = 0; c < repeated->consumer_count; c++) {
        const osc_node *user = &s->model->nodes.at[repeated->consumers[c]];
        if (!osc_node_is(user, "Shape") || user->graph != OSC_MAIN_GRAPH || user->attribute_count)
            continue;
        const char *shape = OSC_EMIT(&m, "Shape", NULL, source);
        OSC_EMIT(&m, "Mul", osc_name_of(s, osc_node_output(user, 0)), shape,
                 OSC_INTS(&m, 1, group, 1, 1));
    }
}

static void find(osc_scene *s)
{
    OSC_ARRAY(repeat) found = {0};
    osc_ids values = {0};
    OSC_EACH_NODE (s, node) {
        repeat r;
        if (!match(s, node, &r) || !OSC_PUSH(s->arena, found, r))
            continue;
        uint32_t wanted[] = {node->inputs[0],
                             r.source,
                             r.expand->outputs[0],
                             r.repeated,
                             r.between[0] ? osc_node_input(r.between[0], 1) : OSC_NONE,
                             r.between[1] ? osc_node_input(r.between[1], 1) : OSC_NONE};
        for (size_t i = 0; i < OSC_COUNT_OF(wanted); i++)
            OSC_PUSH(s->arena, values, wanted[i]);
    }
    osc_look_at(s, &values);
    for (size_t i = 0; i < found.len; i++) {
        const repeat *r = &found.at[i];
        int64_t heads = osc_seen_size(s, r->source, 1);
        int64_t group = osc_seen_size(s, r->expand->outputs[0], 2);
        if (fits(s, r, heads, group))
            emit(s, r, heads, group);
    }
}

const osc_rewrite osc_rewrite_kv_repeat = {
    .name = "kv-repeat",
    .summary = "Groups the queries by KV head, so that keys and values are not copied for each.",
    .least_opset = 10,
    .find = find,
};
