/* Where each provider's arena grew, and where its use peaked. All runs count, warm-up most of all:
 * afterwards ORT's memory pattern allocates in advance. */
#include "report/views/views.h"

#include "base/provider.h"
#include "base/sort.h"
#include "base/units.h"

static bool grew_more(const void *context, uint32_t a, uint32_t b)
{
    const osc_trace *trace = context;
    const osc_memory_mark *x = &trace->growths.at[a], *y = &trace->growths.at[b];
    return x->grown_bytes != y->grown_bytes
               ? x->grown_bytes > y->grown_bytes
               : trace->events.at[x->event].ts_ns < trace->events.at[y->event].ts_ns;
}

static void add_mark(const osc_view *view, osc_table *data, osc_table *screen, const char *what,
                     const osc_memory_mark *mark)
{
    const osc_trace *trace = view->timeline->trace;
    const osc_event_subject *node = osc_trace_subject(trace, mark->event);
    uint32_t run = view->timeline->calls[mark->event].run;
    osc_cell name = osc_text(osc_trace_text(trace, node->name));
    osc_cell op = osc_text(osc_trace_text(trace, node->op));
    osc_cell figures[] = {
        osc_count(run == OSC_NONE ? NAN : (double)view->timeline->runs.at[run].number),
        osc_bytes(mark->grown_bytes),
        osc_bytes(mark->held_bytes < 0 ? NAN : (double)mark->held_bytes),
        osc_bytes(mark->peak_bytes < 0 ? NAN : (double)mark->peak_bytes)};
    OSC_CELLS(data, osc_text(what), name, op, osc_text(osc_trace_text(trace, node->provider)));
    osc_table_add(data, figures, OSC_COUNT_OF(figures));
    OSC_CELLS(screen, osc_text(what), name, op);
    osc_table_add(screen, figures, OSC_COUNT_OF(figures));
}

void osc_view_memory(const osc_view *view)
{
    const osc_trace *trace = view->timeline->trace;
    osc_table *data = osc_report_data(
        view->report, "memory", "event,node,op,provider,run,grown_bytes,held_bytes,peak_bytes",
        osc_screen_in_csv(view->screen, OSC_BY_MEMORY));
    size_t rows = osc_screen_rows(view->screen, OSC_BY_MEMORY, 0);
    /* A live model has the parts of its peak to show. */
    if (view->facts->live && view->facts->live->footprint && !trace->peaks.len)
        rows = 0;
    if (rows && !trace->peaks.len)
        osc_report_note(view->report,
                        "The trace has no memory figures: they need ONNX Runtime 1.29 "
                        "or later, with its arena on.");
    osc_table *screen =
        rows ? osc_report_screen(view->report, "Arena,Node,Operator,Run,Grew by,Held,Peak in use")
             : NULL;
    osc_buf line = {.arena = view->scratch};
    for (size_t i = 0; i < trace->peaks.len; i++) {
        const osc_memory_mark *peak = &trace->peaks.at[i];
        const osc_event_subject *node = osc_trace_subject(trace, peak->event);
        add_mark(view, data, screen, "peak", peak);
        osc_buf_printf(
            &line, "%s%s peaks at %s in %s", i ? "; " : "",
            osc_provider_label(view->scratch, osc_trace_text(trace, node->provider)),
            osc_show_bytes((double)peak->peak_bytes).text,
            osc_trace_text(trace, osc_names_partition(osc_trace_text(trace, node->name),
                                                      osc_trace_text(trace, node->op),
                                                      osc_trace_text(trace, node->provider))
                                      ? node->provider
                                      : node->name));
    }
    osc_ids order = {0};
    for (uint32_t i = 0; i < trace->growths.len; i++)
        OSC_PUSH(view->scratch, order, i);
    osc_sort_ids(view->scratch, &order, grew_more, trace);
    for (size_t i = 0; i < order.len; i++)
        add_mark(view, data, i < rows ? screen : NULL, "growth", &trace->growths.at[order.at[i]]);
    if (order.len)
        osc_buf_printf(&line, "; grows in %s", osc_show_many(order.len, "node").text);
    if (line.len && !view->screen->by && !view->facts->live)
        osc_report_line(view->report, "Arena", "%s (--by memory)", osc_buf_string(&line));
}
