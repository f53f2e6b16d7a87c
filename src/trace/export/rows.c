/* One row for each event, as CSV or JSON Lines, with what a query cannot work out: its run, its
 * phase and its self time. */
#include "trace/export/export.h"

#include "io/table/row.h"

static const char *columns[] = {"file",     "session", "run",      "phase",  "warmup", "kind",
                                "name",     "op",      "provider", "parent", "thread", "calls",
                                "start_us", "dur_us",  "self_us",  "inputs", "outputs"};

static const char *shapes_text(osc_export *e, uint32_t id)
{
    osc_shapes shapes = osc_trace_shapes(e->timeline->trace, id);
    osc_buf text = {.arena = &e->scratch};
    for (uint32_t i = 0; i < shapes.len; i++)
        osc_buf_join(&text, " ", osc_shape_text(&e->scratch, &shapes.at[i]));
    return osc_buf_string(&text);
}

static bool add_event(osc_export *e, const osc_run *run, uint32_t id, bool as_json)
{
    const osc_timeline *t = e->timeline;
    const osc_trace *trace = t->trace;
    const osc_event *event = &trace->events.at[id];
    const osc_site *site = osc_trace_site(trace, id);
    const osc_event_subject *subject = osc_trace_subject(trace, id);
    bool is_run = subject->kind == OSC_EVENT_RUN, is_node = subject->kind == OSC_EVENT_NODE,
         in_run = run != &t->strays;
    uint32_t place = is_run ? OSC_NONE : t->calls[id].place;
    uint32_t parent = is_node ? t->places.at[place].parent : place;
    osc_cell cells[] = {
        osc_text(trace->sessions.at[osc_trace_session(trace, id)].file),
        osc_text(osc_trace_label(trace, subject->label)),
        osc_count(in_run ? (double)run->number : NAN),
        osc_text(in_run ? t->phases.at[run->phase].name : NULL),
        in_run ? osc_flag(run->warmup) : osc_blank(),
        osc_text(is_run    ? "run"
                 : is_node ? "node"
                           : "device"),
        osc_text(osc_export_name(e, id)),
        osc_text_or_unknown(place == OSC_NONE ? NULL : osc_place_op(t, place)),
        osc_text_or_unknown(place == OSC_NONE ? NULL : osc_place_provider(t, place)),
        osc_text(parent == OSC_NONE ? NULL : osc_place_name(t, parent)),
        osc_count(trace->lanes.at[event->lane].tid),
        osc_count(1 + site->more_calls),
        osc_time(event->ts_ns),
        osc_time(event->dur_ns),
        osc_time(is_run ? OSC_MAX(run->dur_ns - run->covered_ns, 0) : t->calls[id].self_ns),
        osc_text_or_unknown(shapes_text(e, site->inputs)),
        osc_text_or_unknown(shapes_text(e, site->outputs)),
    };
    osc_row row = {.columns = &(osc_texts){.at = columns, .len = OSC_COUNT_OF(columns)},
                   .cells = cells};
    (as_json ? osc_json_add_row : osc_csv_add_row)(&e->text, row);
    osc_buf_text(&e->text, "\n");
    return osc_export_step(e);
}

static void add_events(osc_export *e, bool as_json)
{
    const osc_timeline *t = e->timeline;
    for (size_t r = 0; r <= t->runs.len; r++) {
        const osc_run *run = r < t->runs.len ? osc_run_in_order(t, r) : &t->strays;
        if (run->selected && run != &t->strays && !add_event(e, run, run->event, as_json))
            return;
        for (uint32_t i = 0; run->selected && i < run->count; i++)
            if (!add_event(e, run, t->order.at[run->first + i], as_json))
                return;
    }
}

static void write_csv(osc_export *e)
{
    for (size_t i = 0; i < OSC_COUNT_OF(columns); i++)
        osc_buf_printf(&e->text, "%s%c", columns[i], i + 1 < OSC_COUNT_OF(columns) ? ',' : '\n');
    add_events(e, false);
}

static void write_lines(osc_export *e)
{
    add_events(e, true);
}

const osc_export_form osc_form_csv = {"csv", ".csv", write_csv};
const osc_export_form osc_form_jsonl = {"jsonl", ".jsonl .ndjson", write_lines};
