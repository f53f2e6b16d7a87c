/* Reads the model and the traces, and diagnoses them together. */
#include "workflows/report/report.h"

static osc_model_match match_of(const osc_analysis *analysis)
{
    if (!analysis->source)
        return OSC_MODEL_NOT_READ;
    return analysis->facts.join.matched * 2 < analysis->facts.join.candidates ? OSC_MODEL_DIFFERS
                                                                              : OSC_MODEL_MATCHES;
}

osc_status osc_report_traces(osc_workspace *workspace, const osc_report_request *request,
                             osc_report_result *result, osc_error *err)
{
    *result = (osc_report_result){.analysis.trace = request->trace,
                                  .borrows_trace = request->trace != NULL,
                                  .model = request->model};
    osc_analysis *analysis = &result->analysis;
    if (request->model)
        OSC_TRY(osc_analysis_open_model(analysis, request->model, false, err));
    OSC_TRY(osc_analysis_read_all(analysis, workspace, &request->paths, err));
    OSC_TRY(osc_analysis_diagnose(analysis, &request->selection, NULL, err));
    result->model_match = request->model ? match_of(analysis) : OSC_MODEL_NOT_GIVEN;
    return OSC_OK;
}

void osc_report_result_close(osc_report_result *result)
{
    if (result->borrows_trace)
        result->analysis.trace = NULL;
    osc_analysis_close(&result->analysis);
}
