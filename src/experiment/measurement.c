/* From steps to entries, and ratios between measurements that could not take turns. */
#include "experiment/measurement.h"

#include "base/provider.h"

/* Fresh processes of one model differ by about this much on a quiet machine. */
#define PROCESS_REACH 0.015

/* The share of a difference in the profiler's estimated cost that may be the estimate's error. */
#define PROFILER_DOUBT 0.3

/* Where that cost outweighs the work, even equal estimates hide errors of this share of the excess.
 */
#define EXCESS_DOUBT 0.2
#define MOST_QUOTED_DOUBT 0.25

/* An operator with less of a run than this is timed too roughly to tell the machine's speed. */
#define LEAST_TELLING_SHARE 0.005

const char *osc_compared_op(osc_arena *arena, const char *name, const char *op,
                            const char *provider)
{
    return osc_names_partition(name, op, provider)
               ? osc_arena_printf(arena, "%s partition", osc_provider_label(arena, provider))
               : op;
}

const osc_scope *osc_scope_named(const osc_facts *facts, const char *phase)
{
    for (size_t i = 0; phase && i < facts->scopes.len; i++)
        if (facts->scopes.at[i].steps.phase && osc_same(facts->scopes.at[i].steps.phase, phase))
            return &facts->scopes.at[i];
    return facts->scopes.at;
}

static const char *sizes_text(osc_arena *arena, osc_shapes shapes)
{
    osc_buf sizes = {.arena = arena};
    for (uint32_t i = 0; i < shapes.len; i++)
        osc_buf_text(&sizes, osc_shape_sizes_text(arena, &shapes.at[i]));
    return osc_buf_string(&sizes);
}

/* Which run is the typical one is chance, so where sizes change from run to run, as a cache's do,
 * two traces of the same work agree only on those of the last. */
static void take_last_sizes(osc_arena *arena, const osc_timeline *t, const osc_steps *steps,
                            osc_node_times nodes)
{
    const osc_run *last = steps->run;
    if (last == &t->strays || last->phase >= t->phases.len ||
        t->phases.at[last->phase].variants < 2)
        return;
    for (const osc_run *run = t->runs.at; run < t->runs.at + t->runs.len; run++)
        last = osc_run_counts(t, run, OSC_OF_PHASE(steps->run->phase)) ? run : last;
    for (osc_walk walk = osc_walk_nodes(t, last); walk.end > walk.at;) {
        uint32_t step = steps->step_of_place[t->calls[*--walk.end].place];
        if (step < nodes.len)
            nodes.at[step].sizes = sizes_text(
                arena, osc_trace_shapes(t->trace, osc_trace_site(t->trace, *walk.end)->outputs));
    }
}

static osc_node_time entry_of_step(osc_arena *arena, const osc_join *join, const osc_step *step)
{
    osc_node_time entry = {
        .name = step->name,
        .op = osc_compared_op(arena, step->name, step->op, step->provider),
        .provider = step->provider,
        .sizes = sizes_text(arena, step->out),
        .family = step->kind == OSC_OP_MATMUL      ? "matmul"
                  : step->kind == OSC_OP_CONV      ? "conv"
                  : step->kind == OSC_OP_ATTENTION ? "attention"
                                                   : "",
        .weight_flops =
            step->kind == OSC_OP_MATMUL && step->cost.weight_bytes > 0 ? step->cost.flops : 0,
        .calls = step->cost.calls,
        .ns = step->ns};
    const osc_ids *sources = &join->links[step->place].sources;
    for (size_t i = 0; i < sources->len; i++)
        OSC_PUSH(arena, entry.sources,
                 osc_node_label(arena, join->source, &join->source->nodes.at[sources->at[i]]));
    return entry;
}

static void mark_spelled_out_attention(const osc_scope *scope, osc_node_times nodes)
{
    for (size_t b = 0; nodes.at && nodes.len == scope->steps.count && b < scope->attention.len;
         b++) {
        const osc_attention_block *block = &scope->attention.at[b];
        nodes.at[block->anchor - scope->steps.steps].family = "attention";
        for (size_t i = 0; i < block->parts.len; i++)
            nodes.at[block->parts.at[i] - scope->steps.steps].to_softmax =
                (int32_t)(block->anchor - block->parts.at[i]);
    }
}

osc_measurement osc_measurement_of_scope(osc_arena *arena, const osc_facts *facts,
                                         const osc_scope *scope)
{
    const osc_steps *steps = &scope->steps;
    const osc_tally *tally = &steps->tally;
    const osc_trace *trace = facts->timeline->trace;
    const osc_summary *run_ns = &tally->run_ns;
    double runs = (double)OSC_MAX(tally->runs, 1);
    osc_measurement measurement = {
        .phase = steps->phase,
        .times_ns = {osc_summary_interval(run_ns), OSC_NO_INTERVAL, OSC_NO_INTERVAL},
        .runs = (double)tally->runs,
        .profiled = true,
        .only_launches = steps->only_launches,
        .cold = tally->runs && steps->cold};
    OSC_EACH_STEP (steps, step) {
        osc_node_time entry = entry_of_step(arena, &facts->join, step);
        entry.step = (uint32_t)(step - steps->steps);
        OSC_PUSH(arena, measurement.nodes, entry);
    }
    mark_spelled_out_attention(scope, measurement.nodes);
    take_last_sizes(arena, facts->timeline, steps, measurement.nodes);
    for (size_t s = 0; s < trace->subjects.len; s++)
        if (tally->kernels[s].calls > 0)
            OSC_PUSH(arena, measurement.kernels,
                     (osc_node_time){.name = osc_trace_text(trace, trace->subjects.at[s].name),
                                     .op = "",
                                     .provider = "",
                                     .sizes = "",
                                     .family = "",
                                     .calls = tally->kernels[s].calls / runs,
                                     .ns = tally->kernels[s].device_ns / runs,
                                     .step = OSC_NONE});
    if (!tally->runs && tally->total.device_ns > 0)
        measurement.times_ns[OSC_WHOLE].value = tally->total.device_ns;
    measurement.profiler_ns = fmin((tally->floor_ns + tally->gap_ns) * tally->total.calls / runs,
                                   fmax(run_ns->median - tally->total.estimate_ns / runs, 0));
    if (trace->sessions.len && trace->sessions.at[0].threads)
        measurement.conditions[OSC_THREADS] =
            osc_arena_printf(arena, "%d", trace->sessions.at[0].threads);
    return measurement;
}

/* All the nodes of one operator, on each side. */
typedef struct {
    double ns[2];
    uint64_t work[2]; /* a sum of hashes of their providers and sizes */
} operator_times;

double osc_shared_shift(osc_arena *arena, const osc_measurement *a, const osc_measurement *b)
{
    enum { LEAST_KINDS = 2, STEPS = 1000000 };
    for (int c = 0; c < OSC_CONDITIONS; c++)
        if (a->conditions[c] && b->conditions[c] && !osc_same(a->conditions[c], b->conditions[c]))
            return 1;
    osc_intern ops = {.arena = arena};
    operator_times *times = OSC_NEW(arena, operator_times, a->nodes.len + b->nodes.len);
    double all_ns = 0;
    for (int side = 0; times && side < 2; side++) {
        const osc_node_times *nodes = side ? &b->nodes : &a->nodes;
        for (size_t i = 0; i < nodes->len; i++) {
            const osc_node_time *node = &nodes->at[i];
            uint32_t id = osc_intern_add(&ops, osc_str_of(node->op));
            if (id == OSC_NONE)
                return 1;
            times[id].ns[side] += node->ns;
            times[id].work[side] +=
                osc_mix(osc_hash(osc_str_of(node->provider)) + osc_hash(osc_str_of(node->sizes)));
            all_ns += side ? 0 : node->ns;
        }
    }
    osc_ints ratios = {0};
    for (size_t id = 0; times && id < ops.keys.len; id++) {
        const operator_times *op = &times[id];
        if (op->work[0] == op->work[1] && op->ns[0] > LEAST_TELLING_SHARE * all_ns && op->ns[1] > 0)
            OSC_PUSH(arena, ratios, (int64_t)(STEPS * fmin(op->ns[1] / op->ns[0], STEPS)) + 1);
    }
    if (ratios.len < LEAST_KINDS)
        return 1;
    /* A ratio of 1 among an even number makes the median one that more than half have reached. */
    if (ratios.len % 2 == 0)
        OSC_PUSH(arena, ratios, STEPS);
    return fmin(fmax(osc_median(ratios.at, ratios.len) / STEPS, 1 / OSC_MOST_SHIFT),
                OSC_MOST_SHIFT);
}

static double profiler_ns(osc_measured_side side)
{
    return side.measurement && side.measurement->profiled ? side.measurement->profiler_ns : 0;
}

static double excess_ns(osc_measured_side side)
{
    return 2 * profiler_ns(side) - side.time_ns.value;
}

/* A live side shows how far one process may lie from the rest. */
static double process_reach(osc_measured_side side, osc_measured_side other)
{
    double seen = log(other.time_ns.high / other.time_ns.value) * sqrt((double)other.processes);
    return side.measurement ? fmax(PROCESS_REACH, other.measurement ? 0 : seen) : 0;
}

osc_race_result osc_compare_measurements(osc_measured_side a, osc_measured_side b, double margin,
                                         double shift, double *net)
{
    osc_interval x = a.time_ns, y = b.time_ns;
    double ratio = y.value / x.value, apart = hypot(process_reach(a, b), process_reach(b, a));
    double down = hypot(hypot(log(y.low / y.value), log(x.high / x.value)), apart);
    double up = hypot(hypot(log(y.high / y.value), log(x.low / x.value)), apart);
    double bare_ns = x.value - profiler_ns(a);
    double doubt = fmax(PROFILER_DOUBT * fabs(profiler_ns(b) - profiler_ns(a)),
                        EXCESS_DOUBT * fmax(excess_ns(a), excess_ns(b))) /
                   bare_ns;
    *net = (y.value - profiler_ns(b)) / bare_ns;
    osc_race_result result = {.time_ns = y, .ratio = {ratio, NAN, NAN}, .verdict = OSC_UNSURE};
    if (!isfinite(down + up + *net) || (a.measurement && a.measurement->cold) ||
        (b.measurement && b.measurement->cold))
        return result;
    result.ratio.low = fmin(ratio, *net / (1 + doubt)) * exp(-down) / fmax(shift, 1);
    result.ratio.high = fmax(ratio, *net * (1 + doubt)) * exp(up) / fmin(shift, 1);
    result.verdict = osc_judge(result.ratio, margin);
    if (result.verdict !=
        osc_judge((osc_interval){*net, result.ratio.low, result.ratio.high}, margin))
        result.verdict = OSC_UNSURE;
    *net = doubt > MOST_QUOTED_DOUBT ? NAN : *net;
    return result;
}
