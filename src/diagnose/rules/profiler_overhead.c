/* A trace that is largely the profiler's own cost. */
#include "diagnose/rules/context.h"

#define LEAST_FACTOR 1.25

static void check(osc_diagnosis *c)
{
    const osc_tally *tally = &c->steps->tally;
    if (!tally->runs || c->steps->has_device || !c->steps->count)
        return;
    double profiled_ns = tally->run_ns.median, nodes = tally->total.calls / (double)tally->runs;
    /* In a live run, what the trace cannot account for is the machine's drift. */
    if (c->live)
        profiled_ns = fmin(profiled_ns, c->steps->run_ns + osc_tally_most_profiler_ns(tally));
    /* On a busy machine the nodes' medians add up to less than the median run, which is not the
     * profiler's doing either. */
    double bare_ns =
        c->live ? c->steps->run_ns
                : fmax(c->steps->run_ns, profiled_ns - (tally->floor_ns + tally->gap_ns) * nodes);
    if (profiled_ns < LEAST_FACTOR * bare_ns)
        return;
    osc_finding_draft draft = {
        .inherent = true,
        .message = c->live
                       ? osc_say(c,
                                 "Profiling %s nodes takes a run from %s to %s. The recorded times "
                                 "overstate small nodes; the latency and the estimates do not.",
                                 osc_show_count(nodes).text, osc_show_time(bare_ns).text,
                                 osc_show_time(profiled_ns).text)
                       : osc_say(c,
                                 "Profiling %s nodes is a large part of these runs: without it, %s "
                                 "would be roughly %s. Small nodes are overstated most.",
                                 osc_show_count(nodes).text, osc_show_time(profiled_ns).text,
                                 osc_show_time(bare_ns).text),
        .remedy = osc_setting_remedy("enable_profiling"),
        .fix = c->live
                   ? "Take latency only from runs with profiling "
                     "off:\noptions.enable_profiling = False"
                   : osc_say(c, "Take latency from runs with profiling off:\nortscope profile %s",
                             osc_say_operand(c)),
    };
    osc_raise(c, &draft);
}

const osc_rule osc_rule_profiler_overhead = {
    .id = "profiler-overhead",
    .summary = "The profiler's own cost is a large part of the trace.",
    .evidence = "On the CPU, a profiled run takes at least 25% longer than an unprofiled one. A "
                "live run measures this. For a trace, it is estimated from the gaps between nodes "
                "and from the nodes that do almost nothing.",
    .stake = "None, since runs without the profiler are not affected. The finding is always info.",
    .advice =
        "Take latency from unprofiled runs, and do not rank small nodes by their recorded time.",
    .each_model = true,
    .check = check,
};
