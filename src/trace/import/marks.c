/* One function for each mark. Unknown marks are ignored, so that more can be added. */
#include "trace/import/marks.h"

#include "io/json/members.h"

static osc_status start_capture(osc_event_reader *reader, osc_str args, osc_error *err)
{
    double version = osc_member_number(args, "version", 0);
    if (version > OSC_CAPTURE_VERSION)
        return OSC_FAIL(err, OSC_BAD_INPUT,
                        "%s: is a capture of version %.0f, and this ortscope reads up to version "
                        "%d; update ortscope",
                        reader->file, version, OSC_CAPTURE_VERSION);
    osc_trace *trace = reader->trace;
    OSC_PUSH(&trace->arena, trace->captures, osc_str_copy(&trace->arena, osc_str_of(reader->file)));
    return OSC_OK;
}

static void start_part(osc_event_reader *reader, osc_str args)
{
    osc_trace *trace = reader->trace;
    osc_events_end_session(reader);
    osc_session *session = osc_events_session(reader);
    if (!session)
        return;
    const char *label = osc_member_text(&reader->arena, args, "name");
    label = label && *label ? label : "session";
    reader->label = session->label = osc_intern_add(&trace->labels, osc_str_of(label));
    session->starts_cold = osc_member_is(args, "cold", "true");
    session->starts_warm = osc_member_is(args, "cold", "false");
    session->part = (osc_part){
        .capture = (uint32_t)trace->captures.len,
        .model = osc_member_text(&trace->arena, args, "model"),
        .runtime = osc_member_text(&trace->arena, args, "runtime"),
        .process = osc_member_number(args, "process", 0),
        .first_run = osc_member_number(args, "first_run", 0),
        .last_run = osc_member_number(args, "last_run", 0),
        .cores = osc_member_number(args, "cores", 3) / 1000,
        .wall_ns = osc_member_number(args, "wall_us", 3),
        .rival_cpu_ns = osc_member_number(args, "rival_cpu_us", 3),
        .unprofiled_ns = osc_member_number(args, "unprofiled_us", 3),
        .unprofiled_runs = osc_member_number(args, "unprofiled_runs", 0),
        .in_browser = osc_member_is(args, "browser", "true"),
    };
}

/* It belongs to the run that precedes it. */
static void add_program(osc_event_reader *reader, osc_str args)
{
    osc_trace *trace = reader->trace;
    const char *name = osc_member_text(&reader->arena, args, "name");
    uint32_t run = (uint32_t)trace->events.len - 1;
    if (!name || !trace->events.len || osc_trace_subject(trace, run)->kind != OSC_EVENT_RUN ||
        osc_trace_session(trace, run) + 1 != trace->sessions.len)
        return;
    OSC_PUSH(&trace->arena, trace->program_uses,
             (osc_program_use){run, osc_intern_add(&trace->names, osc_str_of(name)),
                               fmax(osc_member_number(args, "dispatches", 0), 0),
                               fmax(osc_member_number(args, "pipelines", 0), 0)});
}

static void add_activity(osc_event_reader *reader, osc_str args)
{
    /* About a month, so that no sum overflows. */
    const double most_ns = 3e15;
    osc_trace *trace = reader->trace;
    const char *kind = osc_member_text(&reader->arena, args, "kind");
    double ts_ns = osc_member_number(args, "start_us", 3),
           dur_ns = osc_member_number(args, "dur_us", 3);
    for (osc_doing doing = 0; kind && ts_ns + dur_ns < most_ns && doing < OSC_DOINGS; doing++)
        if (osc_doing_name(doing) && osc_same(kind, osc_doing_name(doing)))
            OSC_PUSH(&trace->arena, trace->activities,
                     (osc_activity){(uint32_t)trace->captures.len, doing, (int64_t)ts_ns,
                                    (int64_t)dur_ns});
}

static void add_note(osc_trace *trace, osc_str args)
{
    const char *text = osc_member_text(&trace->arena, args, "text");
    if (text)
        OSC_PUSH(&trace->arena, trace->notes, text);
    trace->incomplete |= osc_member_is(args, "incomplete", "true");
}

osc_status osc_marks_add(osc_event_reader *reader, osc_str mark, osc_error *err)
{
    osc_str args = osc_member(mark, "args");
    reader->marks++;
    if (osc_member_is(mark, "name", "\"capture\""))
        return start_capture(reader, args, err);
    if (osc_member_is(mark, "name", "\"process_name\""))
        start_part(reader, args);
    else if (osc_member_is(mark, "name", "\"program\""))
        add_program(reader, args);
    else if (osc_member_is(mark, "name", "\"activity\""))
        add_activity(reader, args);
    else if (osc_member_is(mark, "name", "\"note\""))
        add_note(reader->trace, args);
    return OSC_OK;
}
