/* Rebuilds runs and nesting from times alone, so that the order of the file does not matter.
 *
 * ORT cuts `ts` and `dur` down to whole microseconds, each by itself. A child can therefore seem to
 * end 1 us after its parent, but a later sibling never seems to start before an earlier one ends.
 */
#include "trace/timeline/timeline.h"

#include "base/sort.h"
#include "base/units.h"

#include <stdlib.h>

#define ROUNDING_NS OSC_US

static const osc_event *event_of(const osc_timeline *t, uint32_t event)
{
    return &t->trace->events.at[event];
}

static bool starts_before(const void *context, uint32_t a, uint32_t b)
{
    const osc_trace *trace = context;
    const osc_event *x = &trace->events.at[a], *y = &trace->events.at[b];
    if (x->lane != y->lane && osc_trace_session(trace, a) != osc_trace_session(trace, b))
        return osc_trace_session(trace, a) < osc_trace_session(trace, b);
    if (x->ts_ns != y->ts_ns)
        return x->ts_ns < y->ts_ns;
    /* Of two events that start together, an instant one came first; then the parent, which is
     * the longer one, or the later in the file. */
    if (!x->dur_ns || !y->dur_ns)
        return y->dur_ns > 0;
    return x->dur_ns != y->dur_ns ? x->dur_ns > y->dur_ns : a > b;
}

static osc_ids sorted_events(osc_timeline *t, osc_arena *arena, osc_event_kind kind)
{
    osc_ids ids = {0};
    for (uint32_t e = 0; e < t->trace->events.len; e++)
        if (osc_trace_subject(t->trace, e)->kind == kind)
            OSC_PUSH(arena, ids, e);
    osc_sort_ids(arena, &ids, starts_before, t->trace);
    return ids;
}

typedef struct {
    uint32_t open_node; /* the innermost node that may still contain the next one */
    uint32_t run;       /* the latest run to start on this lane */
    bool makes_runs;
} lane_state;

typedef struct {
    osc_timeline *t;
    osc_arena *scratch;
    lane_state *lanes;
    uint32_t *parents;    /* of each event */
    uint32_t *top_places; /* of each subject, outside any subgraph */
    osc_intern nested;
    osc_ids nested_places;
    osc_ids in_flight; /* runs that have started and may not have ended */
    size_t next_run;
    int64_t *covered_until_ns; /* of each run */
} sweep;

static bool run_holds(const osc_timeline *t, uint32_t run, uint32_t event)
{
    const osc_event *outer = event_of(t, t->runs.at[run].event), *inner = event_of(t, event);
    return osc_trace_session(t->trace, t->runs.at[run].event) ==
               osc_trace_session(t->trace, event) &&
           osc_event_end_ns(inner) <= osc_event_end_ns(outer) + ROUNDING_NS;
}

static void start_runs_up_to(sweep *s, uint32_t event)
{
    osc_timeline *t = s->t;
    uint32_t session = osc_trace_session(t->trace, event);
    for (; s->next_run < t->runs.len; s->next_run++) {
        uint32_t run = t->runs.at[s->next_run].event,
                 run_session = osc_trace_session(t->trace, run);
        if (run_session > session ||
            (run_session == session && event_of(t, run)->ts_ns > event_of(t, event)->ts_ns))
            return;
        s->lanes[event_of(t, run)->lane].run = (uint32_t)s->next_run;
        OSC_PUSH(s->scratch, s->in_flight, (uint32_t)s->next_run);
    }
}

/* A caller's nodes carry its thread id. Those of parallel mode run on pool threads, where only
 * time can tell; if several runs are in flight, the latest is a guess. */
static uint32_t find_run(sweep *s, uint32_t event)
{
    osc_timeline *t = s->t;
    start_runs_up_to(s, event);
    const lane_state *lane = &s->lanes[event_of(t, event)->lane];
    if (lane->makes_runs)
        return lane->run != OSC_NONE && run_holds(t, lane->run, event) ? lane->run : OSC_NONE;
    enum { MOST_IN_FLIGHT = 256 };
    size_t kept = 0, candidates = 0;
    uint32_t found = OSC_NONE;
    for (size_t i = s->in_flight.len > MOST_IN_FLIGHT ? s->in_flight.len - MOST_IN_FLIGHT : 0;
         i < s->in_flight.len; i++) {
        uint32_t run = s->in_flight.at[i], run_event = t->runs.at[run].event;
        if (osc_trace_session(t->trace, run_event) != osc_trace_session(t->trace, event) ||
            osc_event_end_ns(event_of(t, run_event)) + ROUNDING_NS < event_of(t, event)->ts_ns)
            continue;
        s->in_flight.at[kept++] = run;
        if (run_holds(t, run, event)) {
            found = run;
            candidates++;
        }
    }
    s->in_flight.len = kept;
    t->guessed_nodes += candidates > 1;
    return found;
}

static uint32_t find_place(sweep *s, osc_place place)
{
    uint32_t *known = &s->top_places[place.subject];
    if (place.parent != OSC_NONE) {
        uint32_t id = osc_intern_add(&s->nested, OSC_KEY(place));
        if (id == OSC_NONE ||
            (id == s->nested_places.len && !OSC_PUSH(s->scratch, s->nested_places, OSC_NONE)))
            return OSC_NONE;
        known = &s->nested_places.at[id];
    }
    if (*known == OSC_NONE && OSC_PUSH(&s->t->arena, s->t->places, place))
        *known = (uint32_t)s->t->places.len - 1;
    return *known;
}

static bool contains(const osc_event *outer, const osc_event *inner)
{
    return inner->ts_ns < osc_event_end_ns(outer) &&
           osc_event_end_ns(inner) <= osc_event_end_ns(outer) + ROUNDING_NS;
}

static void add_node(sweep *s, uint32_t event)
{
    osc_timeline *t = s->t;
    const osc_event *node = event_of(t, event);
    lane_state *lane = &s->lanes[node->lane];
    uint32_t parent = lane->open_node;
    while (parent != OSC_NONE && !contains(event_of(t, parent), node))
        parent = s->parents[parent];
    s->parents[event] = parent;
    lane->open_node = event;

    osc_call *call = &t->calls[event];
    call->self_ns = node->dur_ns;
    call->place =
        find_place(s, (osc_place){osc_trace_site(t->trace, event)->subject,
                                  parent == OSC_NONE ? OSC_NONE : t->calls[parent].place});
    if (parent != OSC_NONE) {
        t->calls[parent].self_ns = OSC_MAX(t->calls[parent].self_ns - node->dur_ns, 0);
        call->run = t->calls[parent].run;
    } else if ((call->run = find_run(s, event)) != OSC_NONE) {
        int64_t *until_ns = &s->covered_until_ns[call->run];
        int64_t from_ns = OSC_MAX(node->ts_ns, *until_ns);
        *until_ns = OSC_MAX(from_ns, osc_event_end_ns(node));
        t->runs.at[call->run].covered_ns += *until_ns - from_ns;
    }
}

static void nest_nodes(osc_timeline *t, osc_arena *scratch, const osc_ids *nodes)
{
    const osc_trace *trace = t->trace;
    sweep s = {.t = t,
               .scratch = scratch,
               .lanes = OSC_NEW(scratch, lane_state, trace->lanes.len),
               .parents = OSC_NEW(scratch, uint32_t, trace->events.len),
               .top_places = osc_arena_links(scratch, trace->subjects.len),
               .nested.arena = scratch,
               .covered_until_ns = OSC_NEW(scratch, int64_t, t->runs.len)};
    if (scratch->failed)
        return;
    for (size_t i = 0; i < trace->lanes.len; i++)
        s.lanes[i] = (lane_state){OSC_NONE, OSC_NONE, false};
    for (size_t r = 0; r < t->runs.len; r++) {
        const osc_event *run = event_of(t, t->runs.at[r].event);
        s.lanes[run->lane].makes_runs = true;
        s.covered_until_ns[r] = run->ts_ns;
    }
    for (size_t i = 0; i < nodes->len; i++)
        add_node(&s, nodes->at[i]);
}

static void list_runs(osc_timeline *t, osc_arena *scratch)
{
    osc_ids events = sorted_events(t, scratch, OSC_EVENT_RUN);
    for (size_t i = 0; i < events.len; i++) {
        uint32_t event = events.at[i];
        OSC_PUSH(&t->arena, t->runs,
                 (osc_run){.event = event, .dur_ns = event_of(t, event)->dur_ns});
        t->overlapping_runs |=
            i &&
            osc_trace_session(t->trace, events.at[i - 1]) == osc_trace_session(t->trace, event) &&
            osc_event_end_ns(event_of(t, events.at[i - 1])) >
                event_of(t, event)->ts_ns + ROUNDING_NS;
    }
}

static bool ran_before(const void *context, uint32_t a, uint32_t b)
{
    const osc_timeline *t = context;
    uint32_t x = t->runs.at[a].event, y = t->runs.at[b].event;
    const osc_session *sessions = t->trace->sessions.at;
    uint32_t capture = sessions[osc_trace_session(t->trace, x)].part.capture;
    bool share_a_clock =
        capture && capture == sessions[osc_trace_session(t->trace, y)].part.capture;
    return share_a_clock ? event_of(t, x)->ts_ns < event_of(t, y)->ts_ns : a < b;
}

static void number_runs(osc_timeline *t)
{
    for (uint32_t r = 0; r < t->runs.len; r++)
        OSC_PUSH(&t->arena, t->by_number, r);
    osc_sort_ids(&t->arena, &t->by_number, ran_before, t);
    for (uint32_t i = 0; i < t->by_number.len; i++)
        t->runs.at[t->by_number.at[i]].number = i + 1;
}

static osc_run *run_of(osc_timeline *t, uint32_t event)
{
    return t->calls[event].run == OSC_NONE ? &t->strays : &t->runs.at[t->calls[event].run];
}

static void order_by_run(osc_timeline *t, const osc_ids *events)
{
    if (!OSC_RESERVE(&t->arena, t->order, events->len + 1))
        return;
    for (size_t i = 0; i < events->len; i++)
        run_of(t, events->at[i])->count++;
    for (size_t r = 0; r <= t->runs.len; r++) {
        osc_run *run = r < t->runs.len ? &t->runs.at[r] : &t->strays;
        run->first = (uint32_t)t->order.len;
        t->order.len += run->count;
        run->count = 0;
    }
    for (size_t i = 0; i < events->len; i++) {
        osc_run *run = run_of(t, events->at[i]);
        t->order.at[run->first + run->count++] = events->at[i];
        run->node_count += osc_trace_subject(t->trace, events->at[i])->kind == OSC_EVENT_NODE;
    }
}

static void find_structure(osc_timeline *t, osc_arena *scratch)
{
    t->calls = OSC_NEW(&t->arena, osc_call, t->trace->events.len);
    list_runs(t, scratch);
    number_runs(t);
    osc_ids events = sorted_events(t, scratch, OSC_EVENT_NODE);
    if (!t->arena.failed)
        nest_nodes(t, scratch, &events);
    if (t->arena.failed || scratch->failed)
        return;
    osc_timeline_link_devices(t, &events);
    osc_ids devices = sorted_events(t, scratch, OSC_EVENT_DEVICE);
    for (size_t i = 0; i < devices.len; i++)
        OSC_PUSH(scratch, events, devices.at[i]);
    if (!t->arena.failed)
        order_by_run(t, &events);
}

osc_status osc_timeline_build(const osc_trace *trace, const osc_selection *selection,
                              osc_timeline **out, osc_error *err)
{
    *out = NULL;
    osc_timeline *t = calloc(1, sizeof *t);
    if (!t)
        return OSC_FAIL_MEMORY(err);
    t->trace = trace;
    osc_arena scratch = {0};
    find_structure(t, &scratch);
    osc_arena_finish(&scratch, &t->arena);
    if (!t->arena.failed)
        osc_timeline_find_phases(t, selection);
    osc_status status = osc_arena_status(&t->arena, err);
    if (status == OSC_OK)
        status = osc_timeline_select(t, selection, err);
    if (status == OSC_OK)
        *out = t;
    else
        osc_timeline_close(t);
    return status;
}

void osc_timeline_close(osc_timeline *timeline)
{
    if (timeline)
        osc_arena_free(&timeline->arena);
    free(timeline);
}
