/* One session with the user's options takes turns with each other session, one at a time. A race
 * would start each several times, and on a GPU every start takes seconds. */
#include "experiment/device_trials.h"

#include "base/provider.h"
#include "experiment/agreement.h"
#include "experiment/race_result.h"
#include "experiment/settings.h"
#include "os/clock.h"
#include "runtime/stopwatch.h"

#define TURN_NS (10 * OSC_MS)
#define TRIAL_NS (500 * OSC_MS)
/* Launches of 5 to 10 us are under a tenth of a run whose nodes take longer than this. */
#define LONGEST_TRIED_NODE_NS (150 * OSC_US)
enum { WARMUP_RUNS = 2, LEAST_TURNS = 4, MOST_TURN_RUNS = 200 };

static const char *const OPTIONS[OSC_DEVICE_TRIALS] = {
    [OSC_TRY_CUDA_GRAPH] = "enable_cuda_graph=1",
    [OSC_TRY_NHWC] = "prefer_nhwc=1",
    [OSC_TRY_CUDNN_HEURISTICS] = "cudnn_conv_algo_search=EXHAUSTIVE",
};

typedef struct {
    osc_client client;
    osc_feeds outputs;
} side;

static bool is_worth_trying(const osc_facts *facts, osc_device_option option)
{
    const osc_live *live = facts->live;
    const osc_scope *scope = facts->scopes.at;
    if (option == OSC_TRY_CUDNN_HEURISTICS)
        return facts->timeline->trace->log.slow_convolutions > 0;
    if (option == OSC_TRY_NHWC)
        return osc_steps_suit_nhwc(&scope->steps, live->release) &&
               !osc_pair_value(&live->ep_options, "prefer_nhwc", NULL);
    return scope->capture.launches >= OSC_LEAST_LAUNCHES && live->latency->concurrency <= 1 &&
           live->latency->run_ns.median < LONGEST_TRIED_NODE_NS * scope->capture.launches &&
           !live->replays_graph &&
           osc_first_obstacle(&scope->capture) >= OSC_BLOCKED_BY_COPIED_SIZES;
}

/* The outputs are those of a later run, so that they come from a replay. */
static osc_status open_side(const osc_live_model *model, const osc_setup *setup, osc_arena *arena,
                            side *s, osc_error *err)
{
    OSC_TRY(
        osc_client_begin(&s->client, model->workspace, model->runtime, setup, model->feeds, err));
    OSC_TRY(osc_stopwatch_repeat(&s->client, WARMUP_RUNS, INT64_MAX, 1, &(osc_timings){0}, err));
    return osc_client_outputs(&s->client, arena, &s->outputs, err);
}

static osc_status take_turns(side *const sides[2], osc_arena *arena, osc_device_trial *trial,
                             osc_error *err)
{
    osc_numbers log_ratios = {0}, usual_ns = {0};
    int64_t end_ns = osc_now_ns() + TRIAL_NS;
    for (int turn = 0; turn < LEAST_TURNS || osc_now_ns() < end_ns; turn++) {
        double ns[2];
        for (int i = 0; i < 2; i++) {
            int own = (i + turn) % 2;
            osc_timings timings;
            OSC_TRY(osc_client_run(&sides[own]->client, &(osc_batch){MOST_TURN_RUNS, TURN_NS, 1},
                                   arena, &timings, err));
            ns[own] = fmax(osc_median(timings.run_ns.at, timings.run_ns.len), 1);
        }
        OSC_PUSH(arena, log_ratios, log(ns[1] / ns[0]));
        OSC_PUSH(arena, usual_ns, ns[0]);
    }
    trial->ratio = osc_interval_exp(osc_trimmed_mean(log_ratios, OSC_CONFIDENCE));
    trial->usual_ns = osc_middle(usual_ns);
    return osc_arena_status(arena, err);
}

static osc_status try_option(const osc_live_model *model, side *usual, osc_arena *scratch,
                             osc_device_trial *trial, osc_error *err)
{
    osc_arena *arena = &model->workspace->arena;
    osc_setup setup = *model->setup;
    setup.ep_options = osc_with_pair(arena, setup.ep_options, trial->option);
    for (size_t i = 0; i < trial->fixed_dims.len; i++)
        setup.fixed_dims = osc_with_pair(arena, setup.fixed_dims, trial->fixed_dims.at[i]);
    side other = {0};
    osc_status status = open_side(model, &setup, scratch, &other, err);
    if (status == OSC_OK) {
        osc_agreement agreement = osc_outputs_compare(arena, &usual->outputs, &other.outputs,
                                                      osc_output_tolerance(model->setup, &setup));
        if (agreement.verdict == OSC_OUTPUTS_MATCH)
            status = take_turns((side *[]){usual, &other}, scratch, trial, err);
        else
            trial->failure =
                agreement.difference ? agreement.difference : "the outputs could not be compared";
    }
    osc_client_stop(&other.client);
    return status;
}

osc_status osc_try_device_options(const osc_live_model *model, const osc_dims *dims,
                                  const osc_facts *facts, osc_live *live, osc_error *err)
{
    if (!osc_same_provider(live->provider, "CUDA"))
        return OSC_OK;
    osc_arena scratch = {0};
    side usual = {0};
    osc_status status = OSC_OK;
    for (int option = 0; option < OSC_DEVICE_TRIALS && !osc_is_fatal(status); option++) {
        if (!is_worth_trying(facts, (osc_device_option)option))
            continue;
        osc_device_trial *trial = &live->device_trials[option];
        *trial = (osc_device_trial){
            .option = OPTIONS[option], .ratio = OSC_NO_INTERVAL, .usual_ns = NAN};
        if (option == OSC_TRY_CUDA_GRAPH &&
            facts->scopes.at->capture.obstacles[OSC_BLOCKED_BY_COPIED_SIZES])
            trial->fixed_dims = osc_dims_as_pairs(&model->workspace->arena, dims);
        osc_task_progress(model->workspace->task, "trying %s", trial->option);
        status =
            usual.client.workspace ? OSC_OK : open_side(model, model->setup, &scratch, &usual, err);
        if (status == OSC_OK)
            status = try_option(model, &usual, &scratch, trial, err);
        if (status != OSC_OK) {
            trial->failure = osc_str_copy(&model->workspace->arena, osc_str_of(err->message));
            osc_client_stop(&usual.client);
            usual = (side){0};
        }
    }
    osc_client_stop(&usual.client);
    osc_arena_free(&scratch);
    return osc_is_fatal(status) ? status : OSC_OK;
}
