/* The report of `export`: what was written, and what was left out. */
#include "report/views/commands.h"

#include "base/units.h"

void osc_view_export(osc_report *report, const osc_export_result *result)
{
    const osc_timeline *t = result->analysis.timeline;
    osc_report_headline(report, "%s: %s of %s, as %s",
                        result->output_path ? result->output_path : "stdout",
                        osc_show_many(result->events, "event").text,
                        osc_show_many(t->selected_runs, "run").text, result->form);
    osc_table *record = osc_report_record(report, "export");
    osc_record_add(record, "path", osc_text(result->output_path));
    osc_record_add(record, "to", osc_text(result->form));
    osc_record_add(record, "events", osc_count(result->events));
    osc_record_add(record, "runs", osc_count(t->runs.len));
    osc_record_add(record, "selected_runs", osc_count(t->selected_runs));
    osc_record_add(record, "complete", osc_flag(osc_trace_is_complete(t->trace)));
    if (record)
        record->in_csv = true;
    osc_report_notes(report, &t->trace->notes);
    if (result->only_steady && t->selected_runs < t->runs.len)
        osc_report_note(report, "Left out %s of warm-up; --select all keeps everything.",
                        osc_show_many(t->runs.len - t->selected_runs, "run").text);
    else if (result->only_steady && !t->strays.selected && t->strays.count)
        osc_report_note(report, "Left out %s in no run; --select all keeps everything.",
                        osc_show_many(t->strays.count, "event").text);
}
