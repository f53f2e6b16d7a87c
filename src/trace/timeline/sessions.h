/* The runs of each session, and how those of different sessions meet. */
#ifndef OSC_TRACE_TIMELINE_SESSIONS_H
#define OSC_TRACE_TIMELINE_SESSIONS_H

#include "trace/timeline/timeline.h"

typedef struct {
    size_t runs, selected_runs;
    double median_ns, total_ns; /* of its selected runs, or of all if none is */
} osc_session_runs;

/* One for each session of the trace, or NULL when memory runs out. */
osc_session_runs *osc_runs_by_session(osc_arena *arena, const osc_timeline *timeline);

typedef struct {
    double share;          /* of the captured runs' time */
    double threads, cores; /* when the threads were most */
    size_t sessions;
} osc_crowding;

/* The time in which several sessions of one capture ran, with more threads than cores. */
osc_crowding osc_find_crowding(osc_arena *arena, const osc_timeline *timeline);

#endif
