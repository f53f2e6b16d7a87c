/* Makes a candidate of each file and setting, races the live ones, and applies the gate. */
#include "workflows/compare/compare.h"

#include "base/provider.h"
#include "experiment/cpu_model.h"
#include "experiment/settings.h"
#include "experiment/work.h"
#include "io/file.h"
#include "os/clock.h"
#include "workflows/compare/earlier.h"
#include "workflows/compare/quality_check.h"

enum { MOST_VARIANTS = 256 };

/* A second race for a gate has at least this many times the processes of the first, and goes on for
 * up to this many times as long. */
enum { MORE_PROCESSES = 2, MORE_TIME = 3 };

typedef struct {
    const osc_compare_request *request;
    osc_workspace *workspace;
    osc_candidates all, live;
    osc_meter *meter; /* if there are quality limits */
    osc_texts notes;
} job;

static const char *file_label(const osc_texts *files, size_t index, osc_arena *arena)
{
    const char *path = files->at[index], *name = *osc_basename(path) ? osc_basename(path) : path;
    size_t repeats = 0;
    for (size_t i = 0; i < files->len; i++) {
        repeats += i < index && osc_same(files->at[i], path);
        if (!osc_same(files->at[i], path) && osc_same(osc_basename(files->at[i]), name))
            name = path;
    }
    return repeats ? osc_arena_printf(arena, "%s (%zu)", name, repeats + 1) : name;
}

/* Every combination of the values of --vary, from number `depth` on. The last varies fastest. */
static osc_status add_combinations(job *c, const osc_run_request *run, const char *label,
                                   size_t depth, osc_error *err)
{
    osc_arena *arena = &c->workspace->arena;
    if (depth == c->request->vary.len) {
        osc_candidate *candidate;
        if (c->all.len == MOST_VARIANTS)
            return OSC_FAIL(err, OSC_USAGE, "that is more than %d variants; vary less at once",
                            MOST_VARIANTS);
        OSC_TRY(osc_candidates_add(c->workspace, &c->all, run, label, &candidate, err));
        return OSC_PUSH(arena, c->live, candidate) ? OSC_OK : OSC_FAIL_MEMORY(err);
    }
    const char *entry = c->request->vary.at[depth], *at = strchr(entry, '=');
    for (int key_len = (int)(at - entry); *at++; at += strcspn(at, ",")) {
        const char *setting =
            osc_arena_printf(arena, "%.*s=%.*s", key_len, entry, (int)strcspn(at, ","), at);
        size_t repeats = 0, len = strcspn(at, ",");
        for (const char *was = entry + key_len + 1; was < at; was += strcspn(was, ",") + 1)
            repeats += strncmp(was, at, len) == 0 && was[len] == ',';
        osc_run_request varied = *run;
        OSC_TRY(osc_setting_apply(arena, setting, &varied, err));
        if (repeats)
            setting = osc_arena_printf(arena, "%s (%zu)", setting, repeats + 1);
        OSC_TRY(add_combinations(
            c, &varied, osc_arena_printf(arena, "%s%s%s", label, *label ? " " : "", setting),
            depth + 1, err));
    }
    return OSC_OK;
}

static osc_status add_paths(job *c, osc_error *err)
{
    const osc_compare_request *request = c->request;
    const osc_texts *files = &request->paths;
    for (size_t i = 0; i < files->len; i++) {
        const char *label = file_label(files, i, &c->workspace->arena);
        osc_run_request run = request->run;
        run.setup.model = files->at[i];
        bool is_model;
        OSC_TRY(osc_is_model(files->at[i], &is_model, err));
        osc_candidate *candidate;
        if (is_model) {
            OSC_TRY(add_combinations(c, &run, files->len > 1 ? label : "", 0, err));
            continue;
        }
        OSC_TRY(osc_candidates_add(c->workspace, &c->all, &run, label, &candidate, err));
        OSC_TRY(osc_earlier_read(c->workspace, request, candidate, c->all.at[0], &c->notes, err));
    }
    if (request->vary.len && !c->live.len)
        return OSC_FAIL(err, OSC_USAGE, "--vary needs a model to run");
    if (c->all.len < 2)
        return OSC_FAIL(
            err, OSC_USAGE,
            "there is nothing to compare with; name a second file, or add a --vary such "
            "as --vary threads=1,2");
    return OSC_OK;
}

/* Refuses a --vary that would set nothing, and so give a verdict on what did not run. */
static osc_status check_varied(const job *c, osc_error *err)
{
    const osc_texts *vary = &c->request->vary;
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

/* A generation is compared if a flag, a folder or a saved report calls for one. */
static osc_status choose_work(job *c, osc_error *err)
{
    const osc_compare_request *request = c->request;
    const osc_measurement *saved = &(osc_measurement){0};
    osc_arena *arena = &c->workspace->arena;
    bool generates = request->generates;
    for (size_t i = c->all.len; i-- > 0;) {
        saved = c->all.at[i]->measurement.new_tokens ? &c->all.at[i]->measurement : saved;
        generates |= saved->new_tokens != 0;
        const char *model = osc_is_earlier(c->all.at[i]) ? "" : c->all.at[i]->row.path;
        OSC_TRY(osc_calls_for_generation(arena, &request->generation, model, &generates, err));
    }
    osc_generation_request *generation =
        osc_arena_copy(arena, &request->generation, sizeof *generation);
    if (!generation)
        return OSC_FAIL_MEMORY(err);
    osc_default_size(arena, &generation->batches, saved->batch);
    osc_default_size(arena, &generation->new_tokens,
                     saved->new_tokens ? saved->new_tokens : OSC_RACED_TOKENS);
    if (!generation->prompt && !generation->prompt_ids.len)
        osc_default_size(arena, &generation->prompt_tokens, saved->prompt_tokens);
    for (size_t i = 0; generates && i < c->all.len; i++)
        c->all.at[i]->generation = generation;
    return osc_arena_status(arena, err);
}

static double input_elements(const osc_candidate *candidate)
{
    double count = 0;
    for (size_t i = 0; i < candidate->inputs.feeds.len; i++)
        count += osc_shape_elements(&candidate->inputs.feeds.at[i].shape);
    return count;
}

/* A fixed first axis may be no batch: [3, 224, 224] holds as many images as [1, 3, 224, 224]. */
static void align_items(osc_candidate *candidate, const osc_candidate *first)
{
    if (!candidate->row.workload.is_batched && !first->row.workload.is_batched &&
        input_elements(candidate) == input_elements(first))
        candidate->row.variant.serving.items = first->row.variant.serving.items;
}

static osc_status prepare(job *c, osc_candidates *runnable, osc_error *err)
{
    for (size_t i = 0; i < c->live.len; i++) {
        osc_candidate *candidate = c->live.at[i];
        osc_status status = osc_candidate_prepare(
            c->workspace, candidate, runnable->len ? runnable->at[0] : NULL, &c->notes, err);
        OSC_TRY(candidate == c->all.at[0] ? status
                                          : osc_candidate_record_failure(candidate, status, err));
        if (status == OSC_OK)
            OSC_PUSH(&c->workspace->arena, *runnable, candidate);
    }
    for (size_t i = 1; i < runnable->len; i++)
        align_items(runnable->at[i], runnable->at[0]);
    return OSC_OK;
}

/* Live variants are raced against the first of them that runs, which is the baseline if it is live.
 * Those before it leave the list. */
static osc_status race(job *c, osc_candidates *list, const osc_race_rules *rules,
                       double *other_cores, osc_error *err)
{
    for (; list->len; list->at++, list->len--) {
        osc_candidate *first = list->at[0];
        if (first->row.variant.failure)
            continue;
        osc_status status = osc_candidates_race(c->workspace, *list, rules, other_cores, err);
        if (status == OSC_OK)
            return OSC_OK;
        OSC_TRY(first == c->all.at[0] ? status : osc_candidate_record_failure(first, status, err));
    }
    return OSC_OK;
}

/* A race sets no ratio where one side was measured earlier. */
static osc_status compare_with_earlier(job *c, osc_candidate *candidate, osc_texts *notes,
                                       osc_error *err)
{
    const osc_candidate *baseline = c->all.at[0];
    if (candidate->row.variant.failure || !(osc_is_earlier(baseline) || osc_is_earlier(candidate)))
        return OSC_OK;
    return osc_earlier_compare(c->workspace, c->request->margin, candidate, baseline, notes, err);
}

static osc_gate_outcome judge_speed(const osc_comparison_row *row, double limit)
{
    bool fails = row->variant.failure != NULL, may_fail = false;
    for (int m = 0; limit >= 0 && m < OSC_METRICS; m++) {
        osc_interval ratio = row->variant.results[m].ratio;
        /* With no interval the ratio alone decides, or such a gate could never fail. */
        fails |= isnan(ratio.low) ? ratio.value > 1 + limit : osc_judge(ratio, limit) == OSC_SLOWER;
        may_fail |= ratio.value > 0 && !(ratio.high <= 1 + limit);
    }
    return fails ? OSC_GATE_FAILED : may_fail ? OSC_GATE_UNDECIDED : OSC_GATE_PASSED;
}

/* The live sides of the comparisons that leave the gate undecided, in their order. */
static osc_status find_undecided(job *c, osc_candidates *out, osc_error *err)
{
    osc_candidate *baseline = c->all.at[0];
    osc_texts early_notes = {0};
    for (size_t i = 1; i < c->all.len; i++) {
        osc_candidate *candidate = c->all.at[i];
        OSC_TRY(compare_with_earlier(c, candidate, &early_notes, err));
        if (judge_speed(&candidate->row, c->request->fail_above) != OSC_GATE_UNDECIDED)
            continue;
        if (!out->len && !osc_is_earlier(baseline))
            OSC_PUSH(&c->workspace->arena, *out, baseline);
        if (!osc_is_earlier(candidate))
            OSC_PUSH(&c->workspace->arena, *out, candidate);
    }
    return osc_arena_status(&c->workspace->arena, err);
}

/* A fresh race takes the place of the first. Adding rounds until the interval happens to clear the
 * limit would reward luck. */
static osc_status race_undecided(job *c, osc_race_rules rules, int64_t spent_ns,
                                 double *other_cores, osc_error *err)
{
    osc_candidates undecided = {0};
    OSC_TRY(find_undecided(c, &undecided, err));
    if (!undecided.len)
        return OSC_OK;
    size_t processes = undecided.at[undecided.len - 1]->row.variant.processes;
    rules.least_rounds = MORE_PROCESSES * processes;
    rules.schedule.runs = 0;
    rules.schedule.time_ns = MORE_TIME * spent_ns;
    OSC_PUSH(&c->workspace->arena, c->notes,
             "The first measurement left the gate undecided, so a longer one took its place.");
    return race(c, &undecided, &rules, other_cores, err);
}

static osc_status measure(job *c, double *other_cores, osc_error *err)
{
    const osc_compare_request *request = c->request;
    osc_race_rules rules = {.schedule = request->run.schedule,
                            .margin = request->margin,
                            .threshold = request->fail_above >= 0 ? 1 + request->fail_above : 0};
    osc_candidates runnable = {0};
    OSC_TRY(prepare(c, &runnable, err));
    int64_t start_ns = osc_now_ns();
    OSC_TRY(race(c, &runnable, &rules, other_cores, err));
    if (request->fail_above >= 0)
        OSC_TRY(race_undecided(c, rules, osc_now_ns() - start_ns, other_cores, err));
    for (; runnable.len && runnable.at[0]->row.variant.failure; runnable.len--)
        runnable.at++;
    return runnable.len ? osc_candidates_profile(c->workspace, runnable, &c->notes, err) : OSC_OK;
}

static bool misses_quality(const job *c, const osc_variant_qualities *qualities, const char *label)
{
    for (size_t i = 0; c->meter && i < qualities->len; i++)
        if (qualities->at[i].label == label && qualities->at[i].miss)
            return true;
    return false;
}

static osc_compare_gate apply_gate(const job *c, const osc_variant_qualities *qualities)
{
    osc_compare_gate gate = {
        .outcome = OSC_NO_GATE, .limit = c->request->fail_above, .quality = c->request->quality};
    if (gate.limit < 0 && !c->meter)
        return gate;
    for (size_t i = 1; i < c->all.len; i++) {
        const osc_comparison_row *row = &c->all.at[i]->row;
        osc_gate_outcome speed = judge_speed(row, gate.limit);
        if (speed == OSC_GATE_UNDECIDED)
            OSC_PUSH(&c->workspace->arena, gate.undecided, row->variant.label);
        if (speed == OSC_GATE_FAILED ||
            (speed == OSC_GATE_UNDECIDED && c->request->fails_undecided) ||
            misses_quality(c, qualities, row->variant.label))
            OSC_PUSH(&c->workspace->arena, gate.failed, row->variant.label);
    }
    gate.outcome = gate.failed.len      ? OSC_GATE_FAILED
                   : gate.undecided.len ? OSC_GATE_UNDECIDED
                                        : OSC_GATE_PASSED;
    return gate;
}

static osc_status run(job *c, osc_compare_result *result, osc_error *err)
{
    const osc_compare_request *request = c->request;
    OSC_TRY(osc_check_one_generation(&request->generation, err));
    OSC_TRY(add_paths(c, err));
    OSC_TRY(check_varied(c, err));
    OSC_TRY(choose_work(c, err));
    for (size_t i = 0; i < c->all.len; i++)
        if (!osc_is_earlier(c->all.at[i]))
            osc_note_cpu_model(&c->workspace->arena, c->all.at[i]->row.path,
                               &c->all.at[i]->run.setup, &c->notes);
    OSC_TRY(osc_quality_check_start(c->workspace, &request->quality, c->all, &c->meter, err));
    result->comparison = osc_candidates_comparison(c->workspace, c->all, request->margin);
    OSC_TRY(measure(c, &result->comparison.other_cores, err));
    osc_candidate *baseline = c->all.at[0];
    for (size_t i = 1; i < c->all.len; i++) {
        osc_candidate *candidate = c->all.at[i];
        if (candidate->row.variant.failure)
            continue;
        OSC_TRY(compare_with_earlier(c, candidate, &c->notes, err));
        osc_candidate_explain(candidate, baseline);
        osc_earlier_check(c->workspace, candidate, baseline, &c->notes);
        OSC_TRY(osc_arena_status(&candidate->arena, err));
    }
    OSC_TRY(osc_quality_check_finish(c->workspace, c->meter, c->all, &result->qualities, &c->notes,
                                     err));
    result->gate = apply_gate(c, &result->qualities);
    result->notes = c->notes;
    return osc_arena_status(&c->workspace->arena, err);
}

osc_status osc_compare(osc_workspace *workspace, const osc_compare_request *request,
                       osc_compare_result *result, osc_error *err)
{
    *result = (osc_compare_result){0};
    job c = {.request = request, .workspace = workspace};
    osc_status status = run(&c, result, err);
    osc_meter_close(c.meter);
    result->candidates = c.all;
    return status;
}

void osc_compare_result_close(osc_compare_result *result)
{
    osc_candidates_close(&result->candidates);
}
