/* Reads the records that ortscope puts among ORT's in a capture. docs/json.md lists them. */
#ifndef OSC_TRACE_IMPORT_MARKS_H
#define OSC_TRACE_IMPORT_MARKS_H

#include "trace/import/events.h"

enum { OSC_CAPTURE_VERSION = 1 };

static inline bool osc_is_mark(const osc_record *record)
{
    return osc_str_equal(record->fields[OSC_FIELD_CAT], OSC_STR("ortscope"));
}

/* `mark` is the whole record. Fails only for a capture of a later version. */
osc_status osc_marks_add(osc_event_reader *reader, osc_str mark, osc_error *err);

#endif
