/* ortscope report: explains profiles that already exist. */
#include "commands/study.h"

static osc_status explain(osc_study *study, const osc_options *options, osc_lab *lab,
                          osc_report *report, osc_error *err)
{
    for (size_t i = 0; i < options->operands.len; i++) {
        osc_task_progress(lab->task, "reading %s", options->operands.at[i]);
        OSC_TRY(osc_study_read(study, options->operands.at[i], options, lab->task, err));
    }
    OSC_TRY(osc_study_analyse(study, &options->selection, err));
    osc_view view = osc_study_view(study, options, report);
    osc_view_trace_latency(&view);
    return osc_study_add_views(&view, err);
}

osc_status osc_command_report(const osc_options *options, osc_lab *lab, osc_report *report,
                              osc_error *err)
{
    osc_study study = {0};
    osc_status status = explain(&study, options, lab, report, err);
    osc_study_close(&study);
    return status;
}
