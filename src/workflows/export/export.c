/* The events are streamed, so the result only counts them. */
#include "workflows/export/export.h"

#include "io/packed.h"
#include "trace/export/export.h"

osc_status osc_export_traces(osc_workspace *workspace, const osc_export_request *request,
                             osc_export_result *result, osc_error *err)
{
    *result = (osc_export_result){.output_path = request->output_path,
                                  .only_steady = request->selection.kind == OSC_SELECT_STEADY};
    const osc_export_form *form = request->form ? osc_export_form_named(request->form)
                                  : request->output_path
                                      ? osc_export_form_of_path(request->output_path)
                                      : NULL;
    if (!form)
        return OSC_FAIL(err, OSC_USAGE, "export needs --to perfetto, speedscope, csv or jsonl");
    osc_analysis *analysis = &result->analysis;
    OSC_TRY(osc_analysis_read_all(analysis, workspace, &request->paths, err));
    OSC_TRY(osc_timeline_build(analysis->trace, &request->selection, &analysis->timeline, err));
    osc_writer writer;
    OSC_TRY(osc_packed_open(&writer, request->output_path, err));
    osc_export e = {.arena = &analysis->arena,
                    .timeline = analysis->timeline,
                    .writer = &writer,
                    .task = workspace->task};
    OSC_TRY(osc_writer_finish(&writer, osc_export_write(&e, form, err), err));
    result->form = form->name;
    result->events = e.events;
    return OSC_OK;
}

void osc_export_result_close(osc_export_result *result)
{
    osc_analysis_close(&result->analysis);
}
