/* A race is a series of rounds. A round starts one process for each variant, and lets them run in
 * turns while the others are frozen, so that no idle pool spins and no option has to change. */
#include "experiment/race.h"

#include "os/limits.h"
#include "os/machine.h"
#include "runtime/generator.h"
#include "runtime/our_ops.h"
#include "runtime/stopwatch.h"

#define USUAL_NS (20 * OSC_SECOND)
#define ROUND_NS (300 * OSC_MS) /* for each variant */
#define TURN_NS (15 * OSC_MS)
#define WARMUP_NS (40 * OSC_MS)
/* A turn's first run finds the caches taken. Below this, that shows, so a turn has three runs. */
#define CACHE_BOUND_NS (10 * OSC_MS)
enum { ROUNDS_FOR_RUNS = 5, PLANNED_ROUNDS = 8, MOST_ROUNDS = 200, MOST_ALIVE = 16 };

typedef struct {
    osc_variant *variant;
    osc_setup setup; /* the variant's, perhaps with the profiler on */
    osc_client client;
    bool settled;
    int64_t run_ns, round_runs;
    osc_numbers turn_ns[OSC_METRICS];                         /* of this round */
    osc_numbers log_ns[OSC_METRICS], log_ratios[OSC_METRICS]; /* one for each round */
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

static void stop_worker(variant_state *state)
{
    if (state->client.workspace)
        osc_process_stop(&state->client.process, 0, NULL);
}

static osc_status record_failure(race *r, variant_state *state, osc_status status, osc_error *err)
{
    if (status == OSC_OK || osc_is_fatal(status))
        return status;
    state->variant->failure = osc_str_copy(&r->workspace->arena, osc_str_of(err->message));
    stop_worker(state);
    if (state == r->states && status == OSC_REFUSED)
        return OSC_FAIL(err, OSC_RUNTIME,
                        "%s: ran once, then failed; try real inputs with --inputs\n"
                        "  ONNX Runtime says: %s",
                        state->variant->setup.model, state->variant->failure);
    return state == r->states ? status : OSC_OK;
}

static osc_status generate(race *r, variant_state *state, double *ns, osc_error *err)
{
    osc_generation plan = *state->variant->generation;
    osc_generated row;
    osc_latency steps;
    OSC_TRY(osc_generator_measure(&state->client, &plan, &state->variant->feeds,
                                  &(osc_schedule){.runs = 1}, &row, &steps, err));
    state->variant->tokens = row.tokens;
    ns[OSC_FIRST_TOKEN] = ns[OSC_WHOLE] = row.ttft_ns.median;
    ns[OSC_DECODE_STEP] = row.mean_token_ns;
    if (plan.new_tokens > 1)
        ns[OSC_WHOLE] += row.mean_token_ns * (double)(plan.new_tokens - 1);
    r->others_ns -= (double)steps.cpu_ns;
    state->round_runs++;
    return OSC_OK;
}

static osc_status run(race *r, variant_state *state, int64_t most_runs, double *ns, osc_error *err)
{
    int64_t callers = OSC_MAX(r->rules->schedule.concurrency, 1);
    int64_t pass_runs = state->client.pass_runs, pass_ns = OSC_MAX(state->run_ns * pass_runs, 1);
    int64_t least = callers > 1                ? callers * osc_passes_for(4, pass_runs)
                    : pass_ns < CACHE_BOUND_NS ? 3
                                               : 1;
    int64_t runs = OSC_MIN(OSC_MAX(TURN_NS / pass_ns, least), osc_passes_for(most_runs, pass_runs));
    osc_arena scratch = {0};
    osc_timings timings;
    osc_status status = osc_client_run(&state->client, &(osc_batch){runs, 2 * OSC_SECOND, callers},
                                       &scratch, &timings, err);
    if (status == OSC_OK) {
        double median_ns = osc_median(timings.run_ns.at, timings.run_ns.len);
        state->run_ns = (int64_t)median_ns;
        int64_t made = (int64_t)timings.run_ns.len * pass_runs;
        state->round_runs += made;
        ns[OSC_WHOLE] = r->rules->throughput ? (double)timings.wall_ns / (double)made : median_ns;
        r->others_ns -= (double)timings.cpu_ns;
    }
    osc_arena_free(&scratch);
    return status;
}

static osc_status take_turn(race *r, variant_state *state, int64_t most_runs, osc_error *err)
{
    double ns[OSC_METRICS] = {NAN, NAN, NAN};
    osc_process_freeze(&state->client.process, false);
    OSC_TRY(state->variant->generation ? generate(r, state, ns, err)
                                       : run(r, state, most_runs, ns, err));
    osc_process_freeze(&state->client.process, true);
    for (int m = 0; m < OSC_METRICS; m++)
        if (ns[m] >= 0)
            OSC_PUSH(&r->arena, state->turn_ns[m], fmax(ns[m], 1));
    return osc_arena_status(&r->arena, err);
}

static osc_status warm_up(race *r, variant_state *state, osc_error *err)
{
    const osc_variant *e = state->variant;
    int64_t wanted = r->rules->schedule.warmup;
    if (e->generation) {
        osc_generation plan = *e->generation;
        OSC_TRY(osc_generator_start(&state->client, &plan, &e->feeds, err));
        return osc_generator_advance(&state->client, OSC_MIN(plan.new_tokens, OSC_WARMUP_TOKENS),
                                     NULL, OSC_PART_DECODER, err);
    }
    /* The second run of a shape also allocates: it builds ORT's memory pattern. */
    osc_timings timings = {0};
    int64_t passes = osc_passes_for(wanted < 0 ? 2 : wanted, state->client.pass_runs);
    OSC_TRY(osc_stopwatch_repeat(&state->client, passes, INT64_MAX, 1, &timings, err));
    if (wanted < 0)
        OSC_TRY(osc_stopwatch_repeat(&state->client, 200, WARMUP_NS - timings.wall_ns, 1, &timings,
                                     err));
    state->run_ns = timings.run_ns.len ? timings.run_ns.at[timings.run_ns.len - 1] : TURN_NS;
    return OSC_OK;
}

static osc_status start_loading(race *r, variant_state *state, osc_error *err)
{
    OSC_TRY(osc_client_start(&state->client, r->workspace, state->variant->runtime, err));
    return osc_client_start_opening(&state->client, &state->setup, err);
}

static osc_status make_ready(race *r, variant_state *state, osc_error *err)
{
    const osc_variant *e = state->variant;
    if (!e->loads_alongside)
        OSC_TRY(start_loading(r, state, err));
    OSC_TRY(osc_client_finish_opening(&state->client, &state->setup, err));
    OSC_TRY(osc_client_feed(&state->client, e->generation ? &(osc_feeds){0} : &e->feeds, err));
    OSC_TRY(osc_client_feed_mix(&state->client, e->mix, err));
    OSC_TRY(warm_up(r, state, err));
    osc_process_freeze(&state->client.process, true);
    state->round_runs = 0;
    for (int m = 0; m < OSC_METRICS; m++)
        state->turn_ns[m].len = 0;
    return OSC_OK;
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
    bool needs_one = r->rules->schedule.concurrency <= 1 && r->round.len > 1;
    for (size_t i = 0; i < r->round.len; i++) {
        const osc_setup *setup = &r->round.at[i]->setup;
        needs_one &= setup->threads == 1 && !setup->parallel && osc_setup_is_on_cpu(setup);
    }
    int cpu = osc_current_cpu();
    for (size_t i = 0; needs_one && i < r->round.len; i++)
        if (!r->round.at[i]->variant->failure)
            osc_process_pin(&r->round.at[i]->client.process, cpu);
}

/* `doing` is a verb for the line of progress. */
static osc_status start_workers(race *r, const char *doing, osc_error *err)
{
    for (size_t i = 0; i < r->round.len; i++) {
        variant_state *state = in_order(r, i, r->rounds);
        if (state->variant->loads_alongside)
            OSC_TRY(record_failure(r, state, start_loading(r, state, err), err));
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
    for (int64_t turn = 0, fewest = 0; fewest < quota; turn++) {
        if (turn && (!schedule->runs || schedule->time_ns) && osc_now_ns() - start_ns > span_ns)
            break;
        fewest = INT64_MAX;
        for (size_t i = 0; i < r->round.len; i++) {
            variant_state *state = in_order(r, i, turn + r->rounds);
            if (!state->variant->failure)
                OSC_TRY(record_failure(r, state, take_turn(r, state, quota, err), err));
            fewest = state->variant->failure ? fewest : OSC_MIN(fewest, state->round_runs);
        }
    }
    r->others_ns += osc_busy_ns() - busy_ns;
    r->wall_ns += (double)(osc_now_ns() - start_ns);
    return OSC_OK;
}

/* The baseline goes last, since a median sorts its turns. */
static void score(race *r)
{
    const osc_race_rules *rules = r->rules;
    for (size_t i = r->round.len; i-- > 0;) {
        variant_state *state = r->round.at[i];
        if (state->variant->failure)
            continue;
        state->variant->processes++;
        state->variant->samples += (size_t)state->round_runs;
        state->settled = !rules->schedule.runs;
        for (int m = 0; m < OSC_METRICS; m++) {
            const osc_numbers *own = &state->turn_ns[m], *base = &r->states->turn_ns[m];
            osc_numbers pairs = {0};
            for (size_t t = 0; t < OSC_MIN(own->len, base->len); t++)
                OSC_PUSH(&r->arena, pairs, log(own->at[t] / base->at[t]));
            if (!pairs.len)
                continue;
            OSC_PUSH(&r->arena, state->log_ratios[m], osc_middle(pairs));
            OSC_PUSH(&r->arena, state->log_ns[m], log(osc_middle(*own)));
            state->settled &=
                osc_is_settled(state->log_ratios[m], rules->threshold_only ? NAN : rules->margin,
                               rules->threshold);
        }
        if (r->count == 1)
            state->settled &= state->variant->processes >= PLANNED_ROUNDS;
        if (rules->schedule.runs)
            state->settled = (int64_t)state->variant->processes >=
                             OSC_MIN(rules->schedule.runs, ROUNDS_FOR_RUNS);
    }
}

static osc_status run_round(race *r, osc_error *err)
{
    int64_t start_ns = osc_now_ns();
    OSC_TRY(start_workers(r, "timing", err));
    /* Where loading is slow, a process is used for longer. */
    int64_t span_ns = OSC_MAX(ROUND_NS * (int64_t)r->round.len, osc_now_ns() - start_ns);
    OSC_TRY(take_turns(r, OSC_MIN(span_ns, r->budget_ns / PLANNED_ROUNDS), err));
    score(r);
    return osc_arena_status(&r->arena, err);
}

/* Stopping at the first interval that shows a gain would reward luck. */
#define PROOF_CONFIDENCE 0.99

static bool is_promising(const race *r, const variant_state *state)
{
    bool promising = false, proven = false;
    for (int m = 0; m < OSC_METRICS; m++) {
        osc_interval ratio =
            osc_interval_exp(osc_trimmed_mean(state->log_ratios[m], PROOF_CONFIDENCE));
        promising |= ratio.value < 1 - r->rules->margin;
        proven |= osc_judge(ratio, r->rules->margin) == OSC_FASTER;
    }
    return promising && !proven;
}

/* Those that are still open and have had the fewest processes, as many as fit in half the memory.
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
    double room = (double)osc_machine_detect("").memory_bytes / 2 - r->states->variant->peak_bytes;
    r->round.len = 0;
    OSC_PUSH(&r->arena, r->round, r->states);
    bool any = false;
    for (variant_state *state = r->states + first;
         state < r->states + r->count && r->round.len < MOST_ALIVE; state++) {
        if (state->variant->failure || state->settled || state->variant->processes != fewest)
            continue;
        room -= state->variant->peak_bytes;
        if (first && (!any || room > 0))
            OSC_PUSH(&r->arena, r->round, state);
        any = true;
    }
    return any && !r->arena.failed;
}

static void publish(const race *r)
{
    for (const variant_state *state = r->states; state < r->states + r->count; state++) {
        for (int m = 0; m < OSC_METRICS; m++) {
            osc_race_result *s = &state->variant->results[m];
            *s = OSC_NO_RACE_RESULT;
            if (state->variant->failure) {
                s->verdict = OSC_FAILED;
                continue;
            }
            s->time_ns = osc_interval_exp(osc_trimmed_mean(state->log_ns[m], OSC_CONFIDENCE));
            s->ratio = osc_interval_exp(osc_trimmed_mean(state->log_ratios[m], OSC_CONFIDENCE));
            s->verdict = state == r->states ? OSC_BASELINE : osc_judge(s->ratio, r->rules->margin);
        }
    }
}

static bool make_states(race *r, osc_variants variants)
{
    r->states = OSC_NEW(&r->arena, variant_state, variants.len);
    for (; r->states && r->count < variants.len; r->count++)
        r->states[r->count] = (variant_state){.variant = variants.at[r->count],
                                              .setup = variants.at[r->count]->setup};
    return r->states != NULL;
}

static void end_round(race *r)
{
    for (size_t i = 0; i < r->round.len; i++)
        stop_worker(r->round.at[i]);
    r->rounds++;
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

static osc_status profile_round(race *r, const char **paths, osc_error *err)
{
    for (variant_state *state = r->states; state < r->states + r->count; state++) {
        if (state->variant->failure)
            continue;
        if (!OSC_PUSH(&r->arena, r->round, state))
            return OSC_FAIL_MEMORY(err);
        OSC_TRY(osc_workspace_path(r->workspace, "", &state->setup.profile_prefix, err));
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
    for (variant_state *state = r->states; state < r->states + r->count; state++) {
        if (state->variant->failure)
            continue;
        osc_process_freeze(&state->client.process, false);
        OSC_TRY(record_failure(
            r, state, osc_client_end_profiling(&state->client, &paths[state - r->states], err),
            err));
        stop_worker(state);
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
        r.states[i].variant = &copies[i];
    }
    if (status == OSC_OK)
        status = profile_round(&r, paths, err);
    end_round(&r);
    for (size_t i = 0; i < r.count; i++)
        paths[i] = copies && copies[i].failure ? NULL : paths[i];
    osc_arena_free(&r.arena);
    return status;
}
