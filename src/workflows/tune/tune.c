/* Each goal first finds its base: a thread count, a way to serve, or a form of the model. Other
 * settings are screened on top of that, and the best must then prove itself in a fresh race. Only
 * that race's figure is reported as a gain. */
#include "workflows/tune/tuning.h"

#include "experiment/cpu_model.h"
#include "experiment/settings.h"
#include "experiment/work.h"
#include "os/machine.h"

/* The usual budget, and the shares of it that have gone by the end of each stage. */
typedef struct {
    int64_t usual_ns;
    double after_base, after_settings, after_pruning;
} stages;

static const stages STAGES[] = {
    [OSC_GOAL_LATENCY] = {60 * OSC_SECOND, 0.2, 0.6, 0.75},
    [OSC_GOAL_THROUGHPUT] = {120 * OSC_SECOND, 0.7, 0.8, 0.87},
    [OSC_GOAL_LOAD] = {60 * OSC_SECOND, 0, 0.5, 0.7},
    [OSC_GOAL_MEMORY] = {60 * OSC_SECOND, 0, 0.5, 0.7},
};

/* However short the time. On a busy machine three leave a gain of seven times unsure. */
enum { CONFIRMING_ROUNDS = 5, MOST_CONFIRMATIONS = 3 };

static osc_status open_start(osc_tuning *t, osc_error *err)
{
    const osc_setup *setup = &t->request.run.setup;
    bool has_own = setup->threads || setup->opt_level >= 0 || setup->config.len ||
                   setup->fixed_dims.len || setup->ep_options.len || setup->parallel ||
                   setup->no_arena || setup->no_memory_pattern;
    t->result->started_from_defaults = !has_own;
    if ((t->request.save_model || t->request.skip.len) && !osc_goal_is_a_cost(t->request.goal))
        return OSC_FAIL(err, OSC_USAGE,
                        "%s is for --goal load and --goal memory, since the other goals write no "
                        "model; `ortscope optimize` writes a faster one",
                        t->request.save_model ? "--save-model" : "--skip");
    const osc_generation_request *generation;
    OSC_TRY(osc_choose_generation(&t->workspace->arena, &t->request.generation, setup->model,
                                  OSC_RACED_TOKENS, &generation, err));
    OSC_TRY(osc_check_goal(t->request.goal, generation, err));
    osc_candidate *start;
    OSC_TRY(osc_candidates_add(t->workspace, &t->result->candidates, &t->request.run,
                               has_own ? "your settings" : "defaults", &start, err));
    start->generation = generation;
    t->start = t->base.candidate = t->best = start;
    OSC_TRY(osc_candidate_prepare(t->workspace, t->start, NULL, &t->result->notes, err));
    osc_note_cpu_model(&t->workspace->arena, setup->model, setup, &t->result->notes);
    if (osc_quality_has_limits(&t->request.quality))
        OSC_TRY(osc_meter_open(t->workspace, &t->request.run, &t->request.quality, &t->meter, err));
    return osc_find_traits(t, err);
}

static osc_tune_target best_as_target(const osc_tuning *t)
{
    osc_tune_target target = {
        .setup = t->best->run.setup, .version = t->start->row.version, .traits = t->traits};
    target.setup.genai = t->start->row.variant.setup.genai;
    target.traits |=
        (target.setup.threads ? target.setup.threads : t->cores) > 1 ? OSC_HAS_POOL : 0;
    target.traits |= t->meter ? OSC_MAY_LOSE_QUALITY : 0;
    return target;
}

/* The settings that bear on a goal, which may be another than the user's. */
static osc_status screen_for(osc_tuning *t, osc_goal goal, double until, osc_error *err)
{
    osc_arena *arena = &t->workspace->arena;
    osc_tune_target target = best_as_target(t);
    osc_setting_groups groups = osc_tune_settings(arena, goal, &target);
    osc_texts shapes = osc_shape_profile_settings(t);
    if (shapes.len && goal != OSC_GOAL_MEMORY)
        OSC_PUSH(arena, groups, shapes);
    return osc_screen_settings(t, groups, until, err);
}

static osc_status screen_threads(osc_tuning *t, double until, osc_error *err)
{
    osc_tune_target target = best_as_target(t);
    return osc_screen_settings(t, osc_tune_threads(&t->workspace->arena, &target, t->cores), until,
                               err);
}

/* It comes before the others, since a faster kernel shows no gain while launches bound the run.
 * A graph has one set of buffers, and so serves one caller. */
static osc_status screen_graph(osc_tuning *t, double until, osc_error *err)
{
    osc_tune_target target = best_as_target(t);
    if (t->best->row.variant.serving.callers > 1 || t->request.run.schedule.concurrency > 1)
        return OSC_OK;
    osc_arena *arena = &t->workspace->arena;
    osc_setting_groups groups = osc_tune_graph(arena, &target);
    osc_texts dims = osc_dims_as_pairs(arena, &t->best->inputs.dims);
    for (size_t i = 0; groups.len && t->needs_fixed_dims && i < dims.len; i++)
        OSC_PUSH(arena, groups.at[0], osc_arena_printf(arena, "fix-dim.%s", dims.at[i]));
    return osc_screen_settings(t, groups, until, err);
}

/* The best of a screening race was raced by itself, and not together with the other winners. So a
 * limit is taken as missed unless a race has shown the opposite. */
static osc_status screen_for_limits(osc_tuning *t, double until, osc_error *err)
{
    const osc_tune_limits *limits = &t->request.limits;
    const osc_costs *costs = &t->best->row.variant.costs;
    bool is_raced = t->best->row.variant.processes > 0;
    bool needs_time = limits->p95_ns && !(is_raced && costs->p95_ns <= (double)limits->p95_ns);
    bool needs_memory =
        limits->peak_bytes && !(is_raced && costs->eventual_bytes <= (double)limits->peak_bytes);
    if (needs_time && osc_goal_is_a_cost(t->request.goal))
        OSC_TRY(screen_threads(t, until, err));
    return needs_memory && t->request.goal != OSC_GOAL_MEMORY
               ? screen_for(t, OSC_GOAL_MEMORY, until, err)
               : OSC_OK;
}

static osc_status search(osc_tuning *t, osc_error *err)
{
    osc_goal goal = t->request.goal;
    const stages *plan = &STAGES[goal];
    if (osc_goal_is_a_cost(goal))
        OSC_TRY(osc_store_model(t, err));
    t->start_ns = osc_now_ns();
    if (goal == OSC_GOAL_THROUGHPUT)
        OSC_TRY(osc_search_serving(t, plan->after_base, err));
    t->best = t->base.candidate;
    if (goal == OSC_GOAL_LATENCY)
        OSC_TRY(screen_threads(t, plan->after_base, err));
    if (!osc_goal_is_a_cost(goal))
        OSC_TRY(screen_graph(t, plan->after_base, err));
    OSC_TRY(screen_for(t, goal, plan->after_settings, err));
    OSC_TRY(screen_for_limits(t, plan->after_pruning, err));
    return osc_prune_settings(t, plan->after_pruning, err);
}

static osc_choice best_choice(osc_tuning *t)
{
    osc_choice choice = {.candidate = t->best};
    for (size_t i = 0; i < t->base.settings.len; i++)
        OSC_PUSH(&t->workspace->arena, choice.settings, t->base.settings.at[i]);
    osc_texts kept = osc_settings_of(&t->workspace->arena, &t->kept);
    for (size_t i = 0; i < kept.len; i++)
        OSC_PUSH(&t->workspace->arena, choice.settings, kept.at[i]);
    return choice;
}

static osc_status race_against_start(osc_tuning *t, osc_candidate *candidate, osc_error *err)
{
    osc_candidate *pair[] = {t->start, candidate};
    osc_candidates list = {.at = pair, .len = candidate == t->start ? 1 : 2};
    osc_tuning_race_plan plan = {
        .until = 1, .least_rounds = t->is_on_gpu ? OSC_LEAST_ROUNDS : CONFIRMING_ROUNDS};
    OSC_TRY(osc_tuning_race(t, list, list.len > 1 ? plan : (osc_tuning_race_plan){0}, err));
    t->result->comparison = osc_candidates_comparison(t->workspace, list, t->request.margin);
    t->result->comparison.other_cores = t->other_cores;
    return OSC_OK;
}

/* If the best fails, misses a limit or slows the runs in this longer race, the next gets a turn. */
static osc_status confirm(osc_tuning *t, osc_choice *out, osc_error *err)
{
    OSC_ARRAY(osc_choice) queue = {0};
    osc_arena *arena = &t->workspace->arena;
    OSC_PUSH(arena, queue, best_choice(t));
    if (t->best != t->base.candidate && t->base.candidate != t->start &&
        osc_tuning_excess(t, t->base.candidate) <= 1)
        OSC_PUSH(arena, queue, t->base);
    for (size_t i = 0; i < t->runners_up.len; i++)
        OSC_PUSH(arena, queue, t->runners_up.at[i]);
    queue.len = OSC_MIN(queue.len, MOST_CONFIRMATIONS);
    if (t->safest.candidate && queue.len &&
        t->safest.candidate != queue.at[queue.len - 1].candidate)
        OSC_PUSH(arena, queue, t->safest);
    OSC_TRY(osc_arena_status(arena, err));
    for (size_t i = 0; i < queue.len; i++) {
        *out = queue.at[i];
        OSC_TRY(race_against_start(t, out->candidate, err));
        if (!isnan(osc_tuning_ratio(t, out->candidate)) &&
            osc_tuning_excess(t, out->candidate) <= 1 &&
            !osc_tuning_is_too_slow(t, out->candidate, t->start))
            break;
    }
    return OSC_OK;
}

/* Whether a form of the model or most trials may hide a large gain, or the last race could not
 * tell. */
static bool is_noisy(const osc_tuning *t, osc_verdict verdict)
{
    size_t doubtful = 0;
    for (size_t i = 0; i < t->result->trials.len; i++) {
        const osc_tune_trial *trial = &t->result->trials.at[i];
        double low = osc_variant_cost(&trial->variant, t->request.goal).ratio.low;
        doubtful +=
            trial->is_within_limits && !trial->is_too_slow && !(low > 1 - 3 * t->request.margin);
    }
    const osc_optimize_result *stored = t->result->storage;
    for (size_t r = 0; stored && r < OSC_REWRITE_COUNT; r++)
        if (stored->attempts[r].outcome == OSC_ATTEMPT_HAS_NO_CLEAR_GAIN &&
            !(stored->attempts[r].goal_result.ratio.low > 1 - 3 * t->request.margin))
            return true;
    return doubtful > t->result->trials.len / 2 || verdict == OSC_UNSURE;
}

static osc_tune_outcome outcome_of(const osc_tuning *t, const osc_candidate *best)
{
    osc_verdict verdict = osc_variant_cost(&best->row.variant, t->request.goal).verdict;
    bool is_allowed = !isnan(osc_tuning_ratio(t, best)) && osc_tuning_excess(t, best) <= 1;
    if (osc_tuning_excess(t, t->start) > 1)
        return !is_allowed             ? OSC_TUNE_UNMET
               : verdict == OSC_FASTER ? OSC_TUNE_FASTER
                                       : OSC_TUNE_WITHIN_LIMITS;
    if (is_allowed && verdict == OSC_FASTER && !osc_tuning_is_too_slow(t, best, t->start))
        return OSC_TUNE_FASTER;
    if (t->has_lost_best || best->row.variant.failure)
        return OSC_TUNE_BEST_FAILED;
    /* Other processes cannot hide a saving of memory. */
    if (t->other_cores >= OSC_BUSY_CORES && t->request.goal != OSC_GOAL_MEMORY)
        return OSC_TUNE_TOO_BUSY;
    return is_noisy(t, verdict) ? OSC_TUNE_TOO_NOISY : OSC_TUNE_UNCHANGED;
}

static osc_status conclude(osc_tuning *t, osc_error *err)
{
    osc_tune_result *result = t->result;
    osc_choice best = {.candidate = t->start};
    OSC_TRY(confirm(t, &best, err));
    result->outcome = outcome_of(t, best.candidate);
    bool is_chosen = result->outcome == OSC_TUNE_UNMET
                         ? osc_tuning_beats(t, best.candidate, t->start, 0)
                         : result->outcome < OSC_TUNE_UNMET;
    result->start = t->start;
    result->chosen = is_chosen ? best.candidate : t->start;
    result->settings = is_chosen ? best.settings : (osc_texts){0};
    for (size_t i = 0; i < t->judged.len; i++)
        if (t->judged.at[i].candidate == result->chosen)
            result->quality = t->judged.at[i].quality;
    osc_list_untried(t);
    const osc_generation_state *g = result->chosen->generation_state;
    result->folder = g && g->folder.path ? &g->folder : NULL;
    return OSC_OK;
}

osc_status osc_tune(osc_workspace *workspace, const osc_tune_request *request,
                    osc_tune_result *result, osc_error *err)
{
    *result = (osc_tune_result){.goal = request->goal, .limits = request->limits};
    int64_t time_ns = request->run.schedule.time_ns;
    osc_tuning t = {.request = *request,
                    .workspace = workspace,
                    .result = result,
                    .cores = osc_usable_cores(),
                    .other_cores = NAN,
                    .budget_ns = time_ns ? time_ns : STAGES[request->goal].usual_ns};
    osc_status status = open_start(&t, err);
    if (status == OSC_OK)
        status = search(&t, err);
    if (status == OSC_OK)
        status = conclude(&t, err);
    osc_meter_close(t.meter);
    if (status != OSC_OK || osc_same(result->chosen->run.setup.model, t.start->run.setup.model))
        osc_withdraw_model(&t);
    OSC_TRY(status);
    return osc_arena_status(&workspace->arena, err);
}

void osc_tune_result_close(osc_tune_result *result)
{
    osc_candidates_close(&result->candidates);
    if (result->is_storage_withdrawn)
        osc_remove_stored_model(result->storage);
}
