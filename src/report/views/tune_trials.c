/* Each goal's table shows what that goal is about, beside the time of a run. */
#include "report/views/tune_trials.h"

#include "base/sort.h"
#include "base/units.h"
#include "report/views/comparison.h"
#include "report/views/device_memory.h"

enum { MOST_ROWS = 16 };

/* What has not been raced has zeros. */
static double measured(const osc_variant *variant, double value)
{
    return value > 0 && !variant->failure ? value : NAN;
}

static void add_data(osc_report *report, const osc_tune_result *result)
{
    osc_table *data = osc_report_data(
        report, "trials",
        "setting,against,ratio,ratio_low,ratio_high,outputs_match,error,goal_ratio,p95_us,load_us,"
        "peak_memory_bytes,within_limits,items_per_s,batch,processes,callers,"
        "threads," OSC_DEVICE_COLUMNS,
        false);
    for (size_t i = 0; i < result->trials.len; i++) {
        const osc_tune_trial *trial = &result->trials.at[i];
        const osc_variant *v = &trial->variant;
        osc_interval ratio = v->results[OSC_WHOLE].ratio;
        OSC_CELLS(data, osc_text(v->label), osc_text(trial->against), osc_number(ratio.value),
                  osc_number(ratio.low), osc_number(ratio.high),
                  trial->outputs == OSC_NOT_COMPARED
                      ? osc_blank()
                      : osc_flag(trial->outputs == OSC_OUTPUTS_MATCH),
                  osc_text(v->failure),
                  osc_number(measured(v, osc_variant_cost(v, result->goal).ratio.value)),
                  osc_time(measured(v, v->costs.p95_ns)),
                  osc_time(measured(v, v->costs.load_ns.value.value)),
                  osc_bytes(measured(v, v->costs.peak_bytes.value.value)),
                  osc_flag(trial->is_within_limits));
        if (result->goal == OSC_GOAL_THROUGHPUT)
            OSC_CELLS(data, osc_number(measured(v, v->costs.items_per_s)),
                      osc_number(v->serving.items), osc_count(v->serving.processes),
                      osc_count(v->serving.callers),
                      osc_count(v->setup.threads ? (double)v->setup.threads : NAN));
        else
            OSC_CELLS(data, osc_blank(), osc_blank(), osc_blank(), osc_blank(), osc_blank());
        osc_add_device_cells(data, &v->costs.device_memory);
    }
}

static bool has_run_out_of_memory(const char *failure)
{
    return strstr(failure, "out of memory") || strstr(failure, "bad_alloc") ||
           strstr(failure, "memory ran out") || strstr(failure, "Failed to allocate");
}

static bool changes_outputs(const osc_tune_trial *trial)
{
    return trial->outputs == OSC_OUTPUTS_DIFFER && !trial->meets_quality;
}

/* Why it is out, or NULL. */
static const char *obstacle_of(const osc_tune_trial *trial)
{
    if (trial->variant.failure)
        return has_run_out_of_memory(trial->variant.failure) ? "out of memory" : "failed";
    return changes_outputs(trial)     ? "changes the outputs"
           : !trial->is_within_limits ? "over the limit"
           : trial->is_too_slow       ? "slows the runs"
                                      : NULL;
}

static osc_cell obstacle_cell(const osc_tune_trial *trial)
{
    return obstacle_of(trial) ? osc_text(obstacle_of(trial)) : osc_blank();
}

static bool has_figures(const osc_tune_trial *trial)
{
    return !trial->variant.failure && !changes_outputs(trial);
}

/* The device's memory comes after a table's own columns. */
static bool add_device_column(osc_report *report, osc_table *screen, const osc_tune_result *result)
{
    return osc_add_device_column(report, screen, &result->start->row.variant.costs.device_memory);
}

static void add_device_cell(osc_table *screen, const osc_tune_trial *trial)
{
    double bytes = osc_shown_device_bytes(&trial->variant.costs.device_memory);
    OSC_CELLS(screen, has_figures(trial) ? osc_bytes(bytes) : osc_blank());
}

static void add_latency_screen(osc_report *report, const osc_tune_result *result)
{
    osc_table *screen = osc_report_screen(report, "Tried,Against,Time ratio while screening");
    bool on_device = add_device_column(report, screen, result);
    for (size_t i = 0; i < result->trials.len; i++) {
        const osc_tune_trial *trial = &result->trials.at[i];
        const char *obstacle = obstacle_of(trial);
        OSC_CELLS(screen, osc_text(trial->variant.label), osc_text(trial->against),
                  osc_text(obstacle
                               ? obstacle
                               : osc_screened_ratio_text(&report->arena,
                                                         trial->variant.results[OSC_WHOLE].ratio)));
        if (on_device)
            add_device_cell(screen, trial);
    }
}

static void add_cost_screen(osc_report *report, const osc_tune_result *result)
{
    bool is_load = result->goal == OSC_GOAL_LOAD;
    osc_table *screen =
        osc_report_screen(report, is_load ? "Tried,First answer,Ratio,Run time ratio,Note"
                                          : "Tried,Peak memory,Ratio,Run time ratio,Note");
    bool on_device = add_device_column(report, screen, result);
    for (size_t i = 0; i < result->trials.len; i++) {
        const osc_tune_trial *trial = &result->trials.at[i];
        osc_compared cost = osc_variant_cost(&trial->variant, result->goal);
        OSC_CELLS(screen, osc_text(trial->variant.label));
        if (has_figures(trial))
            OSC_CELLS(screen, is_load ? osc_time(cost.value.value) : osc_bytes(cost.value.value),
                      osc_number(cost.ratio.value),
                      osc_number(trial->variant.results[OSC_WHOLE].ratio.value));
        else
            OSC_CELLS(screen, osc_blank(), osc_blank(), osc_blank());
        OSC_CELLS(screen, obstacle_cell(trial));
        if (on_device)
            add_device_cell(screen, trial);
    }
}

/* Rows without figures come first, so that they are never cut. */
static bool is_listed_before(const void *context, uint32_t a, uint32_t b)
{
    const osc_tune_trial *trials = context;
    if (!has_figures(&trials[a]) || !has_figures(&trials[b]))
        return !has_figures(&trials[a]) && has_figures(&trials[b]);
    return trials[a].variant.costs.item_ns.ratio.value <
           trials[b].variant.costs.item_ns.ratio.value;
}

static void add_serving_row(osc_table *screen, const osc_tune_trial *trial)
{
    const osc_variant *v = &trial->variant;
    OSC_CELLS(screen, osc_text(v->label));
    if (has_figures(trial))
        OSC_CELLS(screen, osc_number(v->costs.items_per_s),
                  osc_number(1 / v->costs.item_ns.ratio.value), osc_time(v->costs.p95_ns),
                  osc_bytes(v->costs.peak_bytes.value.value));
    else
        OSC_CELLS(screen, osc_blank(), osc_blank(), osc_blank(), osc_blank());
    OSC_CELLS(screen, obstacle_cell(trial));
}

static void add_serving_screen(osc_report *report, const osc_tune_result *result)
{
    const osc_tune_trial *trials = result->trials.at;
    osc_ids order = {0};
    for (uint32_t i = 0; i < result->trials.len; i++)
        if (!strchr(trials[i].variant.label, '='))
            OSC_PUSH(&report->arena, order, i);
    osc_sort_ids(&report->arena, &order, is_listed_before, trials);
    osc_table *screen = osc_report_screen(report, "Tried,Items/s,Speed-up,p95,Memory,Note");
    bool on_device = add_device_column(report, screen, result);
    size_t shown = 0;
    for (int with_figures = 1; with_figures >= 0; with_figures--) {
        for (size_t i = 0; i < order.len; i++) {
            const osc_tune_trial *trial = &trials[order.at[i]];
            if (has_figures(trial) != with_figures || (with_figures && shown >= MOST_ROWS))
                continue;
            add_serving_row(screen, trial);
            if (on_device)
                add_device_cell(screen, trial);
            shown++;
        }
    }
    if (shown < result->trials.len)
        osc_report_line(
            report, "Tried",
            "%zu more than the table shows, such as session options; --format json lists all",
            result->trials.len - shown);
}

static void add_failures(osc_report *report, const osc_tune_result *result)
{
    size_t count = 0;
    const osc_variant *first = NULL;
    for (size_t i = 0; i < result->trials.len; i++)
        if (result->trials.at[i].variant.failure && !count++)
            first = &result->trials.at[i].variant;
    if (first)
        osc_report_note(report, "%s failed, and the search went on. For %s: %s",
                        osc_show_many(count, "candidate").text, first->label,
                        osc_one_line(&report->arena, first->failure));
}

void osc_view_tune_trials(osc_report *report, const osc_tune_result *result)
{
    add_data(report, result);
    if (result->goal == OSC_GOAL_THROUGHPUT)
        add_serving_screen(report, result);
    else if (osc_goal_is_a_cost(result->goal))
        add_cost_screen(report, result);
    else
        add_latency_screen(report, result);
    add_failures(report, result);
}
