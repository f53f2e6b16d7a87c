/* Reads ONNX Runtime profiles into a trace. */
#ifndef OSC_TRACE_IMPORT_PROFILE_H
#define OSC_TRACE_IMPORT_PROFILE_H

#include "base/task.h"
#include "trace/trace.h"

enum { OSC_MAX_EVENTS = 200000000 };

typedef struct {
    size_t max_events; /* 0 for OSC_MAX_EVENTS */
    const osc_task *task;
    const char *name; /* what reports call the file; NULL for its path */
} osc_import_options;

/* Adds the profile, log, Nsight Systems export or QNN profile at `path` ("-" for stdin) to `trace`,
 * in one pass and whatever its packaging. A cut-off or damaged file succeeds: whole events are
 * kept, and a note says what was lost. */
osc_status osc_import_profile(osc_trace *trace, const char *path, const osc_import_options *options,
                              osc_error *err);

#endif
