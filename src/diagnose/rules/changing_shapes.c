/* Runs that keep bringing new input shapes. */
#include "diagnose/rules/context.h"

enum { LEAST_SHAPES = 5, LEAST_PAIRS = 3 };

static void check(osc_diagnosis *c)
{
    const osc_timeline *t = c->timeline;
    size_t shapes = 0, runs = 0;
    osc_ints percents = {0};
    for (size_t p = 0; p < t->phases.len; p++) {
        const osc_phase *phase = &t->phases.at[p];
        if (phase->grows || phase->failed || !osc_phase_is_of(phase, c->label))
            continue;
        shapes += phase->variants;
        runs += phase->runs;
        if (!t->runs.at[phase->example].warmup && phase->variants == 1 &&
            phase->selected_runs > 2 && phase->median_ns > 0)
            OSC_PUSH(c->arena, percents,
                     (int64_t)(100 * (double)t->runs.at[phase->example].dur_ns / phase->median_ns));
    }
    if (c->live || shapes < LEAST_SHAPES)
        return;
    osc_finding_draft draft = {
        .inherent = true,
        .message = osc_say(
            c,
            "%zu runs bring %zu different shapes, and each new one is planned afresh: dear with "
            "cuDNN, TensorRT or WebGPU, and mild on a CPU. %s",
            runs, shapes,
            percents.len >= LEAST_PAIRS
                ? osc_say(
                      c, "Here the first run of a shape took %.0f%% of the time of its later ones.",
                      osc_median(percents.at, percents.len))
                : "Too few shapes repeat to measure it here."),
        .remedy = osc_manual_remedy("pad-inputs"),
        .fix = "If first runs are slow, pad the inputs to a few fixed sizes:\n"
               "tokenizer(text, padding=True, pad_to_multiple_of=32)",
    };
    osc_raise(c, &draft);
}

const osc_rule osc_rule_changing_shapes = {
    .id = "changing-shapes",
    .summary = "The input shapes keep changing.",
    .evidence =
        "A trace has five or more distinct sets of shapes, not counting the steps of a decode.",
    .stake = "None is claimed. Where shapes repeat, the message compares their first runs with "
             "later ones. It is always info.",
    .advice = "Pad inputs to a few fixed sizes, and warm each one up.",
    .each_model = true,
    .check = check,
};
