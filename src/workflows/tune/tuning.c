/* Makes, races and ranks the candidates of a search. */
#include "workflows/tune/tuning.h"

#include "experiment/settings.h"
#include "os/clock.h"

/* A screening race is too short for a verdict on runs that are slower by less than this. */
#define CLEARLY_SLOWER 1.1

/* Slower runs have to buy at least this share of the peak. */
#define WORTHWHILE_SAVING 0.2

/* Five rounds then have five runs beyond the 95th percentile. */
enum { ROUND_RUNS_FOR_P95 = 20 };

int64_t osc_tuning_left_ns(const osc_tuning *t, double share)
{
    return t->start_ns + (int64_t)(share * (double)t->budget_ns) - osc_now_ns();
}

osc_status osc_tuning_add(osc_tuning *t, const osc_candidate *from, const osc_texts *settings,
                          const char *label, osc_candidate **out, osc_error *err)
{
    osc_run_request run = from->run;
    for (size_t i = 0; i < settings->len; i++)
        OSC_TRY(osc_setting_apply(&t->workspace->arena, settings->at[i], &run, err));
    OSC_TRY(osc_candidates_add(t->workspace, &t->result->candidates, &run, label, out, err));
    (*out)->generation = from->generation;
    (*out)->shares_inputs = true;
    (*out)->batch_items = from->batch_items;
    (*out)->row.variant.serving = from->row.variant.serving;
    return OSC_OK;
}

osc_status osc_tuning_prepare(osc_tuning *t, osc_candidate *candidate, osc_error *err)
{
    osc_status status =
        osc_candidate_prepare(t->workspace, candidate, t->start, &t->result->notes, err);
    return osc_candidate_record_failure(candidate, status, err);
}

static osc_status judge_quality(osc_tuning *t, osc_candidate *candidate, osc_error *err)
{
    osc_arena *arena = &t->workspace->arena;
    osc_measuring measuring = {.keeps_reference = true};
    for (size_t i = 0; i < osc_meter_request_count(t->meter); i++)
        OSC_PUSH(&candidate->arena, measuring.requests, (uint32_t)i);
    osc_quality *quality = OSC_NEW(arena, osc_quality, 1);
    if (!quality || candidate->arena.failed)
        return OSC_FAIL_MEMORY(err);
    osc_subject *subject;
    OSC_TRY(osc_subject_open(t->meter, candidate->row.variant.runtime, &candidate->run.setup,
                             &subject, err));
    osc_status status = osc_subject_measure(subject, &measuring, arena, quality, err);
    osc_subject_close(subject);
    OSC_TRY(status);
    const char *miss = osc_quality_miss(arena, quality);
    candidate->row.meets_quality = !miss;
    if (miss) {
        candidate->row.agreement.verdict = OSC_OUTPUTS_DIFFER;
        candidate->row.agreement.difference = miss;
    }
    OSC_PUSH(arena, t->judged, (osc_judged_candidate){candidate, quality});
    return osc_arena_status(arena, err);
}

osc_status osc_tuning_prepare_settings(osc_tuning *t, osc_candidate *candidate, osc_error *err)
{
    OSC_TRY(osc_tuning_prepare(t, candidate, err));
    bool may_lose = candidate->row.agreement.verdict == OSC_OUTPUTS_DIFFER ||
                    osc_lowers_precision(&candidate->run.setup, &t->start->run.setup);
    if (!t->meter || candidate->row.variant.failure || !may_lose)
        return OSC_OK;
    return osc_candidate_record_failure(candidate, judge_quality(t, candidate, err), err);
}

bool osc_tuning_changes_outputs(const osc_candidate *candidate)
{
    return candidate->row.agreement.verdict == OSC_OUTPUTS_DIFFER && !candidate->row.meets_quality;
}

osc_status osc_tuning_race(osc_tuning *t, osc_candidates list, osc_tuning_race_plan plan,
                           osc_error *err)
{
    osc_race_rules rules = {.schedule = t->request.run.schedule,
                            .goal = t->request.goal,
                            .margin = t->request.margin,
                            .threshold = plan.screening ? 1 - t->request.margin : 0,
                            .threshold_only = plan.screening,
                            .screening = plan.screening,
                            .ranks = plan.ranks,
                            .least_rounds = plan.least_rounds};
    rules.schedule.time_ns =
        OSC_MAX(osc_tuning_left_ns(t, plan.until), t->budget_ns / (plan.is_one_of_many ? 40 : 10));
    if (t->is_on_gpu && plan.screening && !plan.ranks)
        rules.most_rounds = OSC_MAX(plan.least_rounds, OSC_LEAST_ROUNDS);
    double other_cores = NAN;
    if (t->request.limits.p95_ns && !plan.screening)
        rules.least_round_runs = ROUND_RUNS_FOR_P95;
    osc_status status = osc_candidates_race(t->workspace, list, &rules, &other_cores, err);
    t->other_cores = fmax(t->other_cores, other_cores);
    if (osc_is_fatal(status) || list.at[0] == t->start || !list.at[0]->row.variant.failure)
        return status;
    osc_tuning_record(t, t->start, list.at[0]);
    t->has_lost_best = true;
    t->kept.len = 0;
    if (t->base.candidate->row.variant.failure)
        t->base = (osc_choice){.candidate = t->start};
    t->best = t->base.candidate;
    return OSC_OK;
}

double osc_tuning_ratio(const osc_tuning *t, const osc_candidate *candidate)
{
    return osc_tuning_changes_outputs(candidate)
               ? NAN
               : osc_variant_cost(&candidate->row.variant, t->request.goal).ratio.value;
}

double osc_tuning_excess(const osc_tuning *t, const osc_candidate *candidate)
{
    const osc_costs *costs = &candidate->row.variant.costs;
    const osc_tune_limits *limits = &t->request.limits;
    return fmax(limits->p95_ns ? costs->p95_ns / (double)limits->p95_ns : 0,
                limits->peak_bytes ? costs->eventual_bytes / (double)limits->peak_bytes : 0);
}

bool osc_tuning_is_too_slow(const osc_tuning *t, const osc_candidate *a, const osc_candidate *b)
{
    if (!osc_goal_is_a_cost(t->request.goal) || t->request.limits.p95_ns)
        return false;
    const osc_race_result *own = a->row.variant.results, *other = b->row.variant.results;
    bool is_slower = own->ratio.value > CLEARLY_SLOWER * other->ratio.value ||
                     (own->verdict == OSC_SLOWER && other->verdict == OSC_BASELINE);
    bool is_worth_it = t->request.goal == OSC_GOAL_MEMORY &&
                       osc_tuning_ratio(t, a) <= (1 - WORTHWHILE_SAVING) * osc_tuning_ratio(t, b);
    return is_slower && !is_worth_it;
}

bool osc_tuning_beats(const osc_tuning *t, const osc_candidate *a, const osc_candidate *b,
                      double margin)
{
    double ratio = osc_tuning_ratio(t, a), other_ratio = osc_tuning_ratio(t, b);
    if (isnan(ratio) || isnan(other_ratio))
        return !isnan(ratio);
    double excess = osc_tuning_excess(t, a), other_excess = osc_tuning_excess(t, b);
    if (excess > 1 || other_excess > 1)
        return excess <= 1 || excess < (1 - margin) * other_excess;
    return ratio < (1 - margin) * other_ratio && !osc_tuning_is_too_slow(t, a, b);
}

void osc_tuning_record(osc_tuning *t, const osc_candidate *against, const osc_candidate *candidate)
{
    const osc_variant *variant = &candidate->row.variant;
    bool counts = !isnan(osc_tuning_ratio(t, candidate));
    osc_tune_trial trial = {.variant = *variant,
                            .against = against->row.variant.label,
                            .outputs = candidate->row.agreement.verdict,
                            .meets_quality = candidate->row.meets_quality,
                            .is_within_limits = counts && osc_tuning_excess(t, candidate) <= 1,
                            .is_too_slow = counts && osc_tuning_is_too_slow(t, candidate, against)};
    for (size_t i = 0; i < t->result->trials.len; i++) {
        if (t->result->trials.at[i].variant.label == variant->label) {
            t->result->trials.at[i] = trial;
            return;
        }
    }
    OSC_PUSH(&t->workspace->arena, t->result->trials, trial);
}
