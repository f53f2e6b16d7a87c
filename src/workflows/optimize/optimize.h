/* Rewrites a model, and keeps what gives the same outputs and is faster. */
#ifndef OSC_WORKFLOWS_OPTIMIZE_OPTIMIZE_H
#define OSC_WORKFLOWS_OPTIMIZE_OPTIMIZE_H

#include "experiment/comparison.h"
#include "experiment/request.h"
#include "model/inputs/sample.h"

typedef struct {
    osc_run_request run; /* its model is the input */
    const char *output_path;
    osc_texts only, skip, allow; /* each holds names of rewrites, with commas between them */
    bool keep_all;               /* keep every legal rewrite, whatever its timing */
    double margin;               /* the fraction within which a difference does not matter */
} osc_optimize_request;

/* One rewrite, against the model as those before it left it. */
typedef struct {
    const char *name, *reason;
    size_t matches, declined;
    bool kept;
    osc_agreement agreement;
    osc_race_result results[OSC_METRICS];
} osc_attempt;

typedef struct {
    const char *in, *out, *version;
    osc_texts conditions;    /* the user's flags for how it runs, each as " --flag value" */
    const char *ops_library; /* NULL if the output needs none */
    OSC_ARRAY(osc_attempt) attempts;
    osc_samples samples;
    int64_t context; /* of a decoder's timing, or 0 */
    bool is_timed;
    osc_comparison_row rows[2]; /* the original and the output */
    double margin, other_cores;
    osc_texts notes;
} osc_optimize_result;

/* Writes the optimized model. The result lives in the workspace. */
osc_status osc_optimize(osc_workspace *workspace, const osc_optimize_request *request,
                        osc_optimize_result *result, osc_error *err);

#endif
