/* Profiles a window of an unmodified program's runs. */
#ifndef OSC_WORKFLOWS_RECORD_RECORD_H
#define OSC_WORKFLOWS_RECORD_RECORD_H

#include "capture/supervisor/supervisor.h"
#include "workflows/record/saved_requests.h"
#include "workflows/report/report.h"

/* The window is given in at most one way: as runs, as times, or by a signal. */
typedef struct {
    osc_texts command;    /* the program and its arguments */
    osc_selection window; /* of runs; `first` is 0 if there is none */
    int64_t after_ns, for_ns;
    int window_signal;         /* that opens and closes the window, or 0 */
    const char *save_trace;    /* where to keep the profile, or NULL */
    const char *save_requests; /* a folder for the inputs of the runs, or NULL */
    int64_t save_limit_mb;     /* for all of those; 0 for the usual one */
    const char *model;         /* that the program runs, or NULL */
    osc_selection selection;   /* the captured runs that count */
} osc_record_request;

typedef struct {
    osc_texts command;
    osc_recorded program; /* what it did, and how it ended */
    osc_report_result captured;
    int64_t save_limit_bytes; /* 0 if no requests were to be saved */
    osc_saved_requests_list saved;
} osc_record_result;

/* The result borrows from the request and the workspace, and must not be moved.
 * Close it whether or not this succeeds. */
osc_status osc_record(osc_workspace *workspace, const osc_record_request *request,
                      osc_record_result *result, osc_error *err);
void osc_record_result_close(osc_record_result *result);

#endif
