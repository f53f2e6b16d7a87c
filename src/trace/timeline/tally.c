/* Sums, and the model of the profiler's cost that docs/method.md describes. */
#include "trace/timeline/tally.h"

#include "base/units.h"

#include <math.h>

static void add_run(const osc_timeline *t, const osc_run *run, osc_tally *tally)
{
    for (osc_walk walk = osc_walk_nodes(t, run); walk.at < walk.end; walk.at++) {
        const osc_call *call = &t->calls[*walk.at];
        tally->places[call->place].calls++;
        tally->places[call->place].self_ns += (double)call->self_ns;
        tally->total.self_ns += (double)call->self_ns;
        if (*walk.at < t->trace->cycles.len) {
            tally->places[call->place].cycles += (double)t->trace->cycles.at[*walk.at];
            tally->total.cycles += (double)t->trace->cycles.at[*walk.at];
        }
    }
    tally->total.calls += run->node_count;
    for (osc_walk walk = osc_walk_devices(t, run); walk.at < walk.end; walk.at++) {
        const osc_call *call = &t->calls[*walk.at];
        osc_cost *kernel = &tally->kernels[osc_trace_site(t->trace, *walk.at)->subject];
        kernel->calls += 1 + (double)osc_trace_site(t->trace, *walk.at)->more_calls;
        kernel->device_ns += (double)call->self_ns;
        tally->total.device_ns += (double)call->self_ns;
        if (call->place != OSC_NONE)
            tally->places[call->place].device_ns += (double)call->self_ns;
    }
}

/* One page fault or pre-emption is a thousand times a small node's time, and would rule its mean.
 * The runs of a mix differ by design, so there the median is taken over whole passes. */
static void find_typical(const osc_timeline *t, const osc_ids *runs, osc_arena *arena,
                         osc_tally *tally)
{
    enum { LEAST_SAMPLES = 3, MOST_SAMPLES = 15 };
    size_t pass_runs = OSC_MAX(t->pass_runs, 1), passes = runs->len / pass_runs;
    size_t samples = OSC_MIN(passes, MOST_SAMPLES);
    osc_arena scratch = {0};
    int64_t *times =
        samples < LEAST_SAMPLES ? NULL : OSC_NEW(&scratch, int64_t, t->places.len * samples);
    for (size_t k = 0; times && k < samples * pass_runs; k++) {
        size_t i = k / pass_runs, pass = (2 * i + 1) * passes / (2 * samples);
        const osc_run *run = &t->runs.at[runs->at[pass * pass_runs + k % pass_runs]];
        for (osc_walk walk = osc_walk_nodes(t, run); walk.at < walk.end; walk.at++) {
            int64_t *sum_ns = &times[t->calls[*walk.at].place * samples + i];
            *sum_ns = OSC_MIN(*sum_ns + t->calls[*walk.at].self_ns, INT64_MAX / 2);
        }
    }
    for (size_t p = 0; p < t->places.len; p++) {
        osc_cost *cost = &tally->places[p];
        /* A branch that few runs take has no median worth having. */
        bool regular = times && cost->calls >= (double)runs->len;
        cost->typical_ns = regular ? osc_median(times + p * samples, samples) * (double)runs->len /
                                         (double)pass_runs
                                   : cost->self_ns;
        tally->total.typical_ns += cost->typical_ns;
    }
    osc_arena_finish(&scratch, arena);
}

bool osc_tally_runs(osc_arena *arena, const osc_timeline *t, osc_run_filter filter, osc_tally *out)
{
    *out = (osc_tally){.places = OSC_NEW(arena, osc_cost, t->places.len),
                       .kernels = OSC_NEW(arena, osc_cost, t->trace->subjects.len)};
    if (!out->places || !out->kernels)
        return false;
    osc_ints durations = {0};
    osc_ids runs = {0};
    for (size_t r = 0; r < t->runs.len; r++) {
        const osc_run *run = &t->runs.at[r];
        if (!osc_run_counts(t, run, filter))
            continue;
        add_run(t, run, out);
        out->runs++;
        out->outside_ns += (double)OSC_MAX(run->dur_ns - run->covered_ns, 0);
        OSC_PUSH(arena, durations, run->dur_ns);
        OSC_PUSH(arena, runs, (uint32_t)r);
    }
    if (osc_run_counts(t, &t->strays, filter))
        add_run(t, &t->strays, out);
    find_typical(t, &runs, arena, out);
    out->run_ns = osc_summarise(durations.at, durations.len);
    if (t->pass_runs > 1) {
        out->run_ns.median = out->run_ns.mean;
        out->run_ns.median_low = out->run_ns.median_high = NAN;
    }
    return !arena->failed;
}

/* Dispatching the most trivial node takes 0.2 to 0.4 us, and is recorded as 1 to 6 us. */
#define DISPATCH_NS 250

/* Of the profiler's cost for one node, about a third falls inside it and the rest after it. */
#define OUTSIDE_PER_INSIDE 2.5
/* Gaps inside a subgraph are somewhat wider than the mean, which the outer ones lower. */
#define GAP_MARGIN 1.1
enum { TRIVIAL_BYTES = 4096, TRIVIAL_FLOPS = 4096 };

/* The profiler's cost inside a node is the time of the nodes that have next to nothing to do. Where
 * there are none, the gaps between nodes tell it roughly. Returns its cost in each gap. */
static double find_floor_ns(osc_arena *arena, const osc_timeline *t, const double *inner_calls,
                            osc_tally *tally)
{
    osc_ints means = {0};
    double gaps_ns = tally->outside_ns;
    for (uint32_t p = 0; p < t->places.len; p++) {
        const osc_cost *cost = &tally->places[p];
        if (inner_calls[p] > 0)
            gaps_ns += cost->typical_ns;
        else if (cost->bytes < TRIVIAL_BYTES * cost->calls &&
                 cost->flops < TRIVIAL_FLOPS * cost->calls)
            OSC_PUSH(arena, means, (int64_t)(cost->typical_ns / cost->calls));
    }
    enum {
        LEAST_TRIVIAL = 3,
        MOST_GUESSED_NS = 3 * OSC_US,
        MOST_FLOOR_NS = 20 * OSC_US,
        MOST_GAP_PER_FLOOR = 8
    };
    double gap_ns = gaps_ns / tally->total.calls;
    tally->floor_ns = means.len >= LEAST_TRIVIAL
                          ? fmax(osc_median(means.at, means.len) - DISPATCH_NS, 0)
                          : fmin(gap_ns / OUTSIDE_PER_INSIDE, MOST_GUESSED_NS);
    tally->floor_ns = fmin(tally->floor_ns, MOST_FLOOR_NS);
    return fmin(gap_ns, MOST_GAP_PER_FLOOR * fmax(tally->floor_ns, OSC_US));
}

/* The gaps between the nodes of a subgraph are in the self time of the node around them. */
static double take_off(const osc_timeline *t, const double *inner_calls, const double *iterations,
                       double gap_ns, osc_tally *tally)
{
    double sum_ns = 0;
    for (size_t p = 0; p < t->places.len; p++) {
        osc_cost *cost = &tally->places[p];
        double less_ns = tally->floor_ns * cost->calls + gap_ns * inner_calls[p] * GAP_MARGIN;
        /* Starting a subgraph costs about four dispatches. */
        cost->estimate_ns =
            fmax(cost->typical_ns - less_ns, DISPATCH_NS * (cost->calls + 4 * iterations[p]));
        sum_ns += cost->estimate_ns;
    }
    return sum_ns;
}

void osc_tally_correct(osc_arena *arena, const osc_timeline *t, double unprofiled_ns,
                       osc_tally *tally)
{
    double *inner_calls = OSC_NEW(arena, double, t->places.len);
    double *iterations = OSC_NEW(arena, double, t->places.len);
    if (!inner_calls || !iterations || !(tally->total.calls > 0))
        return;
    /* The model is of ORT's profiler, which has no part in QNN's times. */
    if (osc_trace_has_qnn(t->trace)) {
        for (size_t p = 0; p < t->places.len; p++)
            tally->places[p].estimate_ns = tally->places[p].typical_ns;
        tally->total.estimate_ns = tally->total.typical_ns;
        return;
    }
    for (size_t p = 0; p < t->places.len; p++) {
        uint32_t parent = t->places.at[p].parent;
        if (parent == OSC_NONE)
            continue;
        inner_calls[parent] += tally->places[p].calls;
        iterations[parent] = fmax(iterations[parent], tally->places[p].calls);
    }
    tally->gap_ns = find_floor_ns(arena, t, inner_calls, tally);
    tally->total.estimate_ns = take_off(t, inner_calls, iterations, tally->gap_ns, tally);
    double target_ns = unprofiled_ns * (double)tally->runs;
    if (!(target_ns > 0))
        return;
    for (size_t p = 0; p < t->places.len; p++)
        tally->places[p].estimate_ns *= target_ns / tally->total.estimate_ns;
    tally->total.estimate_ns = target_ns;
    tally->corrected = true;
}
