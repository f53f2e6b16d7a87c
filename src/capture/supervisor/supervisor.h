/* Runs a user's program under the capture library, and controls its window. */
#ifndef OSC_CAPTURE_SUPERVISOR_SUPERVISOR_H
#define OSC_CAPTURE_SUPERVISOR_SUPERVISOR_H

#include "runtime/workspace.h"

typedef struct {
    const char *const *argv; /* ends with NULL */
    const char *spool;       /* an empty folder */
    uint64_t first, last;    /* runs, from 1 */
    uint64_t most_runs;
    int64_t after_ns, for_ns;
    int signal;         /* if set, the window starts closed, and each of these opens or closes it */
    int64_t most_bytes; /* if set, the window closes once the spool is this large */
    const char *requests_folder; /* an absolute path for the runs' inputs, or NULL */
    uint64_t most_request_bytes;
} osc_recording;

typedef struct {
    int exit_status, fatal_signal; /* as a shell gives it; or 0 */
    uint64_t runs, admitted, processes, sessions;
    int64_t wall_ns;
    bool filled;          /* `most_bytes` closed the window */
    bool requests_filled; /* `most_request_bytes` was reached */
    uint64_t unreadable_requests, unwritten_requests;
    int request_problem; /* why, as an errno value */
} osc_recorded;

/* Returns when the program has ended. Signals sent to this process meanwhile are passed on. */
osc_status osc_supervise(osc_workspace *workspace, const osc_recording *recording,
                         osc_recorded *out, osc_error *err);

#endif
