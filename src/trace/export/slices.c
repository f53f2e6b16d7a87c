/* Viewers drop events that overlap without nesting. ORT's do, by its rounding and on devices. */
#include "trace/export/export.h"

#include "base/sort.h"
#include "base/units.h"

static uint64_t lane_of(const osc_trace *trace, uint32_t event)
{
    return 2 * (uint64_t)trace->events.at[event].lane + osc_trace_is_on_device(trace, event);
}

static bool comes_first(const void *context, uint32_t a, uint32_t b)
{
    const osc_trace *trace = context;
    const osc_event *x = &trace->events.at[a], *y = &trace->events.at[b];
    if (lane_of(trace, a) != lane_of(trace, b))
        return lane_of(trace, a) < lane_of(trace, b);
    if (x->ts_ns != y->ts_ns)
        return x->ts_ns < y->ts_ns;
    return x->dur_ns != y->dur_ns ? x->dur_ns > y->dur_ns : a > b;
}

static osc_ids selected_events(osc_export *e)
{
    const osc_timeline *t = e->timeline;
    osc_ids events = {0};
    bool *starts_cold = OSC_NEW(e->arena, bool, t->trace->sessions.len);
    for (size_t r = 0; starts_cold && r <= t->runs.len; r++) {
        const osc_run *run = r < t->runs.len ? &t->runs.at[r] : &t->strays;
        for (uint32_t i = 0; run->selected && i < run->count; i++)
            OSC_PUSH(e->arena, events, t->order.at[run->first + i]);
        if (!run->selected || run == &t->strays)
            continue;
        uint32_t session = osc_trace_session(t->trace, run->event);
        OSC_PUSH(e->arena, events, run->event);
        starts_cold[session] |= !r || osc_trace_session(t->trace, run[-1].event) != session;
    }
    for (uint32_t i = 0; starts_cold && i < t->trace->events.len; i++)
        if (osc_trace_subject(t->trace, i)->kind <= OSC_EVENT_INIT &&
            (t->strays.selected || starts_cold[osc_trace_session(t->trace, i)]))
            OSC_PUSH(e->arena, events, i);
    return events;
}

/* Fills one track from `events`, and leaves there those that do not fit on it. */
static void fill_track(osc_export *e, osc_ids *events, uint32_t track, osc_ints *ends,
                       osc_slices *out)
{
    const osc_trace *trace = e->timeline->trace;
    size_t left = ends->len = 0;
    for (size_t i = 0; i < events->len; i++) {
        const osc_event *event = &trace->events.at[events->at[i]];
        osc_slice slice = {events->at[i], track, event->ts_ns, osc_event_end_ns(event)};
        while (ends->len && ends->at[ends->len - 1] <= slice.start_ns)
            ends->len--;
        int64_t room_ns = ends->len ? ends->at[ends->len - 1] : INT64_MAX - OSC_US;
        /* Kernels that run at once are no parent and child. */
        if (slice.end_ns > room_ns + OSC_US ||
            (ends->len && osc_trace_is_on_device(trace, slice.event))) {
            events->at[left++] = slice.event;
            continue;
        }
        slice.end_ns = OSC_MIN(slice.end_ns, room_ns);
        OSC_PUSH(e->arena, *ends, slice.end_ns);
        OSC_PUSH(e->arena, *out, slice);
    }
    events->len = left;
}

osc_slices osc_export_slices(osc_export *e)
{
    enum { MOST_PASSES = 64 };
    const osc_trace *trace = e->timeline->trace;
    osc_ids events = selected_events(e);
    osc_sort_ids(e->arena, &events, comes_first, trace);
    osc_slices slices = {0};
    osc_ints ends = {0};
    uint32_t track = 0;
    for (size_t first = 0, next = 0; first < events.len; first = next) {
        while (next < events.len &&
               lane_of(trace, events.at[next]) == lane_of(trace, events.at[first]))
            next++;
        osc_ids rest = {events.at + first, next - first, 0};
        for (int pass = 0; rest.len && pass < MOST_PASSES; pass++)
            fill_track(e, &rest, track++, &ends, &slices);
        for (size_t i = 0; i < rest.len; i++)
            fill_track(e, &(osc_ids){rest.at + i, 1, 0}, track++, &ends, &slices);
    }
    return slices;
}

const char *osc_export_track_name(osc_export *e, const osc_slice *slice)
{
    const osc_trace *trace = e->timeline->trace;
    long long thread = trace->lanes.at[trace->events.at[slice->event].lane].tid;
    return !osc_trace_is_on_device(trace, slice->event)
               ? osc_arena_printf(&e->scratch, "thread %lld", thread)
           : thread > 0 ? osc_arena_printf(&e->scratch, "device %lld", thread)
                        : "device";
}
