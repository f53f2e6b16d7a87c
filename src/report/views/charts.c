/* The data of the charts that no table holds, cut to what can be drawn. */
#include "report/views/views.h"

#include "base/sort.h"
#include "diagnose/groups.h"

enum { MOST_EVENTS = 6000, NAME_BYTES = 72 };

const char *osc_view_scope_name(const osc_view *view, const osc_scope *scope)
{
    const char *phase = scope->steps.phase;
    const char *model = osc_trace_label(view->timeline->trace, scope->label);
    if (!model || !osc_view_has_several_models(view) || (phase && osc_starts(phase, model)))
        return phase;
    return phase ? osc_arena_printf(view->scratch, "%s %s", model, phase) : model;
}

static void add_work(const osc_view *view, const osc_scope *scope, osc_table *table)
{
    const osc_steps *steps = &scope->steps;
    const char *phase = osc_view_scope_name(view, scope);
    osc_arena *arena = view->scratch;
    osc_intern keys = {.arena = arena};
    typedef struct {
        const char *module, *op;
        osc_cost cost;
    } share;
    OSC_ARRAY(share) shares = {0};
    OSC_EACH_STEP (steps, step) {
        const osc_join *join = &view->facts->join;
        const osc_node *source = osc_join_primary(join, step->place);
        share own = {osc_module_of(arena, source ? source->name : step->name),
                     osc_is_partition(view->timeline, step->place) ? "partition" : step->op,
                     step->cost};
        uint32_t id =
            osc_intern_add(&keys, osc_str_of(osc_arena_printf(arena, "%s/%s", own.module, own.op)));
        if (id == shares.len)
            OSC_PUSH(arena, shares, own);
        else if (id < shares.len)
            osc_cost_add(&shares.at[id].cost, &own.cost);
    }
    for (const share *s = shares.at; s && s < shares.at + shares.len; s++)
        OSC_CELLS(table, osc_text(phase), osc_text(s->module), osc_text(s->op),
                  osc_time(osc_shown_host_ns(&steps->tally, &s->cost)), osc_time(s->cost.device_ns),
                  osc_count(steps->has_device ? NAN : s->cost.flops), osc_bytes(s->cost.bytes));
    /* With this row, the chart's shares are those of the tables. */
    const osc_tally *tally = &steps->tally;
    double runs = (double)OSC_MAX(tally->runs, 1), device_ns = tally->total.device_ns;
    for (size_t p = 0; p < view->timeline->places.len; p++)
        device_ns -= tally->places[p].device_ns;
    if (shares.len && (device_ns > 0 || !tally->corrected))
        OSC_CELLS(table, osc_text(phase), osc_text(""), osc_blank(),
                  osc_time(tally->corrected ? 0 : tally->outside_ns / runs),
                  osc_time(device_ns / runs), osc_blank(), osc_blank());
}

static bool is_longer(const void *context, uint32_t a, uint32_t b)
{
    const osc_event *events = context;
    return events[a].dur_ns > events[b].dur_ns;
}

static const char *lane_name(const osc_view *view, osc_intern lanes[2], uint32_t event,
                             bool on_device)
{
    uint32_t lane =
        osc_intern_add(&lanes[on_device], OSC_KEY(view->timeline->trace->events.at[event].lane));
    return !lane ? (on_device ? "Device" : "Host")
                 : osc_arena_printf(view->scratch, "%s %u",
                                    on_device ? "Device stream" : "Host thread", lane + 1);
}

/* Cuts the middle out, since both ends of a name tell it from its neighbours. */
static const char *shortened(osc_arena *arena, const char *name)
{
    size_t len = strlen(name), head = NAME_BYTES / 2;
    if (len <= NAME_BYTES + 3)
        return name;
    const char *tail = name + len - NAME_BYTES / 2;
    while (head && (name[head] & 0xc0) == 0x80)
        head--;
    while ((*tail & 0xc0) == 0x80)
        tail++;
    return osc_arena_printf(arena, "%.*s...%s", (int)head, name, tail);
}

static void add_timeline(const osc_view *view, const osc_scope *scope, osc_table *table)
{
    const osc_timeline *t = view->timeline;
    const osc_event *events = t->trace->events.at;
    const osc_run *run = scope->steps.run;
    const char *phase = osc_view_scope_name(view, scope);
    if (run == &t->strays)
        return;
    size_t room = MOST_EVENTS / view->facts->scopes.len;
    osc_ids longest = {0};
    for (uint32_t i = 0; run->count > room && i < run->count; i++)
        OSC_PUSH(view->scratch, longest, t->order.at[run->first + i]);
    osc_sort_ids(view->scratch, &longest, is_longer, events);
    int64_t least_ns = longest.len > room ? events[longest.at[room]].dur_ns : -1;
    size_t room_for_ties = 0;
    while (least_ns >= 0 && room_for_ties < room &&
           events[longest.at[room - room_for_ties - 1]].dur_ns == least_ns)
        room_for_ties++;
    osc_intern lanes[2] = {{.arena = view->scratch}, {.arena = view->scratch}};
    /* Some releases give the device's events a clock of their own. */
    int64_t origin_ns = events[run->event].ts_ns, device_origin_ns = INT64_MAX;
    for (osc_walk walk = osc_walk_devices(t, run); walk.at < walk.end; walk.at++)
        device_origin_ns = OSC_MIN(device_origin_ns, events[*walk.at].ts_ns);
    if (device_origin_ns >= origin_ns && device_origin_ns <= osc_event_end_ns(&events[run->event]))
        device_origin_ns = origin_ns;
    for (uint32_t i = 0; i < run->count; i++) {
        uint32_t event = t->order.at[run->first + i], place = t->calls[event].place, depth = 0;
        bool on_device = i >= run->node_count;
        bool is_tie = events[event].dur_ns == least_ns;
        if (events[event].dur_ns < least_ns || (is_tie && !room_for_ties))
            continue;
        room_for_ties -= is_tie;
        for (uint32_t p = on_device ? OSC_NONE : t->places.at[place].parent; p != OSC_NONE;
             p = t->places.at[p].parent)
            depth++;
        const char *name = osc_trace_text(t->trace, osc_trace_subject(t->trace, event)->name);
        const char *lane = lane_name(view, lanes, event, on_device);
        if (on_device && device_origin_ns != origin_ns)
            lane = osc_arena_printf(view->scratch, "%s, from its first event", lane);
        OSC_CELLS(table, osc_text(phase), osc_text(lane), osc_text(shortened(view->scratch, name)),
                  osc_text(place == OSC_NONE            ? ""
                           : osc_is_partition(t, place) ? "partition"
                                                        : osc_place_op(t, place)),
                  osc_time(events[event].ts_ns - (on_device ? device_origin_ns : origin_ns)),
                  osc_time(events[event].dur_ns), osc_count(depth));
    }
}

static void add_runs(const osc_view *view)
{
    const osc_timeline *t = view->timeline;
    const osc_live *live = view->facts->live;
    osc_table *table = osc_report_chart(view->report, "run_chart", "run,us,warmup,phase");
    for (size_t i = 0; live && !live->generates && i < live->latency->drawn.len; i++) {
        osc_timed_run run = live->latency->drawn.at[i];
        OSC_CELLS(table, osc_count(run.number), osc_time(run.ns),
                  osc_flag(run.number <= live->latency->warmup_runs), osc_text(""));
    }
    /* Each model's runs are thinned by themselves, or of two that take turns one would be lost. */
    size_t labels = t->trace->labels.keys.len;
    struct thinning {
        size_t seen, next;
    } *models = OSC_NEW(view->scratch, struct thinning, labels + 1);
    for (size_t r = 0; !live && models && r < t->runs.len; r++) {
        const osc_run *run = osc_run_in_order(t, r);
        struct thinning *own =
            &models[OSC_MIN(osc_trace_subject(t->trace, run->event)->label, labels)];
        if (own->seen++ < own->next)
            continue;
        own->next = osc_next_drawn(own->next, t->runs.len);
        const char *kind = osc_view_has_several_models(view) ? osc_run_label(t, run) : NULL;
        OSC_CELLS(table, osc_count(run->number), osc_time(run->dur_ns), osc_flag(run->warmup),
                  osc_text(kind ? kind : t->phases.at[run->phase].name));
    }
}

void osc_view_charts(const osc_view *view)
{
    osc_table *phases = osc_report_chart(view->report, "phase_chart",
                                         "phase,runs,cold,estimated,events,only_launches");
    osc_table *work =
        osc_report_chart(view->report, "work_chart", "phase,module,op,us,device_us,flops,bytes");
    osc_table *timeline =
        osc_report_chart(view->report, "timeline_chart", "phase,lane,name,op,start_us,us,depth");
    for (size_t i = 0; i < view->facts->scopes.len; i++) {
        const osc_scope *scope = &view->facts->scopes.at[i];
        const osc_steps *steps = &scope->steps;
        OSC_CELLS(phases, osc_text(osc_view_scope_name(view, scope)), osc_count(steps->tally.runs),
                  osc_flag(steps->cold && steps->tally.runs), osc_flag(steps->tally.corrected),
                  osc_count(steps->run->count), osc_flag(steps->only_launches));
        add_work(view, scope, work);
        add_timeline(view, scope, timeline);
    }
    add_runs(view);
}
