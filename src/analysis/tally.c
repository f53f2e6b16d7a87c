/* Sums, and the model of the profiler's cost that docs/measuring.md describes. */
#include "analysis/tally.h"

#include "base/units.h"

#include <math.h>

static void add_run(const osc_timeline *t, const osc_run *run, osc_tally *tally)
{
    for (osc_walk walk = osc_walk_nodes(t, run); walk.at < walk.end; walk.at++) {
        const osc_call *call = &t->calls[*walk.at];
        tally->places[call->place].calls++;
        tally->places[call->place].self_ns += (double)call->self_ns;
        tally->total.self_ns += (double)call->self_ns;
    }
    tally->total.calls += run->node_count;
    for (osc_walk walk = osc_walk_devices(t, run); walk.at < walk.end; walk.at++) {
        const osc_call *call = &t->calls[*walk.at];
        osc_cost *kernel = &tally->kernels[osc_trace_site(t->trace, *walk.at)->subject];
        kernel->calls++;
        kernel->device_ns += (double)call->self_ns;
        tally->total.device_ns += (double)call->self_ns;
        if (call->place != OSC_NONE)
            tally->places[call->place].device_ns += (double)call->self_ns;
    }
}

/* One page fault or pre-emption is a thousand times a small node's time, and would rule its mean.
 */
static void find_typical(const osc_timeline *t, const osc_ids *runs, osc_arena *arena,
                         osc_tally *tally)
{
    enum { LEAST_SAMPLES = 3, MOST_SAMPLES = 15 };
    size_t samples = OSC_MIN(runs->len, MOST_SAMPLES);
    osc_arena scratch = {0};
    int64_t *times =
        samples < LEAST_SAMPLES ? NULL : OSC_NEW(&scratch, int64_t, t->places.len * samples);
    for (size_t i = 0; times && i < samples; i++) {
        const osc_run *run = &t->runs.at[runs->at[(2 * i + 1) * runs->len / (2 * samples)]];
        for (osc_walk walk = osc_walk_nodes(t, run); walk.at < walk.end; walk.at++) {
            int64_t *sum_ns = &times[t->calls[*walk.at].place * samples + i];
            *sum_ns = OSC_MIN(*sum_ns + t->calls[*walk.at].self_ns, INT64_MAX / 2);
        }
    }
    for (size_t p = 0; p < t->places.len; p++) {
        osc_cost *cost = &tally->places[p];
        /* A branch that few runs take has no median worth having. */
        bool regular = times && cost->calls >= (double)runs->len;
        cost->typical_ns =
            regular ? osc_median(times + p * samples, samples) * (double)runs->len : cost->self_ns;
        tally->total.typical_ns += cost->typical_ns;
    }
    osc_arena_finish(&scratch, arena);
}

bool osc_tally_runs(osc_arena *arena, const osc_timeline *t, uint32_t phase, osc_tally *out)
{
    *out = (osc_tally){.places = OSC_NEW(arena, osc_cost, t->places.len),
                       .kernels = OSC_NEW(arena, osc_cost, t->trace->subjects.len)};
    if (!out->places || !out->kernels)
        return false;
    osc_ints durations = {0};
    osc_ids runs = {0};
    for (size_t r = 0; r < t->runs.len; r++) {
        const osc_run *run = &t->runs.at[r];
        if (!run->selected || (phase != OSC_NONE && run->phase != phase))
            continue;
        add_run(t, run, out);
        out->runs++;
        out->outside_ns += (double)OSC_MAX(run->dur_ns - run->covered_ns, 0);
        OSC_PUSH(arena, durations, run->dur_ns);
        OSC_PUSH(arena, runs, (uint32_t)r);
    }
    if (t->strays.selected && phase == OSC_NONE)
        add_run(t, &t->strays, out);
    find_typical(t, &runs, arena, out);
    out->run_ns = osc_summarise(durations.at, durations.len);
    return !arena->failed;
}

/* Dispatching the most trivial node takes 0.2 to 0.4 us, and is recorded as 1 to 6 us. */
#define DISPATCH_NS 250

static double less_floor(const osc_cost *cost, double floor_ns)
{
    return fmax(cost->typical_ns - floor_ns * cost->calls, DISPATCH_NS * cost->calls);
}

/* The profiler's cost inside a node is about that of the cheapest nodes. Where no node is cheap,
 * the gaps between nodes bound it, since they are the same profiler's other half. */
static double largest_floor_ns(osc_arena *arena, const osc_timeline *t, const osc_tally *tally)
{
    osc_ints means = {0};
    for (size_t p = 0; p < t->places.len; p++)
        if (tally->places[p].calls > 0)
            OSC_PUSH(arena, means, (int64_t)(tally->places[p].typical_ns / tally->places[p].calls));
    double typical_ns = osc_median(means.at, means.len);
    return fmin(typical_ns, 4 * tally->outside_ns / tally->total.calls + OSC_US);
}

void osc_tally_correct(osc_arena *arena, const osc_timeline *t, double unprofiled_ns,
                       osc_tally *tally)
{
    double target_ns = unprofiled_ns * (double)tally->runs;
    if (!(tally->total.typical_ns > 0 && target_ns > 0))
        return;
    /* The smallest floor that brings the nodes down to the unprofiled time, if one does. */
    double low_ns = 0, high_ns = largest_floor_ns(arena, t, tally), sum_ns = 0;
    for (int step = 0; step < 24; step++) {
        tally->floor_ns = (low_ns + high_ns) / 2;
        sum_ns = 0;
        for (size_t p = 0; p < t->places.len; p++)
            sum_ns += less_floor(&tally->places[p], tally->floor_ns);
        *(sum_ns > target_ns ? &low_ns : &high_ns) = tally->floor_ns;
    }
    for (size_t p = 0; p < t->places.len; p++)
        tally->places[p].estimate_ns =
            less_floor(&tally->places[p], tally->floor_ns) * target_ns / sum_ns;
    tally->total.estimate_ns = target_ns;
    tally->corrected = true;
}
