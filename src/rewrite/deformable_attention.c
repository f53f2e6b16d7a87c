/* Multi-scale deformable attention as one operator, which samples the values where they lie and
 * never holds all the samples. The arithmetic that makes the sampling grid goes into it too. */
#include "rewrite/deformable.h"

enum { MOST_LEVELS = 8, MOST_STEPS = 16, HEAD_AXIS = 2 };

#define ARITHMETIC "Add Sub Mul Div Cast Identity"

/* Both operands of each step that may lead to the grid, since only their shapes tell them apart. */
static void want_steps(osc_scene *s, uint32_t grid, osc_ids *wanted)
{
    size_t first = wanted->len;
    OSC_PUSH(s->arena, *wanted, grid);
    for (size_t at = first; at < OSC_MIN(wanted->len, first + 2 * (size_t)MOST_STEPS); at++) {
        const osc_node *node = osc_made_by(s, wanted->at[at], ARITHMETIC);
        for (uint32_t i = 0; node && i < node->input_count; i++)
            OSC_PUSH(s->arena, *wanted, node->inputs[i]);
    }
}

/* Whether on every sample `node` gives the type and the shape of its input `large`, and its other
 * input is the same for all heads. */
static bool is_step(const osc_scene *s, const osc_node *node, uint32_t large)
{
    for (size_t i = 0; i < s->samples->len; i++) {
        const osc_feed *out = osc_seen(s, node->outputs[0], i);
        const osc_feed *in = osc_seen(s, osc_node_input(node, large), i);
        const osc_feed *small = osc_seen(s, osc_node_input(node, !large), i);
        if (!out || !in || in->shape.type != out->shape.type || in->shape.rank != out->shape.rank ||
            osc_shape_elements(&in->shape) != osc_shape_elements(&out->shape))
            return false;
        if (node->input_count > 1 &&
            (!small || osc_shape_dim(&small->shape, HEAD_AXIS - (int64_t)out->shape.rank) > 1))
            return false;
    }
    return true;
}

static bool has_other_readers(const osc_scene *s, uint32_t value)
{
    const osc_value *v = &s->model->values.at[value];
    uint32_t readers = v->is_output;
    for (uint32_t c = 0; c < v->consumer_count; c++)
        readers += !osc_node_is(&s->model->nodes.at[v->consumers[c]], "Shape");
    return readers > 1;
}

/* grid = offsets * scale + shift */
typedef struct {
    uint32_t offsets;
    const char *scale, *shift;
} affine;

/* Moves each step onto the small operands. In float16 that would round differently, by a good part
 * of a pixel, so there the grid is taken as it is. */
static affine fold_steps(osc_match *m, uint32_t grid)
{
    const osc_scene *s = m->scene;
    osc_dtype type = osc_seen(s, grid, 0)->shape.type;
    affine a = {grid, osc_emit_scalar(m, type, 1), osc_emit_scalar(m, type, 0)};
    while (type == OSC_FLOAT32 && (a.offsets == grid || !has_other_readers(s, a.offsets))) {
        const osc_node *node = osc_made_by(s, a.offsets, ARITHMETIC);
        uint32_t large = osc_node_is(node, "Add Mul") && !is_step(s, node, 0);
        if (!node || !is_step(s, node, large))
            break;
        const char *small = osc_name_of(s, osc_node_input(node, !large));
        if (osc_node_is(node, "Mul Div"))
            a.scale = OSC_EMIT(m, node->op, NULL, a.scale, small);
        else if (osc_node_is(node, "Add Sub"))
            a.shift =
                OSC_EMIT(m, node->op, NULL, a.shift, OSC_EMIT(m, "Mul", NULL, a.scale, small));
        a.offsets = node->inputs[large];
    }
    return a;
}

static const char *concat(osc_match *m, const char *const *parts, size_t count, int64_t axis)
{
    const char *out = osc_emit_all(m, "Concat", NULL, parts, count);
    osc_onnx_put_int(OSC_ATTRIBUTES(m), "axis", axis);
    return out;
}

static const char *entries(osc_match *m, const char *list, int64_t from, int64_t to)
{
    return OSC_EMIT(m, "Slice", NULL, list, OSC_INTS(m, from), OSC_INTS(m, to));
}

static const char *level_sizes(osc_match *m, const osc_deformable *d)
{
    const osc_scene *s = m->scene;
    const char *parts[2 * MOST_LEVELS];
    size_t count = 0;
    for (const osc_level *level = d->levels.at; level < d->levels.at + d->levels.len; level++) {
        if (level->height == OSC_NONE) {
            parts[count++] = entries(m, osc_name_of(s, level->target), 2, 4);
        } else {
            parts[count++] = osc_name_of(s, level->height);
            parts[count++] = osc_name_of(s, level->width);
        }
    }
    return OSC_EMIT(m, "Reshape", NULL, concat(m, parts, count, 0), OSC_INTS(m, -1, 2));
}

/* Exchanges axes 1 and 2. */
static const char *swapped(osc_match *m, const char *out, const char *input, size_t rank)
{
    out = OSC_EMIT(m, "Transpose", out, input);
    osc_onnx_put_ints(OSC_ATTRIBUTES(m), "perm", (int64_t[]){0, 2, 1, 3}, rank);
    return out;
}

static const char *reshaped(osc_match *m, const char *input, const char *a, const char *b,
                            const char *c)
{
    return OSC_EMIT(m, "Reshape", NULL, input, concat(m, (const char *[]){a, b, c}, 3, 0));
}

static const char *gathered(osc_match *m, const char *input, int64_t axis, size_t index)
{
    const char *out =
        OSC_EMIT(m, "Gather", NULL, input, osc_emit_scalar(m, OSC_INT64, (double)index));
    osc_onnx_put_int(OSC_ATTRIBUTES(m), "axis", axis);
    return out;
}

/* Unlike an export it has the queries on the last axis and sums each level by itself, which spares
 * it long runs of tiny copies. */
static void write_body(osc_scene *s, const char *op, size_t levels)
{
    osc_match body, *m = &body;
    if (!osc_body_begin(m, s, op))
        return;
    const char *value_shape = OSC_EMIT(m, "Shape", NULL, "value");
    const char *batch = entries(m, value_shape, 0, 1), *depth = entries(m, value_shape, 3, 4);
    const char *maps = OSC_EMIT(m, "Mul", NULL, batch, entries(m, value_shape, 2, 3));
    const char *queries = entries(m, OSC_EMIT(m, "Shape", NULL, "weights"), 1, 2);

    const char *grids = OSC_EMIT(m, "Mul", NULL, "offsets", "scale");
    grids = OSC_EMIT(m, "Add", NULL, grids, "shift");
    grids = swapped(m, NULL, OSC_EMIT(m, "Reshape", NULL, grids, OSC_INTS(m, 0, 0, -1, 2)), 4);
    grids = reshaped(m, grids, maps, OSC_INTS(m, (int64_t)levels, -1),
                     concat(m, (const char *[]){queries, OSC_INTS(m, 2)}, 2, 0));
    const char *weights = OSC_EMIT(m, "Reshape", NULL, "weights", OSC_INTS(m, 0, 0, -1));
    weights = reshaped(m, swapped(m, NULL, weights, 3), maps, OSC_INTS(m, (int64_t)levels, 1, -1),
                       queries);

    const char *parts[MOST_LEVELS], *heights = gathered(m, "levels", 1, 0);
    const char *areas = OSC_EMIT(m, "Mul", NULL, heights, gathered(m, "levels", 1, 1));
    parts[0] = OSC_EMIT(m, "Split", NULL, "value", areas);
    osc_onnx_put_int(OSC_ATTRIBUTES(m), "axis", 1);
    for (size_t l = 1; l < levels; l++)
        parts[l] = osc_emit_output(m, NULL);
    for (size_t l = 0; l < levels; l++) {
        const char *x = OSC_EMIT(m, "Reshape", NULL, parts[l], OSC_INTS(m, 0, 0, -1));
        x = swapped(m, NULL, x, 3);
        x = reshaped(m, x, maps, depth, gathered(m, "levels", 0, l));
        x = OSC_EMIT(m, "GridSample", NULL, x, gathered(m, grids, 1, l));
        x = OSC_EMIT(m, "Mul", NULL, x, gathered(m, weights, 1, l));
        parts[l] = osc_emit_on_axis(m, "ReduceSum", NULL, x, 2);
    }
    const char *sum = osc_emit_all(m, "Sum", NULL, parts, levels);
    swapped(m, "y", reshaped(m, sum, batch, OSC_INTS(m, -1), queries), 3);
    osc_body_end(m, op, "value levels offsets scale shift weights", "");
}

static void fuse(osc_scene *s, const osc_deformable *d)
{
    const char *op = osc_arena_printf(s->arena, "DeformableAttention%zu", d->levels.len);
    osc_match m;
    osc_match_begin(&m, s, d->last);
    osc_absorb(&m, d->sum);
    osc_absorb(&m, d->product);
    for (size_t l = 0; l < d->levels.len; l++)
        osc_absorb(&m, d->levels.at[l].sample);
    affine grid = fold_steps(&m, d->levels.at[0].grid.source);
    OSC_EMIT(&m, osc_arena_printf(s->arena, OSC_OPS_DOMAIN ":%s", op),
             osc_name_of(s, d->last->outputs[0]), osc_name_of(s, d->levels.at[0].image.source),
             level_sizes(&m, d), osc_name_of(s, grid.offsets), grid.scale, grid.shift,
             osc_name_of(s, d->weights.source));
    osc_declare(&m, d->last->outputs[0]);
    write_body(s, op, d->levels.len);
}

static void find(osc_scene *s)
{
    OSC_ARRAY(osc_deformable) found = {0};
    osc_ids wanted = {0};
    OSC_EACH_NODE (s, node) {
        osc_deformable d;
        if (osc_deformable_trace(s, node, &d, &wanted) && OSC_PUSH(s->arena, found, d))
            want_steps(s, d.levels.at[0].grid.source, &wanted);
    }
    if (found.len)
        osc_look_at(s, &wanted);
    for (size_t i = 0; i < found.len && osc_seen(s, found.at[i].samples, 0); i++) {
        const osc_deformable *d = &found.at[i];
        const char *fault =
            d->levels.len > MOST_LEVELS ? "it has more than 8 levels" : osc_deformable_fault(s, d);
        if (fault)
            osc_decline(s, "the attention around %s cannot be fused: %s",
                        osc_node_label(s->arena, s->model, d->sum), fault);
        else
            fuse(s, d);
    }
}

const osc_rewrite osc_rewrite_deformable_attention = {
    .name = "deformable-attention",
    .summary = "Runs multi-scale deformable attention, and its sampling arithmetic, as one kernel.",
    .uses_kernels = true,
    .find = find,
};
