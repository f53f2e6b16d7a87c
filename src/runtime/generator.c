/* The worker makes tokens in short batches, between which progress is shown and the timeout
 * renewed. */
#include "runtime/generator.h"

#include "os/machine.h"

#include <math.h>

#define BATCH_NS (500 * OSC_MS)
#define WARMUP_NS (3 * OSC_SECOND)
#define LEAST_NS (2 * OSC_SECOND)
#define MOST_NS (15 * OSC_SECOND)
enum {
    LEAST_GENERATIONS = 5,
    MOST_GENERATIONS = 1000,
    LEAST_FOR_GROWTH = 16,
    LONG_GENERATION = 512
};

/* All the tokens of the generations so far, in order. */
typedef struct {
    OSC_ARRAY(osc_stepped) steps;
    osc_ints tokens;
    osc_timings total;
} record;

osc_status osc_generator_start(osc_client *client, osc_generation *plan, const osc_feeds *feeds,
                               osc_error *err)
{
    osc_reply reply;
    OSC_TRY(osc_client_ask(
        client, &(osc_request){.ask = OSC_ASK_PROMPT, .feeds = *feeds, .generation = *plan},
        "preparing a prompt for", &client->workspace->arena, &reply, err));
    plan->prompt_tokens = reply.prompt_tokens;
    return OSC_OK;
}

static osc_status advance(osc_client *client, int64_t count, int64_t budget_ns,
                          const osc_setup *profile, const char *label, record *r, osc_error *err)
{
    osc_arena *arena = &client->workspace->arena;
    for (int64_t done = 0, spent_ns = 0; done < count && spent_ns < budget_ns;) {
        osc_task_progress(client->workspace->task, "%s: token %lld of %lld", label,
                          (long long)done + 1, (long long)count);
        osc_arena scratch = {0};
        osc_reply reply;
        osc_request request = {
            .ask = OSC_ASK_STEPS, .setup = *profile, .batch = {count - done, BATCH_NS, 1}};
        osc_status status =
            osc_client_ask(client, &request, "generating with", &scratch, &reply, err);
        r->tokens.len = 0;
        for (size_t i = 0; i < reply.tokens.len; i++)
            OSC_PUSH(arena, r->tokens, reply.tokens.at[i]);
        for (size_t i = 0; i < reply.steps.len; i++)
            OSC_PUSH(arena, r->steps, reply.steps.at[i]);
        done += (int64_t)reply.steps.len;
        spent_ns += reply.timings.wall_ns;
        r->total.wall_ns += reply.timings.wall_ns;
        r->total.cpu_ns += reply.timings.cpu_ns;
        r->total.peak_bytes = reply.timings.peak_bytes;
        osc_arena_free(&scratch);
        OSC_TRY(status);
    }
    return osc_arena_status(arena, err);
}

osc_status osc_generator_advance(osc_client *client, int64_t count, const char *profile_prefix,
                                 osc_model_part profiled_part, osc_error *err)
{
    osc_setup profile = {.profile_prefix = profile_prefix, .profiled_part = profiled_part};
    return advance(client, count, INT64_MAX, &profile, "profiling", &(record){.tokens.len = 0},
                   err);
}

static bool is_done(const osc_schedule *schedule, int64_t generations, int64_t spent_ns)
{
    if (schedule->runs || schedule->time_ns)
        return (schedule->runs && generations >= schedule->runs) ||
               (schedule->time_ns && spent_ns >= schedule->time_ns);
    return spent_ns >= MOST_NS || generations >= MOST_GENERATIONS ||
           (spent_ns >= LEAST_NS && generations >= LEAST_GENERATIONS);
}

/* The steps from `first` up to `last` of every generation. */
static osc_summary summarise_steps(osc_arena *arena, const record *r, size_t length, size_t first,
                                   size_t last)
{
    osc_ints times = {0};
    for (size_t start = 0; start < r->steps.len; start += length)
        for (size_t i = first; i < last; i++)
            OSC_PUSH(arena, times, r->steps.at[start + i].step_ns);
    return osc_summarise(times.at, times.len);
}

/* From the first quarter of the steps to the last. Drift looks the same within one generation, so
 * three or more must all agree, unless it is long. */
static double growth_ns(osc_arena *arena, const record *r, size_t length)
{
    size_t quarter = (length - 1) / 4;
    if (length <= LEAST_FOR_GROWTH || (r->steps.len < 3 * length && length < LONG_GENERATION))
        return NAN;
    osc_ints gains = {0};
    for (size_t start = 0; start < r->steps.len; start += length) {
        record one = {.steps = {r->steps.at + start, length, length}};
        OSC_PUSH(arena, gains,
                 (int64_t)(summarise_steps(arena, &one, length, length - quarter, length).median -
                           summarise_steps(arena, &one, length, 1, 1 + quarter).median));
    }
    osc_summary gain = osc_summarise(gains.at, gains.len);
    return (isnan(gain.median_low) ? gain.min : gain.median_low) > 0
               ? gain.median / (double)(length - quarter - 1)
               : NAN;
}

static void summarise(osc_arena *scratch, osc_arena *arena, const record *r, size_t length,
                      osc_generated *out)
{
    osc_ints sums = {0}, sampling = {0}, loops = {0}, encoders = {0};
    for (size_t i = 0; i < r->steps.len; i++) {
        const osc_stepped *step = &r->steps.at[i];
        if (i % length == 0)
            OSC_PUSH(scratch, sums, 0);
        else if (!scratch->failed)
            sums.at[sums.len - 1] += step->step_ns;
        if (step->encoder_ns >= 0)
            OSC_PUSH(scratch, encoders, step->encoder_ns);
        if (step->sampling_ns >= 0)
            OSC_PUSH(scratch, sampling, step->sampling_ns);
        if (step->loop_ns >= 0 && i % length)
            OSC_PUSH(scratch, loops, step->loop_ns);
    }
    out->ttft_ns = summarise_steps(scratch, r, length, 0, 1);
    out->encoder_ns = osc_summarise(encoders.at, encoders.len);
    out->token_ns = summarise_steps(scratch, r, length, 1, length);
    out->mean_token_ns = length > 1 ? osc_median(sums.at, sums.len) / (double)(length - 1) : NAN;
    osc_summary of_sums = osc_summarise(sums.at, length > 1 ? sums.len : 0);
    osc_interval sum_ns = osc_summary_interval(&of_sums);
    out->step_ns = (osc_interval){out->mean_token_ns, sum_ns.low / (double)(length - 1),
                                  sum_ns.high / (double)(length - 1)};
    out->sampling_ns = osc_median(sampling.at, sampling.len);
    out->loop_ns = osc_median(loops.at, loops.len);
    out->growth_ns = growth_ns(scratch, r, length);
    for (size_t i = 1; i < length && !scratch->failed; i++)
        OSC_PUSH(arena, out->steps, (int64_t)summarise_steps(scratch, r, length, i, i + 1).median);
}

osc_status osc_generator_measure(osc_client *client, osc_generation *plan, const osc_feeds *feeds,
                                 const osc_schedule *schedule, osc_generated *out,
                                 osc_latency *steps, osc_error *err)
{
    osc_arena *arena = &client->workspace->arena;
    record warmup = {0}, r = {0};
    const osc_setup unprofiled = {0};
    for (int64_t i = 0; i < (schedule->warmup < 0 ? 1 : schedule->warmup); i++) {
        OSC_TRY(osc_generator_start(client, plan, feeds, err));
        OSC_TRY(advance(client, plan->new_tokens, schedule->warmup < 0 ? WARMUP_NS : INT64_MAX,
                        &unprofiled, "warming up", &warmup, err));
    }
    double busy_ns = osc_busy_ns();
    int64_t start_ns = osc_now_ns(), generations = 0;
    do {
        OSC_TRY(osc_generator_start(client, plan, feeds, err));
        const char *label = osc_arena_printf(arena, "batch %lld, prompt %lld, generation %lld",
                                             (long long)plan->batch, (long long)plan->prompt_tokens,
                                             (long long)++generations);
        OSC_TRY(advance(client, plan->new_tokens, INT64_MAX, &unprofiled, label, &r, err));
    } while (!is_done(schedule, generations, r.total.wall_ns));
    int64_t elapsed_ns = osc_now_ns() - start_ns;
    busy_ns = fmax(osc_busy_ns() - busy_ns - (double)r.total.cpu_ns, 0);

    *out = (osc_generated){.batch = plan->batch,
                           .prompt_tokens = plan->prompt_tokens,
                           .new_tokens = plan->new_tokens,
                           .decoder_prompt_tokens = plan->prompt_tokens,
                           .peak_bytes = r.total.peak_bytes < 0 ? NAN : (double)r.total.peak_bytes,
                           .tokens = r.tokens};
    osc_arena scratch = {0};
    summarise(&scratch, arena, &r, (size_t)plan->new_tokens, out);
    osc_arena_finish(&scratch, arena);
    /* Between batches a pool spins on, uncounted, so only long ones can tell of other processes. */
    bool tells = r.total.wall_ns >= generations * BATCH_NS;
    *steps = (osc_latency){.load_ns = client->opened.load_ns,
                           .concurrency = 1,
                           .cpu_ns = r.total.cpu_ns,
                           .run_ns = plan->new_tokens > 1 ? out->token_ns : out->ttft_ns,
                           .other_cores = tells ? busy_ns / (double)elapsed_ns : NAN};
    return osc_arena_status(arena, err);
}
