/* A loop whose body is too small to pay for running it. */
#include "diagnose/rules/context.h"

enum { LEAST_ITERATIONS = 8 };
/* Dispatching a node costs about as much as moving this many bytes, or doing this many FLOPs. */
#define SMALL_BYTES 8192.0
#define SMALL_FLOPS 32768.0

static void check(osc_diagnosis *c)
{
    osc_suspects all = {0};
    osc_texts loops = {0};
    const osc_step *busiest = NULL;
    double most_iterations = 0;
    double *iterations = OSC_NEW(c->arena, double, c->steps->count);
    OSC_EACH_STEP (c->steps, step) {
        if (!iterations || !osc_step_is(step->parent, "Loop Scan SequenceMap"))
            continue;
        double *each = &iterations[step->parent - c->steps->steps];
        *each = fmax(*each, step->cost.calls);
    }
    OSC_EACH_STEP (c->steps, step) {
        const osc_step *loop = step;
        while (iterations && loop && iterations[loop - c->steps->steps] < LEAST_ITERATIONS)
            loop = loop->parent;
        if (!iterations || !loop)
            continue;
        bool small = step->cost.bytes < SMALL_BYTES * step->cost.calls &&
                     step->cost.flops < SMALL_FLOPS * step->cost.calls;
        if (small)
            osc_suspect(c, &all, step, 1);
        if (step == loop)
            osc_name_once(c, &loops, step->op);
        if (iterations[loop - c->steps->steps] > most_iterations)
            most_iterations = iterations[(busiest = loop) - c->steps->steps];
    }
    if (busiest && osc_matters(c, &all)) {
        osc_finding_draft draft = {
            .suspects = &all,
            .ops = loops,
            .message = osc_say(c,
                               "The %s %s turns %s times a run. With its body's smallest nodes "
                               "that makes %s calls that cost more to dispatch than to compute.",
                               busiest->op, busiest->name, osc_show_count(most_iterations).text,
                               osc_show_count(all.calls).text),
            .remedy = osc_manual_remedy("vectorize-loop"),
            .fix = "Apply the body to the whole tensor at once, in place of a Python loop over its "
                   "rows; for a recurrence, export an LSTM or GRU operator.",
        };
        osc_prefer_rewrite(c, "vectorize-loop", "Apply the body to the whole tensor at once",
                           &draft);
        osc_raise(c, &draft);
    }
}

const osc_rule osc_rule_loop_overhead = {
    .id = "loop-overhead",
    .summary = "A Loop or Scan runs tiny nodes many times.",
    .evidence = "A loop makes at least 8 iterations in a run. A node in it is tiny if one call "
                "moves under 8 kB and does under 32,768 FLOPs.",
    .stake = "The loop's own time and that of its tiny nodes, less the profiler's cost.",
    .advice = "Apply the body to the whole tensor at once. `ortscope optimize` does that for a "
              "loop over rows whose iterations do not depend on each other.",
    .each_phase = true,
    .check = check,
};
