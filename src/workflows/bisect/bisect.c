/* Halves the builds between a good and a bad one. A step only asks which end a
 * build is nearer to, so the two neighbours that are left must prove themselves in a fresh race. */
#include "workflows/bisect/stages.h"

#include "experiment/cpu_model.h"
#include "experiment/settings.h"

#include <stdlib.h>

static void skip(osc_bisect_result *b, osc_build *build, const char *why)
{
    build->status = OSC_BUILD_SKIPPED;
    build->error = osc_str_copy(&b->workspace->arena, osc_str_of(why));
    build->result = OSC_NO_RACE_RESULT;
}

/* One that the user named as an end cannot be skipped. */
static osc_status load(osc_bisect_result *b, osc_build *build, osc_error *err)
{
    osc_run_request run = b->request->run;
    osc_status status =
        osc_runtime_resolve(b->workspace, build->name, build->flag ? build->flag : "--builds",
                            run.setup.ep, &run.ort, err);
    if (status == OSC_OK)
        status = osc_bisect_prepare(b, &run, build->name, b->origin, &build->candidate, err);
    if (status == OSC_OK && build->candidate->row.variant.failure)
        status = OSC_FAIL(err, OSC_RUNTIME, "%s", build->candidate->row.variant.failure);
    if (build->flag || (status != OSC_RUNTIME && status != OSC_BAD_INPUT))
        return status;
    skip(b, build, err->message);
    return OSC_OK;
}

static osc_status load_ends(osc_bisect_result *b, osc_error *err)
{
    b->bad = &b->builds.at[b->builds.len - 1];
    for (b->good = b->builds.at; b->good < b->bad; b->good++) {
        OSC_TRY(load(b, b->good, err));
        if (!b->good->error)
            break;
    }
    for (b->origin = b->good->candidate; b->bad > b->good; b->bad--) {
        OSC_TRY(load(b, b->bad, err));
        if (!b->bad->error)
            return OSC_OK;
    }
    const osc_build *failed = b->builds.at->error ? b->builds.at : b->builds.at + 1;
    return OSC_FAIL(err, OSC_RUNTIME, "fewer than two of the builds run this model\n  %s: %s",
                    failed->name, failed->error);
}

static osc_status race_pair(osc_bisect_result *b, osc_error *err)
{
    osc_candidate *pair[] = {b->good->candidate, b->bad->candidate};
    OSC_TRY(osc_bisect_race(b, pair, 2, 0, false, err));
    if (pair[1]->row.variant.failure)
        return OSC_FAIL(err, OSC_RUNTIME, "%s", pair[1]->row.variant.failure);
    b->pair[0] = pair[0]->row;
    b->pair[1] = pair[1]->row;
    return OSC_OK;
}

static osc_build *middle(const osc_bisect_result *b)
{
    osc_build *centre = b->good + (b->bad - b->good) / 2, *best = NULL;
    for (osc_build *at = b->good + 1; at < b->bad; at++)
        if (at->status == OSC_BUILD_UNTRIED && (!best || llabs(at - centre) < llabs(best - centre)))
            best = at;
    return best;
}

static osc_status narrow(osc_bisect_result *b, osc_error *err)
{
    osc_candidate *origin = b->good->candidate;
    double threshold = osc_bisect_midpoint(b);
    bool moved = false;
    for (osc_build *build; (build = middle(b));) {
        OSC_TRY(load(b, build, err));
        if (build->error)
            continue;
        OSC_TRY(osc_bisect_race(b, (osc_candidate *[]){origin, build->candidate}, 2, threshold,
                                false, err));
        const osc_variant *variant = &build->candidate->row.variant;
        if (variant->failure) {
            skip(b, build, variant->failure);
            continue;
        }
        build->result = variant->results[OSC_WHOLE];
        osc_interval ratio = build->result.ratio;
        build->status = ratio.low > threshold    ? OSC_BUILD_BAD
                        : ratio.high < threshold ? OSC_BUILD_GOOD
                                                 : OSC_BUILD_UNSURE;
        *(ratio.value > threshold ? &b->bad : &b->good) = build;
        moved = true;
    }
    return moved ? race_pair(b, err) : OSC_OK;
}

static osc_status profile_pair(osc_bisect_result *b, osc_error *err)
{
    osc_candidate *pair[] = {b->good->candidate, b->bad->candidate};
    OSC_TRY(osc_candidates_profile(b->workspace, (osc_candidates){.at = pair, .len = 2}, &b->notes,
                                   err));
    osc_candidate_explain(pair[1], pair[0]);
    b->pair[1] = pair[1]->row;
    return osc_arena_status(&pair[1]->arena, err);
}

/* The builds are known by now, and a later stage that fails must not lose that. */
static osc_status note_failure(osc_bisect_result *b, osc_status status, const char *loss,
                               osc_error *err)
{
    if (status == OSC_OK || osc_is_fatal(status))
        return status;
    OSC_PUSH(&b->workspace->arena, b->notes,
             osc_arena_printf(&b->workspace->arena, "%s: %s", loss, err->message));
    return OSC_OK;
}

static osc_status search(osc_bisect_result *b, osc_error *err)
{
    OSC_TRY(load_ends(b, err));
    OSC_TRY(race_pair(b, err));
    b->good->result = b->pair[0].variant.results[OSC_WHOLE];
    b->bad->result = b->pair[1].variant.results[OSC_WHOLE];
    b->ends_ratio = b->bad->result.ratio;
    b->ends_differ = osc_bisect_found(b);
    b->good->status = OSC_BUILD_GOOD;
    b->bad->status = b->ends_differ                         ? OSC_BUILD_BAD
                     : b->bad->result.verdict == OSC_UNSURE ? OSC_BUILD_UNSURE
                                                            : OSC_BUILD_GOOD;
    if (!b->ends_differ)
        return OSC_OK;
    OSC_TRY(osc_bisect_add_releases(b, err));
    OSC_TRY(narrow(b, err));
    if (!osc_bisect_found(b))
        return OSC_OK;
    OSC_TRY(profile_pair(b, err));
    OSC_TRY(note_failure(b, osc_bisect_find_cause(b, err), "The search for the cause ended early",
                         err));
    OSC_TRY(note_failure(b, osc_bisect_make_folder(b, err), "No bug report was written", err));
    return b->folder
               ? note_failure(b, osc_bisect_minimize(b, err), "No minimal model was timed", err)
               : OSC_OK;
}

/* A busy machine can blame any kernel, so one that was timed by itself must be slower there. */
static const char *find_slow_op(const osc_bisect_result *b)
{
    const osc_changes *changes = &b->pair[1].changes;
    bool doubtful = changes->kind == OSC_CHANGE_SPREAD ||
                    (changes->kind == OSC_CHANGE_KERNEL && b->minimal.ratio.value > 0);
    return !doubtful || b->reproduces ? changes->op : NULL;
}

static osc_bisect_outcome outcome_of(const osc_bisect_result *b)
{
    osc_verdict verdict = b->pair[1].variant.results[OSC_WHOLE].verdict;
    if (verdict == OSC_SLOWER)
        return OSC_BISECT_FOUND;
    if (b->ends_differ)
        return OSC_BISECT_NO_SINGLE_STEP;
    if (verdict == OSC_FASTER)
        return OSC_BISECT_BAD_IS_FASTER;
    return verdict == OSC_SAME ? OSC_BISECT_NO_DIFFERENCE : OSC_BISECT_UNSURE;
}

/* Refuses what is wrong with the request before anything is fetched or timed. */
static osc_status check_request(osc_bisect_result *b, osc_error *err)
{
    const osc_texts *tries = &b->request->tries;
    for (size_t i = 0; i < tries->len; i++) {
        osc_run_request scratch = b->request->run;
        if (osc_starts(tries->at[i], "ort=") || osc_starts(tries->at[i], "dim."))
            return OSC_FAIL(err, OSC_USAGE,
                            "--try %s: an experiment keeps the build and the inputs", tries->at[i]);
        OSC_TRY(osc_setting_apply(&b->workspace->arena, tries->at[i], &scratch, err));
    }
    OSC_TRY(osc_bisect_name_builds(b, err));
    OSC_TRY(osc_bisect_check_folder(b, err));
    osc_analysis analysis = {0};
    osc_status status = osc_analysis_open_model(&analysis, b->request->run.setup.model, true, err);
    osc_analysis_close(&analysis);
    return status;
}

osc_status osc_bisect(osc_workspace *workspace, const osc_bisect_request *request,
                      osc_bisect_result *result, osc_error *err)
{
    *result = (osc_bisect_result){.request = request,
                                  .workspace = workspace,
                                  .other_cores = NAN,
                                  .workaround_ratio = OSC_NO_INTERVAL,
                                  .minimal = OSC_NO_RACE_RESULT};
    OSC_TRY(check_request(result, err));
    osc_note_cpu_model(&workspace->arena, request->run.setup.model, &request->run.setup,
                       &result->notes);
    OSC_TRY(search(result, err));
    result->outcome = outcome_of(result);
    result->reproduces = result->minimal.verdict == OSC_SLOWER;
    result->slow_op = find_slow_op(result);
    result->other_builds_lost_time = result->pair[1].variant.results[OSC_WHOLE].ratio.high <
                                     pow(result->ends_ratio.low, OSC_MOST_OF_A_LOSS);
    return osc_arena_status(&workspace->arena, err);
}

void osc_bisect_result_close(osc_bisect_result *result)
{
    osc_candidates_close(&result->candidates);
}
