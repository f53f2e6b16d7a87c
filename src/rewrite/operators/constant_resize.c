/* Vision transformers resize their position embedding to the input's size in every run. ORT cannot
 * fold that while the size is free, and its cubic Resize is a scalar loop. But resizing is
 * linear, and treats each axis by itself:
 *
 *     Resize(X)  =  Resize(identity) X Resize(identity)
 *
 * X must be constant and finite: a product would spread an infinity that Resize keeps in its place.
 * The new sizes must be given as such, since with scales ORT treats an axis according to the other.
 */
#include "rewrite/match/emit.h"
#include "rewrite/match/flow.h"
#include "rewrite/match/pattern.h"
#include "rewrite/match/query.h"
#include "rewrite/weights/floats.h"

#include <math.h>

enum { SIZES = 3, LONGEST_SIDE = 256 };

static const char *const PATTERNS[] = {"y=Resize(x, ...)", NULL};

static float identity(const void *recipe, const int64_t *index)
{
    (void)recipe;
    return index[2] == index[3] ? 1 : 0;
}

/* [1, 1, new size, old size] for axis 2, and [1, 1, old size, new size] for axis 3. */
static uint32_t emit_matrix(osc_rewrite_context *c, int64_t axis)
{
    const osc_node *node = c->anchor;
    int64_t size = osc_fixed_dim_of(c, node->inputs[0], axis);
    uint32_t ones = OSC_INTS(c, 1, 1), same = OSC_INTS(c, size);
    uint32_t own = osc_emit_slice(c, node->inputs[SIZES], 0, axis, axis + 1);
    uint32_t target =
        axis == 2 ? OSC_CONCAT(c, 0, ones, own, same) : OSC_CONCAT(c, 0, ones, same, own);
    uint32_t eye = osc_emit_floats(c, (int64_t[]){1, 1, size, size}, 4, identity, OSC_STR(""));
    uint32_t matrix = osc_emit_copy(c, node);
    osc_set_input(c, 0, eye);
    osc_set_input(c, SIZES, target);
    return matrix;
}

/* With these, an axis whose size stays is left as it is. */
static bool is_separable(const osc_node *node)
{
    return osc_node_text_is(node, "coordinate_transformation_mode", "half_pixel",
                            "half_pixel pytorch_half_pixel align_corners asymmetric") &&
           osc_node_text_is(node, "keep_aspect_ratio_policy", "stretch", "stretch") &&
           !osc_node_attribute(node, "axes");
}

static bool keeps_planes(const osc_rewrite_context *c, uint32_t x, uint32_t y)
{
    bool fits = osc_rank_of(c, x) == 4;
    for (int64_t axis = 0; fits && axis < 4; axis++) {
        int64_t size = osc_fixed_dim_of(c, x, axis);
        fits = axis < 2 ? size > 0 && osc_fixed_dim_of(c, y, axis) == size
                        : size > 1 && size <= LONGEST_SIDE;
    }
    return fits;
}

static bool is_finite(const osc_rewrite_context *c, uint32_t value)
{
    const osc_node *node = osc_value_producer(c->model, value);
    while (osc_node_is(node, "Reshape Transpose Slice Gather Squeeze Unsqueeze Flatten Split"))
        node = osc_value_producer(c->model, value = osc_node_input(node, 0));
    osc_floats floats;
    bool fits = osc_floats_of(c, value, &floats);
    for (size_t i = 0; fits && i < floats.count; i++)
        fits = isfinite(osc_float_at(&floats, (int64_t)i));
    return fits;
}

static void rewrite_match(osc_rewrite_context *c, const osc_match *match)
{
    const osc_node *node = c->anchor;
    uint32_t x = osc_captured(match, "x"), y = osc_captured(match, "y");
    if (!osc_is_folded(c, x) || osc_is_folded(c, y) || !osc_is_float32(c, x) ||
        !osc_node_text_is(node, "mode", "nearest", "linear cubic"))
        return;
    if (c->target.provider == OSC_FOR_CUDA) {
        osc_decline(c, "CUDA resizes it in one launch, where the products would take several");
        return;
    }
    if (!is_separable(node) || !keeps_planes(c, x, y) ||
        osc_fixed_dim_of(c, osc_node_input(node, SIZES), 0) != 4) {
        osc_decline(c, "it is not proved to resize just the last two of four axes, each by itself "
                       "and to a given size");
        return;
    }
    if (!is_finite(c, x)) {
        osc_decline(c, "its constant is not proved to be finite");
        return;
    }
    /* The product on the right takes all planes at once, so it is the faster one and comes first.
     */
    uint32_t wide = OSC_EMIT(
        c, "MatMul", x, osc_emit_on_axes(c, "Squeeze", emit_matrix(c, 3), (int64_t[]){0, 1}, 2));
    osc_replace(c, y, OSC_EMIT(c, "MatMul", emit_matrix(c, 2), wide));
}

const osc_rewrite osc_rewrite_constant_resize = {
    .name = "constant-resize",
    .family = OSC_FAMILY_SLOW_OPERATORS,
    .summary = "Resizes a constant to the input's size with two products.",
    .least_opset = 11,
    .rounds_differently = true,
    .patterns = PATTERNS,
    .rewrite_match = rewrite_match,
};
