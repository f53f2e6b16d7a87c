/* A race is a series of rounds. A round starts fresh workers for each variant, and lets them run in
 * turns. */
#include "experiment/race_workers.h"

#include "os/machine.h"
#include "runtime/our_ops.h"

#define USUAL_NS (20 * OSC_SECOND)
#define ROUND_NS (300 * OSC_MS) /* for each variant */
/* A process loads only once, so a race that is about its costs needs many short rounds. */
#define COST_ROUND_NS (100 * OSC_MS)
/* The longest that a round goes on for the sake of `least_round_runs`. */
#define MOST_SAMPLING_NS (5 * OSC_SECOND)
/* Beside the arena, a process holds CUDA's context and the workspaces of cuBLAS and cuDNN. This
 * is a generous guess, which only decides how many workers are alive at once. */
#define CONTEXT_BYTES 8e8
#define DEVICE_SHARE 0.8
enum {
    ROUNDS_FOR_RUNS = 5,
    PLANNED_ROUNDS = 8,
    RANKING_ROUNDS = 12,
    MOST_ROUNDS = 200,
    MOST_ALIVE = 16
};

/* What is compared: the metrics of each turn, and then the costs of each round. */
enum { LOAD = OSC_METRICS, FIRST_ANSWER, PEAK, EVENTUAL_PEAK, MEASURES };

typedef struct {
    osc_variant *variant;
    osc_race_workers workers;
    bool settled;
    osc_numbers values[MEASURES];                     /* of this round */
    osc_numbers logs[MEASURES], log_ratios[MEASURES]; /* one for each round */
} variant_state;

typedef struct {
    osc_workspace *workspace;
    const osc_race_rules *rules;
    osc_arena arena;
    variant_state *states;
    size_t count;
    OSC_ARRAY(variant_state *) round; /* the baseline is its first */
    int64_t budget_ns, rounds;
    double wall_ns, others_ns;
} race;

static osc_status record_failure(race *r, variant_state *state, osc_status status, osc_error *err)
{
    if (status == OSC_OK || osc_is_fatal(status))
        return status;
    osc_variant_fail(state->variant, osc_str_copy(&r->workspace->arena, osc_str_of(err->message)));
    osc_race_workers_stop(&state->workers);
    if (state == r->states && status == OSC_REFUSED)
        return OSC_FAIL(err, OSC_RUNTIME,
                        "%s: ran once, then failed; try real inputs with --inputs\n"
                        "  ONNX Runtime says: %s",
                        state->variant->setup.model, state->variant->failure);
    return state == r->states ? status : OSC_OK;
}

static osc_status take_turn(race *r, variant_state *state, int64_t most_runs, osc_error *err)
{
    double ns[OSC_METRICS] = {NAN, NAN, NAN};
    OSC_TRY(osc_race_workers_take_turn(&state->workers, most_runs, ns, err));
    for (int m = 0; m < OSC_METRICS; m++)
        if (ns[m] >= 0)
            OSC_PUSH(&r->arena, state->values[m], fmax(ns[m], 1));
    return osc_arena_status(&r->arena, err);
}

static bool loads_alongside(const race *r, const variant_state *state)
{
    return state->variant->loads_alongside && !osc_goal_is_a_cost(r->rules->goal);
}

static osc_status make_ready(race *r, variant_state *state, osc_error *err)
{
    if (!loads_alongside(r, state))
        OSC_TRY(osc_race_workers_start(&state->workers, err));
    for (int m = 0; m < MEASURES; m++)
        state->values[m].len = 0;
    return osc_race_workers_make_ready(&state->workers, err);
}

/* Each turn reverses the order, so that a steady drift favours none. */
static variant_state *in_order(const race *r, size_t i, int64_t turn)
{
    return r->round.at[turn % 2 ? r->round.len - 1 - i : i];
}

/* Each process stays on its own core, and shared cores differ in speed by a tenth or more for
 * seconds at a time. On one core, the interval of DistilBERT's race was a fifth as wide. */
static void share_one_cpu(const race *r)
{
    bool needs_one = r->round.len > 1;
    for (size_t i = 0; i < r->round.len; i++) {
        const osc_variant *variant = r->round.at[i]->variant;
        needs_one &= variant->setup.threads == 1 && !variant->setup.parallel &&
                     osc_setup_is_on_cpu(&variant->setup) && variant->serving.processes <= 1 &&
                     osc_callers_of(variant, r->rules) == 1;
    }
    int cpu = osc_current_cpu();
    for (size_t i = 0; needs_one && i < r->round.len; i++)
        if (!r->round.at[i]->variant->failure)
            osc_process_pin(&r->round.at[i]->workers.clients.at->process, cpu);
}

/* `doing` is a verb for the line of progress. */
static osc_status start_workers(race *r, const char *doing, osc_error *err)
{
    for (size_t i = 0; i < r->round.len; i++) {
        variant_state *state = in_order(r, i, r->rounds);
        if (loads_alongside(r, state))
            OSC_TRY(record_failure(r, state, osc_race_workers_start(&state->workers, err), err));
    }
    for (size_t i = 0; i < r->round.len; i++) {
        variant_state *state = in_order(r, i, r->rounds);
        if (state->variant->failure)
            continue;
        osc_task_progress(r->workspace->task, "%s %s, process %zu", doing, state->variant->label,
                          state->variant->processes + 1);
        OSC_TRY(record_failure(r, state, make_ready(r, state, err), err));
    }
    share_one_cpu(r);
    return OSC_OK;
}

static osc_status take_turns(race *r, int64_t span_ns, osc_error *err)
{
    const osc_schedule *schedule = &r->rules->schedule;
    int64_t rounds = OSC_MIN(schedule->runs, ROUNDS_FOR_RUNS), start_ns = osc_now_ns();
    int64_t quota = schedule->runs ? (schedule->runs + rounds - 1) / rounds : INT64_MAX;
    double busy_ns = osc_busy_ns();
    for (int64_t turn = 0, fewest = 0;; turn++) {
        int64_t spent_ns = osc_now_ns() - start_ns;
        bool is_timed = !schedule->runs || schedule->time_ns;
        bool is_over = fewest >= quota || (turn && is_timed && spent_ns > span_ns);
        if (is_over && (fewest >= r->rules->least_round_runs || spent_ns > MOST_SAMPLING_NS))
            break;
        fewest = INT64_MAX;
        for (size_t i = 0; i < r->round.len; i++) {
            variant_state *state = in_order(r, i, turn + r->rounds);
            if (!state->variant->failure)
                OSC_TRY(record_failure(r, state, take_turn(r, state, quota, err), err));
            fewest = state->variant->failure ? fewest : OSC_MIN(fewest, state->workers.runs);
        }
    }
    r->others_ns += osc_busy_ns() - busy_ns;
    r->wall_ns += (double)(osc_now_ns() - start_ns);
    for (size_t i = 0; i < r->round.len; i++)
        r->others_ns -= (double)r->round.at[i]->workers.cpu_ns;
    return OSC_OK;
}

/* A load that others ran beside says little. */
static void add_costs(race *r, variant_state *state)
{
    const osc_race_workers *workers = &state->workers;
    double load_ns = loads_alongside(r, state) ? NAN : workers->load_ns;
    const double costs[MEASURES] = {[LOAD] = load_ns,
                                    [FIRST_ANSWER] = load_ns + workers->first_run_ns,
                                    [PEAK] = workers->peak_bytes,
                                    [EVENTUAL_PEAK] = workers->eventual_bytes};
    for (int m = OSC_METRICS; m < MEASURES; m++)
        if (costs[m] > 0)
            OSC_PUSH(&r->arena, state->values[m], costs[m]);
}

static bool decides(const race *r, int measure)
{
    osc_goal goal = r->rules->goal;
    return goal == OSC_GOAL_LOAD     ? measure == FIRST_ANSWER
           : goal == OSC_GOAL_MEMORY ? measure == PEAK
                                     : measure < OSC_METRICS;
}

/* What turns a ratio of runs into the ratio that the goal is about. */
static double log_scale(const race *r, const variant_state *state, int measure)
{
    /* A threshold is a limit on the time of a run. */
    bool is_per_item =
        measure == OSC_WHOLE && (r->rules->goal == OSC_GOAL_THROUGHPUT || r->rules->threshold <= 0);
    return is_per_item ? log(osc_items_of(r->states->variant) / osc_items_of(state->variant)) : 0;
}

static bool is_settled(race *r, const variant_state *state)
{
    const osc_race_rules *rules = r->rules;
    if (rules->schedule.runs)
        return (int64_t)state->variant->processes >= OSC_MIN(rules->schedule.runs, ROUNDS_FOR_RUNS);
    if (rules->most_rounds && state->variant->processes >= rules->most_rounds)
        return true;
    if (rules->ranks)
        return state->variant->processes >= RANKING_ROUNDS;
    /* A verdict on a cost comes soon, and what that does to the time of a run must be seen too. */
    bool needs_all_rounds = r->count == 1 || (osc_goal_is_a_cost(rules->goal) && !rules->screening);
    bool settled = !needs_all_rounds || state->variant->processes >= PLANNED_ROUNDS;
    settled &= state->variant->processes >= rules->least_rounds;
    for (int m = 0; m < MEASURES; m++) {
        osc_numbers scaled = {0};
        for (size_t i = 0; decides(r, m) && i < state->log_ratios[m].len; i++)
            OSC_PUSH(&r->arena, scaled, state->log_ratios[m].at[i] + log_scale(r, state, m));
        settled &=
            !scaled.len ||
            osc_is_settled(scaled, rules->threshold_only ? NAN : rules->margin, rules->threshold);
    }
    return settled;
}

/* The baseline goes last, since a median sorts its turns. */
static void score(race *r)
{
    for (size_t i = 0; i < r->round.len; i++)
        add_costs(r, r->round.at[i]);
    for (size_t i = r->round.len; i-- > 0;) {
        variant_state *state = r->round.at[i];
        if (state->variant->failure)
            continue;
        state->variant->processes++;
        state->variant->samples += (size_t)state->workers.runs;
        for (int m = 0; m < MEASURES; m++) {
            const osc_numbers *own = &state->values[m], *base = &r->states->values[m];
            osc_numbers pairs = {0};
            for (size_t t = 0; t < OSC_MIN(own->len, base->len); t++)
                OSC_PUSH(&r->arena, pairs, log(own->at[t] / base->at[t]));
            if (!pairs.len)
                continue;
            OSC_PUSH(&r->arena, state->log_ratios[m], osc_middle(pairs));
            OSC_PUSH(&r->arena, state->logs[m], log(osc_middle(*own)));
        }
        state->settled = is_settled(r, state);
    }
}

static osc_status run_round(race *r, osc_error *err)
{
    int64_t start_ns = osc_now_ns(), variants = (int64_t)r->round.len;
    OSC_TRY(start_workers(r, "timing", err));
    /* Where loading is slow, a process is used for longer. */
    int64_t span_ns = osc_goal_is_a_cost(r->rules->goal)
                          ? COST_ROUND_NS * variants
                          : OSC_MAX(ROUND_NS * variants, osc_now_ns() - start_ns);
    OSC_TRY(take_turns(r, OSC_MIN(span_ns, r->budget_ns / PLANNED_ROUNDS), err));
    for (size_t i = 0; i < r->round.len; i++) {
        variant_state *state = r->round.at[i];
        if (!state->variant->failure)
            OSC_TRY(record_failure(r, state, osc_race_workers_measure_memory(&state->workers, err),
                                   err));
    }
    score(r);
    return osc_arena_status(&r->arena, err);
}

/* Stopping at the first interval that shows a gain would reward luck. */
#define PROOF_CONFIDENCE 0.99

static bool is_promising(const race *r, const variant_state *state)
{
    bool promising = false, proven = false;
    for (int m = 0; m < MEASURES; m++) {
        if (!decides(r, m))
            continue;
        osc_interval ratio =
            osc_interval_exp(osc_trimmed_mean(state->log_ratios[m], PROOF_CONFIDENCE));
        promising |= ratio.value < 1 - r->rules->margin;
        proven |= osc_judge(ratio, r->rules->margin) == OSC_FASTER;
    }
    return promising && !proven;
}

static double bytes_of(const variant_state *state)
{
    const osc_variant *variant = state->variant;
    return fmax(variant->peak_bytes * (double)OSC_MAX(variant->serving.processes, 1),
                variant->costs.peak_bytes.value.value);
}

/* One process's share of its device. All that is in use there bounds it, and stands for it where
 * the arena is not known or, as with TensorRT, holds no weights. */
static double process_device_bytes(const osc_variant *variant)
{
    const osc_device_memory *memory = &variant->device_memory;
    bool arena_tells = variant->setup.ep && osc_same_provider(variant->setup.ep, "CUDA");
    double estimate = memory->process_bytes > 0 ? memory->process_bytes
                      : arena_tells             ? memory->arena_bytes + CONTEXT_BYTES
                                                : NAN;
    return memory->total_bytes > 0 ? fmin(estimate, memory->total_bytes - memory->free_bytes) : 0;
}

double osc_variant_device_bytes(const osc_variant *variant)
{
    /* More callers than one make the arena grow. */
    const osc_device_memory *raced = &variant->costs.device_memory;
    return fmax(process_device_bytes(variant) * (double)OSC_MAX(variant->serving.processes, 1),
                fmax(raced->process_bytes, raced->arena_bytes));
}

double osc_variant_device_room(const osc_variant *variant)
{
    const osc_device_memory *memory = &variant->device_memory;
    return memory->total_bytes > 0 ? memory->free_bytes + process_device_bytes(variant) : INFINITY;
}

/* What the workers of a round take together. */
typedef struct {
    double host_bytes, device_bytes;
} memory_budget;

/* Adds a variant, and returns whether all still fit in half the host's memory and in most of the
 * device's. */
static bool fits_too(memory_budget *taken, const variant_state *state)
{
    taken->host_bytes += bytes_of(state);
    taken->device_bytes += osc_variant_device_bytes(state->variant);
    return taken->host_bytes < (double)osc_machine_detect("").memory_bytes / 2 &&
           taken->device_bytes < DEVICE_SHARE * osc_variant_device_room(state->variant);
}

/* Those that are still open and have had the fewest processes, as many as fit in memory.
 * Once the time is spent, only those that have too few for an interval. */
static bool choose_round(race *r, bool time_is_spent)
{
    size_t least = OSC_MAX(r->rules->least_rounds, r->rules->screening ? 1U : OSC_LEAST_ROUNDS);
    if (r->rules->extends_if_promising && !r->rules->schedule.time_ns && r->count == 2 &&
        is_promising(r, r->states + 1))
        least = PLANNED_ROUNDS;
    size_t fewest = time_is_spent ? least - 1 : MOST_ROUNDS;
    size_t first = r->count > 1;
    for (const variant_state *state = r->states + first; state < r->states + r->count; state++)
        if (!state->variant->failure && !state->settled)
            fewest = OSC_MIN(fewest, state->variant->processes);
    memory_budget taken = {0};
    fits_too(&taken, r->states);
    r->round.len = 0;
    OSC_PUSH(&r->arena, r->round, r->states);
    bool any = false;
    for (variant_state *state = r->states + first;
         state < r->states + r->count && r->round.len < MOST_ALIVE; state++) {
        if (state->variant->failure || state->settled || state->variant->processes != fewest)
            continue;
        bool fits = fits_too(&taken, state);
        if (first && (!any || fits))
            OSC_PUSH(&r->arena, r->round, state);
        any = true;
    }
    return any && !r->arena.failed;
}

static osc_compared compared(const race *r, const variant_state *state, int measure)
{
    if (state->variant->failure)
        return (osc_compared){OSC_NO_INTERVAL, OSC_NO_INTERVAL, OSC_FAILED};
    osc_compared out = {
        .value = osc_interval_exp(osc_trimmed_mean(state->logs[measure], OSC_CONFIDENCE)),
        .ratio = osc_interval_exp(osc_trimmed_mean(state->log_ratios[measure], OSC_CONFIDENCE))};
    out.verdict = state == r->states ? OSC_BASELINE : osc_judge(out.ratio, r->rules->margin);
    return out;
}

static void publish(const race *r)
{
    for (const variant_state *state = r->states; state < r->states + r->count; state++) {
        osc_variant *variant = state->variant;
        for (int m = 0; m < OSC_METRICS; m++) {
            osc_compared time = compared(r, state, m);
            variant->results[m] = (osc_race_result){time.value, time.ratio, time.verdict};
        }
        osc_race_result item =
            osc_result_per_item(variant->results[OSC_WHOLE], osc_items_of(variant),
                                osc_items_of(r->states->variant), r->rules->margin);
        const osc_ints *requests = &state->workers.request_ns;
        variant->costs = (osc_costs){
            .load_ns = compared(r, state, LOAD),
            .first_answer_ns = compared(r, state, FIRST_ANSWER),
            .peak_bytes = compared(r, state, PEAK),
            .eventual_bytes = compared(r, state, EVENTUAL_PEAK).value.value,
            .item_ns = {item.time_ns, item.ratio, item.verdict},
            .device_memory = variant->failure ? OSC_NO_DEVICE_MEMORY : state->workers.device_memory,
            .p95_ns = variant->failure ? NAN : osc_quantile(requests->at, requests->len, 0.95)};
        int64_t at_once =
            r->rules->goal == OSC_GOAL_THROUGHPUT ? 1 : osc_callers_of(variant, r->rules);
        variant->costs.items_per_s = (double)(at_once * OSC_SECOND) / item.time_ns.value;
    }
}

static bool make_states(race *r, osc_variants variants)
{
    r->states = OSC_NEW(&r->arena, variant_state, variants.len);
    for (; r->states && r->count < variants.len; r->count++) {
        osc_variant *variant = variants.at[r->count];
        r->states[r->count] = (variant_state){.variant = variant,
                                              .workers = {.workspace = r->workspace,
                                                          .arena = &r->arena,
                                                          .rules = r->rules,
                                                          .variant = variant,
                                                          .setup = variant->setup}};
    }
    return r->states != NULL;
}

static void end_round(race *r)
{
    for (size_t i = 0; i < r->round.len; i++)
        osc_race_workers_stop(&r->round.at[i]->workers);
    r->rounds++;
}

void osc_variant_fail(osc_variant *variant, const char *why)
{
    variant->failure = why;
    for (int m = 0; m < OSC_METRICS; m++)
        variant->results[m].verdict = OSC_FAILED;
}

osc_compared osc_variant_cost(const osc_variant *variant, osc_goal goal)
{
    const osc_race_result *whole = &variant->results[OSC_WHOLE];
    if (variant->failure)
        return (osc_compared){OSC_NO_INTERVAL, OSC_NO_INTERVAL, OSC_FAILED};
    return goal == OSC_GOAL_LOAD     ? variant->costs.first_answer_ns
           : goal == OSC_GOAL_MEMORY ? variant->costs.peak_bytes
           : goal == OSC_GOAL_THROUGHPUT
               ? variant->costs.item_ns
               : (osc_compared){whole->time_ns, whole->ratio, whole->verdict};
}

osc_status osc_race(osc_workspace *workspace, osc_variants variants, const osc_race_rules *rules,
                    double *other_cores, osc_error *err)
{
    race r = {.workspace = workspace, .rules = rules, .budget_ns = rules->schedule.time_ns};
    osc_status status = make_states(&r, variants) ? OSC_OK : OSC_FAIL_MEMORY(err);
    size_t others = 0;
    for (size_t i = 0; i < variants.len; i++) {
        variants.at[i]->processes = variants.at[i]->samples = 0;
        others += i && !variants.at[i]->failure;
    }
    /* With no other variant left, the baseline is timed by itself. */
    size_t count = r.count;
    r.count = others ? count : OSC_MIN(count, 1);
    if (!r.budget_ns)
        r.budget_ns = rules->schedule.runs ? INT64_MAX : USUAL_NS * (int64_t)OSC_MAX(others, 1);
    int64_t start_ns = osc_now_ns(), round_ns = 0;
    while (status == OSC_OK && choose_round(&r, osc_now_ns() - start_ns + round_ns > r.budget_ns)) {
        round_ns = -osc_now_ns();
        status = run_round(&r, err);
        end_round(&r);
        round_ns += osc_now_ns();
    }
    r.count = count;
    publish(&r);
    /* The kernel counts in ticks of 10 ms, so a short race cannot tell. */
    *other_cores = r.wall_ns < OSC_SECOND ? NAN : fmax(r.others_ns, 0) / r.wall_ns;
    status = status == OSC_OK ? osc_arena_status(&r.arena, err) : status;
    osc_arena_free(&r.arena);
    return status;
}

/* Profiles those from `*next` on that fit in memory together, and moves it past them. */
static osc_status profile_round(race *r, size_t *next, const char **paths, osc_error *err)
{
    memory_budget taken = {0};
    for (r->round.len = 0; *next < r->count; ++*next) {
        variant_state *state = &r->states[*next];
        if (state->variant->failure)
            continue;
        if (!fits_too(&taken, state) && r->round.len)
            break;
        if (!OSC_PUSH(&r->arena, r->round, state))
            return OSC_FAIL_MEMORY(err);
        OSC_TRY(osc_workspace_path(r->workspace, "", &state->workers.setup.profile_prefix, err));
    }
    OSC_TRY(start_workers(r, "profiling", err));
    int64_t turn_runs = OSC_MAX(osc_pass_runs(r->states->variant->mix), 3);
    for (int64_t turn = 0; turn * turn_runs < r->rules->schedule.runs; turn++) {
        for (size_t i = 0; i < r->round.len; i++) {
            variant_state *state = in_order(r, i, turn);
            if (!state->variant->failure)
                OSC_TRY(record_failure(r, state, take_turn(r, state, turn_runs, err), err));
        }
    }
    for (size_t i = 0; i < r->round.len; i++) {
        variant_state *state = r->round.at[i];
        if (state->variant->failure)
            continue;
        osc_client *client = state->workers.clients.at;
        osc_process_freeze(&client->process, false);
        OSC_TRY(record_failure(
            r, state, osc_client_end_profiling(client, &paths[state - r->states], err), err));
        osc_race_workers_stop(&state->workers);
    }
    return OSC_OK;
}

osc_status osc_race_profiled(osc_workspace *workspace, osc_variants variants, int64_t runs,
                             const char **paths, osc_error *err)
{
    race r = {.workspace = workspace,
              .rules = &(osc_race_rules){.schedule = {.runs = runs, .warmup = 1}}};
    osc_variant *copies = OSC_NEW(&r.arena, osc_variant, variants.len);
    osc_status status = copies && make_states(&r, variants) ? OSC_OK : OSC_FAIL_MEMORY(err);
    for (size_t i = 0; status == OSC_OK && i < variants.len; i++) {
        copies[i] = *variants.at[i];
        copies[i].processes = 0;
        r.states[i].variant = r.states[i].workers.variant = &copies[i];
    }
    for (size_t next = 0; status == OSC_OK && next < r.count;) {
        status = profile_round(&r, &next, paths, err);
        end_round(&r);
    }
    for (size_t i = 0; i < r.count; i++)
        paths[i] = copies && copies[i].failure ? NULL : paths[i];
    osc_arena_free(&r.arena);
    return status;
}
