/* ortscope report: explains profiles that already exist. */
#include "workflows/commands.h"

osc_status osc_analysis_report(osc_analysis *analysis, const osc_options *options,
                               const osc_workspace *workspace, osc_report *report, osc_error *err)
{
    if (options->screen.by == OSC_BY_INPUT)
        return OSC_FAIL(err, OSC_USAGE, "--by input: a trace does not hold its inputs");
    if (options->model)
        OSC_TRY(osc_analysis_open_model(analysis, workspace, options->model, false, err));
    for (size_t i = 0; i < options->operands.len; i++) {
        osc_task_progress(workspace->task, "reading %s", options->operands.at[i]);
        OSC_TRY(osc_analysis_read(analysis, workspace, options->operands.at[i], err));
    }
    OSC_TRY(osc_analysis_diagnose(analysis, &options->selection, NULL, err));
    size_t places = analysis->timeline->places.len, matched = analysis->facts.join.matched;
    if (options->model && !analysis->source)
        osc_report_note(report, "%s is in ONNX Runtime's own format, whose graph is not read.",
                        options->model);
    else if (options->model && matched * 2 < places)
        osc_report_note(
            report,
            "Only %zu of the trace's %s were found in %s; is it the model that was profiled?",
            matched, osc_show_many(places, "node").text, options->model);
    osc_view view = osc_view_of_analysis(analysis, &options->screen, report);
    /* Kernels are all that such a trace has to show. */
    osc_screen kernels = options->screen;
    if (!kernels.by && osc_trace_is_of_nsight(analysis->trace)) {
        kernels.by = OSC_BY_KERNEL;
        view.screen = &kernels;
    }
    osc_view_trace_latency(&view);
    return osc_view_analysis(analysis, &view, err);
}

osc_status osc_command_report(const osc_options *options, osc_workspace *workspace,
                              osc_report *report, osc_error *err)
{
    osc_analysis analysis = {0};
    osc_status status = osc_analysis_report(&analysis, options, workspace, report, err);
    osc_analysis_close(&analysis);
    return status;
}
