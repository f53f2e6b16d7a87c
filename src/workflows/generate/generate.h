/* Measures the time to first token and the tokens a second, and diagnoses prefill and decode apart.
 */
#ifndef OSC_WORKFLOWS_GENERATE_GENERATE_H
#define OSC_WORKFLOWS_GENERATE_GENERATE_H

#include "experiment/generation.h"
#include "experiment/workload.h"

typedef struct {
    osc_run_request run; /* its model may also be a folder */
    osc_generation_request generation;
    const char *save_trace; /* where to keep the profile, or NULL */
} osc_generate_request;

typedef struct {
    osc_generation_state model; /* what kind it is, and the analysis of the last row's profile */
    double model_bytes;         /* with its external data; NaN if unknown */
    bool shares_cache;          /* past and present are one buffer */
    osc_used_runtime runtime;
    osc_generated_rows rows;
    osc_workload workload; /* of the last row, if its encoder takes audio */
    osc_live live;
} osc_generate_result;

/* The result borrows from the request and the workspace, and must not be moved.
 * Close it whether or not this succeeds. */
osc_status osc_generate(osc_workspace *workspace, const osc_generate_request *request,
                        osc_generate_result *result, osc_error *err);
void osc_generate_result_close(osc_generate_result *result);

#endif
