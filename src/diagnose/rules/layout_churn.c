/* Time spent changing memory layouts. */
#include "diagnose/rules/context.h"

#define SPATIAL_GLUE "Cast QuantizeLinear DequantizeLinear ReorderInput ReorderOutput"

static bool is_spatial(const osc_step *step)
{
    return step && (step->kind == OSC_OP_CONV || osc_mentions(step->op, "Pool Resize BatchNorm"));
}

/* Moves the channels from second to last, or back. A trace has no attributes, so shapes must do. */
static bool moves_channels(const osc_step *step)
{
    const osc_shape *in = osc_step_input(step, 0), *out = osc_step_output(step, 0);
    if (!osc_same(step->op, "Transpose") || in->rank < 3 || in->rank != out->rank)
        return false;
    size_t middle = (in->rank - 2) * sizeof *in->dims;
    return (in->dims[1] == out->dims[in->rank - 1] &&
            memcmp(in->dims + 2, out->dims + 1, middle) == 0) ||
           (out->dims[1] == in->dims[in->rank - 1] &&
            memcmp(out->dims + 2, in->dims + 1, middle) == 0);
}

static void check(osc_diagnosis *c)
{
    osc_suspects churn = {0};
    OSC_EACH_STEP (c->steps, step)
        if (osc_starts(step->op, "Reorder") ||
            (moves_channels(step) && (is_spatial(osc_step_before(step, 0, SPATIAL_GLUE)) ||
                                      is_spatial(osc_step_after(step, SPATIAL_GLUE)))))
            osc_suspect(c, &churn, step, 1);
    if (!osc_matters(c, &churn))
        return;
    osc_texts causes = {0};
    for (size_t i = 0; i < churn.steps.len; i++) {
        const osc_step *next = osc_step_after(churn.steps.at[i], "Transpose " SPATIAL_GLUE);
        if (next && !is_spatial(next) && next < churn.steps.at[churn.steps.len - 1])
            osc_name_once(c, &causes, next->op);
    }
    /* Entering the fast layout once and leaving it once is its price. */
    bool at_ends_only = churn.steps.len <= 2;
    if (at_ends_only && (churn.has_launches || churn.ns < 0.05 * c->steps->run_ns))
        return;
    osc_finding_draft draft = {
        .suspects = &churn,
        .inherent = at_ends_only,
        .message = osc_say(
            c, "The time in %s (%s) only changes the layout of tensors%s.", osc_say_ops(c, &churn),
            osc_show_many(churn.steps.len, "node").text,
            causes.len ? osc_say(c, ", for %s between the convolutions", osc_say_list(c, &causes))
                       : ""),
        .remedy = osc_manual_remedy("replace-operators"),
        .fix = osc_say(
            c,
            "Replace the operators between the convolutions with ones that keep the layout. "
            "Turning ONNX Runtime's own layout off usually loses more than it saves, so measure "
            "that first:\n"
            "ortscope compare %s --vary opt-level=all,extended%s",
            osc_say_operand(c), osc_say_conditions(c, "--opt-level")),
    };
    if (!at_ends_only)
        osc_prefer_rewrite(c, "fused-conv",
                           "Keep the convolutions and the nodes between them in one layout",
                           &draft);
    osc_raise(c, &draft);
}

const osc_rule osc_rule_layout_churn = {
    .id = "layout-churn",
    .summary = "Tensors are converted from one memory layout to another and back.",
    .evidence = "There are ReorderInput and ReorderOutput nodes, or Transposes that move the "
                "channel axis before or after a convolution or a pool. One conversion at each end "
                "of the model is only info.",
    .stake = "The time of those nodes.",
    .advice = "Remove the operators that break a chain of convolutions, export channels-first, or "
              "measure without the layout optimization.",
    .each_phase = true,
    .check = check,
};
