/* Times a model with the profiler off, then apportions that time with it on.
 * The two passes use separate workers, so that neither's memory or threads touch the other. */
#include "workflows/profile/profile.h"

#include "base/provider.h"
#include "base/version.h"
#include "experiment/device_trials.h"
#include "experiment/first_run.h"
#include "io/file.h"
#include "io/packed.h"
#include "model/inputs/folder.h"
#include "os/shell.h"
#include "runtime/our_ops.h"
#include "runtime/stopwatch.h"

/* At its cap ORT holds 2.4 GB and takes 14 s to write; this many events is plenty. */
enum { EVENT_BUDGET = 100000, MOST_PROFILED_RUNS = 200, LEAST_PROFILED_RUNS = 2 };
#define PROFILE_NS (2 * OSC_SECOND)

typedef struct {
    const osc_profile_request *request;
    osc_workspace *workspace;
    osc_setup setup;
    osc_input_request input_request;
    osc_client client;
    const osc_request_mix *profiled_mix; /* NULL if only one request is profiled */
    osc_profile_result *result;
} job;

/* A fresh worker on the same runtime, with the inputs that were chosen, before its first run. */
static osc_status restart(job *j, const osc_setup *setup, osc_error *err)
{
    osc_client_stop(&j->client);
    return osc_client_begin(&j->client, j->workspace, j->client.runtime, setup,
                            &j->result->inputs.feeds, err);
}

static osc_status take_footprint(job *j, osc_error *err)
{
    osc_memory_use after_runs;
    OSC_TRY(osc_client_memory(&j->client, &after_runs, err));
    osc_footprint *footprint = &j->result->footprint;
    *footprint = (osc_footprint){.startup = j->client.opened.startup, .after_runs = after_runs};
    /* The worker's own replies have added a little since, and a report should have one peak. */
    if (j->result->latency.peak_bytes >= 0)
        footprint->after_runs.peak_bytes =
            fmin(after_runs.peak_bytes, (double)j->result->latency.peak_bytes);
    return osc_client_device_memory(&j->client, &j->result->device_memory, err);
}

static osc_status measure(job *j, osc_error *err)
{
    OSC_TRY(osc_client_start_chosen(&j->client, j->workspace, j->request->run.ort, j->setup.ep,
                                    &j->result->notes, err));
    osc_task_progress(j->workspace->task, "loading %s in ONNX Runtime %s", j->setup.model,
                      j->client.version);
    osc_setup setup = j->setup;
    setup.watches_startup = true;
    OSC_TRY(osc_client_open(&j->client, &setup, err));
    osc_opened opened = j->client.opened;
    osc_input_request request = j->input_request;
    request.inputs = &opened.inputs;
    request.outputs = &opened.outputs;
    osc_timings first;
    int attempts;
    osc_task_progress(j->workspace->task, "first run");
    OSC_TRY(osc_first_run(&j->client, &request, &j->result->inputs, &first, &attempts, err));
    /* A session that has failed is neither cold nor of its usual size. */
    if (attempts > 1) {
        OSC_TRY(restart(j, &setup, err));
        OSC_TRY(osc_stopwatch_once(&j->client, &first, err));
    }
    OSC_TRY(osc_client_feed_mix(&j->client, j->result->inputs.mix, err));
    OSC_TRY(osc_stopwatch_measure(&j->client, &j->request->run.schedule, &first,
                                  &j->result->latency, err));
    OSC_TRY(take_footprint(j, err));
    j->result->runtime = osc_used_runtime_of(&j->client);
    return osc_workload_measure(&j->client, &j->request->run.inputs, j->result->analysis.source,
                                &j->result->inputs, &j->result->workload, err);
}

/* Profiles a cold run and up to `runs` more, or as many passes of the mix, and reads the result
 * into the analysis. */
static osc_status record(job *j, int64_t runs, const char **path, osc_error *err)
{
    osc_setup setup = j->setup;
    osc_timings timings;
    osc_task_progress(j->workspace->task, "profiling");
    OSC_TRY(osc_workspace_path(j->workspace, "", &setup.profile_prefix, err));
    OSC_TRY(restart(j, &setup, err));
    OSC_TRY(osc_client_feed_mix(&j->client, j->profiled_mix, err));
    OSC_TRY(osc_stopwatch_once(&j->client, &timings, err));
    OSC_TRY(osc_stopwatch_repeat(&j->client, runs, INT64_MAX, j->result->latency.concurrency,
                                 &timings, err));
    OSC_TRY(osc_client_end_profiling(&j->client, path, err));
    osc_client_stop(&j->client);
    osc_analysis_forget(&j->result->analysis);
    OSC_TRY(osc_analysis_read(&j->result->analysis, j->workspace, *path, err));
    if (!j->result->analysis.trace->sessions.len || j->result->analysis.trace->sessions.at[0].cut)
        return OSC_FAIL(err, OSC_RUNTIME,
                        "ONNX Runtime %s could not write its whole profile; set TMPDIR to a folder "
                        "with free space",
                        j->client.version);
    j->result->analysis.trace->sessions.at[0].file = "The profiled pass";
    return OSC_OK;
}

/* The events of one run of a graph with no control flow. Up to 1.20 each node has two fences. */
static double flat_events(const job *j)
{
    double nodes = 0;
    for (size_t n = 0; n < j->result->analysis.source->nodes.len; n++)
        nodes += !osc_same(j->result->analysis.source->nodes.at[n].op, "Constant");
    return nodes * (osc_version_compare(j->client.version, "1.21") < 0 ? 3 : 1) + 2;
}

static osc_status profile_runs(job *j, osc_error *err)
{
    const osc_model *model = j->result->analysis.source;
    const osc_schedule *schedule = &j->request->run.schedule;
    const char *path = NULL;
    /* Only a trial can count the events of a loop or a function. */
    double events = model ? flat_events(j) : 0;
    if (!model || model->graphs.len > 1 || model->functions.len) {
        OSC_TRY(record(j, 0, &path, err));
        events = (double)j->result->analysis.trace->sessions.at[0].records;
    }
    double budget_ns =
        (double)(schedule->time_ns ? OSC_MIN(schedule->time_ns, PROFILE_NS) : PROFILE_NS);
    double runs = fmin(budget_ns / j->result->latency.run_ns.median, EVENT_BUDGET / events);
    runs = fmin(runs, (double)OSC_MIN(j->result->latency.run_ns.count, MOST_PROFILED_RUNS));
    runs = fmin(fmax(runs, LEAST_PROFILED_RUNS), 0.9 * OSC_ORT_EVENT_CAP / events - 1);
    double pass_runs = (double)osc_pass_runs(j->result->inputs.mix);
    if (pass_runs > 1 && 2 * pass_runs * events < 0.9 * OSC_ORT_EVENT_CAP) {
        j->profiled_mix = j->result->inputs.mix;
        runs = fmax(floor(runs / pass_runs), 1);
    } else if (pass_runs > 1) {
        OSC_PUSH(&j->workspace->arena, j->result->notes,
                 "All the timed requests do not fit in one profile, so the time is divided among "
                 "the nodes as in the typical request.");
    }
    if (runs >= 1 || !path)
        OSC_TRY(record(j, (int64_t)fmax(runs, 0), &path, err));
    return j->request->save_trace ? osc_packed_copy(&path, 1, j->request->save_trace, err) : OSC_OK;
}

static osc_status diagnose(job *j, osc_error *err)
{
    osc_live_model model = {.workspace = j->workspace,
                            .runtime = j->client.runtime,
                            .setup = &j->setup,
                            .feeds = &j->result->inputs.feeds,
                            .mix = j->result->inputs.mix,
                            .run = &j->request->run};
    osc_analysis *analysis = &j->result->analysis;
    /* The profiled worker's output holds the attention debug lines, if there are any. */
    osc_error ignored;
    osc_analysis_read(analysis, j->workspace, j->client.log_path, &ignored);
    OSC_TRY(osc_inspect_graph(&model, analysis, &j->result->notes, err));
    j->result->live = (osc_live){
        .latency = &j->result->latency,
        .footprint = &j->result->footprint,
        .release = j->client.version,
        .sm = j->client.opened.sm,
        .provider = osc_provider_label(&analysis->arena, j->client.opened.provider),
        .threads = j->setup.threads ? j->setup.threads : analysis->trace->sessions.at[0].threads};
    OSC_TRY(osc_inspect_machine(&model, analysis, &j->result->live, err));
    osc_selection selection = j->request->selection;
    selection.same_inputs = true;
    selection.pass_runs = (size_t)osc_pass_runs(j->profiled_mix);
    OSC_TRY(osc_analysis_gather(analysis, &selection, &j->result->live, err));
    OSC_TRY(osc_try_device_options(&model, &j->result->inputs.dims, &analysis->facts,
                                   &j->result->live, err));
    return osc_analysis_check_rules(analysis, err);
}

static osc_status run(job *j, osc_error *err)
{
    if (j->request->save_trace)
        OSC_TRY(osc_file_check_writable(j->request->save_trace, err));
    OSC_TRY(osc_analysis_open_model(&j->result->analysis, j->setup.model, true, err));
    OSC_TRY(osc_setup_our_ops(j->workspace, j->result->analysis.source, &j->setup, err));
    OSC_TRY(osc_input_request_prepare(&j->workspace->arena, &j->request->run.inputs, j->setup.model,
                                      j->result->analysis.source, &j->input_request, err));
    osc_status status = measure(j, err);
    if (status == OSC_OK)
        status = profile_runs(j, err);
    if (status == OSC_REFUSED)
        return OSC_FAIL(
            err, OSC_RUNTIME,
            "%s: ran once, then failed in ONNX Runtime %s; try real inputs with --inputs, "
            "or another release with --ort\n  ONNX Runtime says: %s",
            j->setup.model, j->client.version, err->message);
    OSC_TRY(status);
    return diagnose(j, err);
}

/* A folder stands for its model, if that is simply run. */
static osc_status find_model(osc_arena *arena, const char **path, osc_error *err)
{
    osc_model_folder folder;
    osc_error ignored; /* Opening the path says what is wrong with it. */
    if (!osc_is_folder(*path) || osc_model_folder_read(arena, *path, &folder, &ignored) != OSC_OK)
        return OSC_OK;
    if (folder.generates || folder.is_genai)
        return OSC_FAIL(err, OSC_BAD_INPUT,
                        "%s: is the folder of a language model; measure it with `ortscope generate "
                        "%s`, or name a file in it",
                        *path, osc_shell_word(arena, *path));
    *path = folder.parts[OSC_PART_DECODER];
    return OSC_OK;
}

osc_status osc_profile(osc_workspace *workspace, const osc_profile_request *request,
                       osc_profile_result *result, osc_error *err)
{
    *result = (osc_profile_result){0};
    osc_profile_request of_file = *request;
    OSC_TRY(find_model(&workspace->arena, &of_file.run.setup.model, err));
    result->model_path = of_file.run.setup.model;
    job j = {
        .request = &of_file, .workspace = workspace, .setup = of_file.run.setup, .result = result};
    osc_status status = run(&j, err);
    osc_client_stop(&j.client);
    return status;
}

void osc_profile_result_close(osc_profile_result *result)
{
    osc_analysis_close(&result->analysis);
}
