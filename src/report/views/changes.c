/* The operators, nodes and device kernels in which the variants of a comparison differ. */
#include "report/views/comparison.h"

/* "MatMul", or "MatMul to MatMulNBits" where the baseline did the work with other operators. */
static const char *name_of_op(osc_arena *arena, const osc_change *change)
{
    enum { MOST_NAMED = 2 };
    const osc_texts *ops = &change->before_ops;
    if (!ops->len || (ops->len == 1 && osc_same(ops->at[0], change->op)))
        return change->name;
    for (size_t i = 0; osc_mentions(change->op, "Attention") && i < ops->len; i++)
        if (osc_same(ops->at[i], "Softmax"))
            return osc_arena_printf(arena, "spelled-out attention to %s", change->name);
    osc_buf text = {.arena = arena};
    for (size_t i = 0; i < OSC_MIN(ops->len, MOST_NAMED + 1); i++)
        osc_buf_join(&text, " + ", i < MOST_NAMED ? ops->at[i] : "...");
    osc_buf_printf(&text, " to %s", change->name);
    return osc_buf_string(&text);
}

/* Only a clear difference is broken down on the default screen: that of any other is noise. */
static void add_change_screen(osc_report *report, const osc_comparison_row *row,
                              const osc_change_list *list, size_t rows, const char *heading,
                              osc_by by)
{
    osc_arena *arena = &report->arena;
    bool of_nodes = by == OSC_BY_NODE;
    osc_table *table = osc_report_screen(report, heading);
    osc_table_column(table, row->changes.only_launches ? "Host: baseline" : "Baseline");
    osc_table_column(table, row->variant.label);
    osc_table_column(table,
                     row->phase ? osc_arena_printf(arena, "Change/%s run", row->phase) : "Change");
    if (of_nodes)
        osc_table_column(table, "What changed");
    for (size_t i = 0; list->at && i < OSC_MIN(rows, list->len); i++) {
        const osc_change *change = &list->at[i];
        OSC_CELLS(table, osc_text(by == OSC_BY_OP ? name_of_op(arena, change) : change->name),
                  osc_time(change->before_ns), osc_time(change->after_ns),
                  osc_time(osc_change_ns(change)));
        if (of_nodes)
            OSC_CELLS(table,
                      osc_text(change->kind != OSC_CHANGE_GRAPH
                                   ? osc_change_kind_name(change->kind)
                                   : osc_arena_printf(arena, "%s to %s",
                                                      change->before ? change->before : "nothing",
                                                      change->after ? change->after : "nothing")));
    }
}

void osc_view_changes(osc_report *report, const osc_screen *screen, const osc_comparison *c)
{
    static const struct {
        osc_by by;
        const char *key, *columns, *heading;
        size_t usual;
    } kinds[] = {{OSC_BY_OP, "changes", "op", "Operator", 5},
                 {OSC_BY_NODE, "node_changes", "name,op,changed,before,after", "Node", 3},
                 {OSC_BY_KERNEL, "kernel_changes", "kernel", "Device kernel", 5}};
    enum { MOST_ON_SCREEN = 3 };
    for (size_t k = 0; k < OSC_COUNT_OF(kinds); k++) {
        osc_table *data = osc_report_data(
            report, kinds[k].key,
            osc_arena_printf(
                &report->arena,
                "variant,%s,delta_us,baseline_us,variant_us,baseline_calls,variant_calls,phase%s",
                kinds[k].columns, kinds[k].by == OSC_BY_OP ? ",baseline_ops" : ""),
            screen->by & kinds[k].by);
        for (size_t v = 1, shown = 0; v < c->rows.len; v++) {
            const osc_comparison_row *row = c->rows.at[v];
            const osc_change_list *list = (const osc_change_list *[]){
                &row->changes.ops, &row->changes.nodes, &row->changes.kernels}[k];
            bool of_nodes = kinds[k].by == OSC_BY_NODE;
            for (const osc_change *at = list->at; at && at < list->at + list->len; at++) {
                OSC_CELLS(data, osc_text(row->variant.label), osc_text(at->name));
                if (of_nodes)
                    OSC_CELLS(data, osc_text(at->op), osc_text(osc_change_kind_name(at->kind)),
                              osc_text(at->before), osc_text(at->after));
                OSC_CELLS(data, osc_time(osc_change_ns(at)), osc_time(at->before_ns),
                          osc_time(at->after_ns), osc_number(at->before_calls),
                          osc_number(at->after_calls), osc_text(row->phase));
                if (kinds[k].by == OSC_BY_OP)
                    OSC_CELLS(data, osc_list(&at->before_ops));
            }
            bool usual = (osc_is_explained(c, row) || isnan(row->variant.results->ratio.low)) &&
                         !row->changes.only_launches && (!of_nodes || c->rows.len == 2) &&
                         shown++ < MOST_ON_SCREEN;
            size_t rows = osc_screen_rows(screen, kinds[k].by, usual ? kinds[k].usual : 0);
            if (rows && list->len)
                add_change_screen(report, row, list, rows, kinds[k].heading, kinds[k].by);
        }
    }
}
