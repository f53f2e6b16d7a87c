/* A decoder's layers are too quick for the profiler, and their time is that of reading their
 * weights. Other layers are profiled in the switchable draft, at each level in turn. */
#include "workflows/optimize/quantizing.h"

#include "experiment/analysis.h"
#include "os/clock.h"

#include <stdlib.h>

enum { LEAST_ROUNDS = 3, MOST_ROUNDS = 25 };
#define TIMING_NS (8 * OSC_SECOND)

/* What one core reads, roughly. It only weighs a decoder's layers against its encoder's. */
#define BYTES_PER_NS 12

typedef double level_times[OSC_MOST_LEVELS];

osc_feed osc_levels_feed(const int64_t *levels, int64_t *count)
{
    return (osc_feed){.name = OSC_LEVELS_INPUT,
                      .shape = {.type = OSC_INT64, .rank = 1, .dims = count},
                      .data = {(const char *)levels, (size_t)*count * sizeof *levels},
                      .source = "the search"};
}

static void expect_times(const osc_pipeline *p, const osc_layer *layer, osc_layer_trade *trade)
{
    double runs = layer->is_in_decoder ? OSC_OPTIMIZE_NEW_TOKENS : 1;
    double weights = (double)(layer->weights.depth * layer->weights.columns);
    for (size_t level = 0; level < OSC_MOST_LEVELS; level++) {
        bool is_known =
            level < layer->level_count && (layer->is_in_decoder || p->request->keep_all);
        trade->time_ns[level] =
            is_known ? runs * weights * layer->levels[level].form.cost / BYTES_PER_NS : NAN;
    }
}

/* For less memory, the search weighs the bytes of a level in place of its time. */
static void expect_bytes(const osc_layer *layer, osc_layer_trade *trade)
{
    double weights = (double)(layer->weights.depth * layer->weights.columns);
    trade->time_ns[0] = weights * osc_stored_bytes_per_weight(&layer->weights);
    for (size_t level = 1; level < OSC_MOST_LEVELS; level++)
        trade->time_ns[level] =
            level < layer->level_count ? weights * layer->levels[level].form.weight_bits / 8 : NAN;
}

static osc_status run_levels(osc_optimizer *o, osc_client *client, size_t layers, osc_arena *arena,
                             osc_error *err)
{
    int64_t *levels = OSC_NEW(arena, int64_t, layers), count = (int64_t)layers;
    osc_feeds feeds = {0};
    for (size_t i = 0; i < o->sampler.timed.feeds.len; i++)
        OSC_PUSH(arena, feeds, o->sampler.timed.feeds.at[i]);
    OSC_PUSH(arena, feeds, osc_levels_feed(levels, &count));
    OSC_TRY(osc_arena_status(arena, err));
    int64_t end_ns = osc_now_ns() + (int64_t)osc_stage_budget_ns(o->workspace, TIMING_NS, 0.05);
    for (int round = 0; round < MOST_ROUNDS && (round < LEAST_ROUNDS || osc_now_ns() < end_ns);
         round++) {
        for (int64_t level = 0; level < OSC_MOST_LEVELS; level++) {
            for (size_t i = 0; i < layers; i++)
                levels[i] = level;
            osc_timings ignored;
            OSC_TRY(osc_client_feed(client, &feeds, err));
            OSC_TRY(osc_client_run(client, &(osc_batch){.most_runs = 1, .threads = 1}, arena,
                                   &ignored, err));
        }
    }
    return OSC_OK;
}

/* A level's time is its least in any run, since whatever disturbs a run only adds to it. A run's
 * own event follows those of its nodes. */
static void take_times(const osc_pipeline *p, const osc_trace *trace, level_times *in_run,
                       osc_layer_trade *trades)
{
    size_t layers = p->plan.layers.len;
    for (uint32_t e = 0; e < trace->events.len; e++) {
        const osc_event_subject *subject = osc_trace_subject(trace, e);
        const char *name = osc_trace_text(trace, subject->name);
        if (subject->kind == OSC_EVENT_NODE && osc_starts(name, OSC_SWITCHED_PREFIX)) {
            char *slash;
            size_t layer = strtoul(name + strlen(OSC_SWITCHED_PREFIX), &slash, 10);
            size_t level = *slash ? strtoul(slash + 1, NULL, 10) : OSC_MOST_LEVELS;
            if (layer < layers && level < OSC_MOST_LEVELS)
                in_run[layer][level] += (double)trace->events.at[e].dur_ns;
        }
        for (size_t layer = 0; subject->kind == OSC_EVENT_RUN && layer < layers; layer++) {
            for (size_t level = 0; level < OSC_MOST_LEVELS; level++) {
                double *least_ns = &trades[layer].time_ns[level];
                if (in_run[layer][level] > 0 && !p->plan.layers.at[layer].is_in_decoder)
                    *least_ns = fmin(*least_ns, in_run[layer][level]);
                in_run[layer][level] = 0;
            }
        }
    }
}

static osc_status profile_part(osc_pipeline *p, osc_optimizer *o, osc_setup setup,
                               osc_client *client, osc_analysis *analysis, osc_layer_trade *trades,
                               osc_error *err)
{
    level_times *in_run = OSC_NEW(&analysis->arena, level_times, p->plan.layers.len);
    if (!in_run)
        return OSC_FAIL_MEMORY(err);
    const char *path;
    OSC_TRY(osc_workspace_path(p->workspace, "", &setup.profile_prefix, err));
    OSC_TRY(osc_client_start(client, p->workspace, p->timed.runtime, err));
    OSC_TRY(osc_client_open(client, &setup, err));
    OSC_TRY(run_levels(o, client, p->plan.layers.len, &analysis->arena, err));
    OSC_TRY(osc_client_end_profiling(client, &path, err));
    OSC_TRY(osc_analysis_read(analysis, p->workspace, path, err));
    take_times(p, analysis->trace, in_run, trades);
    return OSC_OK;
}

osc_status osc_time_levels(osc_pipeline *p, const osc_pipeline_draft *switchable,
                           osc_layer_trade *trades, osc_error *err)
{
    bool weighs_bytes = p->request->goal == OSC_GOAL_MEMORY;
    for (size_t i = 0; i < p->plan.layers.len; i++) {
        if (weighs_bytes)
            expect_bytes(&p->plan.layers.at[i], &trades[i]);
        else
            expect_times(p, &p->plan.layers.at[i], &trades[i]);
    }
    for (size_t i = 0; i < p->part_count && !p->request->keep_all && !weighs_bytes; i++) {
        const osc_draft *own = &switchable->parts[i];
        if (p->parts[i].sampler.generation || !osc_set_has(own->applied, OSC_QUANTIZE))
            continue;
        osc_tell_stage(p->workspace, "quantize: timing each layer in each form");
        osc_client client = {0};
        osc_analysis analysis = {0};
        osc_status status =
            profile_part(p, &p->parts[i], own->setup, &client, &analysis, trades, err);
        if (client.workspace)
            osc_process_stop(&client.process, 0, NULL);
        osc_analysis_close(&analysis);
        OSC_TRY(status);
    }
    for (size_t i = 0; i < p->plan.layers.len; i++)
        osc_drop_slow_levels(&trades[i]);
    return OSC_OK;
}
