/* Diagnoses profiles and logs that already exist. */
#ifndef OSC_WORKFLOWS_REPORT_REPORT_H
#define OSC_WORKFLOWS_REPORT_REPORT_H

#include "experiment/analysis.h"

typedef struct {
    osc_texts paths;
    osc_trace *trace;  /* what has been read already, or NULL; it must outlive the result */
    const char *model; /* that was profiled, or NULL */
    osc_selection selection;
} osc_report_request;

typedef enum {
    OSC_MODEL_NOT_GIVEN,
    OSC_MODEL_MATCHES,
    OSC_MODEL_NOT_READ, /* it is in ORT's own format */
    OSC_MODEL_DIFFERS,  /* it lacks most of the trace's nodes */
} osc_model_match;

typedef struct {
    osc_analysis analysis;
    bool borrows_trace;
    const char *model;
    osc_model_match model_match;
} osc_report_result;

/* The result borrows from the request and the workspace, and must not be moved.
 * Close it whether or not this succeeds. */
osc_status osc_report_traces(osc_workspace *workspace, const osc_report_request *request,
                             osc_report_result *result, osc_error *err);
void osc_report_result_close(osc_report_result *result);

#endif
