/* ortscope export: hands a trace's events to another tool. They are streamed, not put in the
 * report. */
#include "workflows/commands.h"

#include "base/units.h"
#include "io/packed.h"
#include "trace/export/export.h"

static void describe(osc_report *report, const osc_options *options, const osc_export *e,
                     const char *form)
{
    const osc_timeline *t = e->timeline;
    osc_report_headline(
        report, "%s: %s of %s, as %s", options->export_to ? options->export_to : "stdout",
        osc_show_many(e->events, "event").text, osc_show_many(t->selected_runs, "run").text, form);
    osc_table *record = osc_report_record(report, "export");
    osc_record_add(record, "path", osc_text(options->export_to));
    osc_record_add(record, "to", osc_text(form));
    osc_record_add(record, "events", osc_count(e->events));
    osc_record_add(record, "runs", osc_count(t->runs.len));
    osc_record_add(record, "selected_runs", osc_count(t->selected_runs));
    osc_record_add(record, "complete", osc_flag(osc_trace_is_complete(t->trace)));
    if (record)
        record->in_csv = true;
    osc_report_notes(report, &t->trace->notes);
    if (options->selection.kind == OSC_SELECT_STEADY && t->selected_runs < t->runs.len)
        osc_report_note(report, "Left out %s of warm-up; --select all keeps everything.",
                        osc_show_many(t->runs.len - t->selected_runs, "run").text);
    else if (options->selection.kind == OSC_SELECT_STEADY && !t->strays.selected && t->strays.count)
        osc_report_note(report, "Left out %s in no run; --select all keeps everything.",
                        osc_show_many(t->strays.count, "event").text);
    report->notes_only = !options->export_to;
}

static osc_status run(osc_analysis *analysis, const osc_options *options, osc_workspace *workspace,
                      osc_report *report, osc_error *err)
{
    const osc_export_form *form = options->form        ? osc_export_form_named(options->form)
                                  : options->export_to ? osc_export_form_of_path(options->export_to)
                                                       : NULL;
    if (!form)
        return OSC_FAIL(err, OSC_USAGE, "export needs --to perfetto, speedscope, csv or jsonl");
    for (size_t i = 0; i < options->operands.len; i++) {
        osc_task_progress(workspace->task, "reading %s", options->operands.at[i]);
        OSC_TRY(osc_analysis_read(analysis, workspace, options->operands.at[i], err));
    }
    OSC_TRY(osc_timeline_build(analysis->trace, &options->selection, &analysis->timeline, err));
    osc_writer writer;
    OSC_TRY(osc_packed_open(&writer, options->export_to, err));
    osc_export e = {&analysis->arena, analysis->timeline, &writer, workspace->task, .events = 0};
    OSC_TRY(osc_writer_finish(&writer, osc_export_write(&e, form, err), err));
    describe(report, options, &e, form->name);
    return OSC_OK;
}

osc_status osc_command_export(const osc_options *options, osc_workspace *workspace,
                              osc_report *report, osc_error *err)
{
    osc_analysis analysis = {0};
    osc_status status = run(&analysis, options, workspace, report, err);
    osc_analysis_close(&analysis);
    return status;
}
