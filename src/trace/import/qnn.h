/* Reads the CSV that the QNN provider appends to `profiling_file_path`. docs/qnn.md says what
 * becomes of its rows. */
#ifndef OSC_TRACE_IMPORT_QNN_H
#define OSC_TRACE_IMPORT_QNN_H

#include "base/error.h"
#include "trace/import/events.h"

typedef struct osc_qnn_reader osc_qnn_reader;

/* Whether the start of a file has QNN's headings or rows. */
bool osc_qnn_is_profile(osc_str head);

/* The trace may hold `most_events`, and has `earlier_events`. NULL when memory runs out. */
osc_qnn_reader *osc_qnn_open(osc_event_reader *events, size_t most_events, size_t earlier_events);

/* A line that has no line break after it may have been cut short. */
osc_status osc_qnn_read_line(osc_qnn_reader *reader, osc_str line, bool has_break, osc_error *err);

/* Adds the last run, and notes what was estimated and what was lost. */
osc_status osc_qnn_finish(osc_qnn_reader *reader, bool was_cut, osc_error *err);

/* Accepts NULL. */
void osc_qnn_close(osc_qnn_reader *reader);

#endif
