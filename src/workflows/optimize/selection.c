/* Decides which rewrites are kept. The exact ones are checked and raced as one bundle. Each that
 * needs allowing then has to improve on the best model so far, then comes float16 or quantization,
 * and last how the model is stored. */
#include "workflows/optimize/gains.h"
#include "workflows/optimize/halving.h"
#include "workflows/optimize/quantizing.h"

typedef struct {
    osc_pipeline *p;
    osc_attempt *attempts;
    osc_pipeline_draft *best;
    osc_rewrite_set chosen;         /* by the user, and not yet dropped */
    osc_rewrite_set profiled;       /* whose gains have been estimated */
    osc_rewrite_set second_chances; /* that were dropped, and go into the drafts with fewer bits */
    osc_rewrite_set waiting;        /* of a bundle that lost on a device, for races of their own */
    bool has_split_bundle;
    size_t races_won;
} selection;

static bool is_on_device(const selection *s)
{
    return osc_optimizer_target(s->p->parts).provider != OSC_FOR_CPU;
}

static bool changes_numbers(osc_rewrite_set rewrites)
{
    OSC_EACH_REWRITE (r, rewrites)
        if (osc_rewrite_changes_numbers(osc_rewrites[r]))
            return true;
    return false;
}

static void record_matching(osc_attempt *attempt, const osc_rewrite_result *matching)
{
    attempt->was_matched = true;
    attempt->matching = *matching;
}

static void conclude(selection *s, const osc_pipeline_draft *draft, osc_rewrite_set rewrites,
                     osc_attempt_outcome outcome, const char *detail)
{
    OSC_EACH_REWRITE (r, rewrites) {
        osc_attempt *attempt = &s->attempts[r];
        record_matching(attempt, &draft->bundle.rewrites[r]);
        attempt->outcome = outcome;
        attempt->detail = detail;
        attempt->max_abs_error = draft->check.agreement.max_abs_error;
    }
}

static void drop(selection *s, const osc_pipeline_draft *draft, osc_rewrite_set rewrites,
                 osc_attempt_outcome outcome, const char *detail)
{
    conclude(s, draft, rewrites, outcome, detail);
    s->chosen &= ~rewrites;
}

/* Records what a draft has found of the rewrites that are neither kept nor dropped. */
static void record_open(selection *s, const osc_pipeline_draft *draft, osc_rewrite_set allowed)
{
    OSC_EACH_REWRITE (r, s->chosen & ~s->best->applied) {
        const osc_rewrite_result *matching = &draft->bundle.rewrites[r];
        bool is_waiting =
            matching->outcome == OSC_REWRITE_APPLIED ||
            (matching->outcome == OSC_REWRITE_NEEDS_ALLOWING && osc_set_has(allowed, r));
        record_matching(&s->attempts[r], matching);
        s->attempts[r].outcome = is_waiting ? OSC_ATTEMPT_OUT_OF_TIME : OSC_ATTEMPT_NOT_APPLIED;
    }
}

/* Adds the rewrites of a draft that has failed to the best model one by one, and drops the first
 * with which the check fails. The conversion to float16 goes first, since others wait for it. */
static osc_status drop_culprit(selection *s, const osc_pipeline_draft *failed, osc_error *err)
{
    osc_rewrite_set suspects = failed->applied & ~s->best->applied, tried = 0;
    if (failed->check.failure == OSC_ATTEMPT_CANNOT_BE_CHECKED) {
        drop(s, failed, suspects, failed->check.failure, failed->check.detail);
        return OSC_OK;
    }
    for (uint32_t turn = 0; turn < OSC_REWRITE_COUNT; turn++) {
        uint32_t r = turn == 0 ? OSC_FP32_TO_FP16 : turn - (turn <= OSC_FP32_TO_FP16);
        if (!osc_set_has(suspects, r))
            continue;
        tried |= osc_set_of(r);
        osc_pipeline_draft draft = {.chosen = s->best->applied | tried, .allowed = failed->allowed};
        const osc_pipeline_draft *checked = tried == suspects ? failed : &draft;
        if (checked == &draft) {
            osc_status status = osc_pipeline_draft_make(s->p, &draft, OSC_ALL_REWRITES, err);
            if (status == OSC_OK)
                status = osc_pipeline_draft_check(s->p, &draft, err);
            osc_pipeline_draft_discard(s->p, &draft);
            OSC_TRY(status);
        }
        if (!checked->check.has_passed) {
            drop(s, checked, osc_set_of(r), checked->check.failure, checked->check.detail);
            break;
        }
    }
    return OSC_OK;
}

/* Of the rewrites that are estimated to cost time where the race was lost, the one that costs most.
 * All of them if there is none. For less memory, those that shrink weights get a race of their own.
 */
static osc_rewrite_set likeliest_loser(const selection *s, osc_rewrite_set rewrites,
                                       const osc_variant *variant)
{
    osc_rewrite_set loser = rewrites, shrinking = 0;
    OSC_EACH_REWRITE (r, s->p->request->goal == OSC_GOAL_MEMORY ? rewrites : 0)
        shrinking |= osc_rewrites[r]->shrinks_weights ? osc_set_of(r) : 0;
    if (shrinking && shrinking != rewrites)
        return rewrites & ~shrinking;
    double lowest = 1;
    OSC_EACH_DECIDING_METRIC (m, s->p) {
        OSC_EACH_REWRITE (r, variant->results[m].verdict == OSC_SLOWER ? rewrites : 0) {
            if (s->attempts[r].estimated_speedups[m] < lowest) {
                lowest = s->attempts[r].estimated_speedups[m];
                loser = osc_set_of(r);
            }
        }
    }
    return loser;
}

/* The check runs each part by itself, so only the race sees the pipeline as it is really driven.
 * Gives how its tokens differ where nothing excuses that, or NULL. CUDA races with TF32, which
 * turns near ties too readily. */
static const char *unexplained_tokens(const selection *s, const osc_pipeline_draft *draft,
                                      const osc_variant variants[2])
{
    bool may_differ = !s->p->generator.len || draft->check.own_relative_error > 0 ||
                      changes_numbers(draft->applied) ||
                      osc_optimizer_target(s->p->parts).provider == OSC_FOR_CUDA;
    return may_differ ? NULL : osc_tokens_of_race(s->p, variants).difference;
}

/* The draft's files pass to the best model. */
static void keep(selection *s, osc_pipeline_draft *draft, osc_attempt_outcome outcome)
{
    const char *step = "exact";
    OSC_EACH_REWRITE (r, draft->applied & ~s->best->applied)
        step = r == OSC_QUANTIZE                             ? "quantized"
               : osc_rewrite_needs_allowing(osc_rewrites[r]) ? osc_rewrites[r]->name
                                                             : step;
    osc_record_step(s->p, step, draft);
    conclude(s, draft, draft->applied & ~s->best->applied, outcome, NULL);
    /* A rewrite that was kept may have lost its matches to the new one. */
    conclude(s, draft, s->best->applied & ~draft->applied, OSC_ATTEMPT_NOT_APPLIED, NULL);
    OSC_EACH_REWRITE (r, draft->applied)
        record_matching(&s->attempts[r], &draft->bundle.rewrites[r]);
    osc_pipeline_draft_discard(s->p, s->best);
    *s->best = *draft;
    memset(draft->parts, 0, sizeof draft->parts);
}

/* On a device a node's time in a profile is only that of its launch, so nothing but a race can tell
 * which rewrite of a bundle has spoiled it. */
static bool needs_races_of_their_own(const selection *s, osc_rewrite_set on_trial,
                                     osc_attempt_outcome outcome)
{
    return is_on_device(s) && !s->has_split_bundle && osc_set_has_several(on_trial) &&
           !osc_goal_is_a_cost(s->p->request->goal) &&
           (outcome == OSC_ATTEMPT_IS_SLOWER || outcome == OSC_ATTEMPT_HELPS_AND_HURTS ||
            outcome == OSC_ATTEMPT_FAILS_WHEN_TIMED);
}

/* Keeps the draft, or drops some of `on_trial`. */
static osc_status race(selection *s, osc_pipeline_draft *draft, osc_rewrite_set on_trial,
                       osc_error *err)
{
    osc_variant variants[2];
    osc_status status = osc_drafts_race(s->p, s->best, draft, variants, err);
    osc_attempt_outcome outcome = osc_race_outcome(s->p, &variants[1]);
    /* A decoder is quantized for its steps. ORT's own kernels may slow the prefill, as is said. */
    if (outcome == OSC_ATTEMPT_HELPS_AND_HURTS && on_trial == osc_set_of(OSC_QUANTIZE) &&
        variants[1].results[OSC_DECODE_STEP].verdict == OSC_FASTER)
        outcome = OSC_ATTEMPT_IS_FASTER;
    const char *detail = variants[1].failure;
    if (!detail && (detail = unexplained_tokens(s, draft, variants)))
        outcome = OSC_ATTEMPT_CHANGES_OUTPUTS;
    /* A race that the deadline has cut short may have shown enough. */
    bool has_won = outcome == OSC_ATTEMPT_IS_FASTER &&
                   (status == OSC_OK || variants[1].processes >= OSC_LEAST_ROUNDS);
    if (status != OSC_OK && !has_won)
        return status;
    osc_rewrite_set added = draft->applied & ~s->best->applied;
    OSC_EACH_REWRITE (r, added) {
        s->attempts[r].raced_with_others = on_trial != osc_set_of(r);
        if (on_trial != osc_set_of(r))
            continue;
        memcpy(s->attempts[r].results, variants[1].results, sizeof variants[1].results);
        s->attempts[r].goal_result = osc_variant_cost(&variants[1], s->p->request->goal);
    }
    if (has_won) {
        keep(s, draft, outcome);
        osc_record_win(s->p, variants, !s->races_won++);
    } else if (outcome == OSC_ATTEMPT_CHANGES_OUTPUTS) {
        /* Which of them is slowest says nothing of which has changed the tokens. */
        drop(s, draft, on_trial, outcome, detail);
    } else if (needs_races_of_their_own(s, on_trial, outcome)) {
        s->has_split_bundle = true;
        s->waiting = on_trial;
        s->chosen &= ~on_trial;
    } else {
        drop(s, draft, likeliest_loser(s, on_trial, &variants[1]), outcome, detail);
    }
    return status;
}

/* `*miss` gets how the draft misses a limit on quality, or NULL. */
static osc_status check_quality(selection *s, osc_pipeline_draft *draft, const char **miss,
                                osc_error *err)
{
    osc_pipeline *p = s->p;
    *miss = NULL;
    if (!p->gate.meter)
        return OSC_OK;
    osc_tell_stage(p->workspace, "check: the quality on requests that were held out");
    osc_setup setup = osc_pipeline_draft_files(p, draft);
    OSC_TRY(osc_quality_gate_measure(&p->gate, p->timed.runtime, &setup,
                                     !changes_numbers(draft->applied), &draft->quality, err));
    *miss = osc_quality_miss(&p->workspace->arena, &draft->quality);
    return OSC_OK;
}

/* Keeps the draft, or drops at least one of its rewrites. */
static osc_status judge(selection *s, osc_pipeline_draft *draft, osc_rewrite_set on_trial,
                        osc_error *err)
{
    OSC_TRY(osc_pipeline_draft_check(s->p, draft, err));
    if (!draft->check.has_passed)
        return drop_culprit(s, draft, err);
    bool keeps_all = s->p->request->keep_all;
    bool is_about_runs = !keeps_all && !osc_goal_is_a_cost(s->p->request->goal);
    if (is_about_runs && !is_on_device(s) && osc_set_has_several(on_trial) &&
        on_trial & ~s->profiled) {
        osc_rewrite_set losers;
        OSC_TRY(osc_draft_find_losers(s->p, draft, &losers, err));
        s->profiled |= on_trial;
        drop(s, draft, losers, OSC_ATTEMPT_LOSES_IN_PROFILE, NULL);
        if (losers)
            return OSC_OK;
    }
    const char *miss;
    OSC_TRY(check_quality(s, draft, &miss, err));
    if (miss)
        drop(s, draft, on_trial, OSC_ATTEMPT_MISSES_QUALITY, miss);
    else if (keeps_all)
        keep(s, draft, OSC_ATTEMPT_KEPT_UNTIMED);
    else
        return race(s, draft, on_trial, err);
    return OSC_OK;
}

/* Of all that the user allows, those that a draft for the `wanted` ones may have. */
static osc_rewrite_set allowed_with(const selection *s, osc_rewrite_set wanted,
                                    osc_rewrite_set allowed)
{
    return allowed & (s->best->applied | s->second_chances | wanted);
}

/* Makes drafts until one is kept, or none of `wanted` applies. Dropping a rewrite may give another
 * its matches. `allowed` is all that the user allows. */
static osc_status improve(selection *s, osc_rewrite_set wanted, osc_rewrite_set allowed,
                          osc_error *err)
{
    osc_rewrite_set before = s->best->applied;
    for (bool more = true; more && s->best->applied == before && wanted & s->chosen;) {
        osc_tell_stage(s->p->workspace, "rewrite: normalizing the model and looking for matches");
        osc_pipeline_draft draft = {.chosen = s->chosen,
                                    .allowed = allowed_with(s, wanted, allowed)};
        osc_status status = osc_pipeline_draft_make(s->p, &draft, wanted, err);
        osc_rewrite_set on_trial = draft.applied & wanted;
        more = on_trial != 0;
        /* What a rewrite that needs allowing does for the others holds only if it is kept. */
        bool is_exact = !(wanted & allowed);
        if (status == OSC_OK && is_exact)
            record_open(s, &draft, allowed);
        if (status == OSC_OK && !is_exact && !on_trial)
            conclude(s, &draft, wanted, OSC_ATTEMPT_NOT_APPLIED, NULL);
        if (status == OSC_OK && on_trial)
            status = judge(s, &draft, on_trial, err);
        if (s->best->applied != before)
            record_open(s, s->best, allowed);
        osc_pipeline_draft_discard(s->p, &draft);
        OSC_TRY(status);
    }
    return OSC_OK;
}

/* Exact rewrites that gained too little by themselves get another chance: quantized layers take
 * over what those fuse. So do rewrites that turn layers back into floats, even if that was slower.
 */
static bool deserves_second_chance(const osc_attempt *attempt)
{
    const osc_rewrite *rewrite = attempt->rewrite;
    osc_attempt_outcome outcome = attempt->outcome;
    if (outcome == OSC_ATTEMPT_MAKES_NO_DIFFERENCE || outcome == OSC_ATTEMPT_HAS_NO_CLEAR_GAIN)
        return !rewrite->changes || rewrite->dequantizes;
    return rewrite->dequantizes &&
           (outcome == OSC_ATTEMPT_IS_SLOWER || outcome == OSC_ATTEMPT_HELPS_AND_HURTS);
}

/* Which kernel of attention is fastest depends on the type. Our own kernels are kept only after a
 * race of their own. */
static bool deserves_chance_in_fp16(const osc_attempt *attempt)
{
    if (attempt->rewrite->has_cuda_kernels)
        return false;
    return deserves_second_chance(attempt) || (attempt->rewrite->family == OSC_FAMILY_ATTENTION &&
                                               (attempt->outcome == OSC_ATTEMPT_IS_SLOWER ||
                                                attempt->outcome == OSC_ATTEMPT_HELPS_AND_HURTS));
}

/* The plan knows new values by their names, which count up through every rewrite that is tried. So
 * from here on only those are tried that apply together with the conversion. */
static osc_status narrow_to_fp16_bundle(selection *s, osc_rewrite_set allowed, osc_error *err)
{
    for (uint32_t r = 0; r < OSC_FP32_TO_FP16; r++)
        s->second_chances |= deserves_chance_in_fp16(&s->attempts[r]) ? osc_set_of(r) : 0;
    osc_rewrite_set applied = 0;
    for (size_t i = 0; i < s->p->part_count; i++) {
        osc_draft draft = {.chosen = s->chosen | s->second_chances,
                           .allowed = allowed_with(s, osc_set_of(OSC_FP32_TO_FP16), allowed)};
        OSC_TRY(osc_draft_make(&s->p->parts[i], &draft, 0, err));
        applied |= draft.applied;
        /* This stands unless the conversion is kept. */
        OSC_EACH_REWRITE (r, draft.applied & ~s->best->applied) {
            if (s->attempts[r].outcome != OSC_ATTEMPT_NOT_APPLIED)
                continue;
            record_matching(&s->attempts[r], &draft.bundle.rewrites[r]);
            s->attempts[r].outcome = OSC_ATTEMPT_NEEDS_FP16;
        }
    }
    s->chosen = applied | (s->chosen & (osc_set_of(OSC_FP32_TO_FP16) | osc_loading_rewrites()));
    return OSC_OK;
}

static osc_status convert_to_fp16(selection *s, osc_rewrite_set allowed, osc_error *err)
{
    osc_pipeline *p = s->p;
    osc_rewrite_set wanted = osc_set_of(OSC_FP32_TO_FP16);
    osc_attempt *attempt = &s->attempts[OSC_FP32_TO_FP16];
    if (attempt->outcome != OSC_ATTEMPT_OUT_OF_TIME)
        return OSC_OK;
    osc_find_caches(p);
    OSC_TRY(narrow_to_fp16_bundle(s, allowed, err));
    OSC_TRY(osc_plan_halving(p, s->chosen & ~osc_loading_rewrites(), &attempt->outcome, err));
    if (attempt->outcome != OSC_ATTEMPT_OUT_OF_TIME)
        return OSC_OK;
    osc_status status = improve(s, wanted, allowed, err);
    if (status == OSC_OK && attempt->outcome == OSC_ATTEMPT_MISSES_QUALITY &&
        osc_halving_falls_back(p)) {
        p->result->quantization.miss_of_first_choice = attempt->detail;
        s->chosen |= wanted;
        status = improve(s, wanted, allowed, err);
    }
    osc_describe_halving(p);
    return status;
}

static osc_status quantize(selection *s, osc_rewrite_set allowed, osc_error *err)
{
    osc_rewrite_set wanted = osc_set_of(OSC_QUANTIZE);
    osc_attempt *attempt = &s->attempts[OSC_QUANTIZE];
    for (uint32_t r = 0; r < OSC_QUANTIZE; r++) {
        if (!deserves_second_chance(&s->attempts[r]))
            continue;
        s->second_chances |= osc_set_of(r);
        if (osc_rewrites[r]->dequantizes && attempt->matching.outcome == OSC_REWRITE_NO_MATCH)
            attempt->outcome = OSC_ATTEMPT_OUT_OF_TIME;
    }
    if (attempt->outcome != OSC_ATTEMPT_OUT_OF_TIME)
        return OSC_OK;
    s->chosen |= s->second_chances;
    OSC_TRY(osc_plan_quantization(s->p, s->chosen, allowed_with(s, wanted, allowed),
                                  &attempt->outcome, &attempt->detail, err));
    if (attempt->outcome != OSC_ATTEMPT_OUT_OF_TIME)
        return OSC_OK;
    OSC_TRY(improve(s, wanted, allowed, err));
    if (attempt->outcome != OSC_ATTEMPT_MISSES_QUALITY || !osc_plan_falls_back(s->p))
        return OSC_OK;
    s->p->result->quantization.miss_of_first_choice = attempt->detail;
    s->chosen |= wanted;
    return improve(s, wanted, allowed, err);
}

/* The graph is settled by now, so no rewrite that was left out may come back. */
static osc_status store(selection *s, osc_rewrite_set allowed, osc_error *err)
{
    osc_rewrite_set wanted = s->chosen & osc_loading_rewrites();
    s->chosen = s->best->applied | wanted;
    s->second_chances = 0;
    OSC_EACH_REWRITE (r, wanted)
        OSC_TRY(improve(s, osc_set_of(r), allowed, err));
    return OSC_OK;
}

static osc_status race_against_original(selection *s, osc_error *err)
{
    osc_variant variants[2];
    OSC_TRY(osc_drafts_race(s->p, &s->p->original, s->best, variants, err));
    if (variants[1].failure)
        return OSC_FAIL(err, OSC_RUNTIME, "the optimized model failed, so nothing was written: %s",
                        variants[1].failure);
    osc_record_win(s->p, variants, true);
    return OSC_OK;
}

/* A profile shows only how long a launch takes, so it cannot tell what one of our CUDA kernels adds
 * to a bundle. Each has a race of its own instead, as have the rewrites of a bundle that has lost.
 */
static osc_status improve_exactly(selection *s, osc_rewrite_set allowed, osc_error *err)
{
    bool is_for_cuda = osc_optimizer_target(s->p->parts).provider == OSC_FOR_CUDA;
    osc_rewrite_set later = 0;
    OSC_EACH_REWRITE (r, is_for_cuda ? s->chosen : 0)
        later |= osc_rewrites[r]->has_cuda_kernels ? osc_set_of(r) : 0;
    s->chosen &= ~later;
    OSC_TRY(improve(s, ~allowed, allowed, err));
    OSC_EACH_REWRITE (r, later | s->waiting) {
        s->chosen |= osc_set_of(r);
        OSC_TRY(improve(s, osc_set_of(r), allowed, err));
    }
    return OSC_OK;
}

osc_status osc_pipeline_select(osc_pipeline *p, osc_rewrite_set chosen, osc_rewrite_set allowed,
                               osc_pipeline_draft *best, osc_error *err)
{
    selection s = {.p = p, .attempts = p->result->attempts, .best = best, .chosen = chosen};
    osc_rewrite_set lossy = 0;
    for (uint32_t r = 0; r < OSC_REWRITE_COUNT; r++) {
        allowed &= osc_rewrite_needs_allowing(osc_rewrites[r]) ? OSC_ALL_REWRITES : ~osc_set_of(r);
        lossy |= osc_rewrite_changes_numbers(osc_rewrites[r]) ? osc_set_of(r) : 0;
    }
    osc_record_step(p, "original", &p->original);
    OSC_TRY(improve_exactly(&s, allowed, err));
    /* Those that change the numbers come last, since the check can say little after them. */
    const osc_rewrite_set groups[] = {allowed & ~lossy, allowed & lossy};
    for (size_t g = 0; g < OSC_COUNT_OF(groups); g++)
        OSC_EACH_REWRITE (r, groups[g] & (osc_set_of(OSC_FP32_TO_FP16) - 1))
            if (s.attempts[r].outcome == OSC_ATTEMPT_OUT_OF_TIME)
                OSC_TRY(improve(&s, osc_set_of(r), allowed, err));
    if (osc_set_has(allowed, OSC_FP32_TO_FP16))
        OSC_TRY(convert_to_fp16(&s, allowed, err));
    if (osc_set_has(allowed, OSC_QUANTIZE) && !is_on_device(&s))
        OSC_TRY(quantize(&s, allowed, err));
    OSC_TRY(store(&s, allowed, err));
    return best->applied && s.races_won != 1 ? race_against_original(&s, err) : OSC_OK;
}
