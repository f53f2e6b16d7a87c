/* ortscope profile: times a model with the profiler off, then apportions that time with it on.
 * The two passes use separate workers, so that neither's memory or threads touch the other. */
#include "experiment/first_run.h"
#include "experiment/inspect.h"
#include "runtime/our_ops.h"
#include "workflows/commands.h"

#include "base/provider.h"
#include "io/file.h"
#include "io/packed.h"
#include "os/machine.h"
#include "runtime/stopwatch.h"

/* At its cap ORT holds 2.4 GB and takes 14 s to write; this many events is plenty. */
enum { EVENT_BUDGET = 100000, MOST_PROFILED_RUNS = 200, LEAST_PROFILED_RUNS = 2 };
#define PROFILE_NS (2 * OSC_SECOND)

typedef struct {
    const osc_options *options;
    osc_workspace *workspace;
    osc_setup setup;
    osc_input_request request;
    osc_input_plan plan;
    osc_client client;
    osc_latency latency;
    osc_live live;
    osc_analysis analysis;
    osc_texts notes;
} job;

/* A fresh worker on the same runtime, with the inputs that were chosen, before its first run. */
static osc_status restart(job *j, const osc_setup *setup, osc_error *err)
{
    osc_client_stop(&j->client);
    return osc_client_begin(&j->client, j->workspace, j->client.runtime, setup, &j->plan.feeds,
                            err);
}

static osc_status measure(job *j, osc_error *err)
{
    OSC_TRY(osc_client_start_chosen(&j->client, j->workspace, j->options->run.ort, &j->notes, err));
    osc_task_progress(j->workspace->task, "loading %s in ONNX Runtime %s", j->setup.model,
                      j->client.version);
    OSC_TRY(osc_client_open(&j->client, &j->setup, err));
    osc_opened opened = j->client.opened;
    osc_input_request request = j->request;
    request.inputs = &opened.inputs;
    request.outputs = &opened.outputs;
    osc_timings first;
    int attempts;
    osc_task_progress(j->workspace->task, "first run");
    OSC_TRY(osc_first_run(&j->client, &request, &j->plan, &first, &attempts, err));
    /* A session that has failed is neither cold nor of its usual size. */
    if (attempts > 1) {
        OSC_TRY(restart(j, &j->setup, err));
        OSC_TRY(osc_stopwatch_once(&j->client, &first, err));
    }
    return osc_stopwatch_measure(&j->client, &j->options->run.schedule, &first, &j->latency, err);
}

/* Profiles a cold run and up to `runs` more, and reads the result into the analysis. */
static osc_status record(job *j, int64_t runs, const char **path, osc_error *err)
{
    osc_setup setup = j->setup;
    osc_timings timings;
    osc_task_progress(j->workspace->task, "profiling");
    OSC_TRY(osc_workspace_path(j->workspace, "", &setup.profile_prefix, err));
    OSC_TRY(restart(j, &setup, err));
    OSC_TRY(osc_stopwatch_once(&j->client, &timings, err));
    OSC_TRY(
        osc_stopwatch_repeat(&j->client, runs, INT64_MAX, j->latency.concurrency, &timings, err));
    OSC_TRY(osc_client_end_profiling(&j->client, path, err));
    osc_client_stop(&j->client);
    osc_analysis_forget(&j->analysis);
    OSC_TRY(osc_analysis_read(&j->analysis, j->workspace, *path, err));
    if (!j->analysis.trace->sessions.len || j->analysis.trace->sessions.at[0].cut)
        return OSC_FAIL(err, OSC_RUNTIME,
                        "ONNX Runtime %s could not write its whole profile; set TMPDIR to a folder "
                        "with free space",
                        j->client.version);
    j->analysis.trace->sessions.at[0].file = "The profiled pass";
    return OSC_OK;
}

/* The events of one run of a graph with no control flow. Up to 1.20 each node has two fences. */
static double flat_events(const job *j)
{
    double nodes = 0;
    for (size_t n = 0; n < j->analysis.source->nodes.len; n++)
        nodes += !osc_same(j->analysis.source->nodes.at[n].op, "Constant");
    return nodes * (strverscmp(j->client.version, "1.21") < 0 ? 3 : 1) + 2;
}

static osc_status apportion(job *j, osc_error *err)
{
    const osc_model *model = j->analysis.source;
    const osc_schedule *schedule = &j->options->run.schedule;
    const char *path = NULL;
    /* Only a trial can count the events of a loop or a function. */
    double events = model ? flat_events(j) : 0;
    if (!model || model->graphs.len > 1 || model->functions.len) {
        OSC_TRY(record(j, 0, &path, err));
        events = (double)j->analysis.trace->sessions.at[0].records;
    }
    double budget_ns =
        (double)(schedule->time_ns ? OSC_MIN(schedule->time_ns, PROFILE_NS) : PROFILE_NS);
    double runs = fmin(budget_ns / j->latency.run_ns.median, EVENT_BUDGET / events);
    runs = fmin(runs, (double)OSC_MIN(j->latency.run_ns.count, MOST_PROFILED_RUNS));
    runs = fmin(fmax(runs, LEAST_PROFILED_RUNS), 0.9 * OSC_ORT_EVENT_CAP / events - 1);
    if (runs >= 1 || !path)
        OSC_TRY(record(j, (int64_t)fmax(runs, 0), &path, err));
    return j->options->save_trace ? osc_packed_copy(&path, 1, j->options->save_trace, err) : OSC_OK;
}

static osc_status diagnose(job *j, osc_error *err)
{
    osc_live_model model = {j->workspace, j->client.runtime, &j->setup, &j->plan.feeds,
                            &j->options->run};
    osc_analysis *analysis = &j->analysis;
    /* The profiled worker's output holds the attention debug lines, if there are any. */
    osc_error ignored;
    osc_analysis_read(analysis, j->workspace, j->client.log_path, &ignored);
    OSC_TRY(osc_inspect_graph(&model, analysis, &j->notes, err));
    j->live = (osc_live){
        .latency = &j->latency,
        .provider = osc_provider_label(&analysis->arena, j->client.opened.provider),
        .threads = j->setup.threads ? j->setup.threads : analysis->trace->sessions.at[0].threads};
    OSC_TRY(osc_inspect_machine(&model, analysis, &j->live, err));
    osc_selection selection = j->options->selection;
    selection.same_inputs = true;
    return osc_analysis_diagnose(analysis, &selection, &j->live, err);
}

static osc_status run(job *j, osc_report *report, osc_error *err)
{
    if (j->options->save_trace)
        OSC_TRY(osc_file_check_writable(j->options->save_trace, err));
    OSC_TRY(osc_analysis_open_model(&j->analysis, j->workspace, j->setup.model, true, err));
    OSC_TRY(osc_setup_our_ops(j->workspace, j->analysis.source, &j->setup, err));
    OSC_TRY(osc_input_request_prepare(&j->workspace->arena, &j->options->run.inputs, j->setup.model,
                                      j->analysis.source, &j->request, err));
    osc_status status = measure(j, err);
    if (status == OSC_OK)
        status = apportion(j, err);
    if (status == OSC_REFUSED)
        return OSC_FAIL(
            err, OSC_RUNTIME,
            "%s: ran once, then failed in ONNX Runtime %s; try real inputs with --inputs, "
            "or another release with --ort\n  ONNX Runtime says: %s",
            j->setup.model, j->client.version, err->message);
    OSC_TRY(status);

    OSC_TRY(diagnose(j, err));
    osc_view view = osc_view_of_analysis(&j->analysis, &j->options->screen, report);
    osc_used_runtime used = osc_used_runtime_of(&j->client);
    osc_view_runtime(report, &used, j->setup.model, &j->live);
    osc_view_inputs(&view, &j->plan);
    osc_view_measured(&view, j->setup.model, &j->latency);
    osc_report_notes(report, &j->notes);
    return osc_view_analysis(&j->analysis, &view, err);
}

osc_status osc_command_profile(const osc_options *options, osc_workspace *workspace,
                               osc_report *report, osc_error *err)
{
    job j = {.options = options, .workspace = workspace, .setup = options->run.setup};
    j.setup.model = options->operands.at[0];
    osc_status status = run(&j, report, err);
    osc_client_stop(&j.client);
    osc_analysis_close(&j.analysis);
    return status;
}
