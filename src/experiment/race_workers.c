/* Every request goes to all of a variant's processes before any reply is awaited, so that they
 * work at the same time, as a service's would. */
#include "experiment/race_workers.h"

#include "base/units.h"
#include "os/clock.h"
#include "runtime/generator.h"

#define TURN_NS (15 * OSC_MS)
/* Callers that wake together take some milliseconds to find a core each. */
#define THROUGHPUT_TURN_NS (150 * OSC_MS)
#define WARMUP_NS (40 * OSC_MS)
/* A worker replies after this long, which renews its timeout. */
#define REPLY_NS (2 * OSC_SECOND)
/* A turn's first run finds the caches taken. Below this, that shows, so a turn has three runs. */
#define CACHE_BOUND_NS (10 * OSC_MS)
enum { MOST_WARMUP_RUNS = 200 };

#define OSC_EACH_CLIENT(client, w)                                                          \
    for (osc_client *client = (w)->clients.at; client < (w)->clients.at + (w)->clients.len; \
         client++)

/* What the processes did with one request to run. */
typedef struct {
    int64_t fewest_passes; /* that any of them made */
    int64_t runs, cpu_ns;
    double first_ns, median_ns, runs_per_ns;
} summed_runs;

static void freeze(const osc_race_workers *w, bool frozen)
{
    OSC_EACH_CLIENT (client, w)
        osc_process_freeze(&client->process, frozen);
}

void osc_race_workers_stop(osc_race_workers *w)
{
    OSC_EACH_CLIENT (client, w)
        if (client->workspace)
            osc_process_stop(&client->process, 0, NULL);
    w->clients.len = 0;
}

osc_status osc_race_workers_start(osc_race_workers *w, osc_error *err)
{
    w->setup.builds_engines = osc_goal_is_a_cost(w->rules->goal);
    for (int64_t i = 0; i < OSC_MAX(w->variant->serving.processes, 1); i++) {
        if (!OSC_PUSH(w->arena, w->clients, (osc_client){0}))
            return OSC_FAIL_MEMORY(err);
        osc_client *client = &w->clients.at[w->clients.len - 1];
        OSC_TRY(osc_client_start(client, w->workspace, w->variant->runtime, err));
        OSC_TRY(osc_client_start_opening(client, &w->setup, err));
    }
    return OSC_OK;
}

static osc_status collect_runs(osc_race_workers *w, const osc_batch *batch, osc_arena *scratch,
                               summed_runs *out, osc_error *err)
{
    osc_ints passes = {0};
    OSC_EACH_CLIENT (client, w) {
        osc_timings timings;
        OSC_TRY(osc_client_finish_running(client, batch, scratch, &timings, err));
        const osc_ints *requests = timings.request_ns.len ? &timings.request_ns : &timings.run_ns;
        for (size_t i = 0; i < requests->len; i++)
            OSC_PUSH(w->arena, w->request_ns, requests->at[i]);
        for (size_t i = 0; i < timings.run_ns.len; i++)
            OSC_PUSH(scratch, passes, timings.run_ns.at[i]);
        out->first_ns = fmax(out->first_ns, requests->len ? (double)requests->at[0] : NAN);
        out->fewest_passes = OSC_MIN(out->fewest_passes, (int64_t)timings.run_ns.len);
        out->runs += (int64_t)requests->len;
        out->runs_per_ns += (double)requests->len / (double)OSC_MAX(timings.wall_ns, 1);
        out->cpu_ns += timings.cpu_ns;
    }
    out->median_ns = osc_median(passes.at, passes.len);
    w->run_ns = passes.len ? (int64_t)out->median_ns : w->run_ns;
    return osc_arena_status(scratch, err);
}

static osc_status run_all(osc_race_workers *w, osc_batch batch, summed_runs *out, osc_error *err)
{
    *out = (summed_runs){.fewest_passes = INT64_MAX, .first_ns = NAN};
    OSC_EACH_CLIENT (client, w)
        OSC_TRY(osc_client_start_running(client, &batch, err));
    osc_arena scratch = {0};
    osc_status status = collect_runs(w, &batch, &scratch, out, err);
    osc_arena_free(&scratch);
    return status;
}

static osc_status warm_up_generation(osc_race_workers *w, osc_error *err)
{
    osc_client *client = w->clients.at;
    osc_generation plan = *w->variant->generation;
    int64_t start_ns = osc_now_ns();
    OSC_TRY(osc_generator_start(client, &plan, &w->variant->feeds, err));
    OSC_TRY(osc_generator_advance(client, 1, NULL, OSC_PART_DECODER, err));
    w->first_run_ns = (double)(osc_now_ns() - start_ns);
    return osc_generator_advance(client, OSC_MIN(plan.new_tokens, OSC_WARMUP_TOKENS) - 1, NULL,
                                 OSC_PART_DECODER, err);
}

static osc_status warm_up_runs(osc_race_workers *w, osc_error *err)
{
    int64_t wanted = w->rules->schedule.warmup, start_ns = osc_now_ns();
    /* The second run of a shape also allocates: it builds ORT's memory pattern. */
    int64_t passes = osc_passes_for(wanted < 0 ? 2 : wanted, w->clients.at->pass_runs);
    /* The first run is part of the first answer. */
    passes = w->rules->goal == OSC_GOAL_LOAD ? OSC_MAX(passes, 1) : passes;
    size_t timed = w->request_ns.len;
    summed_runs made;
    w->run_ns = TURN_NS;
    for (int64_t done = 0; done < passes; done += OSC_MAX(made.fewest_passes, 1)) {
        OSC_TRY(run_all(w, (osc_batch){passes - done, REPLY_NS, 1}, &made, err));
        w->first_run_ns = done ? w->first_run_ns : made.first_ns;
    }
    int64_t left_ns = WARMUP_NS - (osc_now_ns() - start_ns);
    if (wanted < 0 && left_ns > 0)
        OSC_TRY(run_all(w, (osc_batch){MOST_WARMUP_RUNS, left_ns, 1}, &made, err));
    /* Each caller takes memory of its own in its first run. */
    int64_t callers = osc_callers_of(w->variant, w->rules);
    if (w->rules->goal == OSC_GOAL_THROUGHPUT && callers > 1)
        OSC_TRY(run_all(w, (osc_batch){callers, REPLY_NS, callers}, &made, err));
    w->request_ns.len = timed;
    return OSC_OK;
}

osc_status osc_race_workers_make_ready(osc_race_workers *w, osc_error *err)
{
    const osc_variant *variant = w->variant;
    w->runs = w->cpu_ns = 0;
    w->load_ns = w->first_run_ns = w->peak_bytes = w->eventual_bytes = NAN;
    w->loading_bytes = 0;
    OSC_EACH_CLIENT (client, w) {
        OSC_TRY(osc_client_finish_opening(client, &w->setup, err));
        if (!client->engines.was_warm)
            w->load_ns = fmax(w->load_ns, (double)client->opened.load_ns);
        osc_memory_use use;
        OSC_TRY(osc_client_memory(client, &use, err));
        w->loading_bytes += use.peak_bytes;
        OSC_TRY(
            osc_client_feed(client, variant->generation ? &(osc_feeds){0} : &variant->feeds, err));
        OSC_TRY(osc_client_feed_mix(client, variant->mix, err));
    }
    OSC_TRY(variant->generation ? warm_up_generation(w, err) : warm_up_runs(w, err));
    freeze(w, true);
    return OSC_OK;
}

static osc_status generate(osc_race_workers *w, double *ns, osc_error *err)
{
    osc_generation plan = *w->variant->generation;
    osc_generated row;
    osc_latency steps;
    OSC_TRY(osc_generator_measure(w->clients.at, &plan, &w->variant->feeds,
                                  &(osc_schedule){.runs = 1}, &row, &steps, err));
    w->variant->tokens = row.tokens;
    ns[OSC_FIRST_TOKEN] = ns[OSC_WHOLE] = row.ttft_ns.median;
    ns[OSC_DECODE_STEP] = row.mean_token_ns;
    if (plan.new_tokens > 1)
        ns[OSC_WHOLE] += row.mean_token_ns * (double)(plan.new_tokens - 1);
    OSC_PUSH(w->arena, w->request_ns, (int64_t)ns[OSC_WHOLE]);
    w->cpu_ns += steps.cpu_ns;
    w->runs++;
    return OSC_OK;
}

/* The passes that each process makes in a turn. */
static int64_t passes_of_turn(const osc_race_workers *w, int64_t callers)
{
    int64_t pass_runs = w->clients.at->pass_runs, pass_ns = OSC_MAX(w->run_ns * pass_runs, 1);
    /* Callers that make equally many runs end together, so that no core waits for the last. */
    if (w->rules->goal == OSC_GOAL_THROUGHPUT)
        return callers * OSC_MAX(THROUGHPUT_TURN_NS / pass_ns, osc_passes_for(2, pass_runs));
    int64_t least = callers > 1                ? callers * osc_passes_for(4, pass_runs)
                    : pass_ns < CACHE_BOUND_NS ? 3
                                               : 1;
    return OSC_MAX(TURN_NS / pass_ns, least);
}

static osc_status run(osc_race_workers *w, int64_t most_runs, double *ns, osc_error *err)
{
    int64_t callers = osc_callers_of(w->variant, w->rules);
    int64_t most_passes = osc_passes_for(most_runs, w->clients.at->pass_runs);
    /* In a shorter turn, starting the callers would be taken for their work. */
    if (w->rules->goal == OSC_GOAL_THROUGHPUT)
        most_passes = INT64_MAX;
    osc_batch batch = {OSC_MIN(passes_of_turn(w, callers), most_passes), REPLY_NS, callers};
    summed_runs made;
    OSC_TRY(run_all(w, batch, &made, err));
    ns[OSC_WHOLE] = w->rules->goal == OSC_GOAL_THROUGHPUT ? 1 / made.runs_per_ns : made.median_ns;
    w->runs += made.runs;
    w->cpu_ns += made.cpu_ns;
    return OSC_OK;
}

osc_status osc_race_workers_take_turn(osc_race_workers *w, int64_t most_runs,
                                      double ns[OSC_METRICS], osc_error *err)
{
    freeze(w, false);
    OSC_TRY(w->variant->generation ? generate(w, ns, err) : run(w, most_runs, ns, err));
    freeze(w, true);
    return osc_arena_status(w->arena, err);
}

/* A worker holds all the requests of a mix, where a service holds only those in flight. */
static double bytes_of_waiting_requests(const osc_race_workers *w)
{
    const osc_request_mix *mix = w->variant->mix;
    double total = 0, largest = 0;
    for (size_t i = 0; mix && i < mix->requests.len; i++) {
        double bytes = osc_feeds_bytes(&mix->requests.at[i]);
        total += bytes;
        largest = fmax(largest, bytes);
    }
    return fmax(total - largest * (double)osc_callers_of(w->variant, w->rules), 0);
}

osc_status osc_race_workers_measure_memory(osc_race_workers *w, osc_error *err)
{
    double peak = 0, resident = 0, unread = 0;
    w->device_memory = (osc_device_memory){0};
    freeze(w, false);
    OSC_EACH_CLIENT (client, w) {
        osc_memory_use use;
        OSC_TRY(osc_client_memory(client, &use, err));
        peak += use.peak_bytes;
        resident += osc_resident_bytes(&use);
        unread += use.mappable_bytes - use.mapped_bytes;
        osc_device_memory device;
        OSC_TRY(osc_client_device_memory(client, &device, err));
        w->device_memory.process_bytes += device.process_bytes;
        w->device_memory.arena_bytes += device.arena_bytes;
    }
    freeze(w, true);
    /* If the runs have not raised the load's peak, what they hold now stands for theirs. */
    double running = (peak > w->loading_bytes ? peak : resident) -
                     bytes_of_waiting_requests(w) * (double)w->clients.len;
    w->peak_bytes = fmax(w->loading_bytes, running);
    w->eventual_bytes = fmax(w->loading_bytes, running + unread);
    return OSC_OK;
}
