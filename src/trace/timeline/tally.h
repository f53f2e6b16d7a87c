/* Sums the selected runs by node and by device kernel, and corrects for the profiler's cost. */
#ifndef OSC_TRACE_TIMELINE_TALLY_H
#define OSC_TRACE_TIMELINE_TALLY_H

#include "base/summary.h"
#include "trace/timeline/timeline.h"

/* Sums over runs, as doubles because they cannot overflow and are exact up to 104 days. */
typedef struct {
    double calls, self_ns, device_ns;
    double typical_ns;  /* self time had every run been the median one, so free of outliers */
    double estimate_ns; /* self time had the profiler been off; see `osc_tally_correct` */
    double flops, bytes, weight_bytes; /* see `osc_tally_work`; NaN if unknown */
    double cycles; /* on an accelerator that counts those; `self_ns` is then an estimate */
} osc_cost;

typedef struct {
    osc_cost *places;  /* for each place */
    osc_cost *kernels; /* for each subject; only device subjects are filled */
    osc_cost total;
    size_t runs;
    double outside_ns;  /* run time in no node */
    osc_summary run_ns; /* of a mix of requests, its median is the mean */
    bool corrected;     /* the estimates add up to a measured, unprofiled run */
    double floor_ns;    /* what the correction took off each call */
    double gap_ns;      /* the profiler's cost between one call and the next */
} osc_tally;

/* Some of the selected runs: those of one phase, or of one model, or with OSC_NONE for both, all.
 */
typedef struct {
    uint32_t phase, label;
} osc_run_filter;

#define OSC_ALL_SELECTED ((osc_run_filter){OSC_NONE, OSC_NONE})
#define OSC_OF_PHASE(phase) ((osc_run_filter){(phase), OSC_NONE})
#define OSC_OF_MODEL(label) ((osc_run_filter){OSC_NONE, (label)})

/* Whether a run, or the events in none, pass a filter. A phase with no selected run passes whole.
 */
static inline bool osc_run_counts(const osc_timeline *timeline, const osc_run *run,
                                  osc_run_filter filter)
{
    if (run == &timeline->strays)
        return run->selected && filter.phase == OSC_NONE && filter.label == OSC_NONE;
    const osc_phase *phase = &timeline->phases.at[run->phase];
    if (filter.phase == OSC_NONE)
        return run->selected && osc_phase_is_of(phase, filter.label);
    return run->phase == filter.phase && (run->selected || !phase->selected_runs);
}

/* Sums the runs that pass. False when memory runs out. */
bool osc_tally_runs(osc_arena *arena, const osc_timeline *timeline, osc_run_filter filter,
                    osc_tally *out);

/* What shares are shares of. It is the time of the runs, unless nodes ran in parallel. */
static inline double osc_tally_whole_ns(const osc_tally *tally)
{
    return tally->total.self_ns + tally->outside_ns;
}

/* Takes the profiler's cost out of each place's time, and scales the result to a run of
 * `unprofiled_ns` unless that is NaN. */
void osc_tally_correct(osc_arena *arena, const osc_timeline *timeline, double unprofiled_ns,
                       osc_tally *tally);

/* The most that the profiler can have added to a run: twice what the trace shows of its cost, since
 * it also takes some of the caches. */
static inline double osc_tally_most_profiler_ns(const osc_tally *tally)
{
    double gaps_ns = OSC_MAX(tally->gap_ns * tally->total.calls, tally->outside_ns);
    return 2 * (tally->floor_ns * tally->total.calls + gaps_ns) / (double)tally->runs;
}

static inline void osc_cost_add(osc_cost *sum, const osc_cost *more)
{
    sum->calls += more->calls;
    sum->self_ns += more->self_ns;
    sum->device_ns += more->device_ns;
    sum->typical_ns += more->typical_ns;
    sum->estimate_ns += more->estimate_ns;
    sum->cycles += more->cycles;
    sum->flops += more->flops;
    sum->bytes += more->bytes;
    sum->weight_bytes += more->weight_bytes;
}

#endif
