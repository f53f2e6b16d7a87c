/* The Trace Event Format, with ORT's own names and arguments, so that its other readers work too.
 */
#include "trace/export/export.h"

#include "io/json/write.h"

static void add_name(osc_export *e, const char *what, const osc_slice *slice, const char *name)
{
    osc_buf_printf(
        &e->text,
        "{\"ph\":\"M\",\"name\":\"%s_name\",\"pid\":%u,\"tid\":%u,\"args\":{\"name\":", what,
        osc_trace_session(e->timeline->trace, slice->event) + 1, slice->track + 1000);
    osc_json_write_string(&e->text, name);
    osc_buf_text(&e->text, "}},\n");
}

static void add_key(osc_export *e, const char *key)
{
    bool is_first = !e->text.len || e->text.at[e->text.len - 1] == '{';
    osc_buf_printf(&e->text, "%s\"%s\":", is_first ? "" : ",", key);
}

static void add_argument(osc_export *e, const char *key, uint32_t text, const char *suffix)
{
    if (text == OSC_NONE)
        return;
    add_key(e, key);
    osc_json_write_string(
        &e->text,
        osc_arena_printf(&e->scratch, "%s%s", osc_trace_text(e->timeline->trace, text), suffix));
}

static void add_shapes(osc_export *e, const char *key, uint32_t id)
{
    osc_shapes shapes = osc_trace_shapes(e->timeline->trace, id);
    if (id == OSC_NONE)
        return;
    add_key(e, key);
    osc_buf_text(&e->text, "[");
    for (uint32_t i = 0; i < shapes.len; i++) {
        osc_dtype type = shapes.at[i].type;
        osc_buf_printf(&e->text, "%s{\"%s\":[", i ? "," : "",
                       type == OSC_FLOAT32   ? "float"
                       : type == OSC_FLOAT64 ? "double"
                                             : osc_dtype_name(type));
        for (uint32_t axis = 0; axis < shapes.at[i].rank; axis++)
            osc_buf_printf(&e->text, "%s%lld", axis ? "," : "", (long long)shapes.at[i].dims[axis]);
        osc_buf_text(&e->text, "]}");
    }
    osc_buf_text(&e->text, "]");
}

static void add_size(osc_export *e, const char *key, int64_t number)
{
    if (number < 0)
        return;
    add_key(e, key);
    osc_buf_printf(&e->text, "\"%lld\"", (long long)number);
}

static void add_slice(osc_export *e, const osc_slice *slice)
{
    const osc_trace *trace = e->timeline->trace;
    const osc_site *site = osc_trace_site(trace, slice->event);
    const osc_event_subject *subject = osc_trace_subject(trace, slice->event);
    bool is_node = subject->kind == OSC_EVENT_NODE;
    osc_buf_printf(&e->text, "{\"cat\":\"%s\",\"pid\":%u,\"tid\":%u,\"dur\":",
                   is_node                             ? "Node"
                   : subject->kind == OSC_EVENT_DEVICE ? "Kernel"
                                                       : "Session",
                   osc_trace_session(trace, slice->event) + 1, slice->track + 1000);
    osc_export_time(e, slice->end_ns - slice->start_ns);
    osc_buf_text(&e->text, ",\"ts\":");
    osc_export_time(e, slice->start_ns);
    osc_buf_text(&e->text, ",\"ph\":\"X\",\"name\":");
    osc_json_write_string(&e->text,
                          osc_arena_printf(&e->scratch, "%s%s", osc_export_name(e, slice->event),
                                           is_node ? "_kernel_time" : ""));
    osc_buf_text(&e->text, ",\"args\":{");
    add_argument(e, "op_name", subject->op, "");
    add_argument(e, "provider", subject->provider, "");
    add_argument(e, "parent_name", subject->owner, "_kernel_time");
    add_argument(e, "cache_key", site->shader_key, "");
    add_shapes(e, "input_type_shape", site->inputs);
    add_shapes(e, "output_type_shape", site->outputs);
    add_size(e, "node_index", is_node && subject->index != OSC_NONE ? (int64_t)subject->index : -1);
    add_size(e, "activation_size", is_node ? site->activation_bytes : -1);
    add_size(e, "parameter_size", is_node ? site->parameter_bytes : -1);
    osc_buf_text(&e->text, "}}");
}

static void write_trace(osc_export *e)
{
    osc_slices slices = osc_export_slices(e);
    osc_buf_text(&e->text, "[\n");
    for (size_t i = 0; i < slices.len; i++) {
        const osc_slice *slice = &slices.at[i];
        if (!i || slice->track != slice[-1].track) {
            add_name(e, "process", slice, osc_export_session(e, slice->event));
            add_name(e, "thread", slice, osc_export_track_name(e, slice));
        }
        add_slice(e, slice);
        osc_buf_text(&e->text, i + 1 < slices.len ? ",\n" : "\n");
        if (!osc_export_step(e))
            return;
    }
    osc_buf_text(&e->text, "]\n");
}

const osc_export_form osc_form_perfetto = {"perfetto", ".json", write_trace};
