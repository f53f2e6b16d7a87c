/* What all forms share: writing in pieces, and the names of events. */
#include "trace/export/export.h"

#include "io/table/cell.h"

enum { PIECE_BYTES = 1 << 16 };

static void flush(osc_export *e)
{
    osc_writer_add(e->writer, (osc_str){e->text.at, e->text.len});
    osc_arena_finish(&e->scratch, e->arena);
    e->scratch = (osc_arena){0};
    e->text.len = 0;
}

bool osc_export_step(osc_export *e)
{
    osc_error ignored;
    e->events++;
    if (e->text.len >= PIECE_BYTES)
        flush(e);
    return !e->writer->problem && !e->arena->failed && osc_task_check(e->task, &ignored) == OSC_OK;
}

osc_status osc_export_write(osc_export *e, const osc_export_form *form, osc_error *err)
{
    e->text.arena = e->arena;
    form->write(e);
    flush(e);
    OSC_TRY(osc_task_check(e->task, err));
    return osc_arena_status(e->arena, err);
}

void osc_export_time(osc_export *e, int64_t ns)
{
    osc_cell_for_programs(&e->text, &osc_time(ns));
}

const char *osc_export_name(const osc_export *e, uint32_t event)
{
    const osc_event_subject *subject = osc_trace_subject(e->timeline->trace, event);
    return subject->kind == OSC_EVENT_RUN    ? "model_run"
           : subject->kind == OSC_EVENT_INIT ? "session_initialization"
           : subject->kind == OSC_EVENT_LOAD ? "model_loading"
                                             : osc_trace_text(e->timeline->trace, subject->name);
}

const char *osc_export_session(const osc_export *e, uint32_t event)
{
    const osc_trace *trace = e->timeline->trace;
    const osc_session *session = &trace->sessions.at[osc_trace_session(trace, event)];
    return session->label == OSC_NONE ? session->file : osc_trace_label(trace, session->label);
}
