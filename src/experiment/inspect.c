/* Each experiment has a worker to itself, so that none disturbs the measurement or another. */
#include "experiment/inspect.h"

#include "base/version.h"
#include "model/onnx/model.h"
#include "os/file.h"
#include "runtime/our_ops.h"
#include "runtime/stopwatch.h"

#define TRIAL_NS (500 * OSC_MS)
#define FLUSH_DENORMALS "session.set_denormal_as_zero=1"
#define NO_PREPACKING "session.disable_prepacking=1"

/* Later entries replace earlier ones. */
static osc_setup with_config(osc_arena *arena, osc_setup setup, const char *const *entries,
                             size_t count)
{
    osc_texts config = {0};
    for (size_t i = 0; i < setup.config.len + count; i++)
        OSC_PUSH(arena, config,
                 i < setup.config.len ? setup.config.at[i] : entries[i - setup.config.len]);
    setup.config = config;
    return setup;
}

static osc_status tolerate(osc_status status)
{
    return osc_is_fatal(status) ? status : OSC_OK;
}

static osc_status save_graph(const osc_live_model *model, const osc_setup *setup,
                             osc_analysis *analysis, osc_error *err)
{
    osc_client client;
    osc_status status = osc_client_start(&client, model->workspace, model->runtime, err);
    if (status == OSC_OK)
        status = osc_client_open(&client, setup, err);
    osc_process_stop(&client.process, 0, NULL);
    osc_error ignored;
    if (client.log_path)
        OSC_TRY(tolerate(osc_analysis_read(analysis, model->workspace, client.log_path, &ignored)));
    return status == OSC_OK ? osc_model_open(setup->optimized_path, &analysis->optimized, err)
                            : status;
}

osc_status osc_inspect_graph(const osc_live_model *model, osc_analysis *analysis, osc_texts *notes,
                             osc_error *err)
{
    osc_workspace *workspace = model->workspace;
    if (!analysis->source)
        return OSC_OK;
    osc_task_progress(workspace->task, "reading the optimized graph");
    /* Only the graph is wanted, so its weights go to a file that keeps nothing (ORT 1.17 and
     * later). */
    const char *weights;
    OSC_TRY(osc_workspace_path(workspace, ".data", &weights, err));
    const char *entries[] = {
        NO_PREPACKING,
        osc_arena_printf(&workspace->arena,
                         "session.optimized_model_external_initializers_file_name=%s",
                         osc_basename(weights))};
    osc_setup setup = with_config(&workspace->arena, *model->setup, entries, OSC_COUNT_OF(entries));
    OSC_TRY(osc_workspace_path(workspace, ".onnx", &setup.optimized_path, err));
    bool discards = osc_link_make(osc_null_device, weights) == 0;
    osc_status status = save_graph(model, &setup, analysis, err);
    if (status == OSC_BAD_INPUT && discards && !strstr(err->message, "compiled nodes") &&
        osc_file_remove(weights) == 0)
        status = save_graph(model, &setup, analysis, err);
    OSC_TRY(tolerate(status));
    if (status != OSC_OK)
        OSC_PUSH(
            &workspace->arena, *notes,
            "ONNX Runtime could not save its optimized graph, as with any compiling provider, so "
            "fused nodes are traced to the model by their names alone.");
    return OSC_OK;
}

static osc_status trial(const osc_live_model *model, const osc_setup *setup, osc_latency *out,
                        osc_error *err)
{
    osc_client client;
    osc_timings first;
    *out = (osc_latency){.run_ns = osc_summarise(NULL, 0), .peak_bytes = -1};
    osc_schedule schedule = {
        .time_ns = TRIAL_NS, .warmup = 2, .concurrency = model->run->schedule.concurrency};
    osc_status status =
        osc_client_begin(&client, model->workspace, model->runtime, setup, model->feeds, err);
    if (status == OSC_OK)
        status = osc_stopwatch_once(&client, &first, err);
    if (status == OSC_OK)
        status = osc_client_feed_mix(&client, model->mix, err);
    if (status == OSC_OK)
        status = osc_stopwatch_measure(&client, &schedule, &first, out, err);
    osc_client_stop(&client);
    return tolerate(status);
}

/* The pool has one thread fewer than its size, since each caller works too. */
static int fitting_threads(const osc_live *live)
{
    double cores = fmin(live->machine.allowed_cpus, ceil(live->machine.quota_cpus));
    cores =
        fmin(cores, live->machine.allowed_cpus - floor(fmax(live->latency->other_cores, 0) + 0.5));
    int fitting = (int)fmax(cores - (double)(live->latency->concurrency - 1), 1);
    return fitting < live->threads ? fitting : 0;
}

osc_status osc_inspect_machine(const osc_live_model *model, const osc_analysis *analysis,
                               osc_live *live, osc_error *err)
{
    osc_task_progress(model->workspace->task, "measuring this machine");
    live->conditions = model->run->conditions;
    live->ep_options = model->setup->ep_options;
    live->feeds = model->feeds;
    live->mix = model->mix;
    live->has_data = model->run->inputs.data != NULL;
    live->on_device = !osc_setup_is_on_cpu(model->setup);
    live->replays_graph = osc_setup_replays_graph(model->setup);
    live->without_kernels = model->setup->no_kernels;
    live->can_load_cuda_kernels = osc_cuda_ops_library(model->workspace, model->setup) != NULL;
    live->needs_preload = model->runtime.cuda && model->runtime.cuda->search_path &&
                          osc_version_at_least(live->release, OSC_PRELOAD_SINCE);
    live->without_arena = model->setup->no_arena;
    live->without_optimizing = model->setup->opt_level == 0;
    live->has_custom_ops = model->run->setup.custom_ops.len > 0;
    for (size_t i = 0; model->feeds && i < model->feeds->len; i++)
        OSC_PUSH(&model->workspace->arena, live->fed_inputs, model->feeds->at[i].name);
    live->machine = osc_machine_detect("");
    live->limits = osc_limits_measure(
        (int)fmin(fmin(live->threads, live->machine.allowed_cpus), ceil(live->machine.quota_cpus)));
    live->fitting_threads = fitting_threads(live);
    live->fitting_run_ns = live->flushed_fastest_ns = NAN;
    live->no_arena_run_ns = live->no_arena_peak_bytes = NAN;
    for (size_t i = 0; i < model->setup->config.len; i++) {
        live->flushes_denormals |= osc_same(model->setup->config.at[i], FLUSH_DENORMALS);
        live->without_prepacking |= osc_same(model->setup->config.at[i], NO_PREPACKING);
    }

    osc_latency result;
    if (!model->feeds)
        return OSC_OK;
    if (live->fitting_threads) {
        osc_setup setup = *model->setup;
        setup.threads = live->fitting_threads;
        OSC_TRY(trial(model, &setup, &result, err));
        live->fitting_run_ns = result.run_ns.median;
    }
    if (osc_analysis_has_subnormals(analysis) && !live->flushes_denormals) {
        osc_setup setup = with_config(&model->workspace->arena, *model->setup,
                                      (const char *[]){FLUSH_DENORMALS}, 1);
        OSC_TRY(trial(model, &setup, &result, err));
        live->flushed_fastest_ns = result.run_ns.min;
    }
    if (osc_arena_is_suspect(live)) {
        osc_setup setup = *model->setup;
        setup.no_arena = true;
        OSC_TRY(trial(model, &setup, &result, err));
        live->no_arena_run_ns = result.run_ns.median;
        live->no_arena_peak_bytes = result.peak_bytes < 0 ? NAN : (double)result.peak_bytes;
    }
    return OSC_OK;
}
