/* A reshape moves no element. So however exporters spell theirs, it is enough to prove what each
 * Transpose, cut and Concat does to the symbolic shape that it gets. */
#include "rewrite/deformable/deformable.h"

#include "rewrite/match/query.h"

typedef struct {
    const osc_rewrite_context *c;
    osc_size batch, pixels, heads, depth, queries, levels, points;
} proof;

static bool are_equal(osc_size a, osc_size b)
{
    return a == b && a != OSC_NO_SIZE;
}

/* The number of elements from an axis on. */
static osc_size volume_from(const osc_rewrite_context *c, uint32_t value, int64_t axis)
{
    return osc_volume_of(c, value, axis, osc_rank_of(c, value));
}

/* Whether a Transpose turns [batch, a, b, rest] into [batch, b, a, rest]. */
static bool swaps(const proof *p, const osc_node *node, osc_size a, osc_size b, osc_size rest)
{
    uint32_t input = node->inputs[0];
    int64_t end = osc_rank_of(p->c, input), middle = osc_node_int_at(node, "perm", 1, 0);
    while (end > 1 && osc_node_int_at(node, "perm", (size_t)end - 1, -1) == end - 1)
        end--;
    if (middle < 1 || middle >= end)
        return false;
    for (int64_t i = 0; i < end; i++)
        if (osc_node_int_at(node, "perm", (size_t)i, -1) !=
            (i ? 1 + (middle - 2 + i) % (end - 1) : 0))
            return false;
    return are_equal(osc_dim_of(p->c, input, 0), p->batch) &&
           are_equal(osc_volume_of(p->c, input, 1, middle), a) &&
           are_equal(osc_volume_of(p->c, input, middle, end), b) &&
           are_equal(volume_from(p->c, input, end), rest);
}

/* Whether a route takes the `count` elements from `start` on, out of every `span`. */
static bool cuts(const osc_rewrite_context *c, const osc_route *r, osc_size span, osc_size start,
                 osc_size count)
{
    osc_tensor_part part;
    if (r->piece == OSC_NONE)
        return are_equal(count, span);
    if (!osc_is_part(c, r->piece, &part))
        return false;
    osc_size stride = volume_from(c, part.whole, part.axis + 1);
    return are_equal(volume_from(c, part.whole, part.axis), span) &&
           are_equal(osc_product(c, part.first, stride), start) &&
           are_equal(osc_product(c, part.count, stride), count);
}

/* `start` is the number of pixels in the levels before this one, and grows by its own. */
static const char *level_obstacle(const proof *p, const osc_deformable *d, size_t index,
                                  osc_size *start)
{
    const osc_rewrite_context *c = p->c;
    const osc_feature_level *level = &d->levels.at[index];
    const osc_route *image = &level->image, *grid = &level->grid;
    uint32_t map = level->sample->inputs[0];
    osc_size one = osc_fixed(c, 1), two = osc_fixed(c, 2);
    osc_size height = osc_dim_of(c, map, 2), width = osc_dim_of(c, map, 3);
    osc_size area = osc_product(c, height, width), maps = osc_product(c, p->batch, p->heads);
    osc_size channels = osc_product(c, p->heads, p->depth),
             unit = image->is_cut_first ? channels : one;
    if (image->source != d->levels.at[0].image.source ||
        !OSC_HAS_DIMS(c, map, maps, p->depth, height, width) ||
        !cuts(c, image, osc_product(c, p->pixels, unit), osc_product(c, *start, unit),
              osc_product(c, area, unit)) ||
        !swaps(p, image->transpose, image->is_cut_first ? area : p->pixels, channels, one))
        return "its levels are not the consecutive parts of one tensor";
    *start = osc_sum(c, *start, area);

    osc_size pairs = osc_product(c, two, p->points), all_pairs = osc_product(c, p->levels, pairs);
    if (grid->source != d->levels.at[0].grid.source ||
        !OSC_HAS_DIMS(c, level->sample->inputs[1], maps, p->queries, p->points, two) ||
        !cuts(c, grid, all_pairs, osc_product(c, osc_fixed(c, (int64_t)index), pairs), pairs) ||
        !swaps(p, grid->transpose, p->queries, p->heads, grid->is_cut_first ? pairs : all_pairs))
        return "its locations are not laid out by query, head, level and point";

    uint32_t stacked = d->stack ? d->stack->inputs[index] : OSC_NONE;
    int64_t axis = d->stack ? osc_axis_of(c, stacked, osc_node_int(d->stack, "axis", 0)) : 0;
    if (d->stack && !are_equal(volume_from(c, stacked, axis), p->points))
        return "its samples are not stacked level by level";
    return NULL;
}

static bool is_sum_over_points(const proof *p, const osc_deformable *d)
{
    const osc_rewrite_context *c = p->c;
    osc_size maps = osc_product(c, p->batch, p->heads),
             points = osc_product(c, p->levels, p->points);
    osc_size channels = osc_product(c, p->heads, p->depth);
    uint32_t summed = d->sum->inputs[0];
    osc_size_list axes;
    return osc_node_sizes(c, d->sum, "axes", 1, &axes) && axes.len == 1 &&
           osc_axis_of(c, summed, osc_number_of(c, axes.at[0], INT64_MAX)) == 3 &&
           OSC_HAS_DIMS(c, d->samples, maps, p->depth, p->queries, points) &&
           OSC_HAS_DIMS(c, summed, maps, p->depth, p->queries, points) &&
           swaps(p, d->last, channels, p->queries, osc_fixed(c, 1)) &&
           OSC_HAS_DIMS(c, d->last->outputs[0], p->batch, p->queries, channels);
}

static const char *layout_obstacle(const osc_rewrite_context *c, const osc_deformable *d)
{
    const osc_feature_level *first = d->levels.at;
    uint32_t value = first->image.source, grid = first->sample->inputs[1];
    if (osc_rank_of(c, value) != 4 || osc_rank_of(c, grid) != 4)
        return "its values are not laid out by batch, pixel, head and depth";
    proof p = {.c = c,
               .batch = osc_dim_of(c, value, 0),
               .pixels = osc_dim_of(c, value, 1),
               .heads = osc_dim_of(c, value, 2),
               .depth = osc_dim_of(c, value, 3),
               .queries = osc_dim_of(c, grid, 1),
               .levels = osc_fixed(c, (int64_t)d->levels.len),
               .points = osc_dim_of(c, grid, 2)};
    for (size_t i = 1; i < d->levels.len; i++) {
        int64_t points = osc_fixed_dim_of(c, first[i].sample->inputs[1], 2);
        if (points >= 0 && points != osc_number_of(c, p.points, points))
            return "its levels differ in their numbers of points";
    }
    osc_size start = osc_fixed(c, 0), two = osc_fixed(c, 2);
    for (size_t i = 0; i < d->levels.len; i++) {
        const char *obstacle = level_obstacle(&p, d, i, &start);
        if (obstacle)
            return obstacle;
    }
    if (start != p.pixels)
        return "its levels may leave out some of the values";
    osc_size all_points = osc_product(c, p.levels, p.points);
    uint32_t locations = first->grid.source, weights = d->weights.source;
    if (!OSC_HAS_DIMS(c, locations, p.batch, p.queries, p.heads, p.levels, p.points, two) &&
        !OSC_HAS_DIMS(c, locations, p.batch, p.queries, p.heads, all_points, two))
        return "its locations are not laid out by query, head, level and point";
    if ((!OSC_HAS_DIMS(c, weights, p.batch, p.queries, p.heads, p.levels, p.points) &&
         !OSC_HAS_DIMS(c, weights, p.batch, p.queries, p.heads, all_points)) ||
        d->weights.piece != OSC_NONE ||
        !swaps(&p, d->weights.transpose, p.queries, p.heads, all_points) ||
        !OSC_HAS_DIMS(c, d->factors, osc_product(c, p.batch, p.heads), osc_fixed(c, 1), p.queries,
                      all_points))
        return "its weights are not laid out by query, head, level and point";
    return is_sum_over_points(&p, d) ? NULL : "its result is not the sum over each query's points";
}

static bool is_set_to(const osc_node *node, const char *name, const char *defaults)
{
    const osc_attribute *attribute = osc_node_attribute(node, name);
    return !attribute || osc_str_among(attribute->text, defaults);
}

const char *osc_deformable_obstacle(const osc_rewrite_context *c, const osc_deformable *d)
{
    for (size_t i = 0; i < d->levels.len; i++) {
        const osc_node *sample = d->levels.at[i].sample;
        if (!is_set_to(sample, "mode", "bilinear linear"))
            return "its GridSample's mode is not bilinear";
        if (!is_set_to(sample, "padding_mode", "zeros"))
            return "its GridSample's padding_mode is not zeros";
        if (osc_node_int(sample, "align_corners", 0))
            return "its GridSample has align_corners";
    }
    osc_dtype type = osc_known(c, d->levels.at[0].image.source)->type;
    if (type != OSC_FLOAT32 && type != OSC_FLOAT16)
        return "our kernel takes only float32 and float16";
    if (d->has_cast || osc_known(c, d->levels.at[0].grid.source)->type != type)
        return "it mixes element types";
    return d->is_shared ? "its samples are needed elsewhere" : layout_obstacle(c, d);
}
