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

osc_status osc_bisect_prepare(osc_bisecting *b, const osc_options *options, const char *label,
                              const osc_variant *baseline, osc_variant **out, osc_error *err)
{
    OSC_TRY(
        osc_variants_add(b->workspace, &b->all, options, options->setup.model, label, out, err));
    osc_status status = osc_variant_prepare(b->workspace, *out, baseline, &b->notes, err);
    const char *own = (*out)->result.inputs, *theirs = baseline ? baseline->result.inputs : NULL;
    if (status == OSC_OK && own && theirs && !osc_same(own, theirs))
        status = OSC_FAIL(err, OSC_RUNTIME,
                          "%s refuses the inputs that %s takes; give real ones with --inputs",
                          label, baseline->result.entrant.label);
    return osc_variant_bear(*out, status, err);
}

osc_status osc_bisect_race(osc_bisecting *b, osc_variant **list, size_t count, double pivot,
                           bool screening, osc_error *err)
{
    osc_race_rules rules = {b->options->schedule, b->options->margin, .pivot = pivot,
                            .pivot_only = pivot > 0, .screening = screening};
    int64_t each_ns = screening ? SCREEN_NS : pivot > 0 ? STEP_NS : VERDICT_NS;
    if (!rules.schedule.time_ns && !rules.schedule.runs)
        rules.schedule.time_ns = each_ns * (int64_t)(screening ? count : count - 1);
    double other_cores;
    OSC_TRY(osc_variants_race(b->workspace, (osc_variants){list, count, count}, &rules,
                              &other_cores, err));
    b->other_cores = fmax(b->other_cores, other_cores);
    return OSC_OK;
}

static void skip(osc_bisecting *b, osc_build *build, const char *why)
{
    build->status = "skipped";
    build->error = osc_str_copy(&b->workspace->arena, osc_str_of(why));
    build->standing = OSC_NO_STANDING;
}

/* One that the user named as an end cannot be skipped. */
static osc_status load(osc_bisecting *b, osc_build *build, osc_error *err)
{
    osc_options options = *b->options;
    osc_status status =
        osc_runtime_resolve(b->workspace, build->name, build->flag ? build->flag : "--builds",
                            options.setup.ep, &options.ort, err);
    if (status == OSC_OK)
        status = osc_bisect_prepare(b, &options, build->name, b->origin, &build->variant, err);
    if (status == OSC_OK && build->variant->result.entrant.failure)
        status = OSC_FAIL(err, OSC_RUNTIME, "%s", build->variant->result.entrant.failure);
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
    for (b->origin = b->good->variant; b->bad > b->good; b->bad--) {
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
    osc_variant *pair[] = {b->good->variant, b->bad->variant};
    OSC_TRY(osc_bisect_race(b, pair, 2, 0, false, err));
    if (pair[1]->result.entrant.failure)
        return OSC_FAIL(err, OSC_RUNTIME, "%s", pair[1]->result.entrant.failure);
    b->pair[0] = pair[0]->result;
    b->pair[1] = pair[1]->result;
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
    osc_variant *origin = b->good->variant;
    double pivot = osc_bisect_pivot(b);
    bool moved = false;
    for (osc_build *build; (build = middle(b));) {
        OSC_TRY(load(b, build, err));
        if (build->error)
            continue;
        OSC_TRY(
            osc_bisect_race(b, (osc_variant *[]){origin, build->variant}, 2, pivot, false, err));
        const osc_entrant *entrant = &build->variant->result.entrant;
        if (entrant->failure) {
            skip(b, build, entrant->failure);
            continue;
        }
        build->standing = entrant->standings[OSC_WHOLE];
        osc_interval ratio = build->standing.ratio;
        build->status = ratio.low > pivot ? "bad" : ratio.high < pivot ? "good" : "unsure";
        *(ratio.value > pivot ? &b->bad : &b->good) = build;
        moved = true;
    }
    return moved ? race_pair(b, err) : OSC_OK;
}

static osc_status attribute(osc_bisecting *b, osc_error *err)
{
    osc_variant *pair[] = {b->good->variant, b->bad->variant};
    OSC_TRY(osc_variants_profile(b->workspace, (osc_variants){pair, 2, 2}, &b->notes, err));
    osc_variant_explain(pair[1], pair[0]);
    b->pair[1] = pair[1]->result;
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
    b->good->standing = b->pair[0].entrant.standings[OSC_WHOLE];
    b->bad->standing = b->pair[1].entrant.standings[OSC_WHOLE];
    b->whole = b->bad->standing.ratio;
    b->narrowed = osc_bisect_found(b);
    b->good->status = "good";
    b->bad->status = b->narrowed                              ? "bad"
                     : b->bad->standing.verdict == OSC_UNSURE ? "unsure"
                                                              : "good";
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
    own.setup.model = own.operands.at[0];
    osc_bisecting b = {&own, workspace, .other_cores = NAN, .cured = OSC_NO_INTERVAL,
                       .minimal = OSC_NO_STANDING};
    for (size_t i = 0; i < own.tries.len; i++) {
        osc_options scratch = own;
        if (osc_starts(own.tries.at[i], "ort=") || osc_starts(own.tries.at[i], "dim."))
            return OSC_FAIL(err, OSC_USAGE,
                            "--try %s: an experiment keeps the build and the inputs",
                            own.tries.at[i]);
        OSC_TRY(osc_setting_apply(&workspace->arena, own.tries.at[i], &scratch, err));
    }
    OSC_TRY(osc_bisect_name_builds(&b, err));
    OSC_TRY(osc_bisect_check_folder(&b, err));
    osc_study study = {0};
    osc_status status = osc_study_open_model(&study, own.setup.model, true, &own, err);
    osc_study_close(&study);
    if (status == OSC_OK)
        status = hunt(&b, err);
    if (status == OSC_OK)
        status = osc_bisect_report(&b, report, err);
    osc_variants_close(&b.all);
    return status == OSC_OK ? osc_arena_status(&workspace->arena, err) : status;
}
