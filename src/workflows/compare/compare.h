/* Races models and settings, and compares traces and saved reports with them. */
#ifndef OSC_WORKFLOWS_COMPARE_COMPARE_H
#define OSC_WORKFLOWS_COMPARE_COMPARE_H

#include "experiment/candidate.h"
#include "experiment/quality/quality.h"

typedef struct {
    osc_texts paths;     /* models, traces and saved reports; the first is the baseline */
    osc_run_request run; /* for each model */
    osc_texts vary;      /* each is KEY=a,b: a setting and its values */
    bool generates;      /* time generations, even if nothing else calls for that */
    osc_generation_request generation;
    const char *traced_model; /* from which the traces were made, or NULL */
    osc_selection selection;  /* the runs of a trace that count */
    double margin;            /* the fraction within which a difference does not matter */
    double fail_above; /* the slowdown that fails the gate, as a fraction; negative for no gate */
    bool fails_undecided;       /* a variant that may be on either side of that fails too */
    osc_quality_limits quality; /* a variant that misses one fails the gate too */
} osc_compare_request;

typedef struct {
    const char *label;
    osc_quality quality;
    const char *miss; /* as `osc_quality_miss` gives it */
} osc_variant_quality;

typedef OSC_ARRAY(osc_variant_quality) osc_variant_qualities;

typedef enum { OSC_NO_GATE, OSC_GATE_PASSED, OSC_GATE_UNDECIDED, OSC_GATE_FAILED } osc_gate_outcome;

typedef struct {
    osc_gate_outcome outcome;
    double limit; /* negative if only quality is gated */
    osc_quality_limits quality;
    osc_texts failed;    /* the labels of the variants that failed it */
    osc_texts undecided; /* and of those that may be on either side of the limit */
} osc_compare_gate;

typedef struct {
    osc_comparison comparison;
    osc_compare_gate gate;
    osc_variant_qualities qualities;
    osc_texts notes;
    osc_candidates candidates; /* which own the comparison's rows */
} osc_compare_result;

/* The result borrows from the request and the workspace, and must not be moved.
 * Close it whether or not this succeeds. */
osc_status osc_compare(osc_workspace *workspace, const osc_compare_request *request,
                       osc_compare_result *result, osc_error *err);
void osc_compare_result_close(osc_compare_result *result);

#endif
