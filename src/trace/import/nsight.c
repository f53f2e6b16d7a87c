/* What all forms of an Nsight Systems export share: names, limits and notes. */
#include "trace/import/nsight.h"

#include "base/units.h"

/* In the order of CUPTI's kinds, as old and new releases of nsys label them. */
static const struct {
    const char *brief, *label, *name;
} copies[] = {
    {"Unknown", "Unknown", "Memcpy"},
    {"HtoD", "Host-to-Device", "MemcpyHostToDevice"},
    {"DtoH", "Device-to-Host", "MemcpyDeviceToHost"},
    {"HtoA", "Host-to-Array", "MemcpyHostToArray"},
    {"AtoH", "Array-to-Host", "MemcpyArrayToHost"},
    {"AtoA", "Array-to-Array", "MemcpyArrayToArray"},
    {"AtoD", "Array-to-Device", "MemcpyArrayToDevice"},
    {"DtoA", "Device-to-Array", "MemcpyDeviceToArray"},
    {"DtoD", "Device-to-Device", "MemcpyDeviceToDevice"},
    {"HtoH", "Host-to-Host", "MemcpyHostToHost"},
    {"PtoP", "Peer-to-Peer", "MemcpyPeerToPeer"},
    {"HtoD", "Host-to-Device", "MemcpyUnifiedHostToDevice"},
    {"DtoH", "Device-to-Host", "MemcpyUnifiedDeviceToHost"},
    {"DtoD", "Device-to-Device", "MemcpyUnifiedDeviceToDevice"},
};
enum { FIRST_UNIFIED = 11 };

const char *osc_nsight_copy_name(int64_t kind)
{
    return copies[kind > 0 && kind < (int64_t)OSC_COUNT_OF(copies) ? kind : 0].name;
}

static bool holds(osc_str text, const char *part)
{
    return osc_str_find(text, osc_str_of(part)) != NULL;
}

const char *osc_nsight_memory_name(osc_str name)
{
    if (!osc_str_starts(name, OSC_STR("[CUDA ")))
        return NULL;
    if (holds(name, "memset"))
        return OSC_NSIGHT_MEMSET;
    if (!holds(name, "memcpy"))
        return NULL;
    for (size_t i = holds(name, "Unified") ? FIRST_UNIFIED : 1; i < OSC_COUNT_OF(copies); i++)
        if (holds(name, copies[i].brief) || holds(name, copies[i].label))
            return copies[i].name;
    return copies[0].name;
}

bool osc_nsight_is_possible(int64_t ts_ns, int64_t dur_ns, int64_t calls)
{
    /* Sums are doubles, which count exactly up to 2^53. */
    const int64_t most = INT64_C(1) << 53, latest_ns = INT64_C(1) << 61;
    return ts_ns >= -latest_ns && ts_ns <= latest_ns && dur_ns >= 0 && dur_ns <= most &&
           calls > 0 && calls <= most;
}

osc_status osc_nsight_add(osc_nsight *n, const osc_nsight_event *event, osc_error *err)
{
    osc_trace *trace = n->events->trace;
    osc_session *session = osc_events_session(n->events);
    if (!session)
        return OSC_FAIL_MEMORY(err);
    session->from_nsight = true;
    if (++session->records > n->room)
        return OSC_FAIL(err, OSC_BAD_INPUT,
                        "%s: holds more than the limit of %s events; profile fewer runs",
                        n->events->file, osc_show_count((double)n->most_events).text);
    uint32_t name =
        event->kind == OSC_EVENT_DEVICE ? osc_intern_add(&trace->names, event->name) : OSC_NONE;
    osc_event_subject subject = {event->kind, name,     OSC_NONE, OSC_NONE,
                                 OSC_NONE,    OSC_NONE, OSC_NONE};
    osc_site site = {.subject = osc_trace_subject_id(trace, &subject),
                     .inputs = OSC_NONE,
                     .outputs = OSC_NONE,
                     .shader_key = OSC_NONE,
                     .more_calls = event->calls - 1,
                     .activation_bytes = -1,
                     .parameter_bytes = -1};
    osc_lane lane = {(int64_t)trace->sessions.len - 1, 0, event->lane};
    osc_event row = {event->ts_ns, event->dur_ns, osc_trace_site_id(trace, &site),
                     osc_trace_lane_id(trace, &lane)};
    if (!trace->arena.failed)
        OSC_PUSH(&trace->arena, trace->events, row);
    return osc_arena_status(&trace->arena, err);
}

void osc_nsight_note(osc_nsight *n, const char *format, ...)
{
    osc_trace *trace = n->events->trace;
    va_list args;
    va_start(args, format);
    const char *rest = osc_arena_vprintf(&trace->arena, format, args);
    va_end(args);
    OSC_PUSH(&trace->arena, trace->notes,
             osc_arena_printf(&trace->arena, "%s%s", n->events->file, rest));
}

osc_status osc_nsight_finish(osc_nsight *n, bool cut, osc_error *err)
{
    if (!n->events->in_session)
        return OSC_FAIL(err, OSC_BAD_INPUT,
                        "%s: holds no CUDA kernel or copy with a readable time; record with `nsys "
                        "profile --trace cuda,nvtx`, and pass its export unedited",
                        n->events->file);
    osc_trace *trace = n->events->trace;
    trace->sessions.at[trace->sessions.len - 1].cut = cut || n->unusable;
    if (cut)
        osc_nsight_note(n, " is cut off; the rows before the cut are used.");
    if (n->unusable)
        osc_nsight_note(n, ": left out %s with a missing or impossible time, count or name.",
                        osc_show_many(n->unusable, "row").text);
    return OSC_OK;
}
