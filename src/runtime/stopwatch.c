/* The worker runs in short batches. Between them the timeout is renewed, and the rule consulted. */
#include "runtime/stopwatch.h"

#include "os/machine.h"

#include <math.h>

#define BATCH_NS (250 * OSC_MS)
#define WARMUP_NS (250 * OSC_MS)

/* Neighbouring runs share the machine's mood, so a narrow interval after a few milliseconds
 * proves little. The floor on time is there for that. */
#define LEAST_NS (2 * OSC_SECOND)
#define MOST_NS (10 * OSC_SECOND)
#define STABLE_SPREAD 0.01
enum { LEAST_RUNS = 10, FEWEST_RUNS = 3, MOST_SAMPLES = 10000000 };

static osc_status add_batch(osc_client *client, osc_batch batch, osc_timings *total, osc_error *err)
{
    osc_arena scratch = {0}, *arena = &client->workspace->arena;
    osc_timings timings;
    osc_status status = osc_client_run(client, &batch, &scratch, &timings, err);
    for (size_t i = 0; i < timings.run_ns.len; i++)
        OSC_PUSH(arena, total->run_ns, timings.run_ns.at[i]);
    for (size_t i = 0; i < timings.request_ns.len; i++)
        OSC_PUSH(arena, total->request_ns, timings.request_ns.at[i]);
    total->wall_ns += timings.wall_ns;
    total->cpu_ns += timings.cpu_ns;
    total->peak_bytes = timings.peak_bytes;
    osc_arena_free(&scratch);
    return status == OSC_OK ? osc_arena_status(arena, err) : status;
}

osc_status osc_stopwatch_once(osc_client *client, osc_timings *out, osc_error *err)
{
    *out = (osc_timings){0};
    return add_batch(client, (osc_batch){1, 0, 1}, out, err);
}

/* Threads finish a batch one by one, which flatters the last runs. A long batch hides that. */
static int64_t batch_ns(const osc_timings *total, int64_t threads)
{
    if (threads == 1 || !total->run_ns.len)
        return BATCH_NS;
    return OSC_MAX(BATCH_NS, OSC_MIN(20 * total->run_ns.at[total->run_ns.len - 1], MOST_NS / 2));
}

osc_status osc_stopwatch_repeat(osc_client *client, int64_t count, int64_t budget_ns,
                                int64_t threads, osc_timings *total, osc_error *err)
{
    int64_t start_ns = total->wall_ns, start_count = (int64_t)total->run_ns.len;
    for (;;) {
        int64_t runs_left = count - ((int64_t)total->run_ns.len - start_count);
        int64_t left_ns = budget_ns - (total->wall_ns - start_ns);
        if (runs_left <= 0 || left_ns <= 0)
            return OSC_OK;
        osc_batch batch = {runs_left, OSC_MIN(left_ns, batch_ns(total, threads)), threads};
        OSC_TRY(add_batch(client, batch, total, err));
    }
}

static bool is_done(const osc_schedule *schedule, osc_timings *total, int64_t *next_check_ns)
{
    int64_t count = (int64_t)total->run_ns.len;
    if (OSC_MAX(count, (int64_t)total->request_ns.len) >= MOST_SAMPLES ||
        (schedule->runs && count >= schedule->runs) ||
        (schedule->time_ns && total->wall_ns >= schedule->time_ns))
        return true;
    if (schedule->runs || schedule->time_ns)
        return false;
    if (total->wall_ns >= MOST_NS)
        return count >= FEWEST_RUNS;
    if (total->wall_ns < *next_check_ns || count < LEAST_RUNS)
        return false;
    *next_check_ns = total->wall_ns + total->wall_ns / 4;
    /* A summary sorts, and the runs are drawn in their order. */
    osc_arena scratch = {0};
    int64_t *copy = osc_arena_copy(&scratch, total->run_ns.at, total->run_ns.len * sizeof *copy);
    osc_summary so_far = osc_summarise(copy, copy ? total->run_ns.len : 0);
    osc_arena_free(&scratch);
    return osc_latency_spread(&so_far) <= STABLE_SPREAD;
}

/* The tails are those of single requests, as a service sees them. */
static osc_summary summarise(osc_timings *total)
{
    osc_summary passes = osc_summarise(total->run_ns.at, total->run_ns.len);
    if (!total->request_ns.len)
        return passes;
    osc_summary requests = osc_summarise(total->request_ns.at, total->request_ns.len);
    requests.median = passes.median;
    requests.median_low = passes.median_low;
    requests.median_high = passes.median_high;
    return requests;
}

osc_status osc_stopwatch_measure(osc_client *client, const osc_schedule *wanted,
                                 const osc_timings *first, osc_latency *out, osc_error *err)
{
    const osc_task *task = client->workspace->task;
    int64_t pass_runs = client->pass_runs, threads = OSC_MAX(wanted->concurrency, 1);
    /* The first run is part of the warm-up, but of no pass. */
    const osc_schedule *schedule = &(osc_schedule){
        .runs = osc_passes_for(wanted->runs, pass_runs),
        .time_ns = wanted->time_ns,
        .warmup = wanted->warmup > 0 ? 1 + osc_passes_for(wanted->warmup - 1, pass_runs)
                                     : wanted->warmup};
    osc_timings warmup = {0}, total = {0};
    osc_task_progress(task, "warming up");
    /* The second run of a shape also allocates: it builds ORT's memory pattern. */
    if (schedule->warmup < 0)
        OSC_TRY(osc_stopwatch_repeat(client, MOST_SAMPLES, WARMUP_NS, threads, &warmup, err));
    else if (schedule->warmup > 0)
        OSC_TRY(
            osc_stopwatch_repeat(client, schedule->warmup - 1, INT64_MAX, threads, &warmup, err));
    else if (pass_runs == 1)
        total = *first;

    double busy_ns = osc_busy_ns();
    int64_t start_ns = osc_now_ns();
    for (int64_t next_check_ns = LEAST_NS; !is_done(schedule, &total, &next_check_ns);) {
        osc_task_progress(task, "measuring: %s",
                          osc_show_many(total.run_ns.len * (size_t)pass_runs, "run").text);
        int64_t most = schedule->runs ? OSC_MIN(schedule->runs, MOST_SAMPLES) : MOST_SAMPLES;
        osc_batch batch = {most - (int64_t)total.run_ns.len,
                           batch_ns(total.run_ns.len ? &total : &warmup, threads), threads};
        if (schedule->time_ns)
            batch.budget_ns = OSC_MIN(batch.budget_ns, schedule->time_ns - total.wall_ns);
        OSC_TRY(add_batch(client, batch, &total, err));
    }
    /* The kernel counts in ticks of 10 ms, so a short measurement cannot tell. */
    int64_t elapsed_ns = osc_now_ns() - start_ns;
    busy_ns = elapsed_ns < BATCH_NS ? NAN : fmax(osc_busy_ns() - busy_ns - (double)total.cpu_ns, 0);
    *out = (osc_latency){
        .other_cores = busy_ns / (double)elapsed_ns,
        .load_ns = client->opened.load_ns,
        .first_ns = first->run_ns.at[0],
        .warmup_runs = schedule->warmup ? (int64_t)warmup.run_ns.len * pass_runs + 1 : 0,
        .pass_runs = pass_runs,
        .concurrency = threads,
        .wall_ns = total.wall_ns,
        .cpu_ns = total.cpu_ns,
        .peak_bytes = total.peak_bytes,
        .hit_sample_limit = OSC_MAX(total.run_ns.len, total.request_ns.len) >= MOST_SAMPLES,
    };
    const osc_ints *early = pass_runs > 1 ? &warmup.request_ns : &warmup.run_ns,
                   *timed = pass_runs > 1 ? &total.request_ns : &total.run_ns;
    size_t warm = (size_t)out->warmup_runs, count = warm + timed->len;
    for (size_t i = 0; timed->at && i < count; i = osc_next_drawn(i, count))
        OSC_PUSH(&client->workspace->arena, out->drawn,
                 (osc_timed_run){(int64_t)i + 1, i >= warm        ? timed->at[i - warm]
                                                 : i && early->at ? early->at[i - 1]
                                                                  : out->first_ns});
    out->run_ns = summarise(&total);
    return OSC_OK;
}
