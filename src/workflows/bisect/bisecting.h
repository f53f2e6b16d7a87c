/* What the stages of `bisect` share. */
#ifndef OSC_WORKFLOWS_BISECT_BISECTING_H
#define OSC_WORKFLOWS_BISECT_BISECTING_H

#include "experiment/candidate.h"

#include "workflows/commands.h"

/* The share of a loss, in logarithms, that counts as most of it. */
#define OSC_MOST_OF_A_LOSS (2.0 / 3)

/* A release or a local build. */
typedef struct {
    const char *name;
    const char *flag;         /* that named it as an end, or NULL */
    const char *status;       /* "good", "bad", "unsure" or "skipped"; NULL if it was not tried */
    const char *error;        /* why it was skipped */
    osc_candidate *candidate; /* NULL if it was not tried */
    osc_race_result result;   /* against the good end */
} osc_build;

typedef OSC_ARRAY(osc_build) osc_builds;

/* A setting that may have to do with the loss. */
typedef struct {
    const char *setting, *reason;
    bool on_good;        /* it should make the good build slow, and not the bad one fast */
    const char *outcome; /* NULL if it was not made */
    osc_candidate *candidate;
    osc_interval ratio; /* to the same build without it */
} osc_experiment;

typedef OSC_ARRAY(osc_experiment) osc_experiments;

typedef struct {
    const osc_options *options;
    osc_workspace *workspace;
    osc_candidates all;
    osc_texts notes;
    double other_cores;

    osc_builds builds;           /* from good to bad */
    const osc_candidate *origin; /* the good end, whose inputs all others get */
    osc_build *good, *bad;       /* the ends, and later the neighbours */
    osc_interval whole;          /* of the ends */
    osc_comparison_row pair[2];  /* the race of `good` and `bad` */
    bool narrowed;               /* the ends differed */

    osc_experiments experiments;
    const char *cause;
    const char *workaround_setting;
    const osc_setup *workaround;
    osc_interval cured; /* the bad build with the workaround, to the good one */

    const char *folder, *minimal_path;
    osc_race_result minimal;
} osc_bisecting;

static inline bool osc_bisect_found(const osc_bisecting *b)
{
    return b->pair[1].variant.results->verdict == OSC_SLOWER;
}

/* The ratio halfway between the good build and the bad one. */
static inline double osc_bisect_midpoint(const osc_bisecting *b)
{
    return sqrt(b->pair[1].variant.results->ratio.value);
}

/* Prepares a variant on the inputs of `baseline`. Its own failure is in its variant. */
osc_status osc_bisect_prepare(osc_bisecting *b, const osc_run_request *run, const char *label,
                              const osc_candidate *baseline, osc_candidate **out, osc_error *err);

/* With a `threshold`, only until each ratio's side of it is known; else until each has a verdict.
 */
osc_status osc_bisect_race(osc_bisecting *b, osc_candidate **list, size_t count, double threshold,
                           bool screening, osc_error *err);

/* Fills `builds` with those that the flags name; and then with the releases between two. */
osc_status osc_bisect_name_builds(osc_bisecting *b, osc_error *err);
osc_status osc_bisect_add_releases(osc_bisecting *b, osc_error *err);

/* Each adds one round of experiments. */
typedef osc_status osc_suspects(osc_bisecting *b, osc_error *err);
osc_suspects osc_suspect_changed_defaults, osc_suspect_other_defaults, osc_suspect_optimizers;

osc_status osc_bisect_find_cause(osc_bisecting *b, osc_error *err);

/* Fails if the files could not be written, so that no measurement is made in vain. */
osc_status osc_bisect_check_folder(const osc_bisecting *b, osc_error *err);
osc_status osc_bisect_make_folder(osc_bisecting *b, osc_error *err);

/* Writes the minimal model into the folder, and races it. */
osc_status osc_bisect_minimize(osc_bisecting *b, osc_error *err);

/* Fills the report, and if there is a folder writes the bug report there. */
osc_status osc_bisect_report(osc_bisecting *b, osc_report *report, osc_error *err);

#define OSC_REPRO_REPORT "report.md"
#define OSC_REPRO_MODEL "minimal.onnx"
#define OSC_REPRO_INPUTS "test_data_set_0"

#endif
