/* Rewrites a model, and keeps what gives the same outputs and serves the goal. */
#ifndef OSC_WORKFLOWS_OPTIMIZE_OPTIMIZE_H
#define OSC_WORKFLOWS_OPTIMIZE_OPTIMIZE_H

#include "experiment/comparison.h"
#include "experiment/quality/quality.h"
#include "experiment/request.h"
#include "model/inputs/folder.h"
#include "rewrite/bundle.h"

typedef struct {
    osc_run_request run; /* its model is the input: a file or a folder */
    osc_generation_request generation;
    const char *output_path;
    bool skips_unchanged_output; /* if nothing is kept, write no copy of the input */
    osc_goal goal;
    osc_texts only, skip, allow; /* each holds names of rewrites, with commas between them */
    bool keep_all;               /* keep every rewrite that passes the check, whatever its timing */
    double margin;               /* the fraction within which a difference does not matter */
    int64_t deadline_ns;         /* how long the whole command may take, or 0 */
    osc_quality_limits quality;  /* any limit allows quantization, and binds every rewrite */
} osc_optimize_request;

typedef enum {
    OSC_ATTEMPT_OUT_OF_TIME,
    OSC_ATTEMPT_NOT_APPLIED, /* `matching.outcome` says why */

    /* Dropped by the check. Each has a `detail`. */
    OSC_ATTEMPT_CANNOT_BE_CHECKED,
    OSC_ATTEMPT_DOES_NOT_RUN,
    OSC_ATTEMPT_DOES_NOT_RUN_WITHOUT_KERNELS,
    OSC_ATTEMPT_CHANGES_OUTPUTS,
    OSC_ATTEMPT_MISSES_QUALITY,

    OSC_ATTEMPT_FINDS_NO_ROOM, /* no layer can be quantized within the limits */
    OSC_ATTEMPT_NEEDS_FP16,    /* it applies only with `fp32-to-fp16`, which was dropped */

    /* Dropped for its speed, or for whatever else the goal is about. */
    OSC_ATTEMPT_FAILS_WHEN_TIMED, /* it has a `detail` */
    OSC_ATTEMPT_LOSES_IN_PROFILE,
    OSC_ATTEMPT_IS_SLOWER,
    OSC_ATTEMPT_HELPS_AND_HURTS,
    OSC_ATTEMPT_SLOWS_RUNS, /* where the goal is the load */
    OSC_ATTEMPT_MAKES_NO_DIFFERENCE,
    OSC_ATTEMPT_HAS_NO_CLEAR_GAIN,

    /* Kept. */
    OSC_ATTEMPT_IS_FASTER,
    OSC_ATTEMPT_KEPT_UNTIMED,
} osc_attempt_outcome;

/* What became of one rewrite. Numbers that are not known are NaN. */
typedef struct {
    const osc_rewrite *rewrite;
    osc_attempt_outcome outcome;
    const char *detail; /* ONNX Runtime's words, or the output that differs */
    bool was_matched;   /* so that `matching` is filled */
    osc_rewrite_result matching;
    double max_abs_error; /* of the last model with it that was checked */

    bool raced_with_others;                 /* then the race says nothing of it alone */
    osc_race_result results[OSC_METRICS];   /* of its race against the model before it */
    osc_compared goal_result;               /* of the same race */
    double estimated_speedups[OSC_METRICS]; /* from the profiled pass of its bundle */
} osc_attempt;

static inline bool osc_attempt_is_kept(const osc_attempt *attempt)
{
    return attempt->outcome >= OSC_ATTEMPT_IS_FASTER;
}

/* A model that amplifies rounding may differ from the original this many times more than the
 * original does from itself. Each of the two errors is one random draw. */
enum { OSC_OWN_ERROR_FACTOR = 4 };

/* Where the output's external data is. */
typedef enum {
    OSC_DATA_NONE,
    OSC_DATA_SHARED, /* in the input's own files, which lie beside the output too */
    OSC_DATA_COPIED, /* in copies of those, under the same names */
    OSC_DATA_OWN,    /* in one new file */
} osc_data_place;

typedef struct {
    osc_data_place place;
    const char *name; /* of the first data file, if there is one */
} osc_published_data;

typedef enum {
    OSC_FILE_COPIED,
    OSC_FILE_REWRITTEN,
    OSC_FILE_LEFT_OUT, /* weights that no model reads any longer, a broken link, or a device */
} osc_file_action;

/* What became of one file of a folder. */
typedef struct {
    const char *name;
    osc_file_action action;
    osc_texts rewrites; /* of a model */
} osc_output_file;

/* An operator's part of a profiled run, or of a decode step. */
typedef struct {
    const char *op;
    double share;
} osc_operator_share;

typedef OSC_ARRAY(osc_operator_share) osc_operator_shares;

/* The original, or a model that was kept on the way to the output. */
typedef struct {
    const char *label;
    int64_t bytes;                        /* of its files */
    osc_race_result results[OSC_METRICS]; /* against the original */
    osc_quality quality;                  /* on the held-out requests */
} osc_optimize_step;

typedef struct {
    const char *name, *form;
    size_t weights;
    bool is_quantized, is_smoothed;
    bool gets_faster;   /* in any quantized form */
    bool leaves_range;  /* of float16, in calibration */
    double sensitivity; /* the share of the limits that its fastest form takes, or NaN */
} osc_quantized_layer;

/* What the search of `quantize` or `fp32-to-fp16` found, kept or not. It has no layers if there was
 * none. */
typedef struct {
    OSC_ARRAY(osc_quantized_layer) layers;
    size_t calibration_requests, search_requests;
    const char *miss_of_fastest; /* with every layer in its fastest form, as a clause; or NULL */
    const char *miss_of_first_choice; /* on the held-out requests, if a safer one was then tried */
    const char *cpu_name;
} osc_quantization;

typedef struct {
    const char *input_path, *output_path;
    osc_goal goal;
    const char *version;           /* of ONNX Runtime; NULL if the deadline came first */
    int64_t opset;                 /* of the input */
    osc_texts conditions;          /* the user's flags for how it runs, each as " --flag value" */
    const char *ops_library;       /* NULL if the output needs none */
    bool has_other_library;        /* the user's, beside which ours for CUDA cannot be loaded */
    const osc_setup *device_setup; /* that the output was made for, or NULL on the CPU */
    osc_runtime runtime;
    osc_published_data data;          /* of a file */
    const osc_model_folder *folder;   /* the input, or NULL if it is a file */
    OSC_ARRAY(osc_output_file) files; /* of a folder */
    osc_attempt attempts[OSC_REWRITE_COUNT];
    bool is_changed, is_timed;
    const char
        *tied_to;  /* the release, provider and CPU on which alone the output is right; or NULL */
    bool was_tied; /* the input, whose tie no rewrite undoes */
    osc_operator_shares remaining; /* of the output, largest first; empty if it was not profiled */
    int64_t missed_deadline_ns;    /* the deadline, if it ended the work; otherwise 0 */

    osc_texts checked_inputs; /* a label for each */
    /* If the outputs were accepted only because the model amplifies rounding: how far the original
     * differs from itself when it rounds otherwise, against an output's largest value. */
    double own_relative_error;

    OSC_ARRAY(osc_optimize_step) steps; /* empty without a limit on quality */
    osc_quantization quantization;
    const char *usual_limit; /* on quality, for a model that does not generate */

    const char *timed_inputs;
    const osc_request_mix *mix; /* of --data, or NULL */
    int64_t prompt_tokens;      /* that a decoder is timed on, or 0 */
    osc_agreement tokens;       /* of the generations that were timed */
    osc_comparison_row rows[2]; /* the original and the output */
    double margin, other_cores;
    osc_texts notes;
} osc_optimize_result;

/* Writes the optimized model. The result lives in the workspace. */
osc_status osc_optimize(osc_workspace *workspace, const osc_optimize_request *request,
                        osc_optimize_result *result, osc_error *err);

#endif
