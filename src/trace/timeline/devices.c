/* Links device events to runs and nodes. A kernel runs after the node that launched it has
 * returned, so its node is found by name, never by time. */
#include "trace/timeline/timeline.h"

#include "base/sort.h"

static bool is_dispatch(const osc_trace *trace, uint32_t event)
{
    return osc_trace_is_on_device(trace, event) &&
           osc_trace_site(trace, event)->shader_key != OSC_NONE;
}

static bool starts_inside(const osc_timeline *t, uint32_t event, uint32_t run)
{
    return run != OSC_NONE && t->trace->events.at[event].ts_ns <=
                                  osc_event_end_ns(&t->trace->events.at[t->runs.at[run].event]);
}

static bool was_launched_by(const osc_trace *trace, uint32_t dispatch, uint32_t node)
{
    const osc_event_subject *device = osc_trace_subject(trace, dispatch);
    const osc_event_subject *host = osc_trace_subject(trace, node);
    if (osc_trace_session(trace, dispatch) != osc_trace_session(trace, node))
        return false;
    if (device->owner != OSC_NONE)
        return device->owner == host->name;
    /* An unnamed node is shown as <operator>_<index> on the host, and not at all on the device. */
    return device->op == host->op &&
           osc_starts(osc_trace_text(trace, host->name), osc_trace_text(trace, host->op)) &&
           !osc_starts(osc_trace_text(trace, host->provider), "CPU");
}

static bool dispatched_before(const void *context, uint32_t a, uint32_t b)
{
    const osc_trace *trace = context;
    return trace->events.at[a].ts_ns < trace->events.at[b].ts_ns;
}

typedef struct {
    osc_timeline *t;
    const uint32_t *nodes; /* of one session, by start */
    size_t node_count;
    osc_ids dispatches;
    bool trust_clock;
} replay;

static void link(const replay *r, uint32_t dispatch, uint32_t node)
{
    osc_call *call = &r->t->calls[dispatch];
    call->place = r->t->calls[node].place;
    if (!r->trust_clock)
        call->run = r->t->calls[node].run;
}

/* With a single node on the device, nothing marks where one call's dispatches end. */
static bool share_evenly(const replay *r, osc_arena *scratch)
{
    const osc_trace *trace = r->t->trace;
    const osc_event_subject *first = osc_trace_subject(trace, r->dispatches.at[0]);
    for (size_t i = 0; i < r->dispatches.len; i++) {
        const osc_event_subject *each = osc_trace_subject(trace, r->dispatches.at[i]);
        if (each->owner != first->owner || each->op != first->op)
            return false;
    }
    osc_ids calls = {0};
    for (size_t i = 0; i < r->node_count; i++)
        if (was_launched_by(trace, r->dispatches.at[0], r->nodes[i]))
            OSC_PUSH(scratch, calls, r->nodes[i]);
    for (size_t i = 0; calls.len && i < r->dispatches.len; i++)
        link(r, r->dispatches.at[i], calls.at[i * calls.len / r->dispatches.len]);
    return true;
}

/* WebGPU dispatches in the order of its nodes. Up to ORT 1.27 its clock starts at the first
 * dispatch, so this order is also the only way to tell the run. */
static void replay_session(replay *r, osc_arena *scratch)
{
    const osc_trace *trace = r->t->trace;
    osc_sort_ids(scratch, &r->dispatches, dispatched_before, trace);
    r->trust_clock = r->node_count && trace->events.at[r->dispatches.at[0]].ts_ns > 0;
    for (size_t i = 0; !r->trust_clock && i < r->dispatches.len; i++)
        r->t->calls[r->dispatches.at[i]].run = OSC_NONE;
    if (share_evenly(r, scratch))
        return;
    enum { MOST_MISSES = 64 };
    for (size_t i = 0, at = 0, misses = 0; i < r->dispatches.len && misses < MOST_MISSES; i++) {
        uint32_t dispatch = r->dispatches.at[i];
        /* Dispatches that prepack weights belong to no run. */
        if (r->trust_clock && r->t->calls[dispatch].run == OSC_NONE)
            continue;
        size_t found = at;
        while (found < r->node_count && !was_launched_by(trace, dispatch, r->nodes[found]))
            found++;
        if (found == r->node_count)
            misses++;
        else
            link(r, dispatch, r->nodes[at = found]);
    }
}

/* For each device subject, the first place of its model with the name of its owner. */
static uint32_t *find_owners(const osc_timeline *t, osc_arena *scratch)
{
    const osc_trace *trace = t->trace;
    osc_intern names = {.arena = scratch};
    osc_ids places = {0};
    for (uint32_t p = 0; p < t->places.len; p++) {
        uint32_t key[] = {osc_place_subject(t, p)->label, osc_place_subject(t, p)->name};
        if (osc_intern_add(&names, OSC_KEY(key)) == places.len)
            OSC_PUSH(scratch, places, p);
    }
    uint32_t *owners = osc_arena_links(scratch, trace->subjects.len);
    for (size_t s = 0; owners && s < trace->subjects.len; s++) {
        uint32_t key[] = {trace->subjects.at[s].label, trace->subjects.at[s].owner};
        uint32_t id = key[1] == OSC_NONE ? OSC_NONE : osc_intern_find(&names, OSC_KEY(key));
        owners[s] = id < places.len ? places.at[id] : OSC_NONE;
    }
    return owners;
}

static void follow_launches(osc_timeline *t)
{
    for (uint32_t r = 0; t->trace->launches.len && r < t->runs.len; r++)
        t->calls[t->runs.at[r].event].run = r;
    for (size_t i = 0; i < t->trace->launches.len; i++) {
        osc_kernel_launch launch = t->trace->launches.at[i];
        t->calls[launch.event].run = launch.run == OSC_NONE ? OSC_NONE : t->calls[launch.run].run;
    }
}

void osc_timeline_link_devices(osc_timeline *t, const osc_ids *nodes)
{
    const osc_trace *trace = t->trace;
    osc_arena scratch = {0};
    const uint32_t *owners = find_owners(t, &scratch);

    replay r = {.t = t, .nodes = nodes->at};
    size_t nodes_left = nodes->len;
    for (uint32_t e = 0; owners && e < trace->events.len; e++) {
        if (osc_trace_is_on_device(trace, e)) {
            uint32_t owner = osc_trace_subject(trace, e)->owner,
                     run = osc_timeline_run_before(t, e);
            t->calls[e] = (osc_call){trace->events.at[e].dur_ns,
                                     owner != OSC_NONE || starts_inside(t, e, run) ? run : OSC_NONE,
                                     owners[osc_trace_site(trace, e)->subject]};
            if (is_dispatch(trace, e))
                OSC_PUSH(&scratch, r.dispatches, e);
        }
        uint32_t session = osc_trace_session(trace, e);
        if (e + 1 < trace->events.len && osc_trace_session(trace, e + 1) == session)
            continue;
        for (r.node_count = 0; r.node_count < nodes_left &&
                               osc_trace_session(trace, r.nodes[r.node_count]) == session;)
            r.node_count++;
        if (r.dispatches.len)
            replay_session(&r, &scratch);
        r.dispatches.len = 0;
        nodes_left -= r.node_count;
        r.nodes = r.node_count ? r.nodes + r.node_count : r.nodes;
    }
    follow_launches(t);
    osc_arena_finish(&scratch, &t->arena);
}
