/* Races one draft against another. */
#include "workflows/optimize/pipeline.h"

#include "os/machine.h"
#include "runtime/our_ops.h"

osc_variant osc_draft_variant(const osc_optimizer *o, const osc_draft *draft, const char *label)
{
    return (osc_variant){
        .label = label,
        .runtime = o->client.runtime,
        .setup = draft->setup,
        .feeds = osc_draft_feeds(o, draft->applied, &o->sampler.timed.feeds, &o->workspace->arena),
        .generation = o->sampler.generation,
        .peak_bytes = o->sampler.peak_bytes,
        .loads_alongside = osc_setup_is_on_cpu(&draft->setup)};
}

static osc_variant whole_variant(const osc_pipeline *p, const osc_pipeline_draft *draft,
                                 const char *label)
{
    osc_variant variant = p->timed;
    variant.label = label;
    variant.setup = osc_pipeline_draft_setup(p, draft);
    variant.feeds = osc_draft_feeds(p->parts, draft->applied, &variant.feeds, &p->workspace->arena);
    variant.loads_alongside = osc_setup_is_on_cpu(&variant.setup);
    return variant;
}

osc_status osc_drafts_race(osc_pipeline *p, const osc_pipeline_draft *before,
                           const osc_pipeline_draft *after, osc_variant variants[2], osc_error *err)
{
    osc_tell_stage(p->workspace, "race: %s against %s",
                   osc_rewrite_set_text(&p->workspace->arena, after->applied & ~before->applied),
                   before->applied ? "the best model so far" : "the original");
    variants[0] = whole_variant(p, before, "original");
    variants[1] = whole_variant(p, after, "optimized");
    osc_race_rules rules = {.schedule = p->request->run.schedule,
                            .goal = p->request->goal,
                            .margin = p->request->margin,
                            .extends_if_promising = true};
    if (rules.goal == OSC_GOAL_THROUGHPUT && !rules.schedule.concurrency && !p->timed.generation)
        rules.schedule.concurrency = osc_most_callers(&variants[0].setup, osc_usable_cores());
    osc_variants both = {.at = (osc_variant *[]){&variants[0], &variants[1]}, .len = 2};
    return osc_race(p->workspace, both, &rules, &p->result->other_cores, err);
}

osc_attempt_outcome osc_race_outcome(const osc_pipeline *p, const osc_variant *variant)
{
    if (variant->failure)
        return OSC_ATTEMPT_FAILS_WHEN_TIMED;
    bool helps = false, hurts = false, is_same = true;
    OSC_EACH_DECIDING_METRIC (m, p) {
        helps |= variant->results[m].verdict == OSC_FASTER;
        hurts |= variant->results[m].verdict == OSC_SLOWER;
        is_same &= variant->results[m].verdict == OSC_SAME;
    }
    if (osc_goal_is_a_cost(p->request->goal)) {
        osc_verdict verdict = osc_variant_cost(variant, p->request->goal).verdict;
        /* Memory may be bought with time. A sooner start is soon lost in slower runs. */
        if (verdict == OSC_FASTER && hurts && p->request->goal == OSC_GOAL_LOAD)
            return OSC_ATTEMPT_SLOWS_RUNS;
        helps = verdict == OSC_FASTER;
        hurts = verdict == OSC_SLOWER;
        is_same = verdict == OSC_SAME;
    }
    if (hurts)
        return helps ? OSC_ATTEMPT_HELPS_AND_HURTS : OSC_ATTEMPT_IS_SLOWER;
    return helps     ? OSC_ATTEMPT_IS_FASTER
           : is_same ? OSC_ATTEMPT_MAKES_NO_DIFFERENCE
                     : OSC_ATTEMPT_HAS_NO_CLEAR_GAIN;
}
