/* A race is a series of heats. A heat starts one process for each entrant, and lets them run in
 * turns while the others are frozen, so that no idle pool spins and no option has to change. */
#include "experiment/race.h"

#include "os/limits.h"
#include "os/machine.h"
#include "runtime/generator.h"
#include "runtime/stopwatch.h"

#define USUAL_NS (20 * OSC_SECOND)
#define HEAT_NS (300 * OSC_MS) /* for each entrant */
#define TURN_NS (15 * OSC_MS)
#define WARMUP_NS (40 * OSC_MS)
/* A turn's first run finds the caches taken. Below this, that shows, so a turn has three runs. */
#define CACHE_BOUND_NS (10 * OSC_MS)
enum { LEAST_HEATS = 3, HEATS_FOR_RUNS = 5, PLANNED_HEATS = 8, MOST_HEATS = 200, MOST_ALIVE = 16 };

typedef struct {
    osc_entrant *entrant;
    osc_client client;
    bool settled;
    int64_t run_ns, heat_runs;
    osc_numbers turn_ns[OSC_METRICS];                         /* of this heat */
    osc_numbers log_ns[OSC_METRICS], log_ratios[OSC_METRICS]; /* one for each heat */
} lane;

typedef struct {
    osc_workspace *workspace;
    const osc_race_rules *rules;
    osc_arena arena;
    lane *lanes;
    size_t count;
    OSC_ARRAY(lane *) heat; /* the baseline is its first */
    int64_t budget_ns, heats;
    double wall_ns, others_ns;
} race;

static void retire(lane *l)
{
    if (l->client.workspace)
        osc_process_stop(&l->client.process, 0, NULL);
}

static osc_status bear(race *r, lane *l, osc_status status, osc_error *err)
{
    if (status == OSC_OK || osc_is_fatal(status))
        return status;
    l->entrant->failure = osc_str_copy(&r->workspace->arena, osc_str_of(err->message));
    retire(l);
    if (l == r->lanes && status == OSC_REFUSED)
        return OSC_FAIL(err, OSC_RUNTIME,
                        "%s: ran once, then failed; try real inputs with --inputs\n"
                        "  ONNX Runtime says: %s",
                        l->entrant->setup.model, l->entrant->failure);
    return l == r->lanes ? status : OSC_OK;
}

static osc_status generate(race *r, lane *l, double *ns, osc_error *err)
{
    osc_generation plan = *l->entrant->generation;
    osc_generated row;
    osc_latency steps;
    OSC_TRY(osc_generator_measure(&l->client, &plan, &l->entrant->feeds, &(osc_schedule){.runs = 1},
                                  &row, &steps, err));
    ns[OSC_FIRST_TOKEN] = ns[OSC_WHOLE] = row.ttft_ns.median;
    ns[OSC_DECODE_STEP] = row.mean_token_ns;
    if (plan.new_tokens > 1)
        ns[OSC_WHOLE] += row.mean_token_ns * (double)(plan.new_tokens - 1);
    r->others_ns -= (double)steps.cpu_ns;
    l->heat_runs++;
    return OSC_OK;
}

static osc_status run(race *r, lane *l, int64_t most_runs, double *ns, osc_error *err)
{
    int64_t callers = OSC_MAX(r->rules->schedule.concurrency, 1);
    int64_t least = callers > 1 ? 4 * callers : l->run_ns < CACHE_BOUND_NS ? 3 : 1;
    int64_t runs = OSC_MIN(OSC_MAX(TURN_NS / OSC_MAX(l->run_ns, 1), least), most_runs);
    osc_arena scratch = {0};
    osc_timings timings;
    osc_status status = osc_client_run(&l->client, &(osc_batch){runs, 2 * OSC_SECOND, callers},
                                       &scratch, &timings, err);
    if (status == OSC_OK) {
        double median_ns = osc_median(timings.run_ns.at, timings.run_ns.len);
        l->run_ns = (int64_t)median_ns;
        l->heat_runs += (int64_t)timings.run_ns.len;
        ns[OSC_WHOLE] =
            r->rules->throughput ? (double)timings.wall_ns / (double)timings.run_ns.len : median_ns;
        r->others_ns -= (double)timings.cpu_ns;
    }
    osc_arena_free(&scratch);
    return status;
}

static osc_status take_turn(race *r, lane *l, int64_t most_runs, osc_error *err)
{
    double ns[OSC_METRICS] = {NAN, NAN, NAN};
    osc_process_freeze(&l->client.process, false);
    OSC_TRY(l->entrant->generation ? generate(r, l, ns, err) : run(r, l, most_runs, ns, err));
    osc_process_freeze(&l->client.process, true);
    for (int m = 0; m < OSC_METRICS; m++)
        if (ns[m] >= 0)
            OSC_PUSH(&r->arena, l->turn_ns[m], fmax(ns[m], 1));
    return osc_arena_status(&r->arena, err);
}

static osc_status warm_up(race *r, lane *l, osc_error *err)
{
    const osc_entrant *e = l->entrant;
    int64_t wanted = r->rules->schedule.warmup;
    if (e->generation) {
        osc_generation plan = *e->generation;
        OSC_TRY(osc_generator_start(&l->client, &plan, &e->feeds, err));
        return osc_generator_advance(&l->client, OSC_MIN(plan.new_tokens, 3), NULL, err);
    }
    /* The second run of a shape also allocates: it builds ORT's memory pattern. */
    osc_timings timings = {0};
    OSC_TRY(osc_stopwatch_repeat(&l->client, wanted < 0 ? 2 : wanted, INT64_MAX, 1, &timings, err));
    if (wanted < 0)
        OSC_TRY(
            osc_stopwatch_repeat(&l->client, 200, WARMUP_NS - timings.wall_ns, 1, &timings, err));
    l->run_ns = timings.run_ns.len ? timings.run_ns.at[timings.run_ns.len - 1] : TURN_NS;
    return OSC_OK;
}

static osc_status enter(race *r, lane *l, const osc_setup *setup, osc_error *err)
{
    const osc_entrant *e = l->entrant;
    OSC_TRY(osc_client_begin(&l->client, r->workspace, e->runtime, setup,
                             e->generation ? &(osc_feeds){0} : &e->feeds, err));
    OSC_TRY(warm_up(r, l, err));
    osc_process_freeze(&l->client.process, true);
    l->heat_runs = 0;
    for (int m = 0; m < OSC_METRICS; m++)
        l->turn_ns[m].len = 0;
    return OSC_OK;
}

/* Each turn reverses the order, so that a steady drift favours none. */
static lane *in_order(const race *r, size_t i, int64_t turn)
{
    return r->heat.at[turn % 2 ? r->heat.len - 1 - i : i];
}

static osc_status take_turns(race *r, int64_t span_ns, osc_error *err)
{
    const osc_schedule *schedule = &r->rules->schedule;
    int64_t heats = OSC_MIN(schedule->runs, HEATS_FOR_RUNS), start_ns = osc_now_ns();
    int64_t quota = schedule->runs ? (schedule->runs + heats - 1) / heats : INT64_MAX;
    double busy_ns = osc_busy_ns();
    for (int64_t turn = 0, fewest = 0; fewest < quota; turn++) {
        if (turn && (!schedule->runs || schedule->time_ns) && osc_now_ns() - start_ns > span_ns)
            break;
        fewest = INT64_MAX;
        for (size_t i = 0; i < r->heat.len; i++) {
            lane *l = in_order(r, i, turn + r->heats);
            if (!l->entrant->failure)
                OSC_TRY(bear(r, l, take_turn(r, l, quota, err), err));
            fewest = l->entrant->failure ? fewest : OSC_MIN(fewest, l->heat_runs);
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
    for (size_t i = r->heat.len; i-- > 0;) {
        lane *l = r->heat.at[i];
        if (l->entrant->failure)
            continue;
        l->entrant->processes++;
        l->entrant->samples += (size_t)l->heat_runs;
        l->settled = !rules->schedule.runs;
        for (int m = 0; m < OSC_METRICS; m++) {
            const osc_numbers *own = &l->turn_ns[m], *base = &r->lanes->turn_ns[m];
            osc_numbers pairs = {0};
            for (size_t t = 0; t < OSC_MIN(own->len, base->len); t++)
                OSC_PUSH(&r->arena, pairs, log(own->at[t] / base->at[t]));
            if (!pairs.len)
                continue;
            OSC_PUSH(&r->arena, l->log_ratios[m], osc_middle(pairs));
            OSC_PUSH(&r->arena, l->log_ns[m], log(osc_middle(*own)));
            l->settled &= osc_is_settled(l->log_ratios[m], rules->pivot_only ? NAN : rules->margin,
                                         rules->pivot);
        }
        if (r->count == 1)
            l->settled &= l->entrant->processes >= PLANNED_HEATS;
        if (rules->schedule.runs)
            l->settled =
                (int64_t)l->entrant->processes >= OSC_MIN(rules->schedule.runs, HEATS_FOR_RUNS);
    }
}

static osc_status run_heat(race *r, osc_error *err)
{
    int64_t start_ns = osc_now_ns();
    for (size_t i = 0; i < r->heat.len; i++) {
        lane *l = in_order(r, i, r->heats);
        osc_task_progress(r->workspace->task, "timing %s, process %zu", l->entrant->label,
                          l->entrant->processes + 1);
        OSC_TRY(bear(r, l, enter(r, l, &l->entrant->setup, err), err));
    }
    /* Where loading is slow, a process is used for longer. */
    int64_t span_ns = OSC_MAX(HEAT_NS * (int64_t)r->heat.len, osc_now_ns() - start_ns);
    OSC_TRY(take_turns(r, OSC_MIN(span_ns, r->budget_ns / PLANNED_HEATS), err));
    score(r);
    return osc_arena_status(&r->arena, err);
}

/* Stopping at the first interval that shows a gain would reward luck. */
#define PROOF_CONFIDENCE 0.99

static bool is_promising(const race *r, const lane *l)
{
    bool promising = false, proven = false;
    for (int m = 0; m < OSC_METRICS; m++) {
        osc_interval ratio = osc_interval_exp(osc_trimmed_mean(l->log_ratios[m], PROOF_CONFIDENCE));
        promising |= ratio.value < 1 - r->rules->margin;
        proven |= osc_judge(ratio, r->rules->margin) == OSC_FASTER;
    }
    return promising && !proven;
}

/* Those that are still open and have had the fewest processes, as many as fit in half the memory.
 * Once the time is spent, only those that have too few for an interval. */
static bool choose_heat(race *r, bool time_is_spent)
{
    size_t least = OSC_MAX(r->rules->least_heats, r->rules->screening ? 1U : LEAST_HEATS);
    if (r->rules->patient && !r->rules->schedule.time_ns && r->count == 2 &&
        is_promising(r, r->lanes + 1))
        least = PLANNED_HEATS;
    size_t fewest = time_is_spent ? least - 1 : MOST_HEATS;
    size_t first = r->count > 1;
    for (const lane *l = r->lanes + first; l < r->lanes + r->count; l++)
        if (!l->entrant->failure && !l->settled)
            fewest = OSC_MIN(fewest, l->entrant->processes);
    double room = (double)osc_machine_detect("").memory_bytes / 2 - r->lanes->entrant->peak_bytes;
    r->heat.len = 0;
    OSC_PUSH(&r->arena, r->heat, r->lanes);
    bool any = false;
    for (lane *l = r->lanes + first; l < r->lanes + r->count && r->heat.len < MOST_ALIVE; l++) {
        if (l->entrant->failure || l->settled || l->entrant->processes != fewest)
            continue;
        room -= l->entrant->peak_bytes;
        if (first && (!any || room > 0))
            OSC_PUSH(&r->arena, r->heat, l);
        any = true;
    }
    return any && !r->arena.failed;
}

static void publish(const race *r)
{
    for (const lane *l = r->lanes; l < r->lanes + r->count; l++) {
        for (int m = 0; m < OSC_METRICS; m++) {
            osc_standing *s = &l->entrant->standings[m];
            *s = OSC_NO_STANDING;
            if (l->entrant->failure) {
                s->verdict = OSC_FAILED;
                continue;
            }
            s->time_ns = osc_interval_exp(osc_trimmed_mean(l->log_ns[m], OSC_CONFIDENCE));
            s->ratio = osc_interval_exp(osc_trimmed_mean(l->log_ratios[m], OSC_CONFIDENCE));
            s->verdict = l == r->lanes ? OSC_BASELINE : osc_judge(s->ratio, r->rules->margin);
        }
    }
}

static bool line_up(race *r, osc_entrants entrants)
{
    r->lanes = OSC_NEW(&r->arena, lane, entrants.len);
    for (; r->lanes && r->count < entrants.len; r->count++)
        r->lanes[r->count].entrant = entrants.at[r->count];
    return r->lanes != NULL;
}

static void end_heat(race *r)
{
    for (size_t i = 0; i < r->heat.len; i++)
        retire(r->heat.at[i]);
    r->heats++;
}

osc_status osc_race(osc_workspace *workspace, osc_entrants entrants, const osc_race_rules *rules,
                    double *other_cores, osc_error *err)
{
    race r = {.workspace = workspace, .rules = rules, .budget_ns = rules->schedule.time_ns};
    osc_status status = line_up(&r, entrants) ? OSC_OK : OSC_FAIL_MEMORY(err);
    size_t challengers = 0;
    for (size_t i = 0; i < entrants.len; i++) {
        entrants.at[i]->processes = entrants.at[i]->samples = 0;
        challengers += i && !entrants.at[i]->failure;
    }
    /* With no challenger left, the baseline is timed by itself. */
    size_t count = r.count;
    r.count = challengers ? count : OSC_MIN(count, 1);
    if (!r.budget_ns)
        r.budget_ns =
            rules->schedule.runs ? INT64_MAX : USUAL_NS * (int64_t)OSC_MAX(challengers, 1);
    int64_t start_ns = osc_now_ns(), heat_ns = 0;
    while (status == OSC_OK && choose_heat(&r, osc_now_ns() - start_ns + heat_ns > r.budget_ns)) {
        heat_ns = -osc_now_ns();
        status = run_heat(&r, err);
        end_heat(&r);
        heat_ns += osc_now_ns();
    }
    r.count = count;
    publish(&r);
    /* The kernel counts in ticks of 10 ms, so a short race cannot tell. */
    *other_cores = r.wall_ns < OSC_SECOND ? NAN : fmax(r.others_ns, 0) / r.wall_ns;
    status = status == OSC_OK ? osc_arena_status(&r.arena, err) : status;
    osc_arena_free(&r.arena);
    return status;
}

static osc_status profile_heat(race *r, const char **paths, osc_error *err)
{
    for (lane *l = r->lanes; l < r->lanes + r->count; l++) {
        osc_setup setup = l->entrant->setup;
        if (l->entrant->failure)
            continue;
        if (!OSC_PUSH(&r->arena, r->heat, l))
            return OSC_FAIL_MEMORY(err);
        osc_task_progress(r->workspace->task, "profiling %s", l->entrant->label);
        OSC_TRY(osc_workspace_path(r->workspace, "", &setup.profile_prefix, err));
        OSC_TRY(bear(r, l, enter(r, l, &setup, err), err));
    }
    for (int64_t turn = 0; turn < r->rules->schedule.runs; turn += 3) {
        for (size_t i = 0; i < r->heat.len; i++) {
            lane *l = in_order(r, i, turn);
            if (!l->entrant->failure)
                OSC_TRY(bear(r, l, take_turn(r, l, 3, err), err));
        }
    }
    for (lane *l = r->lanes; l < r->lanes + r->count; l++) {
        if (l->entrant->failure)
            continue;
        osc_process_freeze(&l->client.process, false);
        OSC_TRY(bear(r, l, osc_client_end_profiling(&l->client, &paths[l - r->lanes], err), err));
        retire(l);
    }
    return OSC_OK;
}

osc_status osc_race_profiled(osc_workspace *workspace, osc_entrants entrants, int64_t runs,
                             const char **paths, osc_error *err)
{
    race r = {.workspace = workspace,
              .rules = &(osc_race_rules){.schedule = {.runs = runs, .warmup = 1}}};
    osc_entrant *copies = OSC_NEW(&r.arena, osc_entrant, entrants.len);
    osc_status status = copies && line_up(&r, entrants) ? OSC_OK : OSC_FAIL_MEMORY(err);
    for (size_t i = 0; status == OSC_OK && i < entrants.len; i++) {
        copies[i] = *entrants.at[i];
        r.lanes[i].entrant = &copies[i];
    }
    if (status == OSC_OK)
        status = profile_heat(&r, paths, err);
    end_heat(&r);
    for (size_t i = 0; i < r.count; i++)
        paths[i] = copies && copies[i].failure ? NULL : paths[i];
    osc_arena_free(&r.arena);
    return status;
}
