/* The report of `record`: that of its trace, and what the program did. */
#include "report/views/commands.h"

#include "base/units.h"

osc_status osc_view_record(osc_report *report, const osc_screen *screen, osc_record_result *result,
                           osc_error *err)
{
    const osc_recorded *got = &result->program;
    OSC_TRY(osc_view_report(report, screen, &result->captured, err));
    if (!got->admitted)
        osc_report_headline(report, "%s: no run was captured", osc_basename(result->command.at[0]));
    osc_table *record = osc_report_record(report, "record");
    osc_record_add(record, "command", osc_list(&result->command));
    osc_record_add(record, "exit_status", osc_count(got->exit_status));
    osc_record_add(record, "wall_us", osc_time(got->wall_ns));
    osc_record_add(record, "runs", osc_count(got->runs));
    osc_record_add(record, "window_runs", osc_count(got->admitted));
    osc_record_add(record, "sessions", osc_count(got->sessions));
    if (got->admitted)
        osc_report_line(report, "Program", "%s in %s; exit status %d",
                        osc_show_many(got->runs, "run").text,
                        osc_show_time((double)got->wall_ns).text, got->exit_status);
    return OSC_OK;
}
