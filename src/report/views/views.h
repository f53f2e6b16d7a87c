/* The sections of a report. Each adds its data, and its part of the screen if that is wanted. */
#ifndef OSC_REPORT_VIEWS_VIEWS_H
#define OSC_REPORT_VIEWS_VIEWS_H

#include "experiment/inspect.h"
#include "experiment/workload.h"
#include "model/inputs/generation.h"
#include "model/inputs/inputs.h"
#include "report/report.h"

typedef enum {
    OSC_BY_OP = 1 << 0,
    OSC_BY_NODE = 1 << 1,
    OSC_BY_MODULE = 1 << 2,
    OSC_BY_PROVIDER = 1 << 3,
    OSC_BY_KERNEL = 1 << 4,
    OSC_BY_RUN = 1 << 5,
    OSC_BY_MEMORY = 1 << 6,
    OSC_BY_INPUT = 1 << 7,
    OSC_BY_FINDING = 1 << 8,
    OSC_BY_WORK = 1 << 9,
    OSC_BY_GRAPH = 1 << 10,
    OSC_BY_ATTENTION = 1 << 11,
    OSC_BY_LOAD = 1 << 12,
} osc_by;

/* What --by and --top asked for. Zeros give the default screen. */
typedef struct {
    unsigned by;
    size_t top;
} osc_screen;

osc_value_parser osc_parse_by; /* unsigned, from a list such as "op,node" */

/* The rows to show of a table: none if it is not wanted. `usual` is its size on the default screen.
 */
static inline size_t osc_screen_rows(const osc_screen *screen, osc_by table, size_t usual)
{
    enum { ROWS_WHEN_ASKED_FOR = 25 };
    if (screen->by ? !(screen->by & table) : !usual)
        return 0;
    return screen->top ? screen->top : screen->by ? ROWS_WHEN_ASKED_FOR : usual;
}

static inline bool osc_screen_in_csv(const osc_screen *screen, osc_by table)
{
    /* The operators' data has the columns of the work table. */
    unsigned by = !screen->by || screen->by & OSC_BY_WORK ? screen->by | OSC_BY_OP : screen->by;
    return (by & table) != 0;
}

/* What the views of a trace work on. */
typedef struct {
    osc_report *report;
    const osc_screen *screen;
    const osc_facts *facts;
    const osc_timeline *timeline;
    const osc_tally *tally; /* of all that is selected */
    osc_arena *scratch;
    const char *phase; /* set if `tally` is that of one phase or model alone */
} osc_view;

static inline bool osc_view_generates(const osc_view *view)
{
    return view->facts->live && view->facts->live->generates;
}

/* The programs of a browser capture then stand in for the operators. */
static inline bool osc_view_has_only_programs(const osc_view *view)
{
    return view->facts->programs.all.len && !view->timeline->places.len;
}

static inline bool osc_view_has_several_models(const osc_view *view)
{
    return view->facts->application.ranked.len > 1;
}

/* What a screen table divides by. Runs of different phases are never averaged, but totalled. */
static inline double osc_view_runs_averaged(const osc_view *view)
{
    const osc_timeline *t = view->timeline;
    if (view->phase)
        return (double)view->tally->runs;
    return t->ranked_phases.len != 1 || (t->strays.selected && t->strays.count)
               ? 1
               : (double)t->selected_runs;
}

osc_view osc_view_of_analysis(osc_analysis *analysis, const osc_screen *screen, osc_report *report);

/* Adds every section that any trace has. */
osc_status osc_view_analysis(const osc_analysis *analysis, const osc_view *view, osc_error *err);

/* The `model`, `runtime` and `machine` records, and their line. */
void osc_view_runtime(osc_report *report, const osc_used_runtime *used, const char *model_path,
                      const osc_live *live);

/* The `trace` record, and the notes on what the trace lacks. */
void osc_view_trace(const osc_view *view);

/* The headline and `latency` of a trace that is all there is to go on. */
void osc_view_trace_latency(const osc_view *view);

/* Time by operator, module, provider and node. */
void osc_view_breakdowns(const osc_view *view);
void osc_view_kernels(const osc_view *view);
void osc_view_qnn(const osc_view *view);
void osc_view_programs(const osc_view *view);

void osc_view_findings(const osc_view *view, const osc_findings *findings);
void osc_view_graph(const osc_view *view);
void osc_view_search(const osc_view *view);

/* The headline and table of `generate`. */
void osc_view_generation(osc_report *report, const osc_screen *screen, const char *model_path,
                         const osc_generated *rows, size_t count);

/* The operators that grow with the context. The trace ends with `steps_each` early and late steps.
 */
void osc_view_growth(const osc_view *view, size_t steps_each, int64_t early_context,
                     int64_t late_context);
void osc_view_attention(const osc_view *view);
void osc_view_work(const osc_view *view);

/* The cells of the columns OSC_WORK_COLUMNS. */
enum { OSC_WORK_CELLS = 5 };
#define OSC_WORK_COLUMNS "flops,bytes,gflop_s,gb_s,bound"
void osc_view_work_cells(const osc_view *view, const osc_cost *cost,
                         osc_cell cells[OSC_WORK_CELLS]);

/* The `placements` list, and the headline if a log is all there is. */
void osc_view_log(const osc_view *view);

/* What other options of the CUDA provider gained, and what keeps a run from being captured. */
void osc_view_device_trials(const osc_view *view);

/* The `sessions` list, and what a capture says of its window. */
void osc_view_sessions(const osc_view *view);

/* The `application` record and the `models` list. With several models, their table opens the
 * screen. */
void osc_view_application(const osc_view *view);

/* The headline of a capture with several models. `how` says how its times were taken. */
void osc_view_application_headline(const osc_view *view, const char *how);

/* What the charts need. */
void osc_view_charts(const osc_view *view);
void osc_view_phase_nodes(const osc_view *view, const osc_findings *findings);

/* What tells a scope from the others on the page: its phase, its model, or both. May be NULL. */
const char *osc_view_scope_name(const osc_view *view, const osc_scope *scope);

/* The host's time that tables and charts show: the estimate only if a stopwatch backs it. */
static inline double osc_shown_host_ns(const osc_tally *tally, const osc_cost *cost)
{
    return tally->corrected ? cost->estimate_ns : cost->self_ns;
}

/* The `phases` and `runs` lists. */
void osc_view_runs(const osc_view *view);
void osc_view_memory(const osc_view *view);

/* The operator that takes most, as a clause for a headline. Empty if there are no nodes. */
const char *osc_view_largest_op(const osc_view *view);

/* The same for any trace. QNN's says where a run goes outside its nodes too, so there the clause
 * leads with the largest part of a run. `filter` gives the runs of the view's tally. */
const char *osc_view_largest_part(const osc_view *view, osc_run_filter filter);

/* The `latency` record's fields that traces and stopwatches share. */
osc_table *osc_view_latency_record(osc_report *report, bool profiled, double first_ns,
                                   const osc_summary *run_ns);

/* The headline and `latency` of unprofiled runs, and what the profiler added to them. */
void osc_view_measured(const osc_view *view, const char *model_path, const osc_latency *latency,
                       const osc_workload *workload);

/* The line on the real-time factor, if there is audio. `doing` names what took `ns`. */
void osc_view_audio(osc_report *report, const osc_workload *workload, const char *doing, double ns);

/* The parts of the time to a first answer, and of the peak of memory. Both need a footprint. */
void osc_view_start(const osc_view *view);
void osc_view_memory_parts(const osc_view *view);

void osc_view_inputs(const osc_view *view, const osc_input_plan *plan);

/* The `mix` record, the `mix_dims` list and their line. Accepts NULL. */
void osc_view_mix(osc_report *report, const osc_request_mix *mix);

#endif
