/* Constants are kept in float64, so that a chain of steps is rounded only once. */
#include "rewrite/convolution/affine.h"

#include "rewrite/match/query.h"
#include "rewrite/weights/floats.h"

#include <math.h>

bool osc_affine_identity(osc_arena *arena, int64_t channels, osc_affine *out)
{
    *out = (osc_affine){.channels = channels,
                        .scales = OSC_NEW(arena, double, (size_t)channels),
                        .shifts = OSC_NEW(arena, double, (size_t)channels)};
    for (int64_t i = 0; out->scales && i < channels; i++)
        out->scales[i] = 1;
    return out->scales && out->shifts;
}

static bool read_batch_norm(osc_rewrite_context *c, const osc_node *node, osc_affine *out)
{
    enum { SCALE, SHIFT, MEAN, VARIANCE, CONSTANTS };
    osc_floats lists[CONSTANTS];
    int64_t channels = osc_fixed_dim_of(c, osc_node_input(node, 0), 1);
    for (uint32_t i = 0; i < CONSTANTS; i++)
        if (!osc_floats_of(c, osc_node_input(node, 1 + i), &lists[i]) ||
            (int64_t)lists[i].count != channels)
            return false;
    if (node->output_count > 1 || osc_node_int(node, "training_mode", 0) ||
        !osc_affine_identity(c->arena, channels, out))
        return false;
    out->x = node->inputs[0];
    for (int64_t i = 0; i < channels; i++) {
        out->scales[i] =
            osc_float_at(&lists[SCALE], i) /
            sqrt(osc_float_at(&lists[VARIANCE], i) + osc_node_float(node, "epsilon", 1e-5));
        out->shifts[i] =
            osc_float_at(&lists[SHIFT], i) - osc_float_at(&lists[MEAN], i) * out->scales[i];
    }
    return true;
}

static bool read_arithmetic(osc_rewrite_context *c, const osc_node *node, osc_affine *out)
{
    bool is_first =
        osc_value_constant(c->model, osc_node_input(node, 0)) && osc_node_is(node, "Mul Add");
    uint32_t x = osc_node_input(node, is_first);
    const float *constants;
    if (!osc_floats_along(c, osc_node_input(node, !is_first), x, 1, &constants) ||
        !osc_affine_identity(c->arena, osc_fixed_dim_of(c, x, 1), out))
        return false;
    out->x = x;
    for (int64_t i = 0; i < out->channels; i++) {
        if (osc_node_is(node, "Mul Div"))
            out->scales[i] = osc_node_is(node, "Mul") ? constants[i] : 1.0 / constants[i];
        else
            out->shifts[i] = osc_node_is(node, "Add") ? constants[i] : -constants[i];
    }
    return true;
}

/* A factor far from 1 could take a weight out of the range of float32. */
#define LARGEST_CONSTANT 1e12

bool osc_affine_of(osc_rewrite_context *c, const osc_node *node, osc_affine *out)
{
    bool fits =
        osc_node_is(node, OSC_AFFINE_OPS) && osc_is_float32(c, osc_node_output(node, 0)) &&
        (osc_node_is(node, "BatchNormalization") ? read_batch_norm : read_arithmetic)(c, node, out);
    for (int64_t i = 0; fits && i < out->channels; i++)
        fits = fabs(out->scales[i]) < LARGEST_CONSTANT && fabs(out->shifts[i]) < LARGEST_CONSTANT;
    return fits;
}

bool osc_affine_join(const osc_affine *first, const osc_affine *second, double largest_shift,
                     const osc_affine *out)
{
    for (int64_t i = 0; i < out->channels; i++) {
        double scale = fabs(first->scales[i] * second->scales[i]);
        if (scale > LARGEST_CONSTANT || (scale > 0 && scale < 1 / LARGEST_CONSTANT) ||
            fabs(first->shifts[i] * second->scales[i] + second->shifts[i]) > largest_shift)
            return false;
    }
    for (int64_t i = 0; i < out->channels; i++) {
        out->shifts[i] = first->shifts[i] * second->scales[i] + second->shifts[i];
        out->scales[i] = first->scales[i] * second->scales[i];
    }
    return true;
}
