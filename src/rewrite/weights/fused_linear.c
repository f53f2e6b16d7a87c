/* MatMul(x, W) + bias, and an activation  ->  Linear(x, panels of W, bias) */
#include "rewrite/weights/linear.h"

#include "rewrite/match/flow.h"

/* A smaller product gains less than a call of ours costs, and a narrower one wastes its panel. */
enum { LEAST_ELEMENTS = 1 << 14, LEAST_COLUMNS = 48 };

static void rewrite_model(osc_rewrite_context *c)
{
    osc_catalogue known = {.keys = {.arena = c->arena}};
    osc_activations activations;
    if (!osc_find_activations(c, &activations))
        return;
    OSC_EACH_ANCHOR (c, node) {
        osc_matrix matrix;
        osc_linear linear;
        uint32_t weight;
        /* A weight that is stored in 16 bits would double in size. */
        if (!osc_matrix_of_node(c, false, &matrix, &weight) || matrix.stored_type != OSC_FLOAT32 ||
            matrix.columns < LEAST_COLUMNS || matrix.rows * matrix.columns < LEAST_ELEMENTS ||
            !osc_find_linear(c, &activations, &linear) || !osc_may_round(c, linear.out))
            continue;
        osc_known_matrix *found = osc_catalogue_take(c, &known, &matrix, weight);
        if (found)
            osc_replace_linear(c, &linear, found);
    }
    osc_catalogue_note_unfolded(c, &known);
}

const osc_rewrite osc_rewrite_fused_linear = {
    .name = "fused-linear",
    .family = OSC_FAMILY_LINEAR_LAYERS,
    .summary =
        "Computes a product with a weight, its bias and its activation in one kernel of ours.",
    .least_opset = 11,
    .uses_kernels = true,
    .rewrite_model = rewrite_model,
};
