/* What the stages of `tune` share. */
#ifndef OSC_WORKFLOWS_TUNE_TUNING_H
#define OSC_WORKFLOWS_TUNE_TUNING_H

#include "experiment/quality/meter.h"
#include "workflows/tune/tune.h"
#include "workflows/tune/tune_space.h"

/* A candidate, and the settings that it has beyond the starting point's. */
typedef struct {
    osc_candidate *candidate;
    osc_texts settings;
} osc_choice;

typedef struct {
    const osc_candidate *candidate;
    const osc_quality *quality;
} osc_judged_candidate;

typedef struct {
    osc_tune_request request;
    osc_workspace *workspace;
    osc_tune_result *result;
    int cores;
    int64_t start_ns, budget_ns;
    double other_cores;
    bool has_lost_best;    /* to a failure */
    unsigned traits;       /* of the model on its provider; see tune_space.h */
    bool is_on_gpu;        /* where every session is dear */
    bool needs_fixed_dims; /* before it can be captured */
    osc_meter *meter;      /* if there are limits on quality */
    OSC_ARRAY(osc_judged_candidate) judged;

    osc_candidate *start;
    /* What settings are tried on: the starting point, its model stored otherwise, or the best way
     * to serve it. */
    osc_choice base;
    osc_setting_groups kept; /* the settings that make `best` of the base */
    osc_candidate *best;
    OSC_ARRAY(osc_choice) runners_up; /* for the place of the base, the best first */
    osc_choice safest; /* of the ways to serve, the farthest within the limits; or all zeros */
} osc_tuning;

/* tuning.c */

/* The time until this share of the budget has gone by. */
int64_t osc_tuning_left_ns(const osc_tuning *t, double share);

/* Adds a candidate like `from`, with more settings. It has not been touched yet. */
osc_status osc_tuning_add(osc_tuning *t, const osc_candidate *from, const osc_texts *settings,
                          const char *label, osc_candidate **out, osc_error *err);

/* Runs it once, and checks its outputs. If it fails, that is recorded and no error. */
osc_status osc_tuning_prepare(osc_tuning *t, osc_candidate *candidate, osc_error *err);

/* The same for a candidate with other settings. If those change the outputs or lower the precision,
 * it counts only within the limits on quality. */
osc_status osc_tuning_prepare_settings(osc_tuning *t, osc_candidate *candidate, osc_error *err);

/* Whether it changes the outputs by more than is allowed. */
bool osc_tuning_changes_outputs(const osc_candidate *candidate);

typedef struct {
    double until;        /* the share of the budget by which it is to end */
    bool screening;      /* it only has to show which side of a gain each candidate is on */
    bool ranks;          /* as in osc_race_rules */
    bool is_one_of_many; /* so that it gets less time, if none is left for it */
    size_t least_rounds;
} osc_tuning_race_plan;

/* If the first of the list is the best so far, and fails, that is no error. The search then goes
 * back to the base or the starting point, and the others' results mean nothing. */
osc_status osc_tuning_race(osc_tuning *t, osc_candidates list, osc_tuning_race_plan plan,
                           osc_error *err);

/* What the goal minimises, against the baseline of the candidate's latest race. NaN if it has
 * failed, or changes the outputs. */
double osc_tuning_ratio(const osc_tuning *t, const osc_candidate *candidate);

/* How many times its worst limit it takes. At most 1 if it is within them all. */
double osc_tuning_excess(const osc_tuning *t, const osc_candidate *candidate);

/* Whether the runs of `a` are too much slower than those of `b`, for its gain in load or memory. */
bool osc_tuning_is_too_slow(const osc_tuning *t, const osc_candidate *a, const osc_candidate *b);

/* Whether `a` is better than `b` by more than `margin`: first by the limits, then by the goal. Both
 * must have been raced against the same baseline. */
bool osc_tuning_beats(const osc_tuning *t, const osc_candidate *a, const osc_candidate *b,
                      double margin);

/* Adds a candidate's latest result to the trials, in place of an earlier one with its label. */
void osc_tuning_record(osc_tuning *t, const osc_candidate *against, const osc_candidate *candidate);

/* settings_search.c */

/* Races each setting by itself on top of the best so far, and keeps those that seem to gain. */
osc_status osc_screen_settings(osc_tuning *t, osc_setting_groups groups, double until,
                               osc_error *err);

/* The settings of all the groups, in one list. */
osc_texts osc_settings_of(osc_arena *arena, const osc_setting_groups *groups);

/* Drops each kept setting whose removal costs nothing. */
osc_status osc_prune_settings(osc_tuning *t, double until, osc_error *err);

/* device_traits.c */

/* Sets `traits`. On a GPU, that takes a profile of the starting point. */
osc_status osc_find_traits(osc_tuning *t, osc_error *err);

/* On TensorRT, the settings that give it the range of the requests' shapes. Otherwise none. */
osc_texts osc_shape_profile_settings(osc_tuning *t);

/* Sets the result's `untried`. */
void osc_list_untried(osc_tuning *t);

/* serving_search.c: chooses the base and its runners-up, from batch sizes, processes and threads.
 */
osc_status osc_search_serving(osc_tuning *t, double until, osc_error *err);

/* stored_model.c: writes the model in a form that loads sooner or takes less memory, if there is
 * one, and makes that the base. */
osc_status osc_store_model(osc_tuning *t, osc_error *err);

/* The first marks that model for removal, unless the user has named its place. */
void osc_withdraw_model(osc_tuning *t);
void osc_remove_stored_model(const osc_optimize_result *stored);

#endif
