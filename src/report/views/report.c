/* The report of `report`, which `record` and the C API show too. */
#include "report/views/commands.h"

#include "base/units.h"

osc_status osc_screen_check_for_trace(const osc_screen *screen, osc_error *err)
{
    if (screen->by == OSC_BY_INPUT)
        return OSC_FAIL(err, OSC_USAGE, "--by input: a trace does not hold its inputs");
    return OSC_OK;
}

osc_status osc_view_report(osc_report *report, const osc_screen *screen, osc_report_result *result,
                           osc_error *err)
{
    osc_analysis *analysis = &result->analysis;
    if (result->model_match == OSC_MODEL_NOT_READ)
        osc_report_note(report, "%s is in ONNX Runtime's own format, whose graph is not read.",
                        result->model);
    if (result->model_match == OSC_MODEL_DIFFERS)
        osc_report_note(
            report,
            "Only %zu of the trace's %s were found in %s; is it the model that was profiled?",
            analysis->facts.join.matched,
            osc_show_many(analysis->facts.join.candidates, "node").text, result->model);
    /* Kernels are all that a trace of Nsight Systems has to show. */
    osc_screen shown = *screen;
    if (!shown.by && osc_trace_is_of_nsight(analysis->trace))
        shown.by = OSC_BY_KERNEL;
    osc_view view = osc_view_of_analysis(analysis, &shown, report);
    osc_view_trace_latency(&view);
    return osc_view_analysis(analysis, &view, err);
}
