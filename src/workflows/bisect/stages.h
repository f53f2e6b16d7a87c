/* The stages of `bisect`. Each adds to the result. */
#ifndef OSC_WORKFLOWS_BISECT_STAGES_H
#define OSC_WORKFLOWS_BISECT_STAGES_H

#include "workflows/bisect/bisect.h"

/* The share of a loss, in logarithms, that counts as most of it. */
#define OSC_MOST_OF_A_LOSS (2.0 / 3)

static inline bool osc_bisect_found(const osc_bisect_result *b)
{
    return b->pair[1].variant.results->verdict == OSC_SLOWER;
}

/* The ratio halfway between the good build and the bad one. */
static inline double osc_bisect_midpoint(const osc_bisect_result *b)
{
    return sqrt(b->pair[1].variant.results->ratio.value);
}

/* Prepares a candidate on the inputs of `baseline`. If it fails, that is recorded in its row. */
osc_status osc_bisect_prepare(osc_bisect_result *b, const osc_run_request *run, const char *label,
                              const osc_candidate *baseline, osc_candidate **out, osc_error *err);

/* With a `threshold`, only until each ratio's side of it is known; else until each has a verdict.
 */
osc_status osc_bisect_race(osc_bisect_result *b, osc_candidate **list, size_t count,
                           double threshold, bool screening, osc_error *err);

/* The first lists the builds that the request names; the second adds the releases between them. */
osc_status osc_bisect_name_builds(osc_bisect_result *b, osc_error *err);
osc_status osc_bisect_add_releases(osc_bisect_result *b, osc_error *err);

/* Each adds one round of experiments. */
typedef osc_status osc_experiment_round(osc_bisect_result *b, osc_error *err);
osc_experiment_round osc_suspect_changed_defaults, osc_suspect_other_defaults,
    osc_suspect_optimizers;

osc_status osc_bisect_find_cause(osc_bisect_result *b, osc_error *err);

/* Fails if the files could not be written, so that no measurement is made in vain. */
osc_status osc_bisect_check_folder(const osc_bisect_result *b, osc_error *err);
osc_status osc_bisect_make_folder(osc_bisect_result *b, osc_error *err);

/* Writes the minimal model into the folder, and races it. */
osc_status osc_bisect_minimize(osc_bisect_result *b, osc_error *err);

#endif
