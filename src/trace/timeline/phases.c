/* Groups runs by the work they did. Equal shapes are one phase. So are decode steps, in which the
 * attention nodes grow a little and the rest keep their shapes; a prefill changes all of them. */
#include "trace/timeline/timeline.h"

#include <math.h>

/* A decode step keeps the shapes of about 70% of its float nodes, and a prefill of almost none. */
#define LEAST_STABLE_SHARE 0.3
#define MOST_SIZE_STEP 1.5
enum { RECENT_PHASES = 8 };

typedef struct {
    double low_bytes, high_bytes, last_bytes;
    size_t rises, steps;
} extent;

typedef struct {
    osc_timeline *t;
    double *bytes_of_shapes;
    uint32_t *marked_site, *marked_run; /* for each subject */
    OSC_ARRAY(extent) extents;
    osc_intern signatures;
    osc_ids phase_of_signature;
} grouper;

/* Integer outputs are mostly shape arithmetic, which looks the same in every phase. */
static bool carries_data(const osc_trace *trace, const osc_site *site)
{
    osc_shapes outputs = osc_trace_shapes(trace, site->outputs);
    return !outputs.len || (outputs.at[0].type != OSC_INT64 && outputs.at[0].type != OSC_BOOL &&
                            osc_shape_elements(&outputs.at[0]) != 1);
}

static void mark(grouper *g, uint32_t run)
{
    for (osc_walk walk = osc_walk_nodes(g->t, &g->t->runs.at[run]); walk.at < walk.end; walk.at++) {
        uint32_t event = *walk.at;
        uint32_t subject = osc_trace_site(g->t->trace, event)->subject;
        if (g->marked_run[subject] != run)
            g->marked_site[subject] = g->t->trace->events.at[event].site;
        g->marked_run[subject] = run;
    }
}

/* The share of an example's nodes that the marked run also has, with the same shapes if asked. */
static double likeness(const grouper *g, uint32_t example, uint32_t marked, bool shapes_too)
{
    const osc_trace *trace = g->t->trace;
    double same = 0, all = 0;
    for (osc_walk walk = osc_walk_nodes(g->t, &g->t->runs.at[example]); walk.at < walk.end;
         walk.at++) {
        uint32_t event = *walk.at;
        const osc_site *site = osc_trace_site(trace, event);
        if (!carries_data(trace, site))
            continue;
        all++;
        same += g->marked_run[site->subject] == marked &&
                (!shapes_too ||
                 trace->sites.at[g->marked_site[site->subject]].outputs == site->outputs);
    }
    return all > 0 ? same / all : 0;
}

static uint32_t similar_phase(grouper *g, uint32_t run, double bytes)
{
    osc_timeline *t = g->t;
    mark(g, run);
    for (size_t p = t->phases.len, tried = 0; p-- > 0 && tried < RECENT_PHASES; tried++) {
        const extent *size = &g->extents.at[p];
        if (!t->phases.at[p].failed && bytes * MOST_SIZE_STEP >= size->low_bytes &&
            bytes <= size->high_bytes * MOST_SIZE_STEP &&
            likeness(g, t->phases.at[p].example, run, true) >= LEAST_STABLE_SHARE)
            return (uint32_t)p;
    }
    return OSC_NONE;
}

/* ORT lists no outputs for a node that failed, nor for one whose outputs are not tensors. */
static bool has_failed(const osc_timeline *t, const osc_run *run)
{
    if (!run->node_count)
        return false;
    uint32_t last = osc_walk_nodes(t, run).end[-1],
             outputs = osc_trace_site(t->trace, last)->outputs;
    const char *op = osc_trace_text(t->trace, osc_trace_subject(t->trace, last)->op);
    return outputs != OSC_NONE && !osc_trace_shapes(t->trace, outputs).len &&
           !osc_mentions(op, "Sequence Map Optional Identity Memcpy") && !osc_among(op, "If Loop");
}

static void place_run(grouper *g, uint32_t r, bool same_inputs)
{
    osc_timeline *t = g->t;
    osc_run *run = &t->runs.at[r];
    uint32_t label = osc_trace_subject(t->trace, run->event)->label;
    uint64_t signature = 0;
    double bytes = 0;
    for (osc_walk walk = osc_walk_nodes(t, run); walk.at < walk.end; walk.at++) {
        uint32_t event = *walk.at;
        uint32_t outputs = osc_trace_site(t->trace, event)->outputs;
        signature += osc_mix(t->trace->events.at[event].site + UINT64_C(1));
        bytes += outputs == OSC_NONE ? 0 : g->bytes_of_shapes[outputs];
    }
    bool failed = !same_inputs && has_failed(t, run);
    uint64_t key[] = {failed ? UINT64_MAX : signature, label};
    uint32_t id = osc_intern_add(&g->signatures, OSC_KEY(key));
    if (id == g->phase_of_signature.len) {
        uint32_t phase = same_inputs && r ? 0 : failed ? OSC_NONE : similar_phase(g, r, bytes);
        if (phase == OSC_NONE) {
            phase = (uint32_t)t->phases.len;
            OSC_PUSH(&t->arena, t->phases,
                     (osc_phase){.example = r,
                                 .label = label,
                                 .shapes = "",
                                 .failed = failed,
                                 .name = failed ? "failed" : NULL});
            OSC_PUSH(&t->arena, g->extents, (extent){bytes, bytes, bytes, 0, 0});
        }
        if (OSC_PUSH(&t->arena, g->phase_of_signature, phase) && !g->t->arena.failed)
            t->phases.at[phase].variants++;
    }
    if (g->t->arena.failed)
        return;
    run->phase = g->phase_of_signature.at[id];
    extent *size = &g->extents.at[run->phase];
    *size = (extent){fmin(size->low_bytes, bytes), fmax(size->high_bytes, bytes), bytes,
                     size->rises + (bytes > size->last_bytes),
                     size->steps + (t->phases.at[run->phase].runs++ > 0)};
}

/* The first input whose shape differs from that in the marked run. */
static const char *distinguishing_shape(const grouper *g, uint32_t example, uint32_t marked)
{
    const osc_trace *trace = g->t->trace;
    for (osc_walk walk = osc_walk_nodes(g->t, &g->t->runs.at[example]); walk.at < walk.end;
         walk.at++) {
        uint32_t event = *walk.at;
        const osc_site *site = osc_trace_site(trace, event);
        osc_shapes mine = osc_trace_shapes(trace, site->inputs), theirs = {0};
        if (g->marked_run[site->subject] == marked)
            theirs = osc_trace_shapes(trace, trace->sites.at[g->marked_site[site->subject]].inputs);
        for (uint32_t i = 0; i < mine.len; i++)
            if (i >= theirs.len || mine.at[i].rank != theirs.at[i].rank ||
                memcmp(mine.at[i].dims, theirs.at[i].dims, mine.at[i].rank * sizeof(int64_t)) != 0)
                return osc_shape_text(&g->t->arena, &mine.at[i]);
    }
    return "";
}

/* With several models, the label says more than a number. */
static void name_after_labels(osc_timeline *t)
{
    size_t labels = t->trace->labels.keys.len;
    size_t *all = OSC_NEW(&t->arena, size_t, labels), *named = OSC_NEW(&t->arena, size_t, labels);
    if (labels < 2 || !all || !named)
        return;
    for (size_t p = 0; p < t->phases.len; p++)
        if (t->phases.at[p].label != OSC_NONE)
            all[t->phases.at[p].label]++;
    for (size_t p = 0; p < t->phases.len; p++) {
        osc_phase *phase = &t->phases.at[p];
        const char *label = osc_trace_label(t->trace, phase->label);
        if (phase->name || !label)
            continue;
        phase->name =
            all[phase->label] == 1 && !osc_among(label, "prefill decode failed")
                ? label
                : osc_arena_printf(&t->arena, "%s shape %zu", label, ++named[phase->label]);
    }
}

static void name_phases(grouper *g)
{
    osc_timeline *t = g->t;
    size_t growing = 0, prefills = 0;
    for (size_t p = 0; p < g->extents.len; p++) {
        const extent *size = &g->extents.at[p];
        t->phases.at[p].grows =
            !t->phases.at[p].failed && size->rises >= 2 && size->rises * 10 >= size->steps * 7;
        if (t->phases.at[p].grows)
            t->phases.at[p].name =
                growing++ ? osc_arena_printf(&t->arena, "decode %zu", growing) : "decode";
    }
    for (uint32_t r = 0; r + 1 < t->runs.len; r++) {
        osc_phase *phase = &t->phases.at[t->runs.at[r].phase];
        if (phase->name || !t->phases.at[t->runs.at[r + 1].phase].grows)
            continue;
        mark(g, r + 1);
        if (likeness(g, r, r + 1, false) >= LEAST_STABLE_SHARE)
            phase->name =
                prefills++ ? osc_arena_printf(&t->arena, "prefill %zu", prefills) : "prefill";
    }
    name_after_labels(t);
    for (size_t p = 0, plain = 0; p < t->phases.len; p++) {
        osc_phase *phase = &t->phases.at[p];
        if (!phase->name)
            phase->name = osc_arena_printf(&t->arena, "shape %zu", ++plain);
        if (t->phases.len < 2)
            continue;
        uint32_t other = t->phases.at[p ? p - 1 : 1].example;
        mark(g, other);
        phase->shapes = distinguishing_shape(g, phase->example, other);
    }
}

static void take_known_phases(osc_timeline *t, const osc_selection *selection)
{
    size_t prefill_runs = selection->prefill_runs;
    const char *prefill = selection->prefill_name ? selection->prefill_name : "prefill";
    for (uint32_t r = 0; r < t->runs.len; r++) {
        bool decodes = r >= prefill_runs;
        osc_phase phase = {.name = decodes ? "decode" : prefill,
                           .label = OSC_NONE,
                           .shapes = "",
                           .example = r,
                           .grows = decodes};
        if ((!r || r == prefill_runs) && !OSC_PUSH(&t->arena, t->phases, phase))
            return;
        t->runs.at[r].phase = (uint32_t)t->phases.len - 1;
        t->phases.at[t->phases.len - 1].runs++;
    }
}

void osc_timeline_find_phases(osc_timeline *t, const osc_selection *selection)
{
    if (selection->generation) {
        take_known_phases(t, selection);
        return;
    }
    const osc_trace *trace = t->trace;
    osc_arena *arena = &t->arena;
    grouper g = {.t = t,
                 .bytes_of_shapes = OSC_NEW(arena, double, trace->shapes.len),
                 .marked_site = OSC_NEW(arena, uint32_t, trace->subjects.len),
                 .marked_run = osc_arena_links(arena, trace->subjects.len),
                 .signatures.arena = arena};
    for (size_t s = 0; s < trace->shapes.len && !arena->failed; s++)
        for (uint32_t i = 0; i < trace->shapes.at[s].len; i++)
            g.bytes_of_shapes[s] += fmax(osc_shape_bytes(&trace->shapes.at[s].at[i]), 0);
    for (uint32_t r = 0; r < t->runs.len && !arena->failed; r++)
        place_run(&g, r, selection->same_inputs);
    if (!arena->failed)
        name_phases(&g);
}
