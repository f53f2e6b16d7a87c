/* What ONNX Runtime did to the user's graph. */
#include "report/views/views.h"

#include "base/units.h"
#include "diagnose/groups.h"

/* Nodes that met the same fate. */
typedef struct {
    const char *action, *op, *from, *example;
} change;

typedef struct {
    osc_arena *arena;
    osc_intern keys;
    OSC_ARRAY(change) changes;
    OSC_ARRAY(osc_cost) costs; /* `calls` counts nodes */
    osc_texts labels;
} measurement;

static void enter(measurement *l, change entry, double ns)
{
    const char *key = osc_arena_printf(l->arena, "%s %s %s", entry.action, entry.op, entry.from);
    uint32_t id = osc_intern_add(&l->keys, osc_str_of(key));
    if (id == l->labels.len && OSC_PUSH(l->arena, l->changes, entry) &&
        OSC_PUSH(l->arena, l->costs, (osc_cost){0}))
        OSC_PUSH(l->arena, l->labels, key);
    if (id < l->labels.len)
        osc_cost_add(&l->costs.at[id], &(osc_cost){.calls = 1, .self_ns = ns});
}

static const char *source_ops(osc_arena *arena, const osc_join *join, const osc_link *link)
{
    enum { MOST_OPS = 12 };
    osc_buf text = {.arena = arena};
    for (size_t i = 0; i < OSC_MIN(link->sources.len, MOST_OPS + 1); i++)
        osc_buf_join(&text, " ",
                     i < MOST_OPS ? join->source->nodes.at[link->sources.at[i]].op : "...");
    return osc_buf_string(&text);
}

static void fill(const osc_view *view, measurement *l)
{
    const osc_facts *facts = view->facts;
    const osc_join *join = &facts->join;
    for (uint32_t p = 0; p < view->timeline->places.len; p++) {
        const osc_link *link = &join->links[p];
        const osc_cost *cost = &view->tally->places[p];
        if (link->origin == OSC_ORIGIN_FUSED || link->origin == OSC_ORIGIN_INSERTED)
            enter(l,
                  (change){link->origin == OSC_ORIGIN_INSERTED ? "inserted"
                           : link->sources.len > 1             ? "fused"
                                                               : "replaced",
                           osc_place_op(view->timeline, p), source_ops(l->arena, join, link),
                           osc_place_name(view->timeline, p)},
                  view->tally->corrected ? cost->estimate_ns : cost->self_ns);
    }
    const osc_attention_blocks *blocks = &facts->scopes.at[0].attention;
    for (size_t i = 0; i < blocks->len; i++) {
        const osc_attention_block *b = &blocks->at[i];
        if (b->scores)
            enter(l,
                  (change){"left unfused", "attention", "MatMul Softmax MatMul", b->anchor->name},
                  (b->scores->ns + b->anchor->ns + b->mixing->ns) * (double)view->tally->runs);
    }
    /* Without the optimized graph, a node that is not found may still be part of a fused one. */
    for (size_t i = 0; join->source && join->optimized && i < join->removed.len; i++) {
        const osc_node *node = &join->source->nodes.at[join->removed.at[i]];
        enter(l, (change){"removed", node->op, "", node->name}, 0);
    }
}

/* The counts lead from the source's nodes to those that ran. */
static void add_line(const osc_view *view)
{
    enum { FUSED, REPLACED, REMOVED, INSERTED, UNMATCHED, FATES };
    const osc_join *join = &view->facts->join;
    size_t nodes[FATES] = {[REMOVED] = join->removed.len}, fusions = 0;
    for (uint32_t p = 0; p < view->timeline->places.len; p++) {
        const osc_link *link = &join->links[p];
        if (!link->sources.len) {
            nodes[link->origin == OSC_ORIGIN_INSERTED ? INSERTED : UNMATCHED]++;
        } else if (link->sources.len > 1) {
            nodes[FUSED] += link->sources.len;
            fusions++;
        } else {
            nodes[REPLACED] += link->origin == OSC_ORIGIN_FUSED;
        }
    }
    const char *fates[] = {
        osc_arena_printf(view->scratch, "fused into %s", osc_show_count((double)fusions).text),
        "replaced", join->optimized ? "removed" : "removed or fused", "inserted",
        "more of unknown origin"};
    osc_buf line = {.arena = view->scratch};
    for (size_t f = 0; f < FATES; f++)
        if (nodes[f])
            osc_buf_printf(&line, "%s%s %s", line.len ? ", " : ": ",
                           osc_show_count((double)nodes[f]).text, fates[f]);
    if (line.len && join->source_nodes && !view->screen->by && !osc_view_generates(view))
        osc_report_line(view->report, "Graph", "%s ran as %s%s (--by graph)",
                        osc_show_many(join->source_nodes, "node").text,
                        osc_show_count((double)view->timeline->places.len).text,
                        osc_buf_string(&line));
}

void osc_view_graph(const osc_view *view)
{
    const osc_join *join = &view->facts->join;
    osc_table *data = osc_report_data(view->report, "graph", "action,op,from,nodes,run_us,example",
                                      osc_screen_in_csv(view->screen, OSC_BY_GRAPH));
    size_t rows = osc_screen_rows(view->screen, OSC_BY_GRAPH, 0);
    osc_table *screen =
        rows ? osc_report_screen(view->report, "ONNX Runtime,Operator,From,Nodes,Time/run") : NULL;
    if (rows && !join->source)
        osc_report_note(view->report, "What was fused from what needs the model: pass --model.");
    measurement l = {.arena = view->scratch, .keys.arena = view->scratch};
    fill(view, &l);
    osc_ids order = osc_rank_costs(view->scratch, &l.labels, l.costs.at, false, false);
    for (size_t i = 0; i < OSC_MIN(order.len, l.changes.len); i++) {
        const change *entry = &l.changes.at[order.at[i]];
        const osc_cost *cost = &l.costs.at[order.at[i]];
        osc_cell cells[] = {osc_text(entry->action),
                            osc_text(entry->op),
                            osc_text(entry->from),
                            osc_count(cost->calls),
                            osc_time(cost->self_ns / (double)OSC_MAX(view->tally->runs, 1)),
                            osc_text(entry->example)};
        osc_table_add(data, cells, OSC_COUNT_OF(cells));
        osc_table_add(i < rows ? screen : NULL, cells, OSC_COUNT_OF(cells) - 1);
    }
    if (join->source)
        add_line(view);
}
