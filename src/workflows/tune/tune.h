/* Finds the way to run a model that best serves a goal on this machine. */
#ifndef OSC_WORKFLOWS_TUNE_TUNE_H
#define OSC_WORKFLOWS_TUNE_TUNE_H

#include "experiment/candidate.h"
#include "experiment/quality/quality.h"
#include "workflows/optimize/optimize.h"

/* What the answer may not exceed. A zero is no limit. */
typedef struct {
    int64_t p95_ns, peak_bytes;
} osc_tune_limits;

typedef struct {
    osc_run_request run; /* its settings are the starting point */
    osc_generation_request generation;
    osc_goal goal;
    osc_tune_limits limits;
    osc_quality_limits quality; /* within which a setting may change the outputs */
    double margin;              /* the fraction within which a difference does not matter */
    const char *save_model;     /* where a model for the load or the memory goes; optional */
    osc_texts skip;             /* the rewrites that such a model may not have */
} osc_tune_request;

typedef enum {
    OSC_TUNE_FASTER,        /* or smaller, if that is the goal */
    OSC_TUNE_WITHIN_LIMITS, /* unlike the starting point, though it is no faster */
    OSC_TUNE_UNMET,         /* nothing is within the limits, and the nearest is chosen */
    OSC_TUNE_UNCHANGED,     /* nothing beats the starting point */
    OSC_TUNE_TOO_BUSY,      /* other processes may have hidden a gain */
    OSC_TUNE_TOO_NOISY,
    OSC_TUNE_BEST_FAILED, /* in a later race than the one that it won */
} osc_tune_outcome;

typedef enum {
    OSC_BATCH_FIXED,       /* by the model */
    OSC_BATCH_GIVEN,       /* by the user */
    OSC_BATCH_MIXES_ITEMS, /* an item's outputs depend on the others, so it is held */
    OSC_BATCH_UNCHECKED,   /* it is searched, though that could not be told */
    OSC_BATCH_INDEPENDENT,
} osc_batch_finding;

/* One candidate, as a screening race left it. */
typedef struct {
    osc_variant variant;
    const char *against; /* the label of that race's baseline */
    osc_outputs_verdict outputs;
    bool meets_quality; /* so that it counts, though its outputs differ */
    bool is_within_limits;
    bool is_too_slow; /* its runs are, for what it gains in load or memory */
} osc_tune_trial;

/* What may gain more on a device, but takes another command. */
typedef struct {
    bool fp16_model, tf32, tensorrt, tensorrt_fp16, engine_cache;
} osc_untried;

typedef struct {
    osc_tune_outcome outcome;
    osc_goal goal;
    osc_tune_limits limits;
    bool started_from_defaults;
    const osc_model_folder *folder; /* of the chosen language model; otherwise NULL */
    const osc_candidate *start;
    const osc_candidate *chosen; /* a better candidate, or else the starting point */
    osc_texts settings;          /* that it has beyond the starting point's, as KEY=VALUE */
    OSC_ARRAY(osc_tune_trial) trials;
    size_t skipped;             /* candidates for which there was no time */
    osc_comparison comparison;  /* the last race */
    const osc_quality *quality; /* of the chosen one, if that had to be measured; or NULL */
    osc_untried untried;
    const char *usual_limit; /* on quality, for those of them that change the results */

    /* For throughput. */
    const char *batch_name; /* what --dim calls it, or NULL */
    osc_batch_finding batch;

    /* For the load and the memory: the other ways to store the model. NULL if none was tried. */
    osc_optimize_result *storage;
    bool is_storage_withdrawn; /* its files go on closing, since a candidate has them mapped */
    const char *model_path;    /* that was written, or NULL */

    osc_texts notes;
    osc_candidates candidates; /* which own the comparison's rows */
} osc_tune_result;

/* The result borrows from the request and the workspace, and must not be moved.
 * Close it whether or not this succeeds. */
osc_status osc_tune(osc_workspace *workspace, const osc_tune_request *request,
                    osc_tune_result *result, osc_error *err);
void osc_tune_result_close(osc_tune_result *result);

#endif
