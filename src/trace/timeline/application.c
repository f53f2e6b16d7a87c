/* One sweep over the starts and ends of all runs and activities, so that no moment counts twice. */
#include "trace/timeline/application.h"

#include "base/sort.h"
#include "base/summary.h"
#include "trace/timeline/sessions.h"

typedef struct {
    size_t clock;
    int64_t ts_ns;
    osc_doing doing;
    int step;       /* 1 at a start, and -1 at an end */
    uint32_t label; /* of a run */
} edge;

typedef OSC_ARRAY(edge) edges;

static bool is_covered(const osc_timeline *t, const osc_run *run)
{
    return osc_run_label(t, run) && (run->selected || !t->is_range);
}

static void add_edges(osc_arena *arena, edges *all, edge start, int64_t dur_ns)
{
    start.step = 1;
    OSC_PUSH(arena, *all, start);
    start.ts_ns += dur_ns;
    start.step = -1;
    OSC_PUSH(arena, *all, start);
}

/* A capture that states no activities still has the total time of each part's calls. What the runs
 * leave of that is spread over their ends. */
static double *mean_call_excess_ns(osc_arena *arena, const osc_timeline *t)
{
    const osc_trace *trace = t->trace;
    const osc_session_runs *runs = osc_runs_by_session(arena, t);
    double *excess_ns = OSC_NEW(arena, double, trace->sessions.len);
    bool *has_activities = OSC_NEW(arena, bool, trace->captures.len + 1);
    if (!runs || !excess_ns || !has_activities)
        return NULL;
    for (size_t i = 0; i < trace->activities.len; i++)
        has_activities[trace->activities.at[i].capture] = true;
    for (size_t r = 0; r < t->runs.len; r++)
        excess_ns[osc_trace_session(trace, t->runs.at[r].event)] -= (double)t->runs.at[r].dur_ns;
    for (size_t s = 0; s < trace->sessions.len; s++) {
        const osc_part *part = &trace->sessions.at[s].part;
        double mean_ns = (excess_ns[s] + part->wall_ns) / (double)runs[s].runs;
        excess_ns[s] = !has_activities[part->capture] && mean_ns > 0 ? fmin(mean_ns, 1e15) : 0;
    }
    return excess_ns;
}

static edges list_edges(osc_arena *arena, const osc_timeline *t)
{
    const osc_trace *trace = t->trace;
    edges all = {0};
    const double *excess_ns = mean_call_excess_ns(arena, t);
    for (size_t r = 0; excess_ns && r < t->runs.len; r++) {
        const osc_run *run = &t->runs.at[r];
        if (!is_covered(t, run))
            continue;
        uint32_t s = osc_trace_session(trace, run->event);
        const osc_session *session = &trace->sessions.at[s];
        edge start = {.clock = session->part.capture ? session->part.capture
                                                     : trace->captures.len + 1 + s,
                      .ts_ns = trace->events.at[run->event].ts_ns,
                      .doing = OSC_DOING_RUN,
                      .label = session->label};
        add_edges(arena, &all, start, run->dur_ns);
        start.doing = OSC_DOING_RECORDING;
        if (excess_ns[s] > 0)
            add_edges(arena, &all, start, run->dur_ns + (int64_t)excess_ns[s]);
    }
    for (size_t i = 0; i < trace->activities.len; i++) {
        const osc_activity *activity = &trace->activities.at[i];
        add_edges(
            arena, &all,
            (edge){.clock = activity->capture, .ts_ns = activity->ts_ns, .doing = activity->doing},
            activity->dur_ns);
    }
    return all;
}

static bool comes_first(const void *context, uint32_t a, uint32_t b)
{
    const edge *x = (const edge *)context + a, *y = (const edge *)context + b;
    return x->clock != y->clock ? x->clock < y->clock : x->ts_ns < y->ts_ns;
}

typedef struct {
    int64_t open[OSC_DOINGS];
    double
        pending_ns[OSC_DOINGS]; /* since the latest edge of a run; it counts if another follows */
    double each_run_ns;         /* the time of a run that had been in flight all along */
    bool has_begun;
} sweep;

static void pass_time(sweep *s, double ns, osc_application *out)
{
    osc_doing doing = OSC_DOING_RUN;
    while (doing < OSC_DOING_OUTSIDE && s->open[doing] <= 0)
        doing++;
    s->pending_ns[doing] += ns;
    if (doing == OSC_DOING_RUN)
        s->each_run_ns += ns / (double)s->open[doing];
    if (s->open[OSC_DOING_RUN] > 1)
        out->overlap_ns += ns;
}

static void divide_time(osc_arena *arena, const osc_timeline *t, osc_application *out)
{
    edges all = list_edges(arena, t);
    osc_ids order = {0};
    for (uint32_t i = 0; i < all.len; i++)
        OSC_PUSH(arena, order, i);
    osc_sort_ids(arena, &order, comes_first, all.at);
    sweep s = {0};
    for (size_t i = 0; all.at && i < order.len; i++) {
        const edge *e = &all.at[order.at[i]], *last = i ? &all.at[order.at[i - 1]] : NULL;
        if (last && last->clock == e->clock)
            pass_time(&s, (double)(e->ts_ns - last->ts_ns), out);
        else
            s = (sweep){0};
        s.open[e->doing] += e->step;
        if (e->doing == OSC_DOING_RUN)
            out->models[e->label].time_ns -= e->step * s.each_run_ns;
        else if (e->doing != OSC_DOING_UNPROFILED || t->is_range)
            continue;
        for (osc_doing doing = 0; doing < OSC_DOINGS; doing++) {
            out->doing_ns[doing] += s.has_begun ? s.pending_ns[doing] : 0;
            s.pending_ns[doing] = 0;
        }
        s.has_begun = true;
    }
}

static void describe_models(osc_arena *arena, const osc_timeline *t, osc_model_time *models)
{
    const osc_trace *trace = t->trace;
    for (size_t s = 0; s < trace->sessions.len; s++) {
        const osc_session *session = &trace->sessions.at[s];
        if (session->label == OSC_NONE)
            continue;
        osc_model_time *model = &models[session->label];
        const char *path = session->part.model;
        bool agrees = !model->sessions++ || (path && model->path && osc_same(path, model->path));
        model->path = agrees ? path : NULL;
        if (isnan(model->unprofiled_ns))
            model->unprofiled_ns = session->part.unprofiled_ns;
    }
    osc_ints *times = OSC_NEW(arena, osc_ints, trace->labels.keys.len);
    for (size_t r = 0; times && r < t->runs.len; r++) {
        const osc_run *run = &t->runs.at[r];
        if (!is_covered(t, run))
            continue;
        uint32_t label = osc_trace_subject(trace, run->event)->label;
        models[label].runs++;
        models[label].sum_ns += (double)run->dur_ns;
        models[label].warmup_ns += run->warmup ? (double)run->dur_ns : 0;
        if (run->selected)
            OSC_PUSH(arena, times[label], run->dur_ns);
    }
    for (size_t label = 0; times && label < trace->labels.keys.len; label++)
        models[label].median_ns = osc_median(times[label].at, times[label].len);
}

static bool takes_longer(const void *context, uint32_t a, uint32_t b)
{
    const osc_model_time *models = context;
    return models[a].time_ns > models[b].time_ns;
}

osc_application osc_find_application(osc_arena *arena, const osc_timeline *t)
{
    size_t labels = t->trace->labels.keys.len;
    osc_application found = {.models = labels ? OSC_NEW(arena, osc_model_time, labels) : NULL};
    if (!found.models)
        return found;
    for (uint32_t label = 0; label < labels; label++)
        found.models[label] = (osc_model_time){.label = label, .unprofiled_ns = NAN};
    osc_arena scratch = {0};
    describe_models(&scratch, t, found.models);
    divide_time(&scratch, t, &found);
    osc_arena_finish(&scratch, arena);
    for (uint32_t label = 0; label < labels; label++)
        if (found.models[label].runs)
            OSC_PUSH(arena, found.ranked, label);
    osc_sort_ids(arena, &found.ranked, takes_longer, found.models);
    return found;
}
