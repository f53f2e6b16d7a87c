/* Runs the analyses in order, and chooses the phases to judge. */
#include "diagnose/facts.h"

#include "base/provider.h"

#include <math.h>

enum { MOST_SCOPES = 3 };
#define LEAST_SCOPE_SHARE 0.1

static bool has_asynchronous_nodes(const osc_timeline *t)
{
    for (uint32_t p = 0; p < t->places.len; p++)
        if ((!p || osc_place_subject(t, p)->provider != osc_place_subject(t, p - 1)->provider) &&
            osc_provider_is_asynchronous(osc_place_provider(t, p)))
            return true;
    return false;
}

static double unprofiled_ns(const osc_facts *facts, uint32_t phase)
{
    const osc_timeline *t = facts->timeline;
    if (!facts->live->generates)
        return facts->live->latency->run_ns.median;
    if (phase == OSC_NONE && t->phases.len != 1)
        return NAN;
    const char *name = t->phases.at[phase == OSC_NONE ? 0 : phase].name;
    return osc_same(name, "decode") ? facts->live->decode_ns
           : osc_among(name, "prefill encoder") && !facts->live->prefill_is_partial
               ? facts->live->prefill_ns
               : NAN;
}

static bool make_tally(osc_arena *arena, const osc_facts *facts, const osc_op_class *classes,
                       uint32_t phase, osc_tally *tally)
{
    const osc_timeline *t = facts->timeline;
    if (!osc_tally_runs(arena, t, phase, tally))
        return false;
    osc_tally_work(arena, t, &facts->join, classes, phase, tally);
    /* Host times on a device are not parts of the run, so they cannot be scaled to it. */
    bool scalable = facts->live && !has_asynchronous_nodes(t);
    osc_tally_correct(arena, t, scalable ? unprofiled_ns(facts, phase) : NAN, tally);
    return !arena->failed;
}

static void add_scope(osc_arena *arena, osc_facts *facts, const osc_op_class *classes,
                      uint32_t phase)
{
    const osc_timeline *t = facts->timeline;
    osc_scope scope;
    osc_tally tally = facts->tally;
    bool is_all =
        phase == OSC_NONE || (t->ranked_phases.len == 1 && t->ranked_phases.at[0] == phase &&
                              !(t->strays.selected && t->strays.count));
    if ((!is_all && !make_tally(arena, facts, classes, phase, &tally)) ||
        !osc_steps_build(arena, t, &facts->join, classes, phase, &tally, &scope.steps))
        return;
    scope.steps.phase =
        phase != OSC_NONE && (t->phases.len > 1 || (facts->live && facts->live->generates))
            ? t->phases.at[phase].name
            : NULL;
    if (facts->live && facts->live->prefill_is_partial && scope.steps.phase &&
        osc_same(scope.steps.phase, "prefill"))
        scope.steps.run_ns = fmax(scope.steps.run_ns, facts->live->prefill_ns);
    const osc_trace *trace = t->trace;
    scope.label = osc_trace_label(trace, phase != OSC_NONE             ? t->phases.at[phase].label
                                         : trace->labels.keys.len == 1 ? 0
                                                                       : OSC_NONE);
    scope.selected = phase == OSC_NONE || t->phases.at[phase].selected_runs;
    scope.search = osc_find_search(arena, t, &scope.steps);
    scope.attention = osc_find_attention(arena, t, &facts->join, &scope.steps);
    OSC_PUSH(arena, facts->scopes, scope);
}

osc_status osc_facts_gather(osc_arena *arena, osc_facts *facts, osc_error *err)
{
    const osc_timeline *t = facts->timeline;
    const osc_op_class *classes = osc_classify_places(arena, t);
    if (!classes || !osc_join_build(arena, t, facts->source, facts->optimized, &facts->join) ||
        !make_tally(arena, facts, classes, OSC_NONE, &facts->tally))
        return OSC_FAIL_MEMORY(err);

    facts->programs = osc_sum_programs(arena, t);
    double all_ns = facts->tally.run_ns.mean * (double)facts->tally.runs;
    const osc_ids *ranked = &t->ranked_phases;
    bool scattered = osc_timeline_is_scattered(t);
    if (!ranked->len || scattered)
        add_scope(arena, facts, classes, OSC_NONE);
    for (size_t i = 0; !scattered && i < OSC_MIN(ranked->len, MOST_SCOPES); i++)
        if (!i || t->phases.at[ranked->at[i]].selected_ns >= LEAST_SCOPE_SHARE * all_ns ||
            osc_same(t->phases.at[ranked->at[i]].name, "prefill") ||
            (facts->live && facts->live->generates))
            add_scope(arena, facts, classes, ranked->at[i]);
    /* The only prefill of a single generation is its warm-up. */
    if (t->phases.len && osc_same(t->phases.at[0].name, "prefill") &&
        !t->phases.at[0].selected_runs && t->runs.at[t->runs.len - 1].selected)
        add_scope(arena, facts, classes, 0);
    return osc_arena_status(arena, err);
}
