/* Turns the records of one file into rows of a trace. */
#ifndef OSC_TRACE_IMPORT_EVENTS_H
#define OSC_TRACE_IMPORT_EVENTS_H

#include "trace/import/record.h"
#include "trace/trace.h"

/* What a subject looked like when it last ran. Most events repeat the run before theirs, and
 * comparing with a prediction is several times cheaper than looking every field up. */
typedef struct {
    uint32_t successor; /* the subject that followed it */
    uint32_t site;
} osc_habit;

/* Set `trace` and `file`, and leave the rest zero. */
typedef struct {
    osc_trace *trace;
    const char *file;
    size_t recognised, foreign, unusable; /* records by what became of them */
    size_t marks;

    osc_arena arena;
    osc_buf scratch;
    bool in_session;
    uint32_t label; /* of that session */
    uint32_t last_lane, last_subject;
    OSC_ARRAY(osc_habit) habits;
    osc_ids backslashed; /* subjects whose names may or may not be escaped */
    bool saw_raw, saw_escapes;
} osc_event_reader;

/* Adds a record, and returns whether it was one of ORT's. The trace's arena remembers a failure. */
bool osc_events_add(osc_event_reader *reader, const osc_record *record);

/* Makes the next record start a new session. */
void osc_events_end_session(osc_event_reader *reader);

/* The session that is being read, which starts if none has. NULL when memory runs out. */
osc_session *osc_events_session(osc_event_reader *reader);

/* Settles the names, and frees the reader. */
void osc_events_finish(osc_event_reader *reader);

#endif
