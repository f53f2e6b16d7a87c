/* ortscope bisect: halves the builds between a good and a bad one. A step only asks which end a
 * build is nearer to, so the two neighbours that are left must prove themselves in a fresh race. */
#include "workflows/bisect/bisecting.h"

#include "experiment/settings.h"

#include <stdlib.h>

/* The most for each challenger, unless --time or --runs is given. A clear race ends much sooner;
 * 20 s gave minilm only four processes on a busy machine, too few to see a loss of 10%. */
#define VERDICT_NS (60 * OSC_SECOND)
#define STEP_NS (20 * OSC_SECOND)
#define SCREEN_NS (2 * OSC_SECOND)

osc_status osc_bisect_prepare(osc_bisecting *b, const osc_run_request *run, const char *label,
                              const osc_candidate *baseline, osc_candidate **out, osc_error *err)
{
    OSC_TRY(osc_candidates_add(b->workspace, &b->all, run, label, out, err));
    osc_status status = osc_candidate_prepare(b->workspace, *out, baseline, &b->notes, err);
    const char *own = (*out)->row.inputs, *theirs = baseline ? baseline->row.inputs : NULL;
    if (status == OSC_OK && own && theirs && !osc_same(own, theirs))
        status = OSC_FAIL(err, OSC_RUNTIME,
                          "%s refuses the inputs that %s takes; give real ones with --inputs",
                          label, baseline->row.variant.label);
    return osc_candidate_record_failure(*out, status, err);
}

osc_status osc_bisect_race(osc_bisecting *b, osc_candidate **list, size_t count, double threshold,
                           bool screening, osc_error *err)
{
    osc_race_rules rules = {b->options->run.schedule, b->options->margin, .threshold = threshold,
                            .threshold_only = threshold > 0, .screening = screening};
    int64_t each_ns = screening ? SCREEN_NS : threshold > 0 ? STEP_NS : VERDICT_NS;
    if (!rules.schedule.time_ns && !rules.schedule.runs)
        rules.schedule.time_ns = each_ns * (int64_t)(screening ? count : count - 1);
    double other_cores;
    OSC_TRY(osc_candidates_race(b->workspace, (osc_candidates){list, count, count}, &rules,
                                &other_cores, err));
    b->other_cores = fmax(b->other_cores, other_cores);
    return OSC_OK;
}

static void skip(osc_bisecting *b, osc_build *build, const char *why)
{
    build->status = "skipped";
    build->error = osc_str_copy(&b->workspace->arena, osc_str_of(why));
    build->result = OSC_NO_RACE_RESULT;
}

/* One that the user named as an end cannot be skipped. */
static osc_status load(osc_bisecting *b, osc_build *build, osc_error *err)
{
    osc_run_request run = b->options->run;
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

static osc_status load_ends(osc_bisecting *b, osc_error *err)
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

static osc_status race_pair(osc_bisecting *b, osc_error *err)
{
    osc_candidate *pair[] = {b->good->candidate, b->bad->candidate};
    OSC_TRY(osc_bisect_race(b, pair, 2, 0, false, err));
    if (pair[1]->row.variant.failure)
        return OSC_FAIL(err, OSC_RUNTIME, "%s", pair[1]->row.variant.failure);
    b->pair[0] = pair[0]->row;
    b->pair[1] = pair[1]->row;
    return OSC_OK;
}

static osc_build *middle(const osc_bisecting *b)
{
    osc_build *centre = b->good + (b->bad - b->good) / 2, *best = NULL;
    for (osc_build *at = b->good + 1; at < b->bad; at++)
        if (!at->status && (!best || labs(at - centre) < labs(best - centre)))
            best = at;
    return best;
}

static osc_status narrow(osc_bisecting *b, osc_error *err)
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
        build->status = ratio.low > threshold ? "bad" : ratio.high < threshold ? "good" : "unsure";
        *(ratio.value > threshold ? &b->bad : &b->good) = build;
        moved = true;
    }
    return moved ? race_pair(b, err) : OSC_OK;
}

static osc_status attribute(osc_bisecting *b, osc_error *err)
{
    osc_candidate *pair[] = {b->good->candidate, b->bad->candidate};
    OSC_TRY(osc_candidates_profile(b->workspace, (osc_candidates){pair, 2, 2}, &b->notes, err));
    osc_candidate_explain(pair[1], pair[0]);
    b->pair[1] = pair[1]->row;
    return osc_arena_status(&pair[1]->arena, err);
}

/* The builds are known by now, and a later stage that fails must not lose that. */
static osc_status tolerate(osc_bisecting *b, osc_status status, const char *loss, osc_error *err)
{
    if (status == OSC_OK || osc_is_fatal(status))
        return status;
    OSC_PUSH(&b->workspace->arena, b->notes,
             osc_arena_printf(&b->workspace->arena, "%s: %s", loss, err->message));
    return OSC_OK;
}

static osc_status hunt(osc_bisecting *b, osc_error *err)
{
    OSC_TRY(load_ends(b, err));
    OSC_TRY(race_pair(b, err));
    b->good->result = b->pair[0].variant.results[OSC_WHOLE];
    b->bad->result = b->pair[1].variant.results[OSC_WHOLE];
    b->whole = b->bad->result.ratio;
    b->narrowed = osc_bisect_found(b);
    b->good->status = "good";
    b->bad->status = b->narrowed ? "bad" : b->bad->result.verdict == OSC_UNSURE ? "unsure" : "good";
    if (!b->narrowed)
        return OSC_OK;
    OSC_TRY(osc_bisect_add_releases(b, err));
    OSC_TRY(narrow(b, err));
    if (!osc_bisect_found(b))
        return OSC_OK;
    OSC_TRY(attribute(b, err));
    OSC_TRY(
        tolerate(b, osc_bisect_find_cause(b, err), "The search for the cause ended early", err));
    OSC_TRY(tolerate(b, osc_bisect_make_folder(b, err), "No bug report was written", err));
    return b->folder ? tolerate(b, osc_bisect_minimize(b, err), "No minimal model was timed", err)
                     : OSC_OK;
}

osc_status osc_command_bisect(const osc_options *options, osc_workspace *workspace,
                              osc_report *report, osc_error *err)
{
    osc_options own = *options;
    own.run.setup.model = own.operands.at[0];
    osc_bisecting b = {&own, workspace, .other_cores = NAN, .cured = OSC_NO_INTERVAL,
                       .minimal = OSC_NO_RACE_RESULT};
    for (size_t i = 0; i < own.tries.len; i++) {
        osc_run_request scratch = own.run;
        if (osc_starts(own.tries.at[i], "ort=") || osc_starts(own.tries.at[i], "dim."))
            return OSC_FAIL(err, OSC_USAGE,
                            "--try %s: an experiment keeps the build and the inputs",
                            own.tries.at[i]);
        OSC_TRY(osc_setting_apply(&workspace->arena, own.tries.at[i], &scratch, err));
    }
    OSC_TRY(osc_bisect_name_builds(&b, err));
    OSC_TRY(osc_bisect_check_folder(&b, err));
    osc_analysis analysis = {0};
    osc_status status =
        osc_analysis_open_model(&analysis, workspace, own.run.setup.model, true, err);
    osc_analysis_close(&analysis);
    if (status == OSC_OK)
        status = hunt(&b, err);
    if (status == OSC_OK)
        status = osc_bisect_report(&b, report, err);
    osc_candidates_close(&b.all);
    return status == OSC_OK ? osc_arena_status(&workspace->arena, err) : status;
}
