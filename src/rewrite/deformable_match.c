/* Recognizes deformable attention. A reshape moves no element, so however exporters spell theirs,
 * it is enough to check what each Transpose, cut and Concat does to the shape that it really gets.
 */
#include "rewrite/deformable.h"

#include <math.h>

#define RESHAPES "Reshape Flatten Squeeze Unsqueeze Identity Cast"

typedef struct {
    osc_scene *s;
    osc_deformable *d;
    osc_ids *wanted;
} tracer;

static void want(tracer *t, const osc_node *node, uint32_t inputs)
{
    for (uint32_t i = 0; node && i < OSC_MIN(inputs, node->input_count); i++)
        OSC_PUSH(t->s->arena, *t->wanted, node->inputs[i]);
    for (uint32_t i = 0; node && i < node->output_count; i++)
        OSC_PUSH(t->s->arena, *t->wanted, node->outputs[i]);
}

static uint32_t before_reshapes(tracer *t, uint32_t value)
{
    for (const osc_node *node; (node = osc_made_by(t->s, value, RESHAPES));) {
        if (osc_node_is(node, "Cast") && OSC_PUSH(t->s->arena, t->d->casts, node))
            want(t, node, 1);
        value = osc_node_input(node, 0);
    }
    return value;
}

static const osc_node *reshaped_from(tracer *t, uint32_t value, const char *ops)
{
    return osc_made_by(t->s, before_reshapes(t, value), ops);
}

static bool trace_route(tracer *t, uint32_t value, bool is_cut, osc_route *r)
{
    *r = (osc_route){value, OSC_NONE, .swap = NULL};
    while (!r->swap || (is_cut && !r->cut)) {
        value = before_reshapes(t, r->source);
        const osc_node *node = osc_value_producer(t->s->model, value);
        if (!r->swap && osc_node_is(node, "Transpose")) {
            r->swap = node;
        } else if (!r->cut && osc_node_is(node, "Slice Split Gather")) {
            r->cut = node;
            r->piece = value;
            r->cut_first = r->swap != NULL;
        } else {
            break;
        }
        want(t, node, osc_node_is(node, "Slice") ? 2 : 1);
        r->source = osc_node_input(node, 0);
    }
    return r->swap != NULL;
}

static bool trace_level(tracer *t, uint32_t value)
{
    osc_level level = {reshaped_from(t, value, "GridSample"), .height = OSC_NONE,
                       .width = OSC_NONE};
    if (!level.sample || !trace_route(t, osc_node_input(level.sample, 0), true, &level.image) ||
        !trace_route(t, osc_node_input(level.sample, 1), true, &level.grid))
        return false;
    const osc_node *reshape = osc_input_by(t->s, level.sample, 0, RESHAPES);
    while (osc_node_is(reshape, "Cast Identity"))
        reshape = osc_input_by(t->s, reshape, 0, RESHAPES);
    if (!osc_node_is(reshape, "Reshape"))
        return false;
    /* The first two entries often come from the shape of a large tensor that is about to go. */
    const osc_node *joined = osc_input_by(t->s, reshape, 1, "Concat");
    level.target = osc_node_input(reshape, 1);
    if (joined && joined->input_count == 4) {
        level.height = joined->inputs[2];
        level.width = joined->inputs[3];
        want(t, joined, 4);
    }
    want(t, reshape, 2);
    want(t, level.sample, 2);
    return OSC_PUSH(t->s->arena, t->d->levels, level);
}

static bool trace_factors(tracer *t, uint32_t samples, uint32_t factors)
{
    osc_deformable *d = t->d;
    d->samples = samples;
    d->factors = factors;
    d->levels.len = 0;
    d->stack = reshaped_from(t, samples, "Concat");
    for (uint32_t i = 0; i < (d->stack ? d->stack->input_count : 1); i++)
        if (!trace_level(t, d->stack ? d->stack->inputs[i] : samples))
            return false;
    return d->levels.len && trace_route(t, factors, false, &d->weights);
}

bool osc_deformable_trace(osc_scene *s, const osc_node *last, osc_deformable *out, osc_ids *wanted)
{
    if (!osc_node_is(last, "Transpose"))
        return false;
    tracer t = {s, out, wanted};
    size_t wanted_before = wanted->len;
    *out = (osc_deformable){.last = last};
    out->sum = reshaped_from(&t, osc_node_input(last, 0), "ReduceSum");
    out->product = out->sum ? reshaped_from(&t, osc_node_input(out->sum, 0), "Mul") : NULL;
    for (uint32_t i = 0; out->product && i < 2; i++) {
        if (!trace_factors(&t, osc_node_input(out->product, i), osc_node_input(out->product, !i)))
            continue;
        want(&t, last, 1);
        want(&t, out->sum, 1);
        want(&t, out->product, 2);
        want(&t, out->stack, UINT32_MAX);
        return true;
    }
    wanted->len = wanted_before;
    return false;
}

/* ---- What the nodes did on one sample ---- */

typedef struct {
    const osc_scene *s;
    size_t sample;
    int64_t batch, pixels, heads, depth, queries, levels, points;
} sight;

static const osc_shape *shape_of(const sight *v, uint32_t value)
{
    static const osc_shape unknown;
    const osc_feed *seen = osc_seen(v->s, value, v->sample);
    return seen ? &seen->shape : &unknown;
}

static int64_t entry(const sight *v, uint32_t value, size_t index, int64_t count)
{
    const osc_feed *seen = osc_seen(v->s, value, v->sample);
    bool fits = seen && osc_shape_elements(&seen->shape) == (double)count;
    return fits ? (int64_t)fmax(fmin(osc_element_get(seen->shape.type, seen->data.at, index), 1e18),
                                -1e18)
                : INT64_MIN;
}

static int64_t volume(const osc_shape *shape, int64_t from, int64_t to)
{
    int64_t product = 1;
    for (int64_t axis = OSC_MAX(from, 0); axis < OSC_MIN(to, shape->rank); axis++)
        product *= shape->dims[axis];
    return product;
}

static bool has_sizes(const sight *v, uint32_t value, const int64_t *sizes, size_t rank)
{
    const osc_shape *shape = shape_of(v, value);
    return shape->rank == rank && !memcmp(shape->dims, sizes, rank * sizeof *sizes);
}
#define IS(v, value, ...)                             \
    has_sizes((v), (value), (int64_t[]){__VA_ARGS__}, \
              sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t))

/* Whether a Transpose turns [batch, a, b, rest] into [batch, b, a, rest]. */
static bool swaps(const sight *v, const osc_node *node, int64_t a, int64_t b, int64_t rest)
{
    const osc_shape *in = shape_of(v, node->inputs[0]);
    int64_t rank = in->rank, middle = osc_node_int_at(node, "perm", 1, 0), end = rank;
    while (end > 1 && osc_node_int_at(node, "perm", (size_t)end - 1, -1) == end - 1)
        end--;
    for (int64_t i = 0; i < end; i++)
        if (osc_node_int_at(node, "perm", (size_t)i, -1) !=
            (i ? 1 + (middle - 2 + i) % (end - 1) : 0))
            return false;
    return volume(in, 0, 1) == v->batch && volume(in, 1, middle) == a &&
           volume(in, middle, end) == b && volume(in, end, rank) == rest;
}

/* The axis of a cut and its first index on it. False unless it takes one run of neighbours. */
static bool locate(const sight *v, const osc_route *r, int64_t *axis, int64_t *first)
{
    const osc_node *cut = r->cut;
    *axis = osc_node_int(cut, "axis", 0);
    *first = 0;
    if (osc_node_is(cut, "Slice")) {
        uint32_t steps = osc_node_input(cut, 4);
        osc_ints axes;
        if (!osc_node_ints(v->s, cut, "axes", 3, &axes) || axes.len != 1 ||
            (steps != OSC_NONE && osc_scalar(v->s, steps) != 1))
            return false;
        *axis = axes.at[0];
        *first = entry(v, osc_node_input(cut, 1), 0, 1);
    } else if (osc_node_is(cut, "Gather")) {
        osc_ints indices;
        if (!osc_node_ints(v->s, cut, "indices", 1, &indices) || indices.len != 1)
            return false;
        *first = indices.at[0];
    }
    for (uint32_t i = 0; cut->outputs[i] != r->piece; i++)
        *first += osc_shape_dim(shape_of(v, cut->outputs[i]), *axis);
    const osc_shape *whole = shape_of(v, cut->inputs[0]);
    int64_t size = osc_shape_dim(whole, *axis);
    *axis += *axis < 0 ? (int64_t)whole->rank : 0;
    *first += *first < 0 && size > 0 ? size : 0;
    return *first >= 0 && *first < size;
}

/* Whether a route takes the `count` elements from `start` on, out of every `span`. */
static bool cuts(const sight *v, const osc_route *r, int64_t span, int64_t start, int64_t count)
{
    int64_t axis, first;
    if (!r->cut || !locate(v, r, &axis, &first))
        return !r->cut && count == span;
    const osc_shape *whole = shape_of(v, r->cut->inputs[0]), *piece = shape_of(v, r->piece);
    return volume(whole, axis, whole->rank) == span &&
           first * volume(whole, axis + 1, whole->rank) == start &&
           volume(piece, 0, piece->rank) == volume(whole, 0, axis) * count;
}

/* Whether the input of a Concat, or of a reduction, is taken in runs of `count` elements. */
static bool has_runs(const sight *v, uint32_t value, int64_t axis, int64_t count)
{
    const osc_shape *shape = shape_of(v, value);
    return volume(shape, axis < 0 ? axis + shape->rank : axis, shape->rank) == count;
}

static const char *level_fault(const sight *v, const osc_deformable *d, int64_t l, int64_t *start)
{
    const osc_level *level = &d->levels.at[l];
    const osc_route *image = &level->image, *grid = &level->grid;
    uint32_t map = level->sample->inputs[0];
    int64_t height = osc_shape_dim(shape_of(v, map), 2), width = osc_shape_dim(shape_of(v, map), 3);
    int64_t maps = v->batch * v->heads, channels = v->heads * v->depth, area = height * width;
    int64_t unit = image->cut_first ? channels : 1, pairs = 2 * v->points;
    if (image->source != d->levels.at[0].image.source ||
        !IS(v, map, maps, v->depth, height, width) ||
        !cuts(v, image, v->pixels * unit, *start * unit, area * unit) ||
        !swaps(v, image->swap, image->cut_first ? area : v->pixels, channels, 1))
        return "its levels are not the consecutive parts of one tensor";
    *start += area;
    if (entry(v, level->target, 2, 4) != height || entry(v, level->target, 3, 4) != width ||
        (level->height != OSC_NONE &&
         (entry(v, level->height, 0, 1) != height || entry(v, level->width, 0, 1) != width)))
        return "the graph does not state the height and the width of each level";
    if (grid->source != d->levels.at[0].grid.source ||
        !IS(v, level->sample->inputs[1], maps, v->queries, v->points, 2) ||
        !cuts(v, grid, v->levels * pairs, l * pairs, pairs) ||
        !swaps(v, grid->swap, v->queries, v->heads, grid->cut_first ? pairs : v->levels * pairs))
        return "its locations are not laid out by query, head, level and point";
    if (d->stack && !has_runs(v, d->stack->inputs[l], osc_node_int(d->stack, "axis", 0), v->points))
        return "its samples are not stacked level by level";
    return NULL;
}

static const char *sample_fault(const osc_scene *s, const osc_deformable *d, size_t sample)
{
    sight v = {s, sample, .levels = (int64_t)d->levels.len};
    const osc_level *first = d->levels.at;
    const osc_shape *value = shape_of(&v, first->image.source);
    const osc_shape *grid = shape_of(&v, first->sample->inputs[1]);
    if (value->rank != 4 || grid->rank != 4)
        return "its values are not laid out by batch, pixel, head and depth";
    if (value->type != OSC_FLOAT32 && value->type != OSC_FLOAT16)
        return "our kernel takes only float32 and float16";
    bool is_mixed = grid->type != value->type;
    for (size_t i = 0; i < d->casts.len; i++)
        is_mixed |= shape_of(&v, osc_node_input(d->casts.at[i], 0))->type != value->type ||
                    shape_of(&v, osc_node_output(d->casts.at[i], 0))->type != value->type;
    if (is_mixed)
        return "it mixes element types";
    int64_t n = v.batch = value->dims[0], m = v.heads = value->dims[2];
    int64_t q = v.queries = grid->dims[1], p = v.points = grid->dims[2], k = v.levels * p;
    int64_t start = 0;
    v.pixels = value->dims[1];
    v.depth = value->dims[3];
    for (int64_t l = 1; l < v.levels; l++)
        if (osc_shape_dim(shape_of(&v, first[l].sample->inputs[1]), 2) != p)
            return "its levels differ in their numbers of points";
    for (int64_t l = 0; l < v.levels; l++) {
        const char *fault = level_fault(&v, d, l, &start);
        if (fault)
            return fault;
    }
    if (start != v.pixels)
        return "its levels leave out some of the values";
    if (!IS(&v, first->grid.source, n, q, m, v.levels, p, 2) &&
        !IS(&v, first->grid.source, n, q, m, k, 2))
        return "its locations are not laid out by query, head, level and point";
    if ((!IS(&v, d->weights.source, n, q, m, v.levels, p) &&
         !IS(&v, d->weights.source, n, q, m, k)) ||
        d->weights.cut || !swaps(&v, d->weights.swap, q, m, k) ||
        !IS(&v, d->factors, n * m, 1, q, k))
        return "its weights are not laid out by query, head, level and point";
    osc_ints axes;
    if (!osc_node_ints(s, d->sum, "axes", 1, &axes) || axes.len != 1 ||
        (axes.at[0] != -1 && axes.at[0] != 3) || !IS(&v, d->samples, n * m, v.depth, q, k) ||
        !IS(&v, d->sum->inputs[0], n * m, v.depth, q, k) ||
        !swaps(&v, d->last, m * v.depth, q, 1) ||
        !IS(&v, osc_node_output(d->last, 0), n, q, m * v.depth))
        return "its result is not the sum over each query's points";
    return NULL;
}

static bool is_set_to(const osc_node *node, const char *name, const char *defaults)
{
    const osc_attribute *attribute = osc_node_attribute(node, name);
    return !attribute || osc_str_among(attribute->text, defaults);
}

const char *osc_deformable_fault(const osc_scene *s, const osc_deformable *d)
{
    const char *fault = NULL;
    for (size_t l = 0; l < d->levels.len; l++) {
        const osc_node *sample = d->levels.at[l].sample;
        if (!is_set_to(sample, "mode", "bilinear linear"))
            return "its GridSample's mode is not bilinear";
        if (!is_set_to(sample, "padding_mode", "zeros"))
            return "its GridSample's padding_mode is not zeros";
        if (osc_node_int(sample, "align_corners", 0))
            return "its GridSample has align_corners";
    }
    for (size_t i = 0; !fault && i < s->samples->len; i++)
        fault = sample_fault(s, d, i);
    return fault;
}
