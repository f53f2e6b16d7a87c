/* Measures a model, and finds where its time goes. */
#ifndef OSC_WORKFLOWS_PROFILE_PROFILE_H
#define OSC_WORKFLOWS_PROFILE_PROFILE_H

#include "experiment/inspect.h"
#include "experiment/workload.h"

typedef struct {
    osc_run_request run;
    osc_selection selection; /* the profiled runs that count */
    const char *save_trace;  /* where to keep the profile, or NULL */
} osc_profile_request;

typedef struct {
    const char *model_path;
    osc_used_runtime runtime;
    osc_input_plan inputs;
    osc_workload workload;
    osc_latency latency; /* with the profiler off */
    osc_footprint footprint;
    osc_device_memory device_memory;
    osc_live live;
    osc_analysis analysis; /* of the profiled pass */
    osc_texts notes;
} osc_profile_result;

/* The result borrows from the request and the workspace, and must not be moved.
 * Close it whether or not this succeeds. */
osc_status osc_profile(osc_workspace *workspace, const osc_profile_request *request,
                       osc_profile_result *result, osc_error *err);
void osc_profile_result_close(osc_profile_result *result);

#endif
