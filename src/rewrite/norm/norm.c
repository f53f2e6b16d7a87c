/* The spellings of PyTorch, of TensorFlow, and of code that was written by hand. */
#include "rewrite/norm/norm.h"

#include "rewrite/match/emit.h"
#include "rewrite/match/pattern.h"
#include "rewrite/match/query.h"
#include "rewrite/weights/floats.h"

#include <math.h>

/* The axes of a mean that keeps them, or 0. */
static uint32_t axes_of_mean(const osc_rewrite_context *c, uint32_t mean)
{
    const osc_node *node = osc_value_producer(c->model, mean);
    if (osc_node_is(node, "GlobalAveragePool"))
        return osc_rank_of(c, mean) > 2 ? (1U << osc_rank_of(c, mean)) - 4 : 0;
    return osc_node_int(node, "keepdims", 1) ? osc_reduced_axes(c, node) : 0;
}

/* Whether `root` is sqrt(mean(x^2) + epsilon). */
static bool match_root_mean_square(osc_rewrite_context *c, uint32_t root, osc_norm *norm)
{
    osc_match outer, square;
    if (!osc_matches(c, root,
                     "Sqrt(Add(variance=ReduceMean|GlobalAveragePool(square, ...), #epsilon))",
                     &outer))
        return false;
    uint32_t squared = osc_captured(&outer, "square");
    norm->is_fused_by_ort = osc_matches(c, squared, "Pow(x, 2)", &square);
    if (!norm->is_fused_by_ort && !osc_matches(c, squared, "Mul(x, x)", &square))
        return false;
    norm->x = osc_captured(&square, "x");
    norm->axes = axes_of_mean(c, osc_captured(&outer, "variance"));
    norm->epsilon = osc_scalar(c, osc_captured(&outer, "epsilon"));
    return norm->axes && norm->epsilon > 0 && isfinite(norm->epsilon) &&
           osc_is_float32(c, norm->x) && osc_rank_of(c, root) == osc_rank_of(c, norm->x);
}

/* Whether `root` is sqrt(variance + epsilon). `centered` gets x - mean. */
static bool match_deviation(osc_rewrite_context *c, uint32_t root, osc_norm *norm,
                            uint32_t *centered)
{
    osc_match inner;
    if (!match_root_mean_square(c, root, norm) ||
        !osc_matches(c, norm->x, "Sub(x, mean=ReduceMean|GlobalAveragePool(x, ...))", &inner))
        return false;
    *centered = norm->x;
    norm->x = osc_captured(&inner, "x");
    return norm->axes == axes_of_mean(c, osc_captured(&inner, "mean")) &&
           osc_rank_of(c, root) == osc_rank_of(c, norm->x);
}

/* What a value is the reciprocal of, or OSC_NONE. */
static uint32_t inverse_of(osc_rewrite_context *c, uint32_t value)
{
    osc_match m;
    bool matches =
        osc_matches(c, value, "Reciprocal(x)", &m) || osc_matches(c, value, "Div(1, x)", &m);
    return matches && osc_rank_of(c, value) == osc_rank_of(c, osc_captured(&m, "x"))
               ? osc_captured(&m, "x")
               : OSC_NONE;
}

bool osc_plain_norm_at(osc_rewrite_context *c, const osc_node *node, osc_norm *out)
{
    bool divides = osc_node_is(node, "Div");
    if ((!divides && !osc_node_is(node, "Mul")) || node->input_count != 2)
        return false;
    for (uint32_t i = 0; i < (divides ? 1U : 2U); i++) {
        uint32_t root = divides ? node->inputs[1] : inverse_of(c, node->inputs[!i]), centered;
        *out = (osc_norm){.out = node->outputs[0]};
        if (match_deviation(c, root, out, &centered) && centered == node->inputs[i]) {
            out->is_fused_by_ort &= divides;
            return true;
        }
    }
    return false;
}

static bool is_over_rows(const osc_rewrite_context *c, const osc_norm *norm)
{
    return osc_fixed_dim_of(c, norm->x, -1) > 0 &&
           norm->axes == 1U << (osc_rank_of(c, norm->x) - 1);
}

/* Takes in the next node if it applies a constant row with `op`. */
static bool take_row(const osc_rewrite_context *c, const char *op, osc_norm *norm,
                     const float **row)
{
    const osc_node *next = osc_only_consumer(c, norm->out);
    if (!osc_node_is(next, op) ||
        !osc_floats_along(c, osc_other_input(next, norm->out), norm->x, -1, row))
        return false;
    norm->out = next->outputs[0];
    return true;
}

/* TensorFlow writes x * f + (shift - mean * f), where f is the scale over the deviation. */
static bool match_distributed(osc_rewrite_context *c, const osc_node *node, osc_norm *out)
{
    osc_match m;
    if (!osc_matches(c, node->outputs[0],
                     "Add(Mul(x, factor), Sub(shift, Mul(mean=ReduceMean|GlobalAveragePool(x, "
                     "...), factor)))",
                     &m))
        return false;
    const osc_node *product = osc_made_by(c, osc_captured(&m, "factor"), "Mul");
    for (uint32_t i = 0; product && i < 2; i++) {
        uint32_t centered;
        *out = (osc_norm){.out = node->outputs[0]};
        if (match_deviation(c, inverse_of(c, osc_node_input(product, i)), out, &centered) &&
            out->x == osc_captured(&m, "x") &&
            out->axes == axes_of_mean(c, osc_captured(&m, "mean"))) {
            out->is_fused_by_ort = false;
            return is_over_rows(c, out) &&
                   osc_floats_along(c, osc_node_input(product, !i), out->x, -1, &out->scale) &&
                   osc_floats_along(c, osc_captured(&m, "shift"), out->x, -1, &out->shift);
        }
    }
    return false;
}

static bool match_operator(const osc_rewrite_context *c, const osc_node *node, osc_norm *out)
{
    uint32_t x = osc_node_input(node, 0), shift = osc_node_input(node, 2);
    int64_t axis = osc_axis_of(c, x, osc_node_int(node, "axis", -1));
    *out = (osc_norm){.x = x,
                      .out = node->outputs[0],
                      .axes = axis < 0 ? 0 : 1U << axis,
                      .epsilon = osc_node_float(node, "epsilon", 1e-5),
                      .is_fused_by_ort = true};
    for (uint32_t o = 1; o < node->output_count; o++) {
        const osc_value *statistic =
            node->outputs[o] == OSC_NONE ? NULL : &c->model->values.at[node->outputs[o]];
        if (statistic && (statistic->consumer_count || statistic->is_output))
            return false;
    }
    return osc_is_float32(c, x) && is_over_rows(c, out) && out->epsilon > 0 &&
           osc_floats_along(c, osc_node_input(node, 1), x, -1, &out->scale) &&
           (shift == OSC_NONE || osc_floats_along(c, shift, x, -1, &out->shift));
}

bool osc_layer_norm_at(osc_rewrite_context *c, const osc_node *node, osc_norm *out)
{
    if (osc_node_is(node, "LayerNormalization"))
        return match_operator(c, node, out);
    if (osc_node_is(node, "Add"))
        return match_distributed(c, node, out);
    if (!osc_plain_norm_at(c, node, out) || !is_over_rows(c, out))
        return false;
    out->is_fused_by_ort &= take_row(c, "Mul", out, &out->scale);
    out->is_fused_by_ort &= take_row(c, "Add", out, &out->shift);
    return true;
}

bool osc_rms_norm_at(osc_rewrite_context *c, const osc_node *node, osc_norm *out)
{
    bool divides = osc_node_is(node, "Div");
    if ((!divides && !osc_node_is(node, "Mul")) || node->input_count != 2)
        return false;
    for (uint32_t i = 0; i < (divides ? 1U : 2U); i++) {
        uint32_t root = divides ? node->inputs[1] : inverse_of(c, node->inputs[!i]);
        *out = (osc_norm){.out = node->outputs[0]};
        if (match_root_mean_square(c, root, out) && out->x == node->inputs[i] &&
            is_over_rows(c, out)) {
            /* ORT turns a product with 1 / root into a division, but knows no Reciprocal. */
            out->is_fused_by_ort &= divides || osc_made_by(c, node->inputs[!i], "Div");
            out->is_fused_by_ort &= take_row(c, "Mul", out, &out->scale);
            return true;
        }
    }
    return false;
}

bool osc_is_instance_norm(const osc_rewrite_context *c, const osc_norm *norm)
{
    return osc_rank_of(c, norm->x) > 2 && norm->axes == (1U << osc_rank_of(c, norm->x)) - 4;
}

uint32_t osc_emit_layer_norm(osc_rewrite_context *c, uint32_t x, uint32_t scale, uint32_t shift,
                             double epsilon)
{
    if (c->model->opset >= 17 || c->target.converts_to_fp16) {
        uint32_t y = OSC_EMIT(c, "LayerNormalization", x, scale, shift);
        osc_set_int(c, "axis", -1);
        osc_set_float(c, "epsilon", epsilon);
        return y;
    }
    uint32_t centered = OSC_EMIT(c, "Sub", x, osc_emit_on_axis(c, "ReduceMean", x, -1));
    uint32_t square = OSC_EMIT(c, "Pow", centered, osc_emit_float(c, 2));
    uint32_t variance = osc_emit_on_axis(c, "ReduceMean", square, -1);
    uint32_t root = OSC_EMIT(c, "Sqrt", OSC_EMIT(c, "Add", variance, osc_emit_float(c, epsilon)));
    return OSC_EMIT(c, "Add", OSC_EMIT(c, "Mul", OSC_EMIT(c, "Div", centered, root), scale), shift);
}
