/* Finds the session options that are fastest on this machine. */
#ifndef OSC_WORKFLOWS_TUNE_TUNE_H
#define OSC_WORKFLOWS_TUNE_TUNE_H

#include "experiment/candidate.h"

typedef struct {
    osc_run_request run; /* its settings are the starting point */
    osc_generation_request generation;
    osc_goal goal;
    double margin; /* the fraction within which a difference does not matter */
} osc_tune_request;

typedef enum {
    OSC_TUNE_FASTER,
    OSC_TUNE_UNCHANGED, /* nothing beats the starting point */
    OSC_TUNE_TOO_BUSY,  /* other processes may have hidden a gain */
    OSC_TUNE_TOO_NOISY,
} osc_tune_outcome;

/* One setting, screened against the best that was known at the time. */
typedef struct {
    const char *setting, *against;
    osc_interval ratio;
    osc_outputs_verdict outputs;
    const char *failure; /* or NULL */
} osc_tune_trial;

typedef struct {
    osc_tune_outcome outcome;
    osc_goal goal;
    int64_t concurrency;
    bool started_from_defaults;
    const osc_model_folder *folder; /* of a language model; otherwise NULL */
    osc_texts settings;          /* that make the gain, as KEY=VALUE; empty unless it is faster */
    const osc_candidate *chosen; /* the faster candidate, or else the starting point */
    OSC_ARRAY(osc_tune_trial) trials;
    size_t skipped;            /* settings for which there was no time */
    osc_comparison comparison; /* the last race */
    osc_texts notes;
    osc_candidates candidates; /* which own the comparison's rows */
} osc_tune_result;

/* The result borrows from the request and the workspace, and must not be moved.
 * Close it whether or not this succeeds. */
osc_status osc_tune(osc_workspace *workspace, const osc_tune_request *request,
                    osc_tune_result *result, osc_error *err);
void osc_tune_result_close(osc_tune_result *result);

#endif
