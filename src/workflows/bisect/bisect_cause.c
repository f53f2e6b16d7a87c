/* Looks for the cause by experiment. A round of suspects is screened at once. One that seems to
 * matter is then set on both builds in a fresh race: it is a workaround if it brings the bad build
 * back, and the cause only if the builds no longer differ with it. */
#include "workflows/bisect/stages.h"

#include "experiment/settings.h"

static osc_status prepare(osc_bisect_result *b, const osc_build *build, const char *setting,
                          osc_candidate **out, osc_error *err)
{
    osc_run_request run = build->candidate->run;
    OSC_TRY(osc_setting_apply(&b->workspace->arena, setting, &run, err));
    return osc_bisect_prepare(
        b, &run, osc_arena_printf(&b->workspace->arena, "%s with %s", build->name, setting),
        b->origin, out, err);
}

static osc_interval ratio_of(const osc_candidate *candidate)
{
    return candidate->row.variant.failure ? OSC_NO_INTERVAL : candidate->row.variant.results->ratio;
}

static osc_status screen(osc_bisect_result *b, size_t first, bool on_good, osc_error *err)
{
    const osc_build *build = on_good ? b->good : b->bad;
    osc_experiment *end = b->experiments.at + b->experiments.len;
    osc_candidates list = {0};
    OSC_PUSH(&b->workspace->arena, list, build->candidate);
    for (osc_experiment *e = b->experiments.at + first; e < end; e++) {
        if (e->on_good != on_good)
            continue;
        OSC_TRY(prepare(b, build, e->setting, &e->candidate, err));
        OSC_PUSH(&b->workspace->arena, list, e->candidate);
    }
    OSC_TRY(osc_arena_status(&b->workspace->arena, err));
    if (list.len < 2)
        return OSC_OK;
    double threshold = osc_bisect_midpoint(b);
    OSC_TRY(osc_bisect_race(b, list.at, list.len, on_good ? threshold : 1 / threshold, true, err));
    for (osc_experiment *e = b->experiments.at + first; e < end; e++) {
        if (e->on_good != on_good)
            continue;
        e->ratio = ratio_of(e->candidate);
        e->outcome =
            e->candidate->row.variant.failure ? OSC_EXPERIMENT_FAILED : OSC_EXPERIMENT_NO_EFFECT;
    }
    return OSC_OK;
}

/* Of the loss, in logarithms: how much the setting seems to account for. */
static double share_of_loss(const osc_bisect_result *b, const osc_experiment *e)
{
    return (e->on_good ? 1 : -1) * log(e->ratio.value) / (2 * log(osc_bisect_midpoint(b)));
}

static osc_status confirm(osc_bisect_result *b, osc_experiment *e, osc_error *err)
{
    osc_candidate *counterpart;
    OSC_TRY(prepare(b, e->on_good ? b->bad : b->good, e->setting, &counterpart, err));
    osc_candidate *good = e->on_good ? e->candidate : counterpart,
                  *bad = e->on_good ? counterpart : e->candidate;
    double threshold = osc_bisect_midpoint(b),
           little = pow(threshold * threshold, 1 - OSC_MOST_OF_A_LOSS);
    OSC_TRY(osc_bisect_race(b, (osc_candidate *[]){b->good->candidate, good, bad}, 3, threshold,
                            false, err));
    osc_interval with_good = ratio_of(good), with_bad = ratio_of(bad);
    /* A good build that refuses the setting predates it. */
    double gap = with_bad.value / (isnan(with_good.value) ? 1 : with_good.value);
    bool works = e->on_good ? with_good.low > threshold
                            : with_bad.value < little && with_bad.high < threshold;
    bool is_cause = works && gap < little && (!e->on_good || gap > 1 / little);
    bool cures = works && !e->on_good;
    bool matches = bad->row.agreement.verdict == OSC_OUTPUTS_MATCH;
    e->outcome = is_cause  ? OSC_EXPERIMENT_CAUSE
                 : !cures  ? OSC_EXPERIMENT_UNCONFIRMED
                 : matches ? OSC_EXPERIMENT_WORKAROUND
                           : OSC_EXPERIMENT_OTHER_OUTPUTS;
    if (is_cause && !b->cause)
        b->cause = e->reason;
    if (cures && matches && (is_cause || !b->workaround_setting)) {
        b->workaround_setting = e->setting;
        b->workaround = &bad->run.setup;
        b->workaround_ratio = with_bad;
    }
    if (cures && !matches)
        OSC_PUSH(&b->workspace->arena, b->notes,
                 osc_arena_printf(&b->workspace->arena,
                                  "%s undoes the loss, but is no workaround: %s.", e->setting,
                                  bad->row.agreement.difference
                                      ? bad->row.agreement.difference
                                      : "the outputs could not be compared"));
    return OSC_OK;
}

static osc_experiment *most_promising(const osc_bisect_result *b)
{
    osc_experiment *best = NULL;
    for (size_t i = 0; i < b->experiments.len; i++) {
        osc_experiment *e = &b->experiments.at[i];
        if (e->outcome == OSC_EXPERIMENT_NO_EFFECT &&
            share_of_loss(b, e) > (best ? share_of_loss(b, best) : 0.5))
            best = e;
    }
    return best;
}

osc_status osc_bisect_find_cause(osc_bisect_result *b, osc_error *err)
{
    enum { MOST_CONFIRMED = 3 }; /* in one round */
    osc_experiment_round *const rounds[] = {osc_suspect_changed_defaults,
                                            osc_suspect_other_defaults, osc_suspect_optimizers};
    for (size_t i = 0; i < OSC_COUNT_OF(rounds) && !b->cause; i++) {
        size_t first = b->experiments.len;
        OSC_TRY(rounds[i](b, err));
        if (b->experiments.len == first)
            continue;
        OSC_TRY(screen(b, first, false, err));
        OSC_TRY(screen(b, first, true, err));
        for (int n = 0; most_promising(b); n++) {
            osc_experiment *e = most_promising(b);
            e->outcome = OSC_EXPERIMENT_UNCONFIRMED;
            if (n < MOST_CONFIRMED && !(b->cause && b->workaround))
                OSC_TRY(confirm(b, e, err));
        }
    }
    return OSC_OK;
}
