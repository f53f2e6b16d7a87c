/* A large operator of which we cannot say whether it is slow, so that silence means health. */
#include "diagnose/rules/context.h"

#include "diagnose/groups.h"

#define LEAST_SHARE 0.10

static bool is_unjudged(const osc_diagnosis *c, const osc_step *step)
{
    return step->on_cpu &&
           (step->kind == OSC_OP_UNKNOWN ||
            (osc_step_gathers_elements(step) && !osc_step_is_bookkeeping(step))) &&
           *step->op && !osc_starts(step->op, "DeformableAttention") &&
           !osc_is_partition(c->timeline, step->place);
}

static void check(osc_diagnosis *c)
{
    osc_intern ops = {.arena = c->arena};
    double *op_ns = OSC_NEW(c->arena, double, c->steps->count);
    OSC_EACH_STEP (c->steps, step) {
        uint32_t id = is_unjudged(c, step) ? osc_intern_add(&ops, osc_str_of(step->op)) : OSC_NONE;
        if (op_ns && id != OSC_NONE)
            op_ns[id] += step->ns;
    }
    osc_suspects large = {0};
    OSC_EACH_STEP (c->steps, step) {
        uint32_t id = osc_intern_find(&ops, osc_str_of(step->op));
        if (op_ns && id != OSC_NONE && is_unjudged(c, step) &&
            op_ns[id] >= LEAST_SHARE * c->steps->run_ns)
            osc_suspect(c, &large, step, 1);
    }
    if (!osc_matters(c, &large))
        return;
    osc_finding_draft draft = {
        .suspects = &large,
        .unmeasured = true,
        .inherent = true,
        .message = osc_say(c,
                           "%s of the run is in %s. Its work does not follow from its shapes, so "
                           "ortscope cannot tell whether that is slow.",
                           osc_show_share(fmin(large.ns / c->steps->run_ns, 1)).text,
                           osc_say_ops(c, &large)),
        .remedy = osc_manual_remedy("measure-operator"),
        .fix = "Time the same work in the framework that the model came from. If that is much "
               "faster, spell it with other "
               "operators, or do it outside the model.",
    };
    osc_raise(c, &draft);
}

const osc_rule osc_rule_unjudged_operator = {
    .id = "unjudged-operator",
    .summary = "A large part of the run is in an operator that ortscope cannot judge.",
    .evidence =
        "The CPU nodes of one operator take 10% of the run, ortscope does not know how much work "
        "that operator does, and no other rule has explained them. The finding is only info.",
    .stake = "None is claimed.",
    .advice = "Time the same work in the framework that the model came from. If that is much "
              "faster, express the work with other operators, or do it outside the model.",
    .each_phase = true,
    .check = check,
};
