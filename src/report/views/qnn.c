/* Where QNN spends a run around the graph itself, and the steps of its load. */
#include "report/views/views.h"

#include "base/sort.h"
#include "base/units.h"

enum { SCREEN_STEPS = 2 };

static const struct {
    const char *id, *label, *in_headline;
} stages[OSC_QNN_STAGES] = {
    [OSC_QNN_HOST] = {"host", "QNN on the host", "QNN on the host"},
    [OSC_QNN_CALL] = {"rpc", "Calling the accelerator (RPC)", "calling the accelerator (RPC)"},
    [OSC_QNN_SERVICE] = {"accelerator", "QNN on the accelerator", "QNN on the accelerator"},
    [OSC_QNN_GRAPH] = {"graph", "The graph on the accelerator", "the graph on the accelerator"},
};

typedef struct {
    double stage_ns[OSC_QNN_STAGES], all_ns, runs;
} stage_sums;

static stage_sums sum_stages(const osc_timeline *t, osc_run_filter filter)
{
    const osc_trace *trace = t->trace;
    stage_sums sums = {0};
    /* QNN's runs were laid out one after the other, so both lists have the same order. */
    for (size_t r = 0, next = 0; r < t->runs.len && next < trace->qnn_runs.len; r++) {
        if (t->runs.at[r].event != trace->qnn_runs.at[next].event)
            continue;
        const osc_qnn_run *run = &trace->qnn_runs.at[next++];
        if (!osc_run_counts(t, &t->runs.at[r], filter))
            continue;
        for (int s = 0; s < OSC_QNN_STAGES; s++)
            sums.stage_ns[s] += (double)run->stage_ns[s];
        sums.all_ns += (double)t->runs.at[r].dur_ns;
        sums.runs++;
    }
    return sums;
}

const char *osc_view_largest_part(const osc_view *view, osc_run_filter filter)
{
    stage_sums sums = sum_stages(view->timeline, filter);
    if (!(sums.all_ns > 0))
        return osc_view_largest_op(view);
    int largest = OSC_QNN_GRAPH;
    for (int s = 0; s < OSC_QNN_STAGES; s++)
        largest = sums.stage_ns[s] > sums.stage_ns[largest] ? s : largest;
    const char *clause =
        osc_arena_printf(view->scratch, "; %s takes %.0f%%", stages[largest].in_headline,
                         100 * sums.stage_ns[largest] / sums.all_ns);
    if (largest != OSC_QNN_GRAPH)
        return osc_arena_printf(view->scratch, "%s, and the graph itself %.0f%%", clause,
                                100 * sums.stage_ns[OSC_QNN_GRAPH] / sums.all_ns);
    /* Only the detailed level has operators. */
    return osc_arena_printf(view->scratch, "%s%s", clause,
                            view->tally->total.cycles > 0 ? osc_view_largest_op(view) : "");
}

static void add_stages(const osc_view *view)
{
    stage_sums sums = sum_stages(view->timeline, OSC_ALL_SELECTED);
    osc_table *data = osc_report_data(view->report, "qnn_stages", "stage,run_us,share", false);
    osc_table *screen = sums.runs > 0 && !view->screen->by
                            ? osc_report_screen(view->report, "Part of a run,Time/run,Share")
                            : NULL;
    for (int s = 0; sums.runs > 0 && s < OSC_QNN_STAGES; s++) {
        osc_cell time = osc_time(sums.stage_ns[s] / sums.runs);
        osc_cell share = osc_share(sums.stage_ns[s] / sums.all_ns);
        OSC_CELLS(data, osc_text(stages[s].id), time, share);
        OSC_CELLS(screen, osc_text(stages[s].label), time, share);
    }
}

static bool takes_longer(const void *context, uint32_t a, uint32_t b)
{
    const osc_load_step *steps = context;
    return steps[a].ns > steps[b].ns;
}

static void add_load_steps(const osc_view *view)
{
    const osc_trace *trace = view->timeline->trace;
    osc_ids order = {0};
    for (uint32_t i = 0; i < trace->load_steps.len; i++)
        OSC_PUSH(view->scratch, order, i);
    osc_sort_ids(view->scratch, &order, takes_longer, trace->load_steps.at);
    osc_table *data = osc_report_data(view->report, "qnn_load_steps", "step,time_us", false);
    osc_buf line = {.arena = view->scratch};
    for (size_t i = 0; i < order.len; i++) {
        const osc_load_step *step = &trace->load_steps.at[order.at[i]];
        const char *name = osc_trace_text(trace, step->name);
        OSC_CELLS(data, osc_text(name), osc_time(step->ns));
        if (i < SCREEN_STEPS)
            osc_buf_printf(&line, "%s%.100s %s", i ? ", " : "", name, osc_show_time(step->ns).text);
    }
    if (line.len)
        osc_report_line(view->report, "Load", "longest steps: %s", osc_buf_string(&line));
}

void osc_view_qnn(const osc_view *view)
{
    const osc_trace *trace = view->timeline->trace;
    if (!osc_trace_has_qnn(trace))
        return;
    add_load_steps(view);
    add_stages(view);
    for (size_t i = 0; i < trace->sessions.len; i++) {
        if (trace->sessions.at[i].from_qnn)
            continue;
        osc_report_note(view->report,
                        "QNN's runs lie inside those of ONNX Runtime's profile, so they count "
                        "twice here. Report each file by itself.");
        return;
    }
}
