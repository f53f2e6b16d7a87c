/* Multi-scale deformable attention as one operator, which samples the values where they lie and
 * never holds all the samples. The arithmetic that makes the sampling grid goes into it too. */
#include "rewrite/deformable/deformable.h"

#include "rewrite/match/emit.h"
#include "rewrite/match/function.h"
#include "rewrite/match/query.h"

enum { MOST_LEVELS = 8, HEAD_AXIS = 2 };

/* The end of the attention. deformable_match.c follows it back through any number of levels. */
static const char *const PATTERNS[] = {"Transpose(Reshape|Squeeze|Flatten|Cast|ReduceSum(_, ...))",
                                       NULL};

/* Whether `node` gives the shape of its input `large`, and its other input is alike for all heads.
 */
static bool is_step(const osc_rewrite_context *c, const osc_node *node, uint32_t large)
{
    uint32_t small = osc_node_input(node, !large), output = node->outputs[0];
    int64_t head_axis = HEAD_AXIS - osc_rank_of(c, output), rank = osc_rank_of(c, small);
    return osc_have_same_shape(c, osc_node_input(node, large), output) && rank >= 0 &&
           (rank < -head_axis || osc_fixed_dim_of(c, small, head_axis) == 1);
}

/* grid = offsets * scale + shift */
typedef struct {
    uint32_t offsets, scale, shift;
} affine;

/* Moves each step onto the small operands. In float16 that would round differently, by a good part
 * of a pixel, so there the grid is taken as it is. */
static affine fold_steps(osc_rewrite_context *c, uint32_t grid)
{
    osc_dtype type = osc_known(c, grid)->type;
    affine a = {.offsets = grid, .scale = osc_emit_scalar(c, type, 1)};
    a.shift = osc_emit_scalar(c, type, 0);
    while (type == OSC_FLOAT32 && (a.offsets == grid || osc_only_reader(c, a.offsets))) {
        const osc_node *node = osc_made_by(c, a.offsets, "Add Sub Mul Div");
        uint32_t large = osc_node_is(node, "Add Mul") && !is_step(c, node, 0);
        if (!node || !is_step(c, node, large))
            break;
        uint32_t small = node->inputs[!large];
        if (osc_node_is(node, "Mul Div"))
            a.scale = OSC_EMIT(c, node->op, a.scale, small);
        else
            a.shift = OSC_EMIT(c, node->op, a.shift, OSC_EMIT(c, "Mul", a.scale, small));
        a.offsets = node->inputs[large];
    }
    return a;
}

static uint32_t entries(osc_rewrite_context *c, uint32_t list, int64_t from, int64_t to)
{
    return OSC_EMIT(c, "Slice", list, OSC_INTS(c, from), OSC_INTS(c, to));
}

/* The Reshape that makes a level's image usually states its sizes, and the image is about to go. */
static uint32_t emit_image_shape(osc_rewrite_context *c, uint32_t image)
{
    osc_size_list target;
    const osc_node *reshape = osc_made_by(c, image, "Reshape");
    bool is_stated = osc_node_sizes(c, reshape, "shape", 1, &target) && target.len == 4 &&
                     target.at[2] == osc_dim_of(c, image, 2) &&
                     target.at[3] == osc_dim_of(c, image, 3);
    return is_stated ? osc_node_input(reshape, 1) : OSC_EMIT(c, "Shape", image);
}

static uint32_t emit_level_sizes(osc_rewrite_context *c, const osc_deformable *d)
{
    uint32_t parts[MOST_LEVELS];
    for (size_t i = 0; i < d->levels.len; i++)
        parts[i] = entries(c, emit_image_shape(c, d->levels.at[i].sample->inputs[0]), 2, 4);
    return OSC_EMIT(c, "Reshape", osc_emit_concat(c, 0, parts, d->levels.len), OSC_INTS(c, -1, 2));
}

/* Exchanges axes 1 and 2. */
static uint32_t swapped(osc_rewrite_context *c, uint32_t input, size_t rank)
{
    return osc_emit_transpose(c, input, (int64_t[]){0, 2, 1, 3}, rank);
}

#define RESHAPED(c, input, ...) OSC_EMIT((c), "Reshape", (input), OSC_CONCAT((c), 0, __VA_ARGS__))

static uint32_t gathered(osc_rewrite_context *c, uint32_t input, int64_t axis, size_t index)
{
    uint32_t output = OSC_EMIT(c, "Gather", input, osc_emit_scalar(c, OSC_INT64, (double)index));
    osc_set_int(c, "axis", axis);
    return output;
}

/* Unlike an export it has the queries on the last axis and sums each level by itself, which spares
 * it long runs of tiny copies. */
static void define_function(osc_rewrite_context *c, const char *op, size_t level_count)
{
    osc_function_body body;
    if (!osc_function_begin(c, &body, op))
        return;
    uint32_t value = osc_function_input(c, &body, "value");
    uint32_t levels = osc_function_input(c, &body, "levels");
    uint32_t offsets = osc_function_input(c, &body, "offsets");
    uint32_t scale = osc_function_input(c, &body, "scale");
    uint32_t shift = osc_function_input(c, &body, "shift");
    uint32_t weights = osc_function_input(c, &body, "weights");

    /* CUDA's GridSample takes only float32, and the node may be converted to float16 later. */
    bool widens = c->target.provider == OSC_FOR_CUDA;
    uint32_t typed = value, *floats[] = {&value, &offsets, &scale, &shift, &weights};
    for (size_t i = 0; widens && i < OSC_COUNT_OF(floats); i++)
        *floats[i] = osc_emit_cast(c, *floats[i], OSC_FLOAT32);

    uint32_t value_shape = OSC_EMIT(c, "Shape", value);
    uint32_t batch = entries(c, value_shape, 0, 1), depth = entries(c, value_shape, 3, 4);
    uint32_t maps = OSC_EMIT(c, "Mul", batch, entries(c, value_shape, 2, 3));
    uint32_t queries = entries(c, OSC_EMIT(c, "Shape", weights), 1, 2);

    uint32_t grids = OSC_EMIT(c, "Add", OSC_EMIT(c, "Mul", offsets, scale), shift);
    grids = swapped(c, OSC_EMIT(c, "Reshape", grids, OSC_INTS(c, 0, 0, -1, 2)), 4);
    grids =
        RESHAPED(c, grids, maps, OSC_INTS(c, (int64_t)level_count, -1), queries, OSC_INTS(c, 2));
    weights = swapped(c, OSC_EMIT(c, "Reshape", weights, OSC_INTS(c, 0, 0, -1)), 3);
    weights = RESHAPED(c, weights, maps, OSC_INTS(c, (int64_t)level_count, 1, -1), queries);

    uint32_t parts[MOST_LEVELS];
    uint32_t areas = OSC_EMIT(c, "Mul", gathered(c, levels, 1, 0), gathered(c, levels, 1, 1));
    parts[0] = OSC_EMIT(c, "Split", value, areas);
    osc_set_int(c, "axis", 1);
    for (size_t i = 1; i < level_count; i++)
        parts[i] = osc_emit_output(c);
    for (size_t i = 0; i < level_count; i++) {
        uint32_t x = swapped(c, OSC_EMIT(c, "Reshape", parts[i], OSC_INTS(c, 0, 0, -1)), 3);
        x = RESHAPED(c, x, maps, depth, gathered(c, levels, 0, i));
        x = OSC_EMIT(c, "GridSample", x, gathered(c, grids, 1, i));
        x = OSC_EMIT(c, "Mul", x, gathered(c, weights, 1, i));
        parts[i] = osc_emit_on_axis(c, "ReduceSum", x, 2);
    }
    uint32_t sum = osc_emit(c, "Sum", parts, level_count);
    uint32_t output = swapped(c, RESHAPED(c, sum, batch, OSC_INTS(c, -1), queries), 3);
    if (widens)
        output = OSC_EMIT(c, "CastLike", output, typed);
    osc_function_end(c, &body, &output, 1);
}

static void rewrite_match(osc_rewrite_context *c, const osc_match *match)
{
    (void)match;
    osc_deformable d;
    if (!osc_deformable_trace(c, c->anchor, &d))
        return;
    const char *obstacle =
        d.levels.len > MOST_LEVELS ? "it has more than 8 levels" : osc_deformable_obstacle(c, &d);
    if (obstacle) {
        osc_decline(c, "%s", obstacle);
        return;
    }
    const char *op = osc_arena_printf(c->arena, "DeformableAttention%zu", d.levels.len);
    affine grid = fold_steps(c, d.levels.at[0].grid.source);
    uint32_t fused = OSC_EMIT(c, osc_arena_printf(c->arena, OSC_OPS_DOMAIN ":%s", op),
                              d.levels.at[0].image.source, emit_level_sizes(c, &d), grid.offsets,
                              grid.scale, grid.shift, d.weights.source);
    osc_declare_like(c, fused, OSC_AS_INNER, d.last->outputs[0]);
    osc_replace(c, d.last->outputs[0], fused);
    define_function(c, op, d.levels.len);
}

const osc_rewrite osc_rewrite_deformable_attention = {
    .name = "deformable-attention",
    .family = OSC_FAMILY_ATTENTION,
    .summary = "Runs multi-scale deformable attention, and its sampling arithmetic, as one kernel.",
    .least_opset = 16,
    .uses_kernels = true,
    .has_cuda_kernels = true,
    .assumption = OSC_ASSUME_DECLARED_SIZES,
    .patterns = PATTERNS,
    .rewrite_match = rewrite_match,
};
