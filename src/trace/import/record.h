/* Splits one JSON object of a profile into the fields we use, without copying. */
#ifndef OSC_TRACE_IMPORT_RECORD_H
#define OSC_TRACE_IMPORT_RECORD_H

#include "base/text.h"

typedef enum {
    OSC_FIELD_CAT,
    OSC_FIELD_NAME,
    OSC_FIELD_PHASE,
    OSC_FIELD_PID,
    OSC_FIELD_TID,
    OSC_FIELD_TS,
    OSC_FIELD_DUR,
    OSC_FIELD_OP,
    OSC_FIELD_PROVIDER,
    OSC_FIELD_INDEX,
    OSC_FIELD_INPUTS,
    OSC_FIELD_OUTPUTS,
    OSC_FIELD_ACTIVATION,
    OSC_FIELD_PARAMETER,
    OSC_FIELD_THREADS,
    OSC_FIELD_PARENT,
    OSC_FIELD_SHADER_KEY,
    OSC_FIELD_PEAK,
    OSC_FIELD_HELD,
    OSC_FIELD_GROWN,
    OSC_FIELD_OTHER,
    OSC_FIELD_COUNT,
} osc_field;

typedef struct {
    osc_str fields[OSC_FIELD_COUNT]; /* still escaped; `at` is NULL if absent */
    bool from_ort;                   /* laid out by ORT itself, so names may be unescaped */
    bool repaired;                   /* it was not valid JSON */
} osc_record;

typedef enum {
    OSC_RECORD_DONE,
    OSC_RECORD_WRAPPER, /* an object that holds the events: `*at` is at their array */
    OSC_RECORD_NEEDS_MORE,
    OSC_RECORD_DAMAGED,
    OSC_RECORD_TOO_DEEP,
} osc_record_status;

typedef struct {
    const char *end; /* followed by OSC_JSON_PADDING zero bytes */
    bool is_final;   /* no more text will come */
    int depth;       /* containers open around the record */
} osc_record_text;

/* Reads the object whose opening brace is at `*at`, and moves past it if it succeeds. */
osc_record_status osc_record_read(const char **at, const osc_record_text *text, osc_record *out);

/* Reads the members of a wrapper that follow its array of events. */
osc_record_status osc_record_finish_wrapper(const char **at, const osc_record_text *text);

#endif
