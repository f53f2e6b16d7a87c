/* Writes the selected events of a trace in the form that another tool reads. */
#ifndef OSC_TRACE_EXPORT_EXPORT_H
#define OSC_TRACE_EXPORT_EXPORT_H

#include "base/task.h"
#include "io/writer.h"
#include "trace/timeline/timeline.h"

/* Set the first four members. A form adds to `text`, and calls `osc_export_step` after each event.
 */
typedef struct {
    osc_arena *arena;
    const osc_timeline *timeline;
    osc_writer *writer;
    const osc_task *task;
    osc_buf text;
    osc_arena scratch; /* freed at each step */
    size_t events;
} osc_export;

typedef struct {
    const char *name;
    const char *endings; /* of files in this form */
    void (*write)(osc_export *e);
} osc_export_form;

extern const osc_export_form osc_form_perfetto, osc_form_speedscope, osc_form_csv, osc_form_jsonl;

/* NULL if there is none. */
const osc_export_form *osc_export_form_named(const char *name);
const osc_export_form *osc_export_form_of_path(const char *path);

osc_status osc_export_write(osc_export *e, const osc_export_form *form, osc_error *err);

/* False once going on is in vain. */
bool osc_export_step(osc_export *e);

/* Microseconds, with no more decimals than they have. */
void osc_export_time(osc_export *e, int64_t ns);

/* What the event is called: its node, its kernel, or ORT's name for a run. */
const char *osc_export_name(const osc_export *e, uint32_t event);

/* The label or the file of its session. */
const char *osc_export_session(const osc_export *e, uint32_t event);

/* An event on a track, where events nest exactly. Rounding may have cost it a microsecond. */
typedef struct {
    uint32_t event, track;
    int64_t start_ns, end_ns;
} osc_slice;

typedef OSC_ARRAY(osc_slice) osc_slices;

/* Runs, nodes and device events, and with a cold first run the loading too. They are in order of
 * track, and then of start, with a parent before its children. Tracks are numbered from 0. */
osc_slices osc_export_slices(osc_export *e);

/* Such as "thread 4711" or "device". */
const char *osc_export_track_name(osc_export *e, const osc_slice *slice);

#endif
