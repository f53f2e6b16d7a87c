/* Time by operator, module, provider and node. */
#include "report/views/views.h"

#include "base/provider.h"
#include "base/units.h"
#include "diagnose/groups.h"
#include "os/path.h"

enum { SCREEN_PHASES = 3, SCREEN_MODELS = 3, DATA_PHASES = 16 };

typedef struct {
    osc_by by;
    osc_group_by data_groups, screen_groups;
    const char *key, *columns, *heading;
} breakdown;

typedef struct {
    const osc_view *view;
    const breakdown *kind;
    osc_groups groups;
    const osc_cost *costs;
    osc_tally *phase_tallies; /* of the ranked phases, if there are several */
    size_t phase_count;
} sheet;

static bool group(sheet *s, osc_group_by by)
{
    const osc_view *view = s->view;
    return osc_group_places(view->scratch, view->timeline, &view->facts->join, by, &s->groups) &&
           (s->costs = osc_group_costs(view->scratch, view->timeline, &s->groups, view->tally));
}

static void add_identity(const sheet *s, osc_table *table, uint32_t id)
{
    const osc_timeline *t = s->view->timeline;
    uint32_t place = s->groups.examples.at[id], parent = t->places.at[place].parent;
    OSC_CELLS(table, osc_text(s->groups.labels.at[id]));
    if (s->kind->by != OSC_BY_NODE)
        return;
    const osc_join *join = &s->view->facts->join;
    osc_texts sources = {0};
    for (size_t i = 0; i < join->links[place].sources.len; i++)
        OSC_PUSH(s->view->scratch, sources,
                 osc_node_label(s->view->scratch, join->source,
                                &join->source->nodes.at[join->links[place].sources.at[i]]));
    OSC_CELLS(table, osc_text_or_unknown(osc_place_op(t, place)),
              osc_text_or_unknown(osc_place_provider(t, place)),
              osc_text(parent == OSC_NONE ? NULL : osc_place_name(t, parent)),
              join->source ? osc_list(&sources) : osc_blank());
}

static void add_data(const sheet *s)
{
    const osc_view *view = s->view;
    const osc_tally *tally = view->tally;
    osc_table *table = osc_report_data(
        view->report, s->kind->key,
        osc_arena_printf(
            view->scratch,
            "%s,calls,self_us,share,device_us,estimated_run_us,estimated_share," OSC_WORK_COLUMNS
            "%s%s",
            s->kind->columns, s->kind->by == OSC_BY_NODE ? ",session" : "",
            tally->total.cycles > 0 ? ",cycles" : ""),
        osc_screen_in_csv(view->screen, s->kind->by) &&
            !(s->kind->by == OSC_BY_OP && osc_view_has_only_programs(view)) &&
            (view->screen->by || !osc_same(view->report->command, "generate")));
    osc_ids order = osc_rank_costs(view->scratch, &s->groups.labels, s->costs, false, false);
    for (size_t i = 0; i < order.len; i++) {
        const osc_cost *cost = &s->costs[order.at[i]];
        double estimate_ns = tally->corrected ? cost->estimate_ns : NAN;
        add_identity(s, table, order.at[i]);
        OSC_CELLS(table, osc_count(cost->calls), osc_time(cost->self_ns),
                  osc_share(cost->self_ns / osc_tally_whole_ns(tally)),
                  osc_time(tally->total.device_ns > 0 ? cost->device_ns : NAN),
                  osc_time(estimate_ns / (double)tally->runs),
                  osc_share(estimate_ns / tally->total.estimate_ns));
        osc_cell work[OSC_WORK_CELLS];
        osc_view_work_cells(view, cost, work);
        osc_table_add(table, work, OSC_WORK_CELLS);
        if (s->kind->by == OSC_BY_NODE)
            OSC_CELLS(table, osc_text(osc_place_label(view->timeline,
                                                      s->groups.examples.at[order.at[i]])));
        if (tally->total.cycles > 0)
            OSC_CELLS(table, osc_count(cost->cycles));
    }
}

static void add_phase_data(const sheet *s)
{
    const osc_view *view = s->view;
    const osc_timeline *t = view->timeline;
    bool of_ops = s->kind->by == OSC_BY_OP;
    osc_table *table = osc_report_data(
        view->report, of_ops ? "phase_ops" : "phase_modules",
        osc_arena_printf(view->scratch, "phase,%s,calls,self_us,share,estimated_run_us",
                         s->kind->columns),
        false);
    for (size_t p = 0; p < s->phase_count; p++) {
        const osc_tally *tally = &s->phase_tallies[p];
        const osc_cost *costs = osc_group_costs(view->scratch, t, &s->groups, tally);
        if (!costs)
            return;
        osc_ids order = osc_rank_costs(view->scratch, &s->groups.labels, costs, false, false);
        for (size_t i = 0; i < order.len; i++) {
            const osc_cost *cost = &costs[order.at[i]];
            OSC_CELLS(table, osc_text(t->phases.at[t->ranked_phases.at[p]].name),
                      osc_text(s->groups.labels.at[order.at[i]]), osc_count(cost->calls),
                      osc_time(cost->self_ns), osc_share(cost->self_ns / osc_tally_whole_ns(tally)),
                      osc_time(tally->corrected ? cost->estimate_ns / (double)tally->runs : NAN));
        }
    }
}

/* One row of the screen: a group, all the groups that did not fit, or the time outside them. */
typedef struct {
    osc_cost cost;
    double phase_ns[SCREEN_PHASES];
    bool outside;
} row;

static size_t phase_columns(const sheet *s)
{
    bool has_too_many = osc_view_has_several_models(s->view) ||
                        osc_timeline_is_scattered(s->view->timeline, OSC_NONE);
    return has_too_many ? 0 : OSC_MIN(s->phase_count, SCREEN_PHASES);
}

static bool has_only_launches(const osc_view *view)
{
    bool any = false;
    for (size_t i = 0; i < view->facts->scopes.len; i++)
        any |= view->facts->scopes.at[i].steps.only_launches;
    return any && !(view->tally->total.device_ns > 0);
}

static osc_table *start_screen(const sheet *s)
{
    const osc_view *view = s->view;
    const osc_timeline *t = view->timeline;
    bool on_device = view->tally->total.device_ns > 0;
    bool is_of_host = on_device || has_only_launches(view);
    const char *per = osc_view_runs_averaged(view) > 1 ? "/run" : "";
    osc_table *table = osc_report_screen(
        view->report, view->phase
                          ? osc_arena_printf(view->scratch, "%s: %s", view->phase, s->kind->heading)
                          : s->kind->heading);
    osc_table_column(table, osc_arena_printf(view->scratch, "Calls%s", per));
    bool has_cycles = view->tally->total.cycles > 0;
    if (has_cycles)
        osc_table_column(table, osc_arena_printf(view->scratch, "Cycles%s", per));
    osc_table_column(table, osc_arena_printf(view->scratch, "%s%s",
                                             view->tally->corrected || has_cycles ? "Estimated"
                                             : is_of_host                         ? "Host"
                                             : s->phase_count                     ? "Total"
                                                                                  : "Time",
                                             per));
    osc_table_column(table, "Share");
    if (view->tally->corrected)
        osc_table_column(table, "Profiled");
    if (on_device) {
        osc_table_column(table, osc_arena_printf(view->scratch, "Device%s", per));
        osc_table_column(table, "Share");
    }
    for (size_t p = 0; p < phase_columns(s); p++)
        osc_table_column(
            table, osc_path_join(view->scratch, t->phases.at[t->ranked_phases.at[p]].name, "run"));
    return table;
}

static void add_row(const sheet *s, osc_table *table, const row *r)
{
    const osc_tally *tally = s->view->tally;
    double runs = osc_view_runs_averaged(s->view);
    OSC_CELLS(table, r->outside ? osc_blank() : osc_count(r->cost.calls / runs));
    if (tally->total.cycles > 0)
        OSC_CELLS(table, r->outside ? osc_blank() : osc_count(round(r->cost.cycles / runs)));
    if (tally->corrected && r->outside)
        OSC_CELLS(table, osc_blank(), osc_blank());
    else if (tally->corrected)
        OSC_CELLS(table, osc_time(r->cost.estimate_ns / runs),
                  osc_share(r->cost.estimate_ns / tally->total.estimate_ns));
    OSC_CELLS(table, osc_time(r->cost.self_ns / runs));
    if (!tally->corrected)
        OSC_CELLS(table, osc_share(r->cost.self_ns / osc_tally_whole_ns(tally)));
    if (r->cost.device_ns > 0)
        OSC_CELLS(table, osc_time(r->cost.device_ns / runs),
                  osc_share(r->cost.device_ns / tally->total.device_ns));
    else if (tally->total.device_ns > 0)
        OSC_CELLS(table, osc_blank(), osc_blank());
    for (size_t p = 0; p < phase_columns(s); p++)
        OSC_CELLS(table, osc_time(r->phase_ns[p] / (double)s->phase_tallies[p].runs));
}

static void add_label(const sheet *s, osc_table *table, const char *label, uint32_t id)
{
    const osc_view *view = s->view;
    if (id != OSC_NONE && s->kind->by == OSC_BY_PROVIDER)
        label = osc_provider_label(view->scratch, label);
    uint32_t place = id == OSC_NONE ? OSC_NONE : s->groups.examples.at[id];
    if (s->kind->by == OSC_BY_NODE && place != OSC_NONE &&
        view->timeline->trace->labels.keys.len > 1 && osc_place_label(view->timeline, place))
        label = osc_arena_printf(view->scratch, "%s: %s", osc_place_label(view->timeline, place),
                                 label);
    OSC_CELLS(table, osc_text(label));
    if (s->kind->by != OSC_BY_NODE)
        return;
    OSC_CELLS(table, place == OSC_NONE ? osc_blank()
                     : osc_is_partition(view->timeline, place)
                         ? osc_text("partition")
                         : osc_text_or_unknown(osc_place_op(view->timeline, place)));
}

static void add_screen(const sheet *s, size_t most_rows)
{
    const osc_view *view = s->view;
    const osc_tally *tally = view->tally;
    const osc_cost *phase_costs[SCREEN_PHASES];
    size_t phases = phase_columns(s);
    row outside = {.cost.self_ns = tally->outside_ns, .outside = true}, sum = {0};
    outside.cost.device_ns = tally->total.device_ns;
    for (size_t p = 0; p < phases; p++) {
        phase_costs[p] =
            osc_group_costs(view->scratch, view->timeline, &s->groups, &s->phase_tallies[p]);
        outside.phase_ns[p] = s->phase_tallies[p].outside_ns;
    }
    osc_ids order =
        osc_rank_costs(view->scratch, &s->groups.labels, s->costs, true, tally->corrected);
    if (view->scratch->failed || !order.len)
        return;
    osc_table *table = start_screen(s);
    for (size_t i = 0; i < order.len; i++) {
        uint32_t id = order.at[i];
        osc_cost_add(&sum.cost, &s->costs[id]);
        outside.cost.device_ns -= s->costs[id].device_ns;
        for (size_t p = 0; p < phases; p++)
            sum.phase_ns[p] += phase_costs[p][id].self_ns;
        if (i >= most_rows && i + 1 < order.len)
            continue;
        if (i <= most_rows)
            add_label(s, table, s->groups.labels.at[id], id);
        else
            add_label(s, table,
                      osc_arena_printf(view->scratch, "(%s more)",
                                       osc_show_count((double)(order.len - most_rows)).text),
                      OSC_NONE);
        add_row(s, table, &sum);
        sum = (row){0};
    }
    if (tally->runs &&
        (view->screen->by || (s->kind->by == OSC_BY_OP && !osc_view_generates(view)))) {
        add_label(s, table, "(outside any node)", OSC_NONE);
        add_row(s, table, &outside);
    }
}

static size_t groups_with_calls(const sheet *s)
{
    size_t groups = 0;
    for (size_t i = 0; i < s->groups.labels.len; i++)
        groups += s->costs[i].calls > 0;
    return groups;
}

static bool modules_tell(const sheet *s)
{
    for (size_t i = 0; i < s->groups.labels.len; i++)
        if (osc_same(s->groups.labels.at[i], OSC_NO_MODULE) &&
            s->costs[i].estimate_ns > s->view->tally->total.estimate_ns / 2)
            return false;
    return groups_with_calls(s) > 1;
}

/* The default screen has only the tables that say something. */
static size_t usual_rows(const sheet *s)
{
    bool crowded = s->view->tally->total.device_ns > 0;
    size_t callouts = s->view->report->callouts.len;
    switch (s->kind->by) {
    case OSC_BY_OP:
        return crowded || callouts ? 5 : 7;
    case OSC_BY_MODULE:
        return !crowded && callouts < 2 && modules_tell(s) ? 4 : 0;
    case OSC_BY_PROVIDER:
        return groups_with_calls(s) > 1 && !(crowded && callouts) ? 3 : 0;
    default:
        return 0;
    }
}

/* A generation's phases each have a table: by role if its nodes have modules, else by operator. */
static void add_phase_screens(const sheet *s, bool *has_roles)
{
    enum { PHASE_ROWS = 4 };
    const osc_facts *facts = s->view->facts;
    for (size_t i = facts->scopes.len; i-- > 0;) {
        osc_view view = *s->view;
        view.tally = &facts->scopes.at[i].steps.tally;
        view.phase = facts->scopes.at[i].steps.phase;
        sheet own = {.view = &view,
                     .kind = s->kind,
                     .groups = s->groups,
                     .costs = osc_group_costs(view.scratch, view.timeline, &s->groups, view.tally)};
        if (!own.costs)
            return;
        if (s->kind->by == OSC_BY_MODULE)
            *has_roles = modules_tell(&own);
        bool usual = s->kind->by == (*has_roles ? OSC_BY_MODULE : OSC_BY_OP);
        size_t rows = osc_screen_rows(view.screen, s->kind->by, usual ? PHASE_ROWS : 0);
        if (rows)
            add_screen(&own, rows);
    }
}

/* The operators of different models are not added up: each of the busiest has a table. */
static void add_model_screens(const sheet *s)
{
    enum { MODEL_ROWS = 3 };
    const osc_ids *models = &s->view->facts->application.ranked;
    size_t rows =
        osc_screen_rows(s->view->screen, s->kind->by, s->kind->by == OSC_BY_OP ? MODEL_ROWS : 0);
    size_t most = s->view->screen->by ? OSC_MOST_JUDGED_MODELS : SCREEN_MODELS;
    for (size_t i = 0; rows && i < OSC_MIN(models->len, most); i++) {
        osc_view view = *s->view;
        osc_tally tally;
        if (!osc_tally_runs(view.scratch, view.timeline, OSC_OF_MODEL(models->at[i]), &tally))
            return;
        view.tally = &tally;
        view.phase = osc_trace_label(view.timeline->trace, models->at[i]);
        sheet own = {.view = &view,
                     .kind = s->kind,
                     .groups = s->groups,
                     .costs = osc_group_costs(view.scratch, view.timeline, &s->groups, &tally)};
        if (own.costs && tally.runs)
            add_screen(&own, rows);
    }
}

void osc_view_breakdowns(const osc_view *view)
{
    static const breakdown kinds[] = {
        {OSC_BY_OP, OSC_GROUP_OP, OSC_GROUP_OP_KIND, "ops", "op", "Operator"},
        {OSC_BY_MODULE, OSC_GROUP_MODULE, OSC_GROUP_MODULE, "modules", "module", "Module"},
        {OSC_BY_PROVIDER, OSC_GROUP_PROVIDER, OSC_GROUP_PROVIDER, "providers", "provider",
         "Provider"},
        {OSC_BY_NODE, OSC_GROUP_NODE, OSC_GROUP_NODE, "nodes", "name,op,provider,parent,sources",
         "Node,Operator"},
    };
    const osc_ids *phases = &view->timeline->ranked_phases;
    osc_tally tallies[DATA_PHASES];
    sheet s = {.view = view, .phase_tallies = tallies};
    bool generates = osc_view_generates(view), has_roles = false;
    s.phase_count = phases->len > 1 || generates ? OSC_MIN(phases->len, DATA_PHASES) : 0;
    for (size_t p = 0; p < s.phase_count; p++) {
        if (generates && p < view->facts->scopes.len)
            tallies[p] = view->facts->scopes.at[p].steps.tally;
        else if (!osc_tally_runs(view->scratch, view->timeline, OSC_OF_PHASE(phases->at[p]),
                                 &tallies[p]))
            return;
    }
    for (size_t k = 0; k < OSC_COUNT_OF(kinds); k++) {
        /* For a generation, whether the modules tell decides whether the operators are shown. */
        s.kind = &kinds[generates && k < 2 ? 1 - k : k];
        if (!group(&s, s.kind->data_groups))
            return;
        add_data(&s);
        if (s.kind->by & (OSC_BY_OP | OSC_BY_MODULE))
            add_phase_data(&s);
        if (s.kind->screen_groups != s.kind->data_groups && !group(&s, s.kind->screen_groups))
            return;
        size_t rows = osc_screen_rows(view->screen, s.kind->by, usual_rows(&s));
        if (generates)
            add_phase_screens(&s, &has_roles);
        else if (osc_view_has_several_models(view) && s.kind->by & (OSC_BY_OP | OSC_BY_MODULE))
            add_model_screens(&s);
        else if (rows)
            add_screen(&s, rows);
    }
}

const char *osc_view_largest_op(const osc_view *view)
{
    sheet s = {.view = view};
    const osc_cost *total = &view->tally->total;
    if (has_only_launches(view) || !group(&s, OSC_GROUP_OP_KIND))
        return "";
    bool on_device = total->device_ns > 0, corrected = view->tally->corrected;
    const char *largest = NULL;
    double most = 0;
    for (size_t i = 0; i < s.groups.labels.len; i++) {
        double share = on_device   ? s.costs[i].device_ns / total->device_ns
                       : corrected ? s.costs[i].estimate_ns / total->estimate_ns
                                   : s.costs[i].self_ns / osc_tally_whole_ns(view->tally);
        largest = share > most ? s.groups.labels.at[i] : largest;
        most = fmax(most, share);
    }
    if (!largest)
        return "";
    return osc_arena_printf(view->scratch, "; %s takes %s%.0f%%%s", largest,
                            corrected ? "about " : "", most * 100,
                            on_device ? " of the device's time" : "");
}
