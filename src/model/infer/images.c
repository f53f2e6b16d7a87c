/* Operators that resample images, or move pixels between space and channels. */
#include "model/infer/operators.h"

#include <math.h>

/* ONNX Runtime multiplies in float32, and rounds down. */
static osc_size scaled_size(const osc_rule_context *c, osc_size dim, double scale)
{
    int64_t fixed;
    if (!(scale > 0x1p-24 && scale < 0x1p24))
        return osc_unknown_size(c);
    if (osc_size_is_fixed(c->sizes, dim, &fixed) && fixed <= INT32_MAX)
        return osc_size_of(c->sizes, (int64_t)(float)(scale * (float)fixed));
    if (!osc_type_holds(c, OSC_FLOAT32, dim))
        return osc_unknown_size(c);
    osc_element size = osc_length_element(dim), factor = {.number = scale}, product;
    if (osc_compute_multiply(c, size, factor, &product) &&
        osc_type_holds(c, OSC_FLOAT32, product.size))
        return osc_size_divide(c->sizes, product.size, osc_size_of(c->sizes, product.denominator));

    /* If 1 / n was rounded up, its product with a multiple of n is at least the whole quotient, and
     * too close to it to reach the next. */
    double divisor = round(1 / scale);
    osc_size quotient;
    bool is_reciprocal =
        divisor > 1 && (float)(1 / divisor) == (float)scale && scale * divisor >= 1;
    if (is_reciprocal &&
        osc_size_divide_exactly(c->sizes, dim, osc_size_of(c->sizes, (int64_t)divisor), &quotient))
        return quotient;
    return osc_unknown_size(c);
}

static osc_size resized(const osc_rule_context *c, osc_size dim, uint32_t index)
{
    if (osc_has_input(c, 3) && osc_dim(c, osc_input(c, 3), 0) != OSC_SIZE_ZERO) {
        const osc_inferred *sizes = osc_input_with_atoms(c, 3);
        bool has_scales = osc_has_input(c, 2) && osc_dim(c, osc_input(c, 2), 0) != OSC_SIZE_ZERO;
        bool stretches =
            osc_node_text_is(c->node, "keep_aspect_ratio_policy", "stretch", "stretch");
        return sizes->integers && index < sizes->count && stretches && !has_scales
                   ? sizes->integers[index]
                   : osc_unknown_size(c);
    }
    const osc_attribute *early = osc_node_attribute(c->node, "scales");
    if (early)
        return index < early->floats.len ? scaled_size(c, dim, early->floats.at[index])
                                         : osc_unknown_size(c);
    const osc_inferred *scales = osc_input(c, c->node->input_count > 2 ? 2 : 1);
    bool crops =
        osc_node_text_is(c->node, "coordinate_transformation_mode", "", "tf_crop_and_resize");
    bool is_number = index < scales->count && !scales->elements[index].denominator;
    return is_number && !crops ? scaled_size(c, dim, scales->elements[index].number)
                               : osc_unknown_size(c);
}

void osc_infer_resize(const osc_rule_context *c)
{
    osc_dim_list dims = osc_input_dims(c, 0);
    const osc_attribute *axes = osc_node_attribute(c->node, "axes");
    size_t count = axes && axes->ints.len ? OSC_MIN(axes->ints.len, dims.rank) : dims.rank;
    for (uint32_t i = 0; i < count; i++) {
        int64_t axis = osc_node_int_at(c->node, "axes", i, i);
        dims = osc_dims_with(dims, axis, resized(c, osc_dim(c, osc_input(c, 0), axis), i));
    }
    osc_give_dims(c, 0, dims);
}

static void move_blocks(const osc_rule_context *c, bool into_space)
{
    osc_dim_list dims = osc_input_dims(c, 0);
    osc_size side = osc_attribute_size(c, "blocksize");
    if (dims.rank != 4)
        return;
    for (uint32_t axis = 1; axis < dims.rank; axis++) {
        osc_size factor = axis == 1 ? osc_size_multiply(c->sizes, side, side) : side;
        dims.at[axis] = (axis == 1) == into_space
                            ? osc_size_divide(c->sizes, dims.at[axis], factor)
                            : osc_size_multiply(c->sizes, dims.at[axis], factor);
    }
    osc_give_dims(c, 0, dims);
}

void osc_infer_depth_to_space(const osc_rule_context *c)
{
    move_blocks(c, true);
}

void osc_infer_space_to_depth(const osc_rule_context *c)
{
    move_blocks(c, false);
}

void osc_infer_grid_sample(const osc_rule_context *c)
{
    const osc_inferred *input = osc_input(c, 0), *grid = osc_input(c, 1);
    osc_size batch = osc_equal_sizes(c, osc_dim(c, input, 0), osc_dim(c, grid, 0));
    osc_dim_list dims = osc_dims_with(osc_dims_remove(osc_dims_of(grid), -1), 0, batch);
    osc_give_dims(c, 0, osc_dims_insert(dims, 1, osc_dim(c, input, 1)));
}

void osc_infer_affine_grid(const osc_rule_context *c)
{
    osc_elements size = osc_integer_operand(c, NULL, 1);
    osc_dim_list dims = osc_dims_remove(osc_dims_of_elements(&size), 1);
    osc_dims_push(&dims, osc_size_of(c->sizes, (int64_t)size.count - 2));
    osc_give_dims(c, 0, dims);
}

void osc_infer_roi_align(const osc_rule_context *c)
{
    osc_size regions = osc_dim(c, osc_input(c, 1), 0), channels = osc_dim(c, osc_input(c, 0), 1);
    osc_size height = osc_size_of(c->sizes, osc_node_int(c->node, "output_height", 1));
    osc_size width = osc_size_of(c->sizes, osc_node_int(c->node, "output_width", 1));
    osc_give_dims(c, 0, OSC_DIMS(regions, channels, height, width));
}
