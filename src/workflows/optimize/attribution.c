/* Shares the difference between two profiles out among the rewrites of a bundle. A rewrite answers
 * for the nodes that it took out and put in, and for whatever ONNX Runtime fused those with. */
#include "workflows/optimize/pipeline.h"

#include "experiment/analysis.h"
#include "experiment/measurement.h"
#include "model/onnx/model.h"

#include <stdlib.h>

enum { BEFORE, AFTER, SIDES };
enum { EVENT_BUDGET = 60000, LEAST_RUNS = 3, MOST_RUNS = 30, PROFILED_TOKENS = 7 };

/* A change below the sum of these is not trusted: a share of the run, a share of the time that the
 * rewrite answers for, and a share of what the profiler costs for the calls that it adds or saves.
 */
#define RUN_DOUBT 0.01
#define PART_DOUBT 0.1
#define PROFILER_DOUBT 0.3

/* A node that ran on one side or on both, or a sum of such. */
typedef struct {
    double ns[SIDES], calls[SIDES]; /* of one run, without the profiler's cost */
    uint32_t rewrite;               /* that answers for it, or OSC_NONE */
} part;

/* What a rewrite changes in one metric, over all the parts of a pipeline. */
typedef struct {
    double loss_ns, doubt_ns;
    bool has_replaced_nodes;
} effect;

typedef struct {
    double run_ns[OSC_METRICS], unclaimed_gain_ns[OSC_METRICS];
    effect effects[OSC_METRICS][OSC_REWRITE_COUNT];
    int first_side; /* AFTER if the original is not profiled */
    osc_metric main_metric;
    osc_arena *arena;               /* of the result */
    osc_operator_shares ops[SIDES]; /* of that metric, in nanoseconds until they are ranked */
} totals;

/* Of one ONNX file. */
typedef struct {
    totals *totals;
    osc_arena arena;
    const osc_draft *draft;
    osc_analysis analyses[SIDES];
    osc_intern replaced; /* the names of the nodes that were taken out */
    osc_ids replaced_by; /* for each, the rewrite */

    /* Of the phase at hand. */
    osc_intern names;
    OSC_ARRAY(part) parts; /* for each name */
    double profiler_ns;    /* for one call */
} attribution;

static uint32_t rewrite_of(const attribution *a, const char *node)
{
    uint32_t id = osc_intern_find(&a->replaced, osc_str_of(node));
    if (id < a->replaced_by.len)
        return a->replaced_by.at[id];
    OSC_EACH_REWRITE (r, a->draft->applied) {
        const char *name = osc_rewrites[r]->name, *found = strstr(node, name);
        for (; found; found = strstr(found + 1, name))
            if (found[strlen(name)] == '_' && (found == node || found[-1] == '/'))
                return r;
    }
    return OSC_NONE;
}

static void add_node(attribution *a, int side, const osc_node_time *node)
{
    uint32_t id = osc_intern_add(&a->names, osc_str_of(node->name));
    if (id == a->parts.len)
        OSC_PUSH(&a->arena, a->parts, (part){.rewrite = OSC_NONE});
    if (id >= a->parts.len)
        return;
    part *p = &a->parts.at[id];
    p->ns[side] += node->ns;
    p->calls[side] += node->calls;
    for (size_t i = 0; p->rewrite == OSC_NONE && i <= node->sources.len; i++)
        p->rewrite = rewrite_of(a, i < node->sources.len ? node->sources.at[i] : node->name);
}

static void add_operator(totals *t, int side, const osc_node_time *node)
{
    osc_str op = {node->op, osc_op_stem_length(node->op)};
    osc_operator_shares *ops = &t->ops[side];
    size_t i = 0;
    while (i < ops->len && !osc_str_equal(op, osc_str_of(ops->at[i].op)))
        i++;
    if (i < ops->len ||
        OSC_PUSH(t->arena, *ops, (osc_operator_share){.op = osc_str_copy(t->arena, op)}))
        ops->at[i].share += node->ns;
}

static int compare_shares(const void *a, const void *b)
{
    double first = ((const osc_operator_share *)a)->share,
           second = ((const osc_operator_share *)b)->share;
    /* C libraries differ in how they order ties. */
    return first != second
               ? (first < second) - (first > second)
               : strcmp(((const osc_operator_share *)a)->op, ((const osc_operator_share *)b)->op);
}

static osc_operator_shares ranked(osc_operator_shares ops)
{
    double sum = 0;
    for (size_t i = 0; i < ops.len; i++)
        sum += ops.at[i].share;
    if (!ops.at || !(sum > 0))
        return (osc_operator_shares){0};
    for (size_t i = 0; i < ops.len; i++)
        ops.at[i].share /= sum;
    qsort(ops.at, ops.len, sizeof *ops.at, compare_shares);
    return ops;
}

static osc_status add_side(attribution *a, int side, osc_metric metric, const osc_selection *runs,
                           osc_error *err)
{
    osc_analysis *analysis = &a->analyses[side];
    osc_timeline_close(analysis->timeline);
    analysis->timeline = NULL;
    analysis->facts = (osc_facts){0};
    OSC_TRY(osc_analysis_gather(analysis, runs, NULL, err));
    const osc_scope *scope = analysis->facts.scopes.at;
    osc_measurement measurement = osc_measurement_of_scope(&a->arena, &analysis->facts, scope);
    for (size_t i = 0; i < measurement.nodes.len; i++) {
        add_node(a, side, &measurement.nodes.at[i]);
        if (metric == a->totals->main_metric && !measurement.only_launches)
            add_operator(a->totals, side, &measurement.nodes.at[i]);
    }
    a->profiler_ns = fmax(a->profiler_ns, scope->steps.tally.floor_ns + scope->steps.tally.gap_ns);
    return osc_arena_status(&a->arena, err);
}

static void add_phase(attribution *a, osc_metric metric)
{
    part sums[OSC_REWRITE_COUNT] = {0};
    double run_ns = 0, unclaimed_gain_ns = 0;
    for (size_t i = 0; i < a->parts.len; i++) {
        const part *p = &a->parts.at[i];
        run_ns += p->ns[BEFORE];
        for (int side = 0; p->rewrite != OSC_NONE && side < SIDES; side++) {
            sums[p->rewrite].ns[side] += p->ns[side];
            sums[p->rewrite].calls[side] += p->calls[side];
        }
        /* Nodes that ORT has added or renamed may belong to any of the rewrites. */
        if (p->rewrite == OSC_NONE && !(p->calls[BEFORE] > 0 && p->calls[AFTER] > 0))
            unclaimed_gain_ns += p->ns[BEFORE] - p->ns[AFTER];
    }
    a->totals->run_ns[metric] += run_ns;
    a->totals->unclaimed_gain_ns[metric] += unclaimed_gain_ns;
    OSC_EACH_REWRITE (r, a->draft->applied) {
        const part *sum = &sums[r];
        effect *e = &a->totals->effects[metric][r];
        e->loss_ns += sum->ns[AFTER] - sum->ns[BEFORE];
        e->doubt_ns +=
            PART_DOUBT * sum->ns[BEFORE] +
            PROFILER_DOUBT * a->profiler_ns * fabs(sum->calls[AFTER] - sum->calls[BEFORE]);
        e->has_replaced_nodes |= sum->calls[BEFORE] > 0;
    }
}

/* Gives the rewrites that lose in some metric and gain in none. */
static osc_rewrite_set judge(const totals *t, osc_rewrite_set applied, osc_attempt *attempts)
{
    osc_rewrite_set losing = 0, gaining = 0;
    for (int m = 0; m < OSC_METRICS; m++) {
        double run_ns = t->run_ns[m];
        OSC_EACH_REWRITE (r, applied) {
            const effect *e = &t->effects[m][r];
            if (e->has_replaced_nodes)
                attempts[r].estimated_speedups[m] = run_ns / (run_ns + e->loss_ns);
            if (e->loss_ns - fmax(t->unclaimed_gain_ns[m], 0) > RUN_DOUBT * run_ns + e->doubt_ns)
                losing |= osc_set_of(r);
            if (-e->loss_ns > RUN_DOUBT * run_ns)
                gaining |= osc_set_of(r);
        }
    }
    return losing & ~gaining;
}

/* `first` and `last` are the phase's runs in the profiles, counted from 1. */
static osc_status attribute_phase(attribution *a, osc_metric metric, size_t first, size_t last,
                                  osc_error *err)
{
    osc_selection runs = {
        .kind = OSC_SELECT_RANGE, .first = first, .last = last, .same_inputs = true};
    a->names = (osc_intern){.arena = &a->arena};
    a->parts.len = 0;
    a->profiler_ns = 0;
    for (int side = a->totals->first_side; side < SIDES; side++)
        OSC_TRY(add_side(a, side, metric, &runs, err));
    add_phase(a, metric);
    return OSC_OK;
}

static osc_status read_profiles(osc_optimizer *o, attribution *a, osc_error *err)
{
    const osc_draft *drafts[SIDES] = {&o->original, a->draft};
    osc_variant variants[SIDES];
    osc_generation generation;
    for (int side = 0; side < SIDES; side++)
        variants[side] = osc_draft_variant(o, drafts[side], side ? "optimized" : "original");
    double runs =
        fmin(EVENT_BUDGET / (double)OSC_MAX(a->draft->bundle.nodes_before, o->input->nodes.len),
             (double)OSC_SECOND / o->sampler.run_ns);
    runs = fmax(fmin(runs, MOST_RUNS), LEAST_RUNS);
    if (o->sampler.generation) {
        generation = *o->sampler.generation;
        generation.new_tokens = PROFILED_TOKENS;
        variants[BEFORE].generation = variants[AFTER].generation = &generation;
        runs = 1;
    }
    const char *paths[SIDES] = {0};
    int first = a->totals->first_side;
    osc_variant *both[SIDES] = {&variants[BEFORE], &variants[AFTER]};
    osc_variants profiled = {.at = both + first, .len = (size_t)(SIDES - first)};
    OSC_TRY(osc_race_profiled(o->workspace, profiled, (int64_t)runs, paths + first, err));
    for (int side = first; side < SIDES; side++) {
        if (!paths[side])
            return OSC_REFUSED;
        OSC_TRY(osc_model_open(drafts[side]->file.path, &a->analyses[side].source, err));
        OSC_TRY(osc_analysis_read(&a->analyses[side], o->workspace, paths[side], err));
    }
    return OSC_OK;
}

static osc_status attribute(const osc_pipeline *p, osc_optimizer *o, attribution *a, osc_error *err)
{
    OSC_EACH_REWRITE (r, a->draft->applied) {
        const osc_texts *nodes = &a->draft->bundle.rewrites[r].replaced_nodes;
        for (size_t i = 0; i < nodes->len; i++) {
            uint32_t id =
                *nodes->at[i] ? osc_intern_add(&a->replaced, osc_str_of(nodes->at[i])) : OSC_NONE;
            if (id == a->replaced_by.len)
                OSC_PUSH(&a->arena, a->replaced_by, r);
            else if (id < a->replaced_by.len)
                a->replaced_by.at[id] = r; /* The last rewrite of a node answers for it. */
        }
    }
    OSC_TRY(read_profiles(o, a, err));
    osc_metric of_a_run = !p->timed.generation          ? OSC_WHOLE
                          : o->part == OSC_PART_DECODER ? OSC_DECODE_STEP
                                                        : OSC_FIRST_TOKEN;
    if (!o->sampler.generation)
        return attribute_phase(a, of_a_run, 2, SIZE_MAX, err);
    size_t prefill = OSC_WARMUP_TOKENS + 1;
    if (!p->timed.setup.first_step)
        OSC_TRY(attribute_phase(a, OSC_FIRST_TOKEN, prefill, prefill, err));
    return attribute_phase(a, OSC_DECODE_STEP, prefill + 1, SIZE_MAX, err);
}

static osc_status attribute_file(const osc_pipeline *p, osc_optimizer *o, const osc_draft *draft,
                                 totals *t, osc_error *err)
{
    attribution a = {.totals = t, .draft = draft, .replaced.arena = &a.arena};
    osc_status status = attribute(p, o, &a, err);
    for (int side = 0; side < SIDES; side++)
        osc_analysis_close(&a.analyses[side]);
    osc_arena_free(&a.arena);
    return status;
}

static osc_status profile_parts(osc_pipeline *p, const osc_pipeline_draft *draft, totals *t,
                                osc_error *err)
{
    t->arena = &p->workspace->arena;
    t->main_metric = p->timed.generation ? OSC_DECODE_STEP : OSC_WHOLE;
    /* A first step has the nodes of the later ones, and by itself no inputs of a real size. */
    for (size_t i = 0; i < p->part_count; i++)
        if (p->parts[i].part != OSC_PART_FIRST_STEP)
            OSC_TRY(attribute_file(p, &p->parts[i], &draft->parts[i], t, err));
    if (t->first_side == BEFORE)
        p->original_shares = ranked(t->ops[BEFORE]);
    p->draft_shares = ranked(t->ops[AFTER]);
    p->profiled = draft->applied;
    return OSC_OK;
}

osc_status osc_draft_find_remaining_time(osc_pipeline *p, const osc_pipeline_draft *draft,
                                         osc_error *err)
{
    if (!draft->applied && p->original_shares.len) {
        p->result->remaining = p->original_shares;
        return OSC_OK;
    }
    if (p->profiled != draft->applied || !p->draft_shares.len) {
        osc_tell_stage(p->workspace, "race: a profile of where the time goes");
        totals t = {.first_side = AFTER};
        osc_status status = profile_parts(p, draft, &t, err);
        if (status != OSC_OK)
            return osc_is_fatal(status) ? status : OSC_OK;
    }
    p->result->remaining = p->draft_shares;
    return OSC_OK;
}

osc_status osc_draft_find_losers(osc_pipeline *p, const osc_pipeline_draft *draft,
                                 osc_rewrite_set *losers, osc_error *err)
{
    osc_tell_stage(p->workspace, "race: a profile of what each rewrite gains");
    totals t = {.first_side = BEFORE};
    osc_status status = profile_parts(p, draft, &t, err);
    *losers = status == OSC_OK ? judge(&t, draft->applied, p->result->attempts) : 0;
    if (status == OSC_OK || osc_is_fatal(status))
        return status;
    OSC_PUSH(&p->workspace->arena, p->result->notes,
             "The models could not be profiled, so their rewrites are judged only together.");
    return OSC_OK;
}
