/* Finds the run to which an event may belong, by binary search. */
#include "trace/timeline/timeline.h"

uint32_t osc_timeline_run_before(const osc_timeline *t, uint32_t event)
{
    uint32_t session = osc_trace_session(t->trace, event);
    size_t low = 0, high = t->runs.len;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        uint32_t run = t->runs.at[middle].event, run_session = osc_trace_session(t->trace, run);
        if (run_session < session ||
            (run_session == session &&
             t->trace->events.at[run].ts_ns <= t->trace->events.at[event].ts_ns))
            low = middle + 1;
        else
            high = middle;
    }
    return low && osc_trace_session(t->trace, t->runs.at[low - 1].event) == session
               ? (uint32_t)low - 1
               : OSC_NONE;
}
