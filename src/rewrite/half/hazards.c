/* Each answer depends only on a node and its neighbours. */
#include "rewrite/half/hazards.h"

#include "rewrite/half/half_kernels.h"
#include "rewrite/half/half_weights.h"
#include "rewrite/match/query.h"

#include <math.h>

/* A shorter sum is safe. */
enum { MOST_SUMMED = 64 };

bool osc_needs_digits_of(const osc_rewrite_context *c, const osc_node *node, uint32_t position)
{
    if (osc_node_is(node, "Cast")) {
        osc_dtype type = osc_known(c, osc_node_output(node, 0))->type;
        return !osc_dtype_is_float(type) && type != OSC_BOOL;
    }
    return osc_node_is(node, "Sin Cos Tan Floor Ceil Round Mod Log") ||
           (position == 0 && osc_node_is(node, "NonMaxSuppression")) ||
           (position == 1 && osc_node_is(node, "GridSample RoiAlign com.microsoft:GridSample"));
}

static bool has_reader(const osc_rewrite_context *c, uint32_t id,
                       bool (*is_wanted)(const osc_rewrite_context *, const osc_node *))
{
    const osc_value *value = id == OSC_NONE ? NULL : &c->model->values.at[id];
    for (uint32_t i = 0; value && i < value->consumer_count; i++)
        if (is_wanted(c, &c->model->nodes.at[value->consumers[i]]))
            return true;
    return false;
}

static bool is_reduction(const osc_rewrite_context *c, const osc_node *node)
{
    (void)c;
    return osc_node_is(node, "ReduceMean ReduceSum GlobalAveragePool");
}

static bool is_summed_square(const osc_rewrite_context *c, const osc_node *node)
{
    bool squares = osc_node_is(node, "Pow") ||
                   (osc_node_is(node, "Mul") && osc_node_input(node, 0) == osc_node_input(node, 1));
    return squares && has_reader(c, osc_node_output(node, 0), is_reduction);
}

bool osc_centers_for_norm(const osc_rewrite_context *c, const osc_node *node)
{
    return osc_node_is(node, "Sub") && has_reader(c, osc_node_output(node, 0), is_summed_square);
}

bool osc_starts_norm(const osc_rewrite_context *c, const osc_node *node)
{
    return osc_centers_for_norm(c, node) ||
           (is_reduction(c, node) && has_reader(c, node->outputs[0], osc_centers_for_norm));
}

/* Infinite unless the sizes are fixed. */
static double terms_of_reduction(const osc_rewrite_context *c, const osc_node *node)
{
    uint32_t axes = osc_reduced_axes(c, node);
    double terms = axes ? 1 : INFINITY;
    for (uint32_t axis = 0; axis < 32; axis++) {
        int64_t size =
            osc_has_position(axes, axis) ? osc_fixed_dim_of(c, node->inputs[0], axis) : 1;
        terms *= size < 0 ? INFINITY : (double)size;
    }
    return terms;
}

/* CUDA's kernel first divides each term by their number, which it holds in the tensor's type. */
bool osc_is_long_mean(const osc_rewrite_context *c, const osc_node *node)
{
    return osc_node_is(node, "ReduceMean") && terms_of_reduction(c, node) > OSC_LARGEST_HALF;
}

bool osc_makes_unbounded(const osc_rewrite_context *c, const osc_node *node)
{
    /* The cube is that of Gelu, whose Tanh takes an infinity well. */
    double exponent = osc_node_is(node, "Pow") ? osc_scalar(c, osc_node_input(node, 1)) : 2;
    return osc_node_is(node, "Exp CumSum ReduceL1 ReduceL2 ReduceProd ReduceSumSquare") ||
           (osc_node_is(node, "ScatterElements ScatterND") &&
            osc_node_text_is(node, "reduction", "none", "add mul")) ||
           (exponent != 2 && exponent != 3) || is_summed_square(c, node) ||
           (osc_node_is(node, "ReduceSum") && terms_of_reduction(c, node) > MOST_SUMMED);
}

bool osc_makes_whole_numbers(const osc_rewrite_context *c, const osc_node *node)
{
    osc_dtype from = osc_known(c, osc_node_input(node, 0))->type;
    return osc_node_is(node, "Range Floor Ceil Round") ||
           (osc_node_is(node, "Cast") && !osc_dtype_is_float(from) && osc_dtype_bits(from) > 8);
}

bool osc_passes_number_on(const osc_node *node, uint32_t position)
{
    return osc_node_is(node, "Add Sub Mul Div Min Max Concat Where") ||
           (position == 0 &&
            osc_node_is(node,
                        "Cast Clip Expand Flatten Gather GatherElements GatherND Identity Neg "
                        "Pad Reshape Slice Split Squeeze Tile Transpose Unsqueeze"));
}
