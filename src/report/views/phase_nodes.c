/* The nodes of one run of each phase, with their shapes and the findings that name them. */
#include "report/views/views.h"

#include "base/sort.h"

/* More would not fit on the page. */
enum { MOST_ROWS = 6000 };

typedef struct {
    const osc_scope *scope;
    const osc_step *step;
    double share; /* of a run; on a device, of the time there */
} phase_node;

static bool has_larger_share(const void *context, uint32_t a, uint32_t b)
{
    const phase_node *nodes = context;
    return nodes[a].share > nodes[b].share;
}

static osc_cell shapes_cell(osc_arena *arena, osc_shapes shapes)
{
    osc_buf text = {.arena = arena};
    for (uint32_t i = 0; i < shapes.len; i++)
        osc_buf_join(&text, ", ", osc_shape_text(arena, &shapes.at[i]));
    return osc_text(osc_buf_string(&text));
}

static bool is_about(const osc_view *view, const osc_finding *finding, const osc_scope *scope)
{
    const char *phase = scope->steps.phase;
    const char *model = osc_trace_label(view->timeline->trace, scope->label);
    return (!finding->phase || !phase || osc_same(finding->phase, phase)) &&
           (!finding->session || !model || osc_same(finding->session, model));
}

static void add_row(const osc_view *view, osc_table *table, const phase_node *node,
                    const osc_findings *findings, const osc_intern *named_nodes)
{
    osc_arena *arena = view->scratch;
    const osc_step *step = node->step;
    const osc_tally *tally = &node->scope->steps.tally;
    osc_ints naming = {0};
    for (size_t f = 0; f < findings->len; f++)
        if (is_about(view, &findings->at[f], node->scope) &&
            osc_intern_find(&named_nodes[f], osc_str_of(step->name)) != OSC_NONE)
            OSC_PUSH(arena, naming, (int64_t)f);
    OSC_CELLS(table, osc_text(osc_view_scope_name(view, node->scope)), osc_text(step->name),
              osc_time(tally->total.device_ns > 0 ? step->cost.device_ns : NAN),
              osc_time(osc_shown_host_ns(tally, &step->cost)), osc_share(node->share),
              osc_text(step->op), shapes_cell(arena, step->in), shapes_cell(arena, step->out),
              osc_count(step->cost.calls), osc_sizes(&naming));
}

static double share_of(const osc_tally *tally, const osc_step *step)
{
    double runs = (double)OSC_MAX(tally->runs, 1);
    if (tally->total.device_ns > 0)
        return step->cost.device_ns * runs / tally->total.device_ns;
    double whole_ns = tally->corrected ? tally->total.estimate_ns : osc_tally_whole_ns(tally);
    return whole_ns > 0 ? osc_shown_host_ns(tally, &step->cost) * runs / whole_ns : 0;
}

void osc_view_phase_nodes(const osc_view *view, const osc_findings *findings)
{
    osc_arena *arena = view->scratch;
    OSC_ARRAY(phase_node) nodes = {0};
    osc_ids order = {0};
    for (size_t i = 0; i < view->facts->scopes.len; i++) {
        const osc_scope *scope = &view->facts->scopes.at[i];
        OSC_EACH_STEP (&scope->steps, step) {
            double share = share_of(&scope->steps.tally, step);
            OSC_PUSH(arena, order, (uint32_t)nodes.len);
            OSC_PUSH(arena, nodes, (phase_node){.scope = scope, .step = step, .share = share});
        }
    }
    osc_intern *named_nodes = OSC_NEW(arena, osc_intern, findings->len);
    osc_table *table = osc_report_chart(
        view->report, "phase_nodes",
        "phase,node,device_us,host_us,share,op,input_shapes,output_shapes,calls,findings");
    if (arena->failed || !named_nodes || !nodes.at || !table)
        return;
    for (size_t f = 0; f < findings->len; f++) {
        named_nodes[f].arena = arena;
        for (size_t i = 0; i < findings->at[f].nodes.len; i++)
            osc_intern_add(&named_nodes[f], osc_str_of(findings->at[f].nodes.at[i]));
    }
    /* The phases take turns, so that a cut costs each of them only its smallest nodes. */
    osc_sort_ids(arena, &order, has_larger_share, nodes.at);
    for (size_t i = 0; i < OSC_MIN(order.len, MOST_ROWS); i++)
        add_row(view, table, &nodes.at[order.at[i]], findings, named_nodes);
    table->rows_left_out = order.len - OSC_MIN(order.len, MOST_ROWS);
}
