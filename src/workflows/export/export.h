/* Writes a trace's events for another tool. */
#ifndef OSC_WORKFLOWS_EXPORT_EXPORT_H
#define OSC_WORKFLOWS_EXPORT_EXPORT_H

#include "experiment/analysis.h"

typedef struct {
    osc_texts paths;
    osc_selection selection;
    const char *form;        /* such as "perfetto"; NULL to go by the output's extension */
    const char *output_path; /* NULL for stdout */
} osc_export_request;

typedef struct {
    const char *form, *output_path;
    size_t events;
    bool only_steady;      /* warm-up, and events in no run, may have been left out */
    osc_analysis analysis; /* its trace and timeline */
} osc_export_result;

/* The result borrows from the request and the workspace, and must not be moved.
 * Close it whether or not this succeeds. */
osc_status osc_export_traces(osc_workspace *workspace, const osc_export_request *request,
                             osc_export_result *result, osc_error *err);
void osc_export_result_close(osc_export_result *result);

#endif
