/* speedscope's file format: one evented profile for each track, over frames that they share. */
#include "trace/export/export.h"

#include "io/json/write.h"
#include "os/path.h"

static void add_event(osc_export *e, char type, const osc_slice *slice, bool is_first)
{
    osc_buf_printf(&e->text, "%s\n{\"type\":\"%c\",\"frame\":%u,\"at\":", is_first ? "" : ",", type,
                   osc_trace_site(e->timeline->trace, slice->event)->subject);
    osc_export_time(e, type == 'O' ? slice->start_ns : slice->end_ns);
    osc_buf_text(&e->text, "}");
}

/* Gives the slice after the track's last. */
static const osc_slice *add_profile(osc_export *e, const osc_slice *first, const osc_slice *end,
                                    osc_slices *open)
{
    osc_buf_text(&e->text, "{\"type\":\"evented\",\"unit\":\"microseconds\",\"name\":");
    osc_json_write_string(&e->text,
                          osc_arena_printf(&e->scratch, "%s, %s",
                                           osc_basename(osc_export_session(e, first->event)),
                                           osc_export_track_name(e, first)));
    osc_buf_text(&e->text, ",\"startValue\":");
    osc_export_time(e, first->start_ns);
    osc_buf_text(&e->text, ",\"events\":[");
    int64_t last_ns = first->end_ns;
    for (const osc_slice *slice = first;; slice++) {
        bool is_over = slice == end || slice->track != first->track;
        while (open->len && (is_over || open->at[open->len - 1].end_ns <= slice->start_ns))
            add_event(e, 'C', &open->at[--open->len], false);
        if (is_over) {
            osc_buf_text(&e->text, "],\"endValue\":");
            osc_export_time(e, last_ns);
            osc_buf_text(&e->text, slice == end ? "}" : "},\n");
            return slice;
        }
        add_event(e, 'O', slice, slice == first);
        last_ns = OSC_MAX(last_ns, slice->end_ns);
        if (!OSC_PUSH(e->arena, *open, *slice) || !osc_export_step(e))
            return end;
    }
}

static void write_profile(osc_export *e)
{
    const osc_trace *trace = e->timeline->trace;
    osc_slices slices = osc_export_slices(e), open = {0};
    uint32_t *examples = OSC_NEW(e->arena, uint32_t, trace->subjects.len);
    for (uint32_t i = 0; examples && i < trace->events.len; i++)
        examples[osc_trace_site(trace, i)->subject] = i;
    osc_buf_text(&e->text, "{\"$schema\":\"https://www.speedscope.app/file-format-schema.json\","
                           "\"exporter\":\"ortscope " OSC_VERSION "\",\"shared\":{\"frames\":[");
    for (size_t s = 0; examples && s < trace->subjects.len; s++) {
        const char *op = osc_trace_text(trace, trace->subjects.at[s].op);
        bool is_node = trace->subjects.at[s].kind == OSC_EVENT_NODE && *op;
        osc_buf_text(&e->text, s ? ",\n{\"name\":" : "\n{\"name\":");
        osc_json_write_string(
            &e->text, osc_arena_printf(&e->scratch, "%s%s%s", is_node ? op : "", is_node ? " " : "",
                                       trace->events.len ? osc_export_name(e, examples[s]) : ""));
        osc_buf_text(&e->text, "}");
    }
    osc_buf_text(&e->text, "]},\"profiles\":[\n");
    for (const osc_slice *slice = slices.at; slice && slice < slices.at + slices.len;)
        slice = add_profile(e, slice, slices.at + slices.len, &open);
    osc_buf_text(&e->text, "]}\n");
}

const osc_export_form osc_form_speedscope = {"speedscope", ".speedscope.json .speedscope",
                                             write_profile};
