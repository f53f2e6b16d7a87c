/* Each run, and the phases that they fall into. */
#include "report/views/views.h"

enum { SCREEN_PHASES = 4 };

/* Most phases are named after their model, but "decode" is not. */
static const char *name_with_model(const osc_view *view, const osc_phase *phase)
{
    const char *label = osc_trace_label(view->timeline->trace, phase->label);
    if (!label || !osc_view_has_several_models(view) || osc_starts(phase->name, label))
        return phase->name;
    return osc_arena_printf(view->scratch, "%s %s", label, phase->name);
}

static void add_phases(const osc_view *view)
{
    const osc_timeline *t = view->timeline;
    osc_table *data = osc_report_data(
        view->report, "phases",
        "phase,shapes,runs,selected_runs,first_run,first_us,median_us,session", false);
    for (size_t p = 0; p < t->phases.len; p++) {
        const osc_phase *phase = &t->phases.at[p];
        OSC_CELLS(data, osc_text(phase->name), osc_text_or_unknown(phase->shapes),
                  osc_count(phase->runs), osc_count(phase->selected_runs),
                  osc_count(t->runs.at[phase->example].number),
                  osc_time(t->runs.at[phase->example].dur_ns), osc_time(phase->median_ns),
                  osc_text(osc_trace_label(t->trace, phase->label)));
    }
    /* With one phase for each model, the table of models has said it all. */
    if (t->phases.len <= OSC_MAX(t->trace->labels.keys.len, 1) || osc_view_generates(view))
        return;

    /* Those with selected runs come first, then those that were only warm-up. */
    osc_ids order = {0};
    for (size_t i = 0; i < t->ranked_phases.len; i++)
        OSC_PUSH(view->scratch, order, t->ranked_phases.at[i]);
    for (uint32_t p = 0; p < t->phases.len; p++)
        if (!t->phases.at[p].selected_runs)
            OSC_PUSH(view->scratch, order, p);
    size_t rows = view->screen->top ? view->screen->top : SCREEN_PHASES;
    osc_table *screen = osc_report_screen(view->report, "Phase,Input,Runs,Counted,First,Median");
    for (size_t i = 0; i < OSC_MIN(order.len, rows); i++) {
        const osc_phase *phase = &t->phases.at[order.at[i]];
        OSC_CELLS(screen, osc_text(name_with_model(view, phase)), osc_text(phase->shapes),
                  osc_count(phase->runs), osc_count(phase->selected_runs),
                  osc_time(t->runs.at[phase->example].dur_ns),
                  phase->selected_runs ? osc_time(phase->median_ns) : osc_blank());
    }
    if (order.len > rows) {
        OSC_CELLS(screen,
                  osc_text(osc_arena_printf(view->scratch, "(%zu more)", order.len - rows)));
        osc_table_end_row(screen);
    }
}

void osc_view_runs(const osc_view *view)
{
    const osc_timeline *t = view->timeline;
    const osc_programs *programs = &view->facts->programs;
    osc_view_sessions(view);
    add_phases(view);
    osc_table *data = osc_report_data(
        view->report, "runs",
        "run,phase,warmup,selected,start_us,dur_us,outside_us,nodes,session,dispatches,pipelines",
        osc_screen_in_csv(view->screen, OSC_BY_RUN));
    size_t rows = osc_screen_rows(view->screen, OSC_BY_RUN, 0);
    osc_table *screen =
        rows ? osc_report_screen(view->report, "Run,Phase,Time,Outside nodes,Nodes,Counted") : NULL;
    for (size_t r = 0; r < t->runs.len; r++) {
        const osc_run *run = osc_run_in_order(t, r);
        const osc_phase *phase = &t->phases.at[run->phase];
        osc_cell outside = osc_time(OSC_MAX(run->dur_ns - run->covered_ns, 0));
        OSC_CELLS(data, osc_count(run->number), osc_text(phase->name), osc_flag(run->warmup),
                  osc_flag(run->selected), osc_time(t->trace->events.at[run->event].ts_ns),
                  osc_time(run->dur_ns), outside, osc_count(run->node_count),
                  osc_text(osc_run_label(t, run)));
        bool counted =
            programs->all.len &&
            t->trace->sessions.at[osc_trace_session(t->trace, run->event)].part.in_browser;
        OSC_CELLS(data, osc_count(counted ? programs->run_dispatches[run - t->runs.at] : NAN),
                  osc_count(counted ? programs->run_pipelines[run - t->runs.at] : NAN));
        if (r < rows)
            OSC_CELLS(screen, osc_count(run->number), osc_text(name_with_model(view, phase)),
                      osc_time(run->dur_ns), outside, osc_count(run->node_count),
                      osc_text(run->selected ? (run->warmup ? "yes, though warm-up" : "yes")
                                             : (run->warmup ? "no: warm-up" : "no")));
    }
    if (t->runs.len > rows) {
        OSC_CELLS(screen, osc_blank(),
                  osc_text(osc_arena_printf(view->scratch, "(%zu more)", t->runs.len - rows)));
        osc_table_end_row(screen);
    }
}
