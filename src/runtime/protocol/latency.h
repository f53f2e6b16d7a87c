/* What unprofiled runs of a model measured. */
#ifndef OSC_RUNTIME_PROTOCOL_LATENCY_H
#define OSC_RUNTIME_PROTOCOL_LATENCY_H

#include "base/summary.h"

/* How long to measure. A zero, or -1 for `warmup`, leaves the choice to the stopping rule. */
typedef struct {
    int64_t runs, time_ns, warmup, concurrency;
} osc_schedule;

typedef struct {
    int64_t number, ns; /* from 1, warm-up included */
} osc_timed_run;

/* The run after `index` that a chart of `count` shows: the first hundred, then some two thousand.
 */
static inline size_t osc_next_drawn(size_t index, size_t count)
{
    return index + (index < 100 ? 1 : count / 2000 + 1);
}

typedef struct {
    int64_t load_ns, first_ns, warmup_runs, concurrency;
    /* Of a mix of requests, the median and its interval are those of the passes' means. */
    osc_summary run_ns;
    int64_t pass_runs;
    int64_t wall_ns, cpu_ns; /* over the measured runs */
    double other_cores;      /* that other processes used meanwhile, or NaN */
    int64_t peak_bytes;      /* resident, loading included; -1 if unknown */
    bool hit_sample_limit;
    OSC_ARRAY(osc_timed_run) drawn;
} osc_latency;

/* The larger distance from the median to an end of its interval, as a fraction. NaN if unknown. */
static inline double osc_latency_spread(const osc_summary *s)
{
    return OSC_MAX(s->median_high - s->median, s->median - s->median_low) / s->median;
}

#endif
