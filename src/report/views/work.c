/* FLOPs and bytes by operator, against this machine's limits if the model ran on it. */
#include "report/views/views.h"

#include "base/units.h"
#include "diagnose/groups.h"

void osc_view_work_cells(const osc_view *view, const osc_cost *cost, osc_cell cells[OSC_WORK_CELLS])
{
    const osc_facts *facts = view->facts;
    bool has_device = facts->scopes.at[0].steps.has_device;
    /* Host time says nothing of the rate of a node that only launches work. */
    double ns = cost->device_ns > 0 ? cost->device_ns : has_device ? NAN : cost->estimate_ns;
    cells[0] = osc_count(cost->flops);
    cells[1] = osc_bytes(cost->bytes);
    cells[2] = osc_number(cost->flops / ns);
    cells[3] = osc_number(cost->bytes / ns);
    cells[4] = osc_text(
        facts->live && !has_device ? osc_work_bound(cost, &facts->live->limits.all_threads) : NULL);
}

static void add_limits(const osc_view *view, bool on_screen)
{
    const osc_limits *limits = &view->facts->live->limits;
    osc_table *record = osc_report_record(view->report, "machine");
    osc_record_add(record, "threads", osc_count(limits->threads));
    osc_record_add(record, "gflop_s", osc_number(limits->all_threads.flops_per_ns));
    osc_record_add(record, "gb_s", osc_number(limits->all_threads.bytes_per_ns));
    osc_record_add(record, "core_gflop_s", osc_number(limits->one_core.flops_per_ns));
    osc_record_add(record, "core_gb_s", osc_number(limits->one_core.bytes_per_ns));
    if (on_screen)
        osc_report_line(view->report, "Limits",
                        "%s GFLOP/s in float32 and %s GB/s from memory, on %s; caches and integers "
                        "can beat them",
                        osc_show_number(limits->all_threads.flops_per_ns).text,
                        osc_show_number(limits->all_threads.bytes_per_ns).text,
                        osc_show_many((size_t)limits->threads, "thread").text);
}

/* Caches, integers and a shared machine's drift can beat the limit, which is then no yardstick. */
static const char *say_rate(const osc_view *view, const osc_cost *sum, const osc_rates *limit,
                            bool computes)
{
    const char *unit = computes ? "GFLOP/s" : "GB/s";
    double reached = (computes ? sum->flops : sum->bytes) / sum->estimate_ns;
    double possible = computes ? limit->flops_per_ns : limit->bytes_per_ns;
    if (reached > possible)
        return osc_arena_printf(view->scratch, ", at %s %s", osc_show_number(reached).text, unit);
    return osc_arena_printf(view->scratch, ", at %s of this machine's %s %s",
                            osc_show_number(reached).text, osc_show_number(possible).text, unit);
}

/* The verdict that holds for most of the time, where one does. */
static void add_line(const osc_view *view)
{
    static const char *const verdicts[] = {"compute", "memory", "overhead", "neither"};
    const osc_steps *steps = &view->facts->scopes.at[0].steps;
    const osc_rates *limit = &view->facts->live->limits.all_threads;
    osc_cost sums[OSC_COUNT_OF(verdicts)] = {{0}};
    size_t most = 0;
    OSC_EACH_STEP (steps, step) {
        const char *verdict = osc_work_bound(&step->cost, limit);
        for (size_t v = 0; verdict && v < OSC_COUNT_OF(verdicts); v++) {
            if (osc_same(verdict, verdicts[v]))
                osc_cost_add(&sums[v], &step->cost);
            most = sums[v].estimate_ns > sums[most].estimate_ns ? v : most;
        }
    }
    const osc_cost *sum = &sums[most];
    if (steps->has_device || !(sum->estimate_ns > steps->run_ns / 3))
        return;
    if (most == 3) {
        osc_report_line(view->report, "Bound",
                        "neither arithmetic nor memory explains %.0f%% of the run (--by work)",
                        100 * sum->estimate_ns / steps->run_ns);
        return;
    }
    osc_report_line(view->report, "Bound", "%s for %.0f%% of the run%s (--by work)", verdicts[most],
                    100 * sum->estimate_ns / steps->run_ns,
                    most == 2 ? "" : say_rate(view, sum, limit, most == 0));
}

void osc_view_work(const osc_view *view)
{
    const osc_facts *facts = view->facts;
    size_t rows = osc_screen_rows(view->screen, OSC_BY_WORK, 0);
    if (facts->live)
        add_limits(view, rows > 0);
    if (facts->live && !view->screen->by && !osc_view_generates(view))
        add_line(view);
    osc_groups groups;
    const osc_tally *tally = &facts->scopes.at[0].steps.tally;
    if (!rows ||
        !osc_group_places(view->scratch, view->timeline, &facts->join, OSC_GROUP_OP_KIND, &groups))
        return;
    const osc_cost *costs = osc_group_costs(view->scratch, view->timeline, &groups, tally);
    if (!costs)
        return;
    osc_ids order = osc_rank_costs(view->scratch, &groups.labels, costs, true, true);
    osc_table *screen = osc_report_screen(
        view->report, facts->live ? "Operator,MFLOP/run,Bytes/run,GFLOP/s,GB/s,Bound"
                                  : "Operator,MFLOP/run,Bytes/run,GFLOP/s,GB/s");
    double runs = (double)OSC_MAX(tally->runs, 1);
    for (size_t i = 0; i < OSC_MIN(order.len, rows); i++) {
        const osc_cost *cost = &costs[order.at[i]];
        osc_cell cells[OSC_WORK_CELLS];
        osc_view_work_cells(view, cost, cells);
        OSC_CELLS(screen, osc_text(groups.labels.at[order.at[i]]),
                  osc_number(cost->flops / runs / 1e6), osc_bytes(cost->bytes / runs));
        osc_table_add(screen, cells + 2, facts->live ? 3 : 2);
    }
}
