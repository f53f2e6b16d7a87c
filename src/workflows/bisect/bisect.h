/* Finds the build of ONNX Runtime that made a model slower, the cause, and a workaround. */
#ifndef OSC_WORKFLOWS_BISECT_BISECT_H
#define OSC_WORKFLOWS_BISECT_BISECT_H

#include "experiment/candidate.h"

/* The files in the folder for a bug report. */
#define OSC_REPRO_REPORT "report.md"
#define OSC_REPRO_MODEL "minimal.onnx"
#define OSC_REPRO_INPUTS "test_data_set_0"

/* A build is named as a release, a library or its folder. */
typedef struct {
    osc_run_request run;
    const char *good, *bad; /* NULL for the first and the last of `builds` */
    osc_texts builds; /* lists with commas, from good to bad; if empty, the releases are searched */
    osc_texts tries;  /* settings that the user suspects, as KEY=VALUE */
    const char *save_repro; /* the folder for a bug report; NULL for a new one */
    double margin;          /* the fraction within which a difference does not matter */
} osc_bisect_request;

typedef enum {
    OSC_BUILD_UNTRIED,
    OSC_BUILD_GOOD,
    OSC_BUILD_BAD,
    OSC_BUILD_UNSURE,
    OSC_BUILD_SKIPPED
} osc_build_status;

/* A release or a local build. */
typedef struct {
    const char *name;
    const char *flag; /* that named it as an end, for messages; or NULL */
    osc_build_status status;
    const char *error;        /* why it was skipped */
    osc_candidate *candidate; /* NULL if it was not tried */
    osc_race_result result;   /* against the good end */
} osc_build;

typedef OSC_ARRAY(osc_build) osc_builds;

typedef enum {
    OSC_EXPERIMENT_NOT_MADE,
    OSC_EXPERIMENT_FAILED,
    OSC_EXPERIMENT_NO_EFFECT,
    OSC_EXPERIMENT_UNCONFIRMED, /* it seemed to matter, but no fresh race showed that */
    OSC_EXPERIMENT_CAUSE,
    OSC_EXPERIMENT_WORKAROUND,
    OSC_EXPERIMENT_OTHER_OUTPUTS, /* it undoes the loss, but changes the outputs */
} osc_experiment_outcome;

/* A setting that may have to do with the loss. */
typedef struct {
    const char *setting, *reason;
    bool on_good; /* it should make the good build slow, and not the bad one fast */
    osc_experiment_outcome outcome;
    osc_candidate *candidate;
    osc_interval ratio; /* to the same build without it */
} osc_experiment;

typedef OSC_ARRAY(osc_experiment) osc_experiments;

typedef enum {
    OSC_BISECT_FOUND,          /* `bad` is the first slow build */
    OSC_BISECT_NO_SINGLE_STEP, /* the ends differ, but no two neighbours were shown to */
    OSC_BISECT_BAD_IS_FASTER,
    OSC_BISECT_NO_DIFFERENCE,
    OSC_BISECT_UNSURE,
} osc_bisect_outcome;

typedef struct {
    const osc_bisect_request *request;
    osc_workspace *workspace; /* in which the result lives */
    osc_bisect_outcome outcome;

    osc_builds builds;           /* from good to bad */
    const osc_candidate *origin; /* the good end, whose inputs all others get */
    osc_build *good, *bad;       /* the ends, and later the neighbours */
    osc_interval ends_ratio;
    bool ends_differ;
    osc_comparison_row pair[2]; /* the race of `good` and `bad` */
    double other_cores;
    bool other_builds_lost_time; /* the step from `good` to `bad` is only a part of the loss */

    const char *slow_op; /* or NULL */
    osc_experiments experiments;
    const char *cause; /* or NULL */
    const char *workaround_setting;
    const osc_setup *workaround;   /* or NULL */
    osc_interval workaround_ratio; /* the bad build with it, to the good one */

    const char *folder, *minimal_path; /* NULL if they were not written */
    osc_race_result minimal; /* the minimal model on the bad build, against the good one */
    bool reproduces;         /* the minimal model is slower too */

    osc_texts notes;
    osc_candidates candidates;
} osc_bisect_result;

/* Writes the folder for a bug report, but for OSC_REPRO_REPORT, which is left to the caller.
 * Close the result whether or not this succeeds. */
osc_status osc_bisect(osc_workspace *workspace, const osc_bisect_request *request,
                      osc_bisect_result *result, osc_error *err);
void osc_bisect_result_close(osc_bisect_result *result);

#endif
