/* The sections that every analysed trace has, in their order. */
#include "report/views/views.h"

osc_view osc_view_of_analysis(osc_analysis *analysis, const osc_screen *screen, osc_report *report)
{
    return (osc_view){.report = report,
                      .screen = screen,
                      .facts = &analysis->facts,
                      .timeline = analysis->timeline,
                      .tally = &analysis->facts.tally,
                      .scratch = &analysis->arena};
}

osc_status osc_view_analysis(const osc_analysis *analysis, const osc_view *view, osc_error *err)
{
    osc_view_trace(view);
    osc_view_application(view);
    osc_view_log(view);
    osc_view_work(view);
    osc_view_graph(view);
    osc_view_memory(view);
    osc_view_device_trials(view);
    osc_view_findings(view, &analysis->findings);
    osc_view_search(view);
    osc_view_runs(view);
    osc_view_qnn(view);
    osc_view_breakdowns(view);
    osc_view_kernels(view);
    osc_view_programs(view);
    osc_view_attention(view);
    osc_view_charts(view);
    osc_view_phase_nodes(view, &analysis->findings);
    return osc_arena_status(view->scratch, err);
}
