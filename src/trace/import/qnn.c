/* Gathers the rows of each run, and turns them into events.
 *
 * The NPU's backend writes a run's details before the run's own row, and other backends write them
 * after it, as its parts. So a run is whole when the next root row after its own is reached. The
 * file has no usable clock, so runs and nodes are laid out one after the other. */
#include "trace/import/qnn.h"

#include "base/units.h"
#include "trace/import/qnn_rows.h"

#include <stdlib.h>

#define PROVIDER "QNNExecutionProvider"
#define WHOLE_GRAPH "(whole graph)"
#define LATEST_NS (INT64_C(1) << 61)
/* The timeline allows for 1 us of rounding, within which a node could be taken for the next run's.
 */
#define GAP_NS (2 * OSC_US)

typedef struct {
    uint32_t name;
    bool is_named_by_source; /* so its name is exactly the model's */
    int64_t ns, cycles;
} node;

/* The rows of one run, so far. What is absent is -1. */
typedef struct {
    int64_t from_stage_ns[OSC_QNN_STAGES];
    int64_t cycles;
    OSC_ARRAY(node) nodes;
    bool has_rows;
} pending_run;

struct osc_qnn_reader {
    osc_event_reader *events;
    osc_trace *trace;
    size_t most_events, counted_events;
    osc_arena arena;
    osc_qnn_table table;
    osc_intern names;
    osc_ids operators;      /* for each of `names`, in the trace's; OSC_NONE until it is needed */
    osc_ids counted_in_run; /* for each of `names`, the last run to have it without its number */
    osc_intern step_names;
    pending_run run;
    int64_t clock_ns;
    bool is_in_load; /* the last root row was of a load */
    size_t session_runs, session_graphs;

    size_t runs, runs_with_nodes, runs_in_cycles, most_graphs, damaged, unfinished;
    bool is_cut, has_session;
};

bool osc_qnn_is_profile(osc_str head)
{
    enum { MOST_BYTES = 8192 };
    osc_arena arena = {0};
    osc_qnn_table table = {.arena = &arena};
    const char *line = head.at, *end = head.at + OSC_MIN(head.len, (size_t)MOST_BYTES);
    for (const char *at = line; at <= end && !table.separator; at++) {
        if (at < end && *at != '\n' && *at != '\r')
            continue;
        osc_qnn_read_row(&table, osc_str_span(line, at));
        line = at + 1;
    }
    osc_arena_free(&arena);
    return table.separator != 0;
}

static void clear_run(pending_run *run)
{
    for (int stage = 0; stage < OSC_QNN_STAGES; stage++)
        run->from_stage_ns[stage] = -1;
    run->cycles = -1;
    run->nodes.len = 0;
    run->has_rows = false;
}

osc_qnn_reader *osc_qnn_open(osc_event_reader *events, size_t most_events, size_t earlier_events)
{
    osc_qnn_reader *r = calloc(1, sizeof *r);
    if (!r)
        return NULL;
    r->events = events;
    r->trace = events->trace;
    r->most_events = most_events;
    r->counted_events = earlier_events;
    r->table.arena = r->names.arena = r->step_names.arena = &r->arena;
    for (size_t i = 0; i < r->trace->load_steps.len; i++)
        osc_intern_add(&r->step_names, r->trace->names.keys.at[r->trace->load_steps.at[i].name]);
    clear_run(&r->run);
    return r;
}

void osc_qnn_close(osc_qnn_reader *reader)
{
    if (reader)
        osc_arena_free(&reader->arena);
    free(reader);
}

static bool has_failed(const osc_qnn_reader *r)
{
    return r->arena.failed || r->trace->arena.failed;
}

/* ---- Events ---- */

static osc_session *session_of(osc_qnn_reader *r)
{
    osc_session *session = osc_events_session(r->events);
    if (session)
        session->from_qnn = session->starts_cold = r->has_session = true;
    return session;
}

static void end_session(osc_qnn_reader *r)
{
    osc_events_end_session(r->events);
    r->session_runs = r->session_graphs = 0;
    r->clock_ns = 0;
}

/* `name` and `op` are in the trace's names, and OSC_NONE unless it is a node. */
static void add_event(osc_qnn_reader *r, osc_event_kind kind, uint32_t name, uint32_t op,
                      int64_t ts_ns, int64_t dur_ns)
{
    osc_trace *trace = r->trace;
    osc_session *session = session_of(r);
    if (!session)
        return;
    session->records++;
    osc_event_subject subject = {.kind = kind,
                                 .name = name,
                                 .op = op,
                                 .provider = kind == OSC_EVENT_NODE
                                                 ? osc_intern_add(&trace->names, OSC_STR(PROVIDER))
                                                 : OSC_NONE,
                                 .index = OSC_NONE,
                                 .owner = OSC_NONE,
                                 .label = OSC_NONE};
    osc_site site = {.subject = osc_trace_subject_id(trace, &subject),
                     .inputs = OSC_NONE,
                     .outputs = OSC_NONE,
                     .shader_key = OSC_NONE,
                     .activation_bytes = -1,
                     .parameter_bytes = -1};
    osc_lane lane = {.session = (int64_t)trace->sessions.len - 1};
    osc_event event = {ts_ns, dur_ns, osc_trace_site_id(trace, &site),
                       osc_trace_lane_id(trace, &lane)};
    if (!trace->arena.failed)
        OSC_PUSH(&trace->arena, trace->events, event);
}

/* The cycles of the last event. */
static void add_cycles(osc_trace *trace, int64_t cycles)
{
    while (trace->cycles.len + 1 < trace->events.len && !trace->arena.failed)
        OSC_PUSH(&trace->arena, trace->cycles, 0);
    OSC_PUSH(&trace->arena, trace->cycles, cycles);
}

/* ---- Names ---- */

static uint32_t name_id(osc_qnn_reader *r, osc_str name)
{
    uint32_t id = osc_intern_add(&r->names, name);
    if (id == r->operators.len) {
        OSC_PUSH(&r->arena, r->operators, OSC_NONE);
        OSC_PUSH(&r->arena, r->counted_in_run, OSC_NONE);
    }
    return id;
}

static uint32_t operator_of(osc_qnn_reader *r, uint32_t name)
{
    if (r->operators.at[name] == OSC_NONE)
        r->operators.at[name] =
            osc_intern_add(&r->trace->names,
                           osc_str_of(osc_qnn_guess_operator(&r->arena, r->names.keys.at[name])));
    return r->operators.at[name];
}

/* A fused node is named after one of its sources, perhaps with more after that. */
static osc_str source_in_name(const osc_qnn_row *row)
{
    osc_str longest = {0};
    const char *end = row->sources.at + row->sources.len;
    for (const char *at = row->sources.at; at < end;) {
        const char *next = memchr(at, ';', (size_t)(end - at));
        osc_str source = osc_csv_trimmed(osc_str_span(at, next ? next : end));
        if (source.len > longest.len && osc_str_starts(row->name, source))
            longest = source;
        at = next ? next + 1 : end;
    }
    return longest;
}

/* Newer providers keep names unique in a process by adding a count to nearly each, which hides the
 * model's own name and differs between sessions. An exporter's own numbers are told from that
 * because without them, few names would be left. */
static void drop_added_numbers(osc_qnn_reader *r)
{
    size_t named = 0, numbered = 0, distinct = 0;
    node *nodes = r->run.nodes.at;
    for (size_t i = 0; i < r->run.nodes.len; i++) {
        osc_str name = r->names.keys.at[nodes[i].name], stem = osc_qnn_without_number(name);
        if (nodes[i].is_named_by_source || osc_str_among(name, "Input Output"))
            continue;
        uint32_t id = name_id(r, stem);
        if (has_failed(r))
            return;
        named++;
        numbered += stem.len < name.len;
        distinct += r->counted_in_run.at[id] != r->runs;
        r->counted_in_run.at[id] = (uint32_t)r->runs;
    }
    if (numbered * 10 < named * 9 || distinct * 10 < named * 9)
        return;
    for (size_t i = 0; i < r->run.nodes.len; i++)
        if (!nodes[i].is_named_by_source)
            nodes[i].name = name_id(r, osc_qnn_without_number(r->names.keys.at[nodes[i].name]));
}

/* ---- Runs ---- */

/* Nodes in cycles share `graph_ns` in proportion. Those in microseconds keep their times, unless
 * they overlapped and exceed it. They are placed in the middle of the run. */
static void add_nodes(osc_qnn_reader *r, int64_t run_ns, int64_t graph_ns)
{
    const pending_run *run = &r->run;
    double cycles = 0, ns = 0, done = 0;
    for (size_t i = 0; i < run->nodes.len; i++) {
        cycles += (double)OSC_MAX(run->nodes.at[i].cycles, 0);
        ns += (double)OSC_MAX(run->nodes.at[i].ns, 0);
    }
    bool in_cycles = cycles > 0;
    double whole = in_cycles ? fmax(cycles, (double)run->cycles) : fmax(ns, (double)graph_ns);
    int64_t start_ns = r->clock_ns + (run_ns - graph_ns) / 2, from_ns = 0;
    drop_added_numbers(r);
    for (size_t i = 0; i < run->nodes.len && !has_failed(r); i++) {
        const node *each = &run->nodes.at[i];
        done += (double)OSC_MAX(in_cycles ? each->cycles : each->ns, 0);
        /* Rounding the ends, and not each length, keeps the sum exact. */
        int64_t until_ns = whole > 0 ? llround(done / whole * (double)graph_ns) : 0;
        add_event(r, OSC_EVENT_NODE, osc_intern_add(&r->trace->names, r->names.keys.at[each->name]),
                  operator_of(r, each->name), start_ns + from_ns, until_ns - from_ns);
        if (each->cycles > 0)
            add_cycles(r->trace, each->cycles);
        from_ns = until_ns;
    }
    r->runs_with_nodes++;
    r->runs_in_cycles += in_cycles;
}

static void add_run(osc_qnn_reader *r)
{
    int64_t *from_ns = r->run.from_stage_ns, run_ns = from_ns[OSC_QNN_HOST];
    bool has_accelerator = from_ns[OSC_QNN_GRAPH] >= 0;
    /* Each stage lies inside the one before it, though they are timed by different clocks. */
    osc_qnn_run stages = {0};
    int64_t graph_ns = run_ns;
    for (int stage = OSC_QNN_CALL, outer = OSC_QNN_HOST; stage < OSC_QNN_STAGES; stage++) {
        if (from_ns[stage] < 0)
            continue;
        stages.stage_ns[outer] = graph_ns - OSC_MIN(from_ns[stage], graph_ns);
        graph_ns -= stages.stage_ns[outer];
        outer = stage;
    }
    stages.stage_ns[OSC_QNN_GRAPH] = graph_ns;
    if (r->run.nodes.len) {
        add_nodes(r, run_ns, graph_ns);
    } else {
        uint32_t name = osc_intern_add(&r->trace->names, OSC_STR(WHOLE_GRAPH));
        add_event(r, OSC_EVENT_NODE, name, name, r->clock_ns + (run_ns - graph_ns) / 2, graph_ns);
    }
    stages.event = (uint32_t)r->trace->events.len;
    add_event(r, OSC_EVENT_RUN, OSC_NONE, OSC_NONE, r->clock_ns, run_ns);
    if (has_accelerator)
        OSC_PUSH(&r->trace->arena, r->trace->qnn_runs, stages);
    r->clock_ns += run_ns + GAP_NS;
    r->runs++;
    r->session_runs++;
}

/* Without its own row a run has no time, and is left out. */
static void end_run(osc_qnn_reader *r)
{
    if (r->run.from_stage_ns[OSC_QNN_HOST] >= 0)
        add_run(r);
    else
        r->unfinished += r->run.has_rows;
    clear_run(&r->run);
}

/* A second value means that the run of the first never ended. */
static void set_in_run(osc_qnn_reader *r, int64_t *slot, int64_t value)
{
    if (*slot >= 0)
        end_run(r);
    *slot = value;
    r->run.has_rows = true;
}

static void add_node_row(osc_qnn_reader *r, const osc_qnn_row *row)
{
    osc_str source = source_in_name(row);
    node each = {.name = name_id(r, source.len ? source : row->name),
                 .is_named_by_source = source.len > 0,
                 .ns = row->ns,
                 .cycles = row->cycles};
    OSC_PUSH(&r->arena, r->run.nodes, each);
    r->run.has_rows = true;
}

/* ---- Loads ---- */

/* A load after a run is that of another session, which appends to the same file. */
static void add_load(osc_qnn_reader *r, const osc_qnn_row *row)
{
    end_run(r);
    if (r->session_runs)
        end_session(r);
    osc_session *session = session_of(r);
    if (!session)
        return;
    bool is_finalize = row->kind == OSC_QNN_ROW_FINALIZE;
    double *sum_ns = is_finalize ? &session->init_ns : &session->load_ns;
    *sum_ns = fmax(*sum_ns, 0) + (double)row->ns;
    add_event(r, is_finalize ? OSC_EVENT_INIT : OSC_EVENT_LOAD, OSC_NONE, OSC_NONE, r->clock_ns,
              row->ns);
    r->clock_ns += row->ns + GAP_NS;
    r->session_graphs += is_finalize;
    r->most_graphs = OSC_MAX(r->most_graphs, r->session_graphs);
}

static void add_load_step(osc_qnn_reader *r, const osc_qnn_row *row)
{
    osc_trace *trace = r->trace;
    uint32_t id = osc_intern_add(&r->step_names, row->name);
    if (id == trace->load_steps.len)
        OSC_PUSH(&trace->arena, trace->load_steps,
                 (osc_load_step){.name = osc_intern_add(&trace->names, row->name)});
    if (!has_failed(r))
        trace->load_steps.at[id].ns += (double)row->ns;
}

/* ---- The file ---- */

static void add_row(osc_qnn_reader *r, const osc_qnn_row *row)
{
    bool is_load = row->kind == OSC_QNN_ROW_LOAD || row->kind == OSC_QNN_ROW_FINALIZE;
    if (row->is_root && r->run.from_stage_ns[OSC_QNN_HOST] >= 0)
        end_run(r);
    r->is_in_load = row->is_root ? is_load : r->is_in_load;
    if (is_load)
        add_load(r, row);
    else if (r->is_in_load && row->ns >= 0)
        add_load_step(r, row);
    else if (row->kind == OSC_QNN_ROW_STAGE)
        set_in_run(r, &r->run.from_stage_ns[row->stage], row->ns);
    else if (row->kind == OSC_QNN_ROW_CYCLES)
        set_in_run(r, &r->run.cycles, row->cycles);
    else if (row->kind == OSC_QNN_ROW_NODE && !r->is_in_load)
        add_node_row(r, row);
}

/* A last line may lack its break only because an editor left that out. Its number is whole if it
 * has all its cells, but the name of a node may not be. */
static bool is_cut_short(const osc_qnn_reader *r, const osc_qnn_row *row)
{
    return row->kind == OSC_QNN_ROW_DAMAGED ||
           (row->kind == OSC_QNN_ROW_NODE && osc_intern_find(&r->names, row->name) == OSC_NONE);
}

osc_status osc_qnn_read_line(osc_qnn_reader *r, osc_str line, bool has_break, osc_error *err)
{
    const char *file = r->events->file;
    osc_qnn_row row = osc_qnn_read_row(&r->table, line);
    if (row.kind == OSC_QNN_ROW_OF_VIEWER)
        return OSC_FAIL(err, OSC_BAD_INPUT,
                        "%s: is from qnn-profile-viewer, whose CSV is not read; pass the one that "
                        "ONNX Runtime writes to the QNN provider's profiling_file_path",
                        file);
    if (row.kind > OSC_QNN_ROW_HEADINGS && ++r->counted_events > r->most_events)
        return OSC_FAIL(err, OSC_BAD_INPUT,
                        "%s: holds more than the limit of %s events; profile fewer runs", file,
                        osc_show_count((double)r->most_events).text);
    if (!has_break && is_cut_short(r, &row)) {
        r->is_cut = true;
    } else if (row.kind == OSC_QNN_ROW_DAMAGED || r->clock_ns > LATEST_NS) {
        r->damaged++;
    } else if (row.kind == OSC_QNN_ROW_HEADINGS) {
        end_run(r);
        end_session(r);
    } else if (row.kind != OSC_QNN_ROW_NONE) {
        add_row(r, &row);
    }
    return has_failed(r) ? OSC_FAIL_MEMORY(err) : OSC_OK;
}

static void add_notes(osc_qnn_reader *r)
{
    osc_trace *trace = r->trace;
    const char *file = r->events->file;
#define NOTE(...) \
    OSC_PUSH(&trace->arena, trace->notes, osc_arena_printf(&trace->arena, __VA_ARGS__))
    if (r->is_cut)
        NOTE("%s is cut off; the runs before the cut are used.", file);
    if (r->unfinished)
        NOTE("%s: left out %s that never ended.", file, osc_show_many(r->unfinished, "run").text);
    if (r->damaged)
        NOTE("%s: left out %s with missing cells or an impossible number.", file,
             osc_show_many(r->damaged, "row").text);
    if (r->runs_in_cycles)
        NOTE("%s counts cycles, so its node times are estimates: each node gets its share of the "
             "graph's time, in the file's order. Operators are guessed from the nodes' names. "
             "Detailed profiling slows a run; take the latency from profiling_level=basic.",
             file);
    else if (r->runs_with_nodes)
        NOTE("%s names no operators, so they are guessed from the nodes' names.", file);
    else if (r->runs)
        NOTE("%s has no rows for single nodes; set profiling_level=detailed for those.", file);
    if (r->most_graphs > 1)
        NOTE(
            "%s finalizes %zu graphs in a row, and each execution of one counts as a run. ONNX "
            "Runtime's own profile shows the whole model, with the nodes that QNN left to the CPU.",
            file, r->most_graphs);
#undef NOTE
}

osc_status osc_qnn_finish(osc_qnn_reader *r, bool was_cut, osc_error *err)
{
    bool has_ended = r->run.from_stage_ns[OSC_QNN_HOST] >= 0;
    r->is_cut |= was_cut || (r->run.has_rows && !has_ended);
    if (has_ended)
        add_run(r);
    if (has_failed(r))
        return OSC_FAIL_MEMORY(err);
    if (!r->has_session && r->damaged)
        return OSC_FAIL(err, OSC_BAD_INPUT,
                        "%s: is a profile of QNN, but has %s with missing cells or an impossible "
                        "number, and no whole run; pass the file as the provider wrote it",
                        r->events->file, osc_show_many(r->damaged, "row").text);
    if (!r->has_session)
        return OSC_FAIL(err, OSC_BAD_INPUT,
                        "%s: is a profile of QNN, but holds no whole load or run; set the provider "
                        "option profiling_level to basic or detailed, and run the model again",
                        r->events->file);
    r->trace->sessions.at[r->trace->sessions.len - 1].cut =
        r->is_cut || r->unfinished || r->damaged;
    add_notes(r);
    return OSC_OK;
}
