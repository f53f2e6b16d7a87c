/* The sessions of a capture, or the profiles that were read together. */
#include "report/views/views.h"

#include "base/sort.h"
#include "base/units.h"
#include "trace/timeline/sessions.h"

enum { SCREEN_SESSIONS = 4 };

static const char *window_text(osc_arena *arena, const osc_part *part)
{
    if (!(part->first_run <= part->last_run))
        return "";
    return osc_arena_printf(arena, "%.0f-%.0f", part->first_run, part->last_run);
}

static bool takes_longer(const void *context, uint32_t a, uint32_t b)
{
    const osc_session_runs *runs = context;
    return runs[a].total_ns > runs[b].total_ns;
}

static void add_screen(const osc_view *view, const osc_session_runs *runs, const osc_ids *order)
{
    const osc_trace *trace = view->timeline->trace;
    size_t rows = view->screen->top ? view->screen->top : SCREEN_SESSIONS;
    osc_table *screen =
        osc_report_screen(view->report, "Session,Window,Runs,Counted,Median,Unprofiled");
    for (size_t i = 0; i < OSC_MIN(order->len, rows); i++) {
        const osc_session *session = &trace->sessions.at[order->at[i]];
        const osc_session_runs *own = &runs[order->at[i]];
        OSC_CELLS(screen, osc_text(osc_trace_label(trace, session->label)),
                  osc_text(window_text(view->scratch, &session->part)), osc_count(own->runs),
                  osc_count(own->selected_runs), own->runs ? osc_time(own->median_ns) : osc_blank(),
                  isnan(session->part.unprofiled_ns) ? osc_blank()
                                                     : osc_time(session->part.unprofiled_ns));
    }
    if (order->len > rows) {
        OSC_CELLS(screen,
                  osc_text(osc_arena_printf(view->scratch, "(%zu more)", order->len - rows)));
        osc_table_end_row(screen);
    }
}

/* Of the session that takes the most time. */
static void add_lines(const osc_view *view, const osc_session *session, bool alone)
{
    const osc_part *part = &session->part;
    if (alone && part->first_run <= part->last_run)
        osc_report_line(view->report, "Window", "runs %s of the program",
                        window_text(view->scratch, part));
    if (isnan(part->unprofiled_ns))
        return;
    osc_buf line = {.arena = view->scratch};
    osc_buf_printf(&line, "%s a run", osc_show_time(part->unprofiled_ns).text);
    if (!alone)
        osc_buf_printf(&line, " of %s", osc_trace_label(view->timeline->trace, session->label));
    osc_buf_text(&line, " before the window, profiler off");
    if (part->unprofiled_runs > 1)
        osc_buf_printf(&line, " (median of %s)", osc_show_count(part->unprofiled_runs).text);
    osc_report_line(view->report, "Unprofiled", "%s", osc_buf_string(&line));
}

void osc_view_sessions(const osc_view *view)
{
    const osc_trace *trace = view->timeline->trace;
    osc_table *data =
        osc_report_data(view->report, "sessions",
                        "label,model,runtime,process,runs,selected_runs,first_run,last_run,cold,"
                        "median_us,unprofiled_us,unprofiled_runs,threads,cores,rival_cores",
                        false);
    const osc_session_runs *runs = osc_runs_by_session(view->scratch, view->timeline);
    osc_ids parts = {0};
    for (uint32_t s = 0; runs && s < trace->sessions.len; s++) {
        const osc_session *session = &trace->sessions.at[s];
        const osc_part *part = &session->part;
        OSC_CELLS(data, osc_text(osc_trace_label(trace, session->label)), osc_text(part->model),
                  osc_text(part->runtime), osc_count(part->process), osc_count(runs[s].runs),
                  osc_count(runs[s].selected_runs), osc_count(part->first_run),
                  osc_count(part->last_run), osc_flag(session->starts_cold),
                  osc_time(runs[s].median_ns), osc_time(part->unprofiled_ns),
                  osc_count(part->unprofiled_runs), osc_count(osc_session_threads(session)),
                  osc_number(part->cores), osc_number(osc_part_rival_cores(part)));
        if (session->label != OSC_NONE)
            OSC_PUSH(view->scratch, parts, s);
    }
    if (!parts.len)
        return;
    osc_sort_ids(view->scratch, &parts, takes_longer, runs);
    add_lines(view, &trace->sessions.at[parts.at[0]], parts.len == 1);
    /* With one session for each model, the table of models has said it all. */
    if (parts.len > OSC_MAX(view->facts->application.ranked.len, 1))
        add_screen(view, runs, &parts);
}
