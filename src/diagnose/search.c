/* Each execution of a subgraph has an executor event, which is all that tells them apart. */
#include "diagnose/search.h"

#include "base/sort.h"

#include <math.h>

static bool starts_before(const void *context, uint32_t a, uint32_t b)
{
    const osc_event *events = context;
    return events[a].ts_ns != events[b].ts_ns ? events[a].ts_ns < events[b].ts_ns
                                              : events[a].dur_ns > events[b].dur_ns;
}

/* The embedding is the Gather whose table has as many rows as the pass's last MatMul has columns.
 * T5's position bias is a Gather too, and grows in a healthy decoder. */
static void describe_pass(const osc_timeline *t, const osc_steps *steps, osc_walk nodes,
                          osc_search_pass *pass)
{
    const osc_trace *trace = t->trace;
    int64_t vocabulary = -1;
    for (const uint32_t *at = nodes.end; at-- > nodes.at;) {
        const osc_step *step = &steps->steps[steps->step_of_place[t->calls[*at].place]];
        const osc_site *site = osc_trace_site(trace, *at);
        osc_shapes in = osc_trace_shapes(trace, site->inputs),
                   out = osc_trace_shapes(trace, site->outputs);
        pass->nodes_ns += fmax((double)t->calls[*at].self_ns - steps->tally.floor_ns, 0);
        if (vocabulary < 0 && step->kind == OSC_OP_MATMUL && out.len)
            vocabulary = osc_shape_dim(&out.at[0], -1);
        if (in.len >= 2 && in.at[1].rank == 2 && osc_shape_dim(&in.at[0], 0) == vocabulary &&
            osc_starts(step->op, "Gather"))
            pass->tokens_fed = in.at[1].dims[1];
    }
}

osc_search osc_find_search(osc_arena *arena, const osc_timeline *t, const osc_steps *steps)
{
    const osc_trace *trace = t->trace;
    osc_search search = {0};
    osc_walk nodes = osc_walk_nodes(t, steps->run);
    OSC_EACH_STEP (steps, step)
        if (!search.node && step->kind == OSC_OP_CONTROL &&
            osc_mentions(step->op, "Search Sampling"))
            search.node = step;
    if (!search.node)
        return search;
    while (t->calls[*nodes.at].place != search.node->place)
        nodes.at++;
    const osc_event *whole = &trace->events.at[*nodes.at++];
    osc_ids executors = {0};
    for (uint32_t e = 0; e < trace->events.len; e++) {
        const osc_event *event = &trace->events.at[e];
        if (event->lane == whole->lane && event->ts_ns >= whole->ts_ns &&
            event->ts_ns < osc_event_end_ns(whole) && event->dur_ns < whole->dur_ns &&
            osc_trace_subject(trace, e)->kind == OSC_EVENT_EXECUTOR)
            OSC_PUSH(arena, executors, e);
    }
    osc_sort_ids(arena, &executors, starts_before, trace->events.at);
    search.own_ns = search.dur_ns = whole->dur_ns;
    int64_t end_ns = whole->ts_ns;
    for (size_t i = 0; i < executors.len; i++) {
        const osc_event *executor = &trace->events.at[executors.at[i]];
        if (executor->ts_ns < end_ns)
            continue;
        end_ns = osc_event_end_ns(executor);
        osc_walk inside = {nodes.at, nodes.at};
        while (inside.end < nodes.end && trace->events.at[*inside.end].ts_ns <= end_ns)
            inside.end++;
        nodes.at = inside.end;
        osc_search_pass pass = {executor->dur_ns, -1, 0};
        describe_pass(t, steps, inside, &pass);
        search.own_ns -= executor->dur_ns;
        OSC_PUSH(arena, search.passes, pass);
    }
    return search;
}
