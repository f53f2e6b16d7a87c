/* ortscope compare: races models and options, and sets earlier results beside them. */
#include "base/provider.h"
#include "experiment/settings.h"
#include "io/file.h"
#include "workflows/compare/earlier.h"

enum { MOST_VARIANTS = 256 };

typedef struct {
    const osc_options *options;
    osc_workspace *workspace;
    osc_candidates all, live;
    osc_generation_request generation;
    osc_texts notes;
} comparing;

static const char *file_label(const osc_texts *files, size_t index, osc_arena *arena)
{
    const char *path = files->at[index], *name = *osc_basename(path) ? osc_basename(path) : path;
    size_t twins = 0;
    for (size_t i = 0; i < files->len; i++) {
        twins += i < index && osc_same(files->at[i], path);
        if (!osc_same(files->at[i], path) && osc_same(osc_basename(files->at[i]), name))
            name = path;
    }
    return twins ? osc_arena_printf(arena, "%s (%zu)", name, twins + 1) : name;
}

/* Every combination of the values of --vary, from number `depth` on. The last varies fastest. */
static osc_status add_combinations(comparing *c, const osc_run_request *run, const char *label,
                                   size_t depth, osc_error *err)
{
    osc_arena *arena = &c->workspace->arena;
    if (depth == c->options->vary.len) {
        osc_candidate *v;
        if (c->all.len == MOST_VARIANTS)
            return OSC_FAIL(err, OSC_USAGE, "that is more than %d variants; vary less at once",
                            MOST_VARIANTS);
        OSC_TRY(osc_candidates_add(c->workspace, &c->all, run, label, &v, err));
        return OSC_PUSH(arena, c->live, v) ? OSC_OK : OSC_FAIL_MEMORY(err);
    }
    const char *entry = c->options->vary.at[depth], *at = strchr(entry, '=');
    for (int key_len = (int)(at - entry); *at++; at += strcspn(at, ",")) {
        const char *setting =
            osc_arena_printf(arena, "%.*s=%.*s", key_len, entry, (int)strcspn(at, ","), at);
        size_t twins = 0, len = strcspn(at, ",");
        for (const char *was = entry + key_len + 1; was < at; was += strcspn(was, ",") + 1)
            twins += strncmp(was, at, len) == 0 && was[len] == ',';
        osc_run_request varied = *run;
        OSC_TRY(osc_setting_apply(arena, setting, &varied, err));
        if (twins)
            setting = osc_arena_printf(arena, "%s (%zu)", setting, twins + 1);
        OSC_TRY(add_combinations(
            c, &varied, osc_arena_printf(arena, "%s%s%s", label, *label ? " " : "", setting),
            depth + 1, err));
    }
    return OSC_OK;
}

static osc_status add_operands(comparing *c, osc_error *err)
{
    const osc_options *options = c->options;
    const osc_texts *files = &options->operands;
    for (size_t i = 0; i < files->len; i++) {
        const char *label = file_label(files, i, &c->workspace->arena);
        osc_run_request run = options->run;
        run.setup.model = files->at[i];
        bool is_model;
        OSC_TRY(osc_is_model(files->at[i], &is_model, err));
        osc_candidate *v;
        if (is_model) {
            OSC_TRY(add_combinations(c, &run, files->len > 1 ? label : "", 0, err));
            continue;
        }
        OSC_TRY(osc_candidates_add(c->workspace, &c->all, &run, label, &v, err));
        OSC_TRY(osc_earlier_read(c->workspace, options, v, c->all.at[0], &c->notes, err));
    }
    if (options->vary.len && !c->live.len)
        return OSC_FAIL(err, OSC_USAGE, "--vary needs a model to run");
    if (c->all.len < 2)
        return OSC_FAIL(
            err, OSC_USAGE,
            "there is nothing to compare with; name a second file, or add a --vary such "
            "as --vary threads=1,2");
    return OSC_OK;
}

/* Refuses a --vary that would set nothing, and so give a verdict on what did not run. */
static osc_status check_varied(const comparing *c, osc_error *err)
{
    const osc_texts *vary = &c->options->vary;
    bool has_provider = false;
    for (size_t i = 0; i < c->live.len; i++) {
        const osc_setup *setup = &c->live.at[i]->run.setup;
        has_provider |= setup->ep_library || (setup->ep && !osc_same_provider(setup->ep, "cpu"));
    }
    for (size_t i = 0; i < vary->len; i++) {
        size_t len = strcspn(vary->at[i], "=");
        for (size_t k = 0; k < i; k++)
            if (strncmp(vary->at[k], vary->at[i], len + 1) == 0)
                return OSC_FAIL(err, OSC_USAGE,
                                "%.*s is varied twice; list all its values in one --vary", (int)len,
                                vary->at[i]);
        if (osc_starts(vary->at[i], "ep-option.") && !has_provider &&
            !osc_is_folder(c->live.at[0]->row.path))
            return OSC_FAIL(err, OSC_USAGE,
                            "%.*s does nothing on the CPU; name its provider with --ep", (int)len,
                            vary->at[i]);
    }
    return OSC_OK;
}

static void adopt(osc_arena *arena, osc_ints *list, int64_t value)
{
    if (!list->len && value)
        OSC_PUSH(arena, *list, value);
}

/* A generation is compared if a flag, a folder or a saved report calls for one. */
static void choose_work(comparing *c)
{
    const osc_options *o = c->options;
    const osc_measurement *saved = &(osc_measurement){0};
    bool generates = o->generates || o->generation.prompt_tokens.len ||
                     o->generation.new_tokens.len || o->generation.batches.len ||
                     o->generation.prompt_ids.len || o->generation.prompt;
    for (size_t i = c->all.len; i-- > 0;) {
        saved = c->all.at[i]->measurement.new_tokens ? &c->all.at[i]->measurement : saved;
        generates |= saved->new_tokens ||
                     (!osc_is_earlier(c->all.at[i]) && osc_is_folder(c->all.at[i]->row.path));
    }
    osc_arena *arena = &c->workspace->arena;
    osc_generation_request *generation = &c->generation;
    *generation = o->generation;
    adopt(arena, &generation->batches, saved->batch);
    adopt(arena, &generation->new_tokens, saved->new_tokens ? saved->new_tokens : 32);
    if (!generation->prompt && !generation->prompt_ids.len)
        adopt(arena, &generation->prompt_tokens, saved->prompt_tokens);
    for (size_t i = 0; generates && i < c->all.len; i++)
        c->all.at[i]->generation = generation;
}

/* Live variants are raced against the first of them that runs, which is the baseline if it is live.
 */
static osc_status race(comparing *c, double *other_cores, osc_error *err)
{
    const osc_options *options = c->options;
    osc_candidates runners = {0};
    for (size_t i = 0; i < c->live.len; i++) {
        osc_candidate *v = c->live.at[i];
        osc_status status = osc_candidate_prepare(
            c->workspace, v, runners.len ? runners.at[0] : NULL, &c->notes, err);
        OSC_TRY(v == c->all.at[0] ? status : osc_candidate_record_failure(v, status, err));
        if (status == OSC_OK)
            OSC_PUSH(&c->workspace->arena, runners, v);
    }
    osc_race_rules rules = {options->run.schedule, options->margin,
                            .threshold = options->fail_above >= 0 ? 1 + options->fail_above : 0};
    for (; runners.len; runners.at++, runners.len--) {
        osc_candidate *first = runners.at[0];
        if (first->row.variant.failure)
            continue;
        osc_status status = osc_candidates_race(c->workspace, runners, &rules, other_cores, err);
        if (status == OSC_OK)
            return osc_candidates_profile(c->workspace, runners, &c->notes, err);
        OSC_TRY(first == c->all.at[0] ? status : osc_candidate_record_failure(first, status, err));
    }
    return OSC_OK;
}

static bool fails_gate(const osc_comparison_row *result, double limit)
{
    bool fails = result->variant.failure != NULL;
    for (int m = 0; m < OSC_METRICS; m++) {
        osc_interval ratio = result->variant.results[m].ratio;
        /* With no interval the ratio alone decides, or such a gate could never fail. */
        fails |= isnan(ratio.low) ? ratio.value > 1 + limit : osc_judge(ratio, limit) == OSC_SLOWER;
    }
    return fails;
}

static void apply_gate(const comparing *c, osc_report *report)
{
    osc_texts failed = {0};
    osc_buf names = {.arena = &c->workspace->arena};
    for (size_t i = 1; i < c->all.len; i++) {
        if (fails_gate(&c->all.at[i]->row, c->options->fail_above)) {
            OSC_PUSH(&c->workspace->arena, failed, c->all.at[i]->row.variant.label);
            osc_buf_join(&names, ", ", c->all.at[i]->row.variant.label);
        }
    }
    osc_table *record = osc_report_record(report, "gate");
    osc_record_add(record, "limit", osc_share(c->options->fail_above));
    osc_record_add(record, "failed", osc_list(&failed));
    osc_report_line(report, "Gate", "%s%s (--fail-above %s)", failed.len ? "failed by " : "passed",
                    osc_buf_string(&names), osc_show_share(c->options->fail_above).text);
    report->exit_status = failed.len > 0;
}

static osc_status run(comparing *c, osc_report *report, osc_error *err)
{
    const osc_options *o = c->options;
    if (o->generation.prompt_tokens.len > 1 || o->generation.new_tokens.len > 1 ||
        o->generation.batches.len > 1)
        return OSC_FAIL(
            err, OSC_USAGE,
            "compare takes one value each for --prompt-tokens, --new-tokens and --batch");
    OSC_TRY(add_operands(c, err));
    OSC_TRY(check_varied(c, err));
    choose_work(c);
    osc_comparison results = osc_candidates_comparison(c->workspace, c->all, o->margin);
    OSC_TRY(race(c, &results.other_cores, err));
    osc_candidate *baseline = c->all.at[0];
    for (size_t i = 1; i < c->all.len; i++) {
        osc_candidate *v = c->all.at[i];
        if (v->row.variant.failure)
            continue;
        if (osc_is_earlier(baseline) || osc_is_earlier(v))
            OSC_TRY(osc_earlier_compare(c->workspace, o->margin, v, baseline, &c->notes, err));
        osc_candidate_explain(v, baseline);
        osc_earlier_check(c->workspace, v, baseline, &c->notes);
        OSC_TRY(osc_arena_status(&v->arena, err));
    }
    osc_view_comparison_headline(report, &results);
    osc_view_comparison(report, &o->screen, &results);
    if (o->fail_above >= 0)
        apply_gate(c, report);
    osc_report_notes(report, &c->notes);
    return osc_arena_status(&c->workspace->arena, err);
}

osc_status osc_command_compare(const osc_options *options, osc_workspace *workspace,
                               osc_report *report, osc_error *err)
{
    comparing c = {options, workspace, .all.len = 0};
    osc_status status = run(&c, report, err);
    osc_candidates_close(&c.all);
    return status;
}
