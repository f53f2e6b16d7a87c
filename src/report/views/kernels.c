/* Device time by kernel. */
#include "report/views/views.h"

#include "diagnose/groups.h"

/* A C++ kernel's name without its result type and arguments, which fill a screen by themselves. */
static const char *short_name(osc_arena *arena, const char *name)
{
    name += osc_starts(name, "void ") ? 5 : 0;
    const char *end = name + strlen(name);
    int depth = 0;
    for (const char *at = end; osc_ends(name, ")") && at-- > name;)
        if ((depth += (*at == ')') - (*at == '(')) == 0)
            return at > name ? osc_str_copy(arena, osc_str_span(name, at)) : name;
    return name;
}

void osc_view_kernels(const osc_view *view)
{
    const osc_trace *trace = view->timeline->trace;
    const osc_tally *tally = view->tally;
    osc_table *data =
        osc_report_data(view->report, "kernels", "kernel,calls,device_us,share",
                        osc_screen_in_csv(view->screen, OSC_BY_KERNEL) && !trace->program_uses.len);
    osc_intern ids = {.arena = view->scratch};
    osc_texts names = {0};
    OSC_ARRAY(osc_cost) costs = {0};
    for (size_t s = 0; s < trace->subjects.len; s++) {
        if (!(tally->kernels[s].calls > 0))
            continue;
        const char *name = osc_trace_text(trace, trace->subjects.at[s].name);
        uint32_t id = osc_intern_add(&ids, osc_str_of(name));
        if (id == names.len && OSC_PUSH(view->scratch, costs, (osc_cost){0}))
            OSC_PUSH(view->scratch, names, name);
        if (id >= names.len)
            return;
        osc_cost_add(&costs.at[id], &tally->kernels[s]);
    }

    size_t rows = osc_screen_rows(view->screen, OSC_BY_KERNEL, osc_view_generates(view) ? 0 : 3);
    double runs = osc_view_runs_averaged(view);
    if (!names.len) {
        if (view->screen->by & OSC_BY_KERNEL && !trace->program_uses.len)
            osc_report_note(view->report, "The selected runs have no device events.");
        return;
    }
    osc_table *screen =
        rows ? osc_report_screen(view->report, runs > 1 ? "Device kernel,Calls/run,Time/run,Share"
                                                        : "Device kernel,Calls,Time,Share")
             : NULL;
    osc_ids order = osc_rank_costs(view->scratch, &names, costs.at, true, false);
    osc_cost rest = {0};
    for (size_t i = 0; i < order.len; i++) {
        const osc_cost *cost = &costs.at[order.at[i]];
        osc_cell figures[] = {osc_count(cost->calls), osc_time(cost->device_ns),
                              osc_share(cost->device_ns / tally->total.device_ns)};
        OSC_CELLS(data, osc_text(names.at[order.at[i]]), figures[0], figures[1], figures[2]);
        if (i < rows)
            OSC_CELLS(screen, osc_text(short_name(view->scratch, names.at[order.at[i]])),
                      osc_count(cost->calls / runs), osc_time(cost->device_ns / runs), figures[2]);
        else
            osc_cost_add(&rest, cost);
    }
    if (order.len > rows)
        OSC_CELLS(screen, osc_text(osc_arena_printf(view->scratch, "(%zu more)", order.len - rows)),
                  osc_count(rest.calls / runs), osc_time(rest.device_ns / runs),
                  osc_share(rest.device_ns / tally->total.device_ns));
}
