/* Warms a session up, and measures it until the schedule is met or the median is stable. */
#ifndef OSC_RUNTIME_STOPWATCH_H
#define OSC_RUNTIME_STOPWATCH_H

#include "runtime/client.h"
#include "runtime/protocol/latency.h"

/* Runs once, and gives the time that took. */
osc_status osc_stopwatch_once(osc_client *client, osc_timings *out, osc_error *err);

/* Runs `count` times, or until `budget_ns` is spent, and adds the timings to `total`. */
osc_status osc_stopwatch_repeat(osc_client *client, int64_t count, int64_t budget_ns,
                                int64_t threads, osc_timings *total, osc_error *err);

/* `first` is the session's first run, which the caller has made. The schedule's counts of runs are
 * rounded up to whole passes. */
osc_status osc_stopwatch_measure(osc_client *client, const osc_schedule *wanted,
                                 const osc_timings *first, osc_latency *out, osc_error *err);

#endif
