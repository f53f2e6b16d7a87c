/* Screens thread counts, then each other setting by itself, and lets the best of
 * them prove themselves in a fresh race. Only that race's figure is reported as a gain. */
#include "workflows/tune/tune.h"

#include "experiment/settings.h"
#include "experiment/work.h"
#include "os/machine.h"
#include "workflows/tune/tune_space.h"

#define USUAL_NS (60 * OSC_SECOND)

/* The share of the budget that has gone by the end of each stage. */
#define AFTER_THREADS 0.2
#define AFTER_SETTINGS 0.6
#define AFTER_PRUNING 0.75

/* However short the time. On a busy machine one process keeps a lucky setting, and three leave a
 * gain of seven times unsure. */
enum { PRUNING_ROUNDS = 3, CONFIRMING_ROUNDS = 5 };

typedef struct {
    osc_tune_request request;
    osc_workspace *workspace;
    osc_candidates all;
    osc_candidate *start, *best;
    osc_texts kept; /* the settings that make `best` */
    osc_texts notes;
    osc_tune_result *result;
    int64_t start_ns, budget_ns;
    double other_cores;
    size_t doubtful; /* trials that may hide a large gain */
} tuning;

static int64_t left_ns(const tuning *t, double share)
{
    return t->start_ns + (int64_t)(share * (double)t->budget_ns) - osc_now_ns();
}

static osc_status add(tuning *t, const osc_candidate *from, const osc_texts *settings,
                      osc_candidate **out, osc_error *err)
{
    osc_arena *arena = &t->workspace->arena;
    osc_run_request run = from->run;
    osc_buf label = {.arena = arena};
    for (size_t i = 0; i < settings->len; i++) {
        OSC_TRY(osc_setting_apply(arena, settings->at[i], &run, err));
        osc_buf_join(&label, " ", settings->at[i]);
    }
    OSC_TRY(osc_candidates_add(t->workspace, &t->all, &run, osc_buf_string(&label), out, err));
    (*out)->generation = from->generation;
    return osc_candidate_record_failure(
        *out, osc_candidate_prepare(t->workspace, *out, t->start, &t->notes, err), err);
}

static osc_status race(tuning *t, osc_candidates list, double until, bool screening,
                       size_t least_rounds, osc_error *err)
{
    osc_race_rules rules = {.schedule = t->request.run.schedule,
                            .margin = t->request.margin,
                            .goal = t->request.goal,
                            .screening = screening,
                            .least_rounds = least_rounds};
    rules.schedule.time_ns = OSC_MAX(left_ns(t, until), t->budget_ns / 10);
    /* While screening, it is enough to know which side of a gain a setting is on. */
    rules.threshold = screening ? 1 - t->request.margin : 0;
    rules.threshold_only = screening;
    double other_cores;
    OSC_TRY(osc_candidates_race(t->workspace, list, &rules, &other_cores, err));
    t->other_cores = fmax(t->other_cores, other_cores);
    return OSC_OK;
}

static double ratio_of(const osc_candidate *candidate)
{
    bool counts =
        !candidate->row.variant.failure && candidate->row.agreement.verdict != OSC_OUTPUTS_DIFFER;
    return counts ? candidate->row.variant.results->ratio.value : NAN;
}

static void add_trial(tuning *t, const osc_candidate *against, const osc_candidate *candidate)
{
    const osc_race_result *s = candidate->row.variant.results;
    OSC_PUSH(&t->workspace->arena, t->result->trials,
             (osc_tune_trial){.setting = candidate->row.variant.label,
                              .against = against->row.variant.label,
                              .ratio = s->ratio,
                              .outputs = candidate->row.agreement.verdict,
                              .failure = candidate->row.variant.failure});
    t->doubtful += !isnan(ratio_of(candidate)) && !(s->ratio.low > 1 - 3 * t->request.margin);
}

static bool same_key(const char *a, const char *b)
{
    return strncmp(a, b, strcspn(a, "=") + 1) == 0;
}

/* Races each setting by itself on top of the best so far, and keeps those that seem to gain. */
static osc_status screen(tuning *t, osc_texts settings, double until, osc_error *err)
{
    osc_arena *arena = &t->workspace->arena;
    osc_candidates list = {0};
    OSC_PUSH(arena, list, t->best);
    /* Each is loaded once to be checked, and at least once more to be timed. */
    int64_t loading_ends_ns = osc_now_ns() + left_ns(t, until) / 3;
    for (size_t i = 0; i < settings.len; i++) {
        osc_candidate *candidate;
        if (i > 1 && osc_now_ns() > loading_ends_ns) {
            t->result->skipped++;
            continue;
        }
        OSC_TRY(add(t, t->best, &(osc_texts){.at = &settings.at[i], .len = 1}, &candidate, err));
        OSC_PUSH(arena, list, candidate);
    }
    if (list.len < 2)
        return osc_arena_status(arena, err);
    OSC_TRY(race(t, list, until, true, 0, err));
    size_t before = t->kept.len;
    for (size_t i = 1; i < list.len; i++) {
        const char *setting = list.at[i]->row.variant.label;
        bool wins = ratio_of(list.at[i]) < 1 - t->request.margin;
        for (size_t k = 1; k < list.len; k++)
            wins &= !same_key(setting, list.at[k]->row.variant.label) ||
                    !(ratio_of(list.at[k]) < ratio_of(list.at[i]));
        add_trial(t, list.at[0], list.at[i]);
        if (wins)
            OSC_PUSH(arena, t->kept, setting);
    }
    return t->kept.len > before ? add(t, t->start, &t->kept, &t->best, err) : OSC_OK;
}

/* A setting that won by luck would ride along with a real gain, so one is dropped if removing it
 * costs no time. */
static osc_status prune(tuning *t, osc_error *err)
{
    osc_arena *arena = &t->workspace->arena;
    osc_candidates list = {0};
    OSC_PUSH(arena, list, t->best);
    for (size_t out = 0; out < t->kept.len; out++) {
        osc_texts rest = {0};
        osc_candidate *candidate;
        for (size_t i = 0; i < t->kept.len; i++)
            if (i != out)
                OSC_PUSH(arena, rest, t->kept.at[i]);
        OSC_TRY(add(t, t->start, &rest, &candidate, err));
        OSC_PUSH(arena, list, candidate);
    }
    OSC_TRY(osc_arena_status(arena, err));
    OSC_TRY(race(t, list, AFTER_PRUNING, true, PRUNING_ROUNDS, err));
    osc_texts needed = {0};
    for (size_t i = 0; i < t->kept.len; i++)
        if (!(ratio_of(list.at[i + 1]) < 1 + t->request.margin))
            OSC_PUSH(arena, needed, t->kept.at[i]);
    /* Two cures for one fault each make the other needless. The first to be found stays. */
    needed = needed.len ? needed : (osc_texts){.at = t->kept.at, .len = 1};
    osc_candidate *pair[] = {t->best, NULL};
    OSC_TRY(add(t, t->start, &needed, &pair[1], err));
    /* Removing several at once may cost time, although removing each did not. */
    if (needed.len + 1 < t->kept.len) {
        OSC_TRY(race(t, (osc_candidates){.at = pair, .len = 2}, AFTER_PRUNING, true, PRUNING_ROUNDS,
                     err));
        if (!(ratio_of(pair[1]) < 1 + t->request.margin))
            return OSC_OK;
    }
    t->kept = needed;
    t->best = pair[1];
    return OSC_OK;
}

static osc_status search(tuning *t, osc_candidates *finalists, osc_error *err)
{
    osc_arena *arena = &t->workspace->arena;
    osc_machine machine = osc_machine_detect("");
    int cores = (int)fmin(machine.allowed_cpus, ceil(machine.quota_cpus));
    const osc_setup *setup = &t->request.run.setup;
    if (t->request.goal == OSC_GOAL_THROUGHPUT && !t->request.run.schedule.concurrency)
        t->request.run.schedule.concurrency = cores;
    bool has_own = setup->threads || setup->opt_level >= 0 || setup->config.len ||
                   setup->ep_options.len || setup->parallel || setup->no_arena ||
                   setup->no_memory_pattern;
    t->result->started_from_defaults = !has_own;
    const osc_generation_request *generation;
    OSC_TRY(osc_choose_generation(arena, &t->request.generation, setup->model, OSC_RACED_TOKENS,
                                  &generation, err));
    if (generation && t->request.goal == OSC_GOAL_THROUGHPUT)
        return OSC_FAIL(err, OSC_USAGE,
                        "--goal throughput times several callers, and generations are timed one at "
                        "a time; leave it out and raise --batch, or name one .onnx file");
    osc_candidate *start;
    OSC_TRY(osc_candidates_add(t->workspace, &t->all, &t->request.run,
                               has_own ? "your settings" : "defaults", &start, err));
    start->generation = generation;
    t->start = start;
    OSC_TRY(osc_candidate_prepare(t->workspace, t->best = t->start, NULL, &t->notes, err));
    const osc_generation_state *g = t->start->generation_state;
    t->result->folder = g && g->folder.path ? &g->folder : NULL;
    t->start_ns = osc_now_ns();
    OSC_TRY(screen(t, osc_tune_threads(arena, setup, cores), AFTER_THREADS, err));
    osc_setup best = t->best->run.setup;
    best.genai = t->start->row.variant.setup.genai;
    OSC_TRY(screen(t, osc_tune_settings(arena, &best, t->start->row.version, cores), AFTER_SETTINGS,
                   err));
    if (t->kept.len > 1 && !t->best->row.variant.failure)
        OSC_TRY(prune(t, err));
    OSC_PUSH(arena, *finalists, t->start);
    if (t->best != t->start)
        OSC_PUSH(arena, *finalists, t->best);
    OSC_TRY(osc_arena_status(arena, err));
    return t->best == t->start ? race(t, *finalists, 0, false, 0, err)
                               : race(t, *finalists, 1, false, CONFIRMING_ROUNDS, err);
}

static osc_tune_outcome outcome_of(const tuning *t)
{
    osc_verdict verdict = t->best->row.variant.results[OSC_WHOLE].verdict;
    if (verdict == OSC_FASTER && !isnan(ratio_of(t->best)))
        return OSC_TUNE_FASTER;
    if (t->other_cores >= OSC_BUSY_CORES)
        return OSC_TUNE_TOO_BUSY;
    bool is_noisy = t->doubtful > t->result->trials.len / 2 || verdict == OSC_UNSURE;
    return is_noisy ? OSC_TUNE_TOO_NOISY : OSC_TUNE_UNCHANGED;
}

osc_status osc_tune(osc_workspace *workspace, const osc_tune_request *request,
                    osc_tune_result *result, osc_error *err)
{
    *result = (osc_tune_result){.goal = request->goal};
    int64_t time_ns = request->run.schedule.time_ns;
    tuning t = {.request = *request,
                .workspace = workspace,
                .result = result,
                .other_cores = NAN,
                .budget_ns = time_ns ? time_ns : USUAL_NS};
    osc_candidates finalists = {0};
    osc_status status = search(&t, &finalists, err);
    result->candidates = t.all;
    OSC_TRY(status);
    result->outcome = outcome_of(&t);
    result->concurrency = OSC_MAX(t.request.run.schedule.concurrency, 1);
    result->chosen = result->outcome == OSC_TUNE_FASTER ? t.best : t.start;
    if (result->outcome == OSC_TUNE_FASTER)
        result->settings = t.kept;
    result->comparison = osc_candidates_comparison(workspace, finalists, request->margin);
    result->comparison.other_cores = t.other_cores;
    result->notes = t.notes;
    return osc_arena_status(&workspace->arena, err);
}

void osc_tune_result_close(osc_tune_result *result)
{
    osc_candidates_close(&result->candidates);
}
