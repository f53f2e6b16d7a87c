/* Runs that keep bringing new input shapes. */
#include "diagnose/rules/context.h"

#include "base/provider.h"
#include "diagnose/shape_profile.h"

enum { LEAST_SHAPES = 5, LEAST_PAIRS = 3 };

#define SHAPE_PROFILE "ep-option.trt_profile_opt_shapes"

static bool runs_on_tensorrt(const osc_diagnosis *c)
{
    OSC_EACH_STEP (c->steps, step)
        if (osc_same_provider(step->provider, "TensorRT"))
            return true;
    return false;
}

static void check_live(osc_diagnosis *c)
{
    osc_texts options =
        osc_shape_profile_options(c->arena, c->live->feeds, c->live->mix, &c->live->ep_options);
    if (!options.len || !osc_same_provider(c->live->provider, "TensorRT") ||
        !OSC_PUSH(c->arena, options, NULL))
        return;
    osc_finding_draft draft = {
        .inherent = true,
        .message = "The requests differ in shape. TensorRT builds its engine again, inside a run, "
                   "for each shape outside the range that it has seen.",
        .remedy = osc_setting_remedy(SHAPE_PROFILE),
        .fix = osc_say(c,
                       "Give it the range beforehand. This one covers the timed requests; widen it "
                       "to all that you serve:\n%s",
                       osc_say_session(c, "Tensorrt", options.at)),
    };
    osc_raise(c, &draft);
}

static void check_trace(osc_diagnosis *c)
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
    if (shapes < LEAST_SHAPES)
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
    if (runs_on_tensorrt(c)) {
        draft.remedy = osc_setting_remedy(SHAPE_PROFILE);
        draft.fix = osc_say(c,
                            "Give TensorRT the range of shapes beforehand, so that it builds one "
                            "engine. This prints the options for your requests:\n"
                            "ortscope profile %s --ep tensorrt --data PATH --by finding",
                            osc_say_operand(c));
    }
    osc_raise(c, &draft);
}

static void check(osc_diagnosis *c)
{
    if (c->live)
        check_live(c);
    else
        check_trace(c);
}

const osc_rule osc_rule_changing_shapes = {
    .id = "changing-shapes",
    .summary = "The input shapes keep changing.",
    .evidence =
        "A trace has five or more different sets of shapes, not counting decode steps. Or, in a "
        "live run on TensorRT, the requests differ in shape and TensorRT was not told their range.",
    .stake = "None is claimed, and the finding is always info. Where a shape repeats, the message "
             "compares its first run with its later ones.",
    .advice = "Pad inputs to a few fixed sizes, and warm each one up. Give TensorRT their range "
              "with trt_profile_min_shapes, trt_profile_opt_shapes and trt_profile_max_shapes.",
    .each_model = true,
    .check = check,
};
