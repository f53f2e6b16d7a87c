/* Reads, analyses and shows a trace. */
#include "commands/study.h"

#include "import/profile.h"

osc_status osc_study_read(osc_study *study, const char *path, const osc_options *options,
                          const osc_task *task, osc_error *err)
{
    if (!study->trace && !(study->trace = osc_trace_create()))
        return OSC_FAIL_MEMORY(err);
    return osc_import_profile(study->trace, path, &(osc_import_options){options->max_events, task},
                              err);
}

osc_status osc_study_analyse(osc_study *study, const osc_selection *selection, osc_error *err)
{
    OSC_TRY(osc_timeline_build(study->trace, selection, &study->timeline, err));
    return osc_tally_runs(&study->arena, study->timeline, OSC_NONE, &study->tally)
               ? OSC_OK
               : OSC_FAIL_MEMORY(err);
}

osc_view osc_study_view(osc_study *study, const osc_options *options, osc_report *report)
{
    return (osc_view){report, &options->screen, study->timeline, &study->tally, &study->arena};
}

osc_status osc_study_add_views(const osc_view *view, osc_error *err)
{
    osc_view_trace(view);
    osc_view_runs(view);
    osc_view_breakdowns(view);
    osc_view_kernels(view);
    osc_view_memory(view);
    return osc_arena_status(view->scratch, err);
}

void osc_study_close(osc_study *study)
{
    osc_timeline_close(study->timeline);
    osc_trace_close(study->trace);
    osc_arena_free(&study->arena);
    *study = (osc_study){0};
}
