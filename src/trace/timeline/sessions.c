/* Sums by session, and a sweep over the starts and ends of all runs. */
#include "trace/timeline/sessions.h"

#include "base/sort.h"
#include "base/summary.h"

osc_session_runs *osc_runs_by_session(osc_arena *arena, const osc_timeline *t)
{
    osc_session_runs *all = OSC_NEW(arena, osc_session_runs, t->trace->sessions.len);
    for (size_t r = 0; all && r < t->runs.len; r++) {
        osc_session_runs *own = &all[osc_trace_session(t->trace, t->runs.at[r].event)];
        own->runs++;
        own->selected_runs += t->runs.at[r].selected;
    }
    osc_ints times = {0};
    for (size_t s = 0, r = 0; all && s < t->trace->sessions.len; s++) {
        times.len = 0;
        for (size_t end = r + all[s].runs; r < end; r++) {
            if (all[s].selected_runs && !t->runs.at[r].selected)
                continue;
            OSC_PUSH(arena, times, t->runs.at[r].dur_ns);
            all[s].total_ns += (double)t->runs.at[r].dur_ns;
        }
        all[s].median_ns = osc_median(times.at, times.len);
    }
    return all;
}

/* An edge is twice the number of a run, plus one for its end. */
static uint32_t edge_session(const osc_timeline *t, uint32_t edge)
{
    return osc_trace_session(t->trace, t->runs.at[edge / 2].event);
}

static const osc_part *edge_part(const osc_timeline *t, uint32_t edge)
{
    return &t->trace->sessions.at[edge_session(t, edge)].part;
}

static double edge_threads(const osc_timeline *t, uint32_t edge)
{
    return osc_session_threads(&t->trace->sessions.at[edge_session(t, edge)]);
}

static int64_t edge_ns(const osc_timeline *t, uint32_t edge)
{
    const osc_event *run = &t->trace->events.at[t->runs.at[edge / 2].event];
    return edge % 2 ? osc_event_end_ns(run) : run->ts_ns;
}

static bool comes_first(const void *context, uint32_t a, uint32_t b)
{
    const osc_timeline *t = context;
    uint32_t x = edge_part(t, a)->capture, y = edge_part(t, b)->capture;
    return x != y ? x < y : edge_ns(t, a) < edge_ns(t, b);
}

osc_crowding osc_find_crowding(osc_arena *arena, const osc_timeline *t)
{
    osc_crowding found = {0};
    osc_ids edges = {0};
    for (uint32_t edge = 0; edge < 2 * t->runs.len; edge++)
        if (edge_part(t, edge)->capture && edge_threads(t, edge) > 0 &&
            t->runs.at[edge / 2].dur_ns > 0)
            OSC_PUSH(arena, edges, edge);
    osc_sort_ids(arena, &edges, comes_first, t);
    int64_t *in_flight = OSC_NEW(arena, int64_t, t->trace->sessions.len);
    double sessions = 0, threads = 0, all_ns = 0, crowded_ns = 0;
    for (size_t i = 0; in_flight && i + 1 < edges.len; i++) {
        uint32_t edge = edges.at[i];
        const osc_part *part = edge_part(t, edge);
        int64_t *runs = &in_flight[edge_session(t, edge)];
        int was_running = *runs > 0;
        *runs += edge % 2 ? -1 : 1;
        int change = (*runs > 0) - was_running;
        sessions += change;
        threads += change * edge_threads(t, edge);
        double ns = sessions * (double)(edge_ns(t, edges.at[i + 1]) - edge_ns(t, edge));
        all_ns += ns;
        if (sessions < 2 || !(threads > part->cores) || ns <= 0)
            continue;
        crowded_ns += ns;
        if (threads > found.threads)
            found = (osc_crowding){0, threads, part->cores, (size_t)sessions};
    }
    found.share = all_ns > 0 ? crowded_ns / all_ns : 0;
    return found;
}
