/* Runs the analyses in order, and chooses the phases to judge. */
#include "diagnose/facts.h"

#include "base/provider.h"

#include <math.h>
#include <stdlib.h>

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
                       osc_run_filter filter, osc_tally *tally)
{
    const osc_timeline *t = facts->timeline;
    if (!osc_tally_runs(arena, t, filter, tally))
        return false;
    osc_tally_work(arena, t, &facts->join, classes, filter, tally);
    /* Host times on a device are not parts of the run, so they cannot be scaled to it. */
    bool scalable = facts->live && !has_asynchronous_nodes(t);
    osc_tally_correct(arena, t, scalable ? unprofiled_ns(facts, filter.phase) : NAN, tally);
    return !arena->failed;
}

/* A generation keeps a cache that is updated in place, and its mask, at their final sizes. */
static bool grows(const osc_facts *facts, const osc_scope *scope)
{
    if (facts->live && facts->live->generates)
        return osc_steps_append_to_cache(&scope->steps);
    bool has_cache = false, has_past = false;
    for (size_t i = 0; i < scope->attention.len; i++) {
        has_cache |= scope->attention.at[i].has_cache;
        has_past |= scope->attention.at[i].queries < scope->attention.at[i].keys;
    }
    return has_cache || (has_past && osc_steps_append_to_cache(&scope->steps));
}

static osc_attention_platform platform_of(const osc_facts *facts)
{
    const osc_live *live = facts->live;
    if (!live)
        return (osc_attention_platform){0};
    const char *kernels = osc_pair_value(&live->ep_options, "sdpa_kernel", "0");
    return (osc_attention_platform){
        .release = live->release, .sm = live->sm, .sdpa_kernel = (int)strtol(kernels, NULL, 10)};
}

static void add_scope(osc_arena *arena, osc_facts *facts, const osc_op_class *classes,
                      osc_run_filter filter)
{
    const osc_timeline *t = facts->timeline;
    uint32_t phase = filter.phase;
    osc_scope scope;
    osc_tally tally = facts->tally;
    bool is_all = phase == OSC_NONE
                      ? filter.label == OSC_NONE
                      : (t->ranked_phases.len == 1 && t->ranked_phases.at[0] == phase &&
                         !(t->strays.selected && t->strays.count));
    if ((!is_all && !make_tally(arena, facts, classes, filter, &tally)) ||
        !osc_steps_build(arena, t, &facts->join, classes, filter, &tally, &scope.steps))
        return;
    if (facts->live)
        scope.steps.unprofiled_ns = fmax(unprofiled_ns(facts, phase), 0);
    scope.steps.phase =
        phase != OSC_NONE && (t->phases.len > 1 || (facts->live && facts->live->generates))
            ? t->phases.at[phase].name
            : osc_trace_label(t->trace, filter.label);
    if (facts->live && facts->live->prefill_is_partial && scope.steps.phase &&
        osc_same(scope.steps.phase, "prefill"))
        scope.steps.run_ns = fmax(scope.steps.run_ns, facts->live->prefill_ns);
    scope.label = phase != OSC_NONE                ? t->phases.at[phase].label
                  : t->trace->labels.keys.len == 1 ? 0
                                                   : filter.label;
    scope.selected = phase == OSC_NONE || t->phases.at[phase].selected_runs;
    scope.search = osc_find_search(arena, t, &scope.steps);
    scope.attention = osc_find_attention(arena, t, &facts->join, &scope.steps, platform_of(facts));
    scope.capture = osc_check_capture(arena, &facts->join, &scope.steps,
                                      facts->live ? facts->live->mix : NULL, grows(facts, &scope));
    OSC_PUSH(arena, facts->scopes, scope);
}

/* Adds the phases of one model that matter, or those of the whole trace for OSC_NONE. */
static void add_scopes_of(osc_arena *arena, osc_facts *facts, const osc_op_class *classes,
                          uint32_t label)
{
    const osc_timeline *t = facts->timeline;
    osc_ids ranked = {0};
    double all_ns = 0;
    for (size_t i = 0; i < t->ranked_phases.len; i++) {
        const osc_phase *phase = &t->phases.at[t->ranked_phases.at[i]];
        if (osc_phase_is_of(phase, label) && OSC_PUSH(arena, ranked, t->ranked_phases.at[i]))
            all_ns += phase->selected_ns;
    }
    bool scattered = osc_timeline_is_scattered(t, label);
    if (scattered)
        add_scope(arena, facts, classes, OSC_OF_MODEL(label));
    for (size_t i = 0; !scattered && i < OSC_MIN(ranked.len, MOST_SCOPES); i++) {
        const osc_phase *phase = &t->phases.at[ranked.at[i]];
        if (!i || phase->selected_ns >= LEAST_SCOPE_SHARE * all_ns ||
            osc_same(phase->name, "prefill") || (facts->live && facts->live->generates))
            add_scope(arena, facts, classes, OSC_OF_PHASE(ranked.at[i]));
    }
    /* The only prefill of a single generation is its warm-up. */
    uint32_t first = 0;
    while (first < t->phases.len && !osc_phase_is_of(&t->phases.at[first], label))
        first++;
    if (first < t->phases.len && osc_same(t->phases.at[first].name, "prefill") &&
        !t->phases.at[first].selected_runs && ranked.len &&
        osc_run_in_order(t, t->runs.len - 1)->selected)
        add_scope(arena, facts, classes, OSC_OF_PHASE(first));
}

/* Each model is judged by itself, however small its share. So is a profile beside the captures. */
static void add_scopes_of_each_model(osc_arena *arena, osc_facts *facts,
                                     const osc_op_class *classes)
{
    const osc_timeline *t = facts->timeline;
    const osc_ids *models = &facts->application.ranked;
    for (size_t i = 0; i < OSC_MIN(models->len, OSC_MOST_JUDGED_MODELS); i++)
        add_scopes_of(arena, facts, classes, models->at[i]);
    for (size_t i = 0; i < t->ranked_phases.len; i++) {
        if (t->phases.at[t->ranked_phases.at[i]].label == OSC_NONE) {
            add_scope(arena, facts, classes, OSC_OF_PHASE(t->ranked_phases.at[i]));
            return;
        }
    }
}

static void split_memory(osc_arena *arena, osc_facts *facts)
{
    const osc_live *live = facts->live;
    const osc_steps *steps = &facts->scopes.at[0].steps;
    facts->memory.weights =
        osc_find_held_weights(arena, &facts->join, steps, live->release, !live->without_prepacking);
    facts->memory.fullest =
        osc_find_fullest_moment(arena, facts->timeline, &facts->join, steps, live->feeds);
    osc_memory_parts_split(live->footprint, live->latency->concurrency, !live->without_arena,
                           &facts->memory);
}

osc_status osc_facts_gather(osc_arena *arena, osc_facts *facts, osc_error *err)
{
    const osc_timeline *t = facts->timeline;
    const osc_op_class *classes = osc_classify_places(arena, t);
    if (!classes || !osc_join_build(arena, t, facts->source, facts->optimized, &facts->join) ||
        !make_tally(arena, facts, classes, OSC_ALL_SELECTED, &facts->tally))
        return OSC_FAIL_MEMORY(err);

    facts->programs = osc_sum_programs(arena, t);
    facts->application = osc_find_application(arena, t);
    if (osc_trace_has_several_models(t->trace))
        add_scopes_of_each_model(arena, facts, classes);
    else
        add_scopes_of(arena, facts, classes, OSC_NONE);
    if (!facts->scopes.len)
        add_scope(arena, facts, classes, OSC_ALL_SELECTED);
    if (facts->live && facts->live->footprint && facts->scopes.len)
        split_memory(arena, facts);
    return osc_arena_status(arena, err);
}
