/* ortscope report: explains profiles that already exist. */
#include "workflows/study.h"

osc_status osc_study_report(osc_study *study, const osc_options *options, const osc_task *task,
                            osc_report *report, osc_error *err)
{
    if (options->screen.by == OSC_BY_INPUT)
        return OSC_FAIL(err, OSC_USAGE, "--by input: a trace does not hold its inputs");
    if (options->model)
        OSC_TRY(osc_study_open_model(study, options->model, false, options, err));
    for (size_t i = 0; i < options->operands.len; i++) {
        osc_task_progress(task, "reading %s", options->operands.at[i]);
        OSC_TRY(osc_study_read(study, options->operands.at[i], options, task, err));
    }
    OSC_TRY(osc_study_analyse(study, &options->selection, NULL, err));
    size_t places = study->timeline->places.len, matched = study->facts.join.matched;
    if (options->model && !study->source)
        osc_report_note(report, "%s is in ONNX Runtime's own format, whose graph is not read.",
                        options->model);
    else if (options->model && matched * 2 < places)
        osc_report_note(
            report,
            "Only %zu of the trace's %s were found in %s; is it the model that was profiled?",
            matched, osc_show_many(places, "node").text, options->model);
    osc_view view = osc_study_view(study, options, report);
    /* Kernels are all that such a trace has to show. */
    osc_screen kernels = options->screen;
    if (!kernels.by && osc_trace_is_of_nsight(study->trace)) {
        kernels.by = OSC_BY_KERNEL;
        view.screen = &kernels;
    }
    osc_view_trace_latency(&view);
    return osc_study_add_views(study, &view, err);
}

osc_status osc_command_report(const osc_options *options, osc_workspace *workspace,
                              osc_report *report, osc_error *err)
{
    osc_study study = {0};
    osc_status status = osc_study_report(&study, options, workspace->task, report, err);
    osc_study_close(&study);
    return status;
}
