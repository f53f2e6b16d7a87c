/* Times several sessions against a baseline: unprofiled, in turns, and each in several fresh
 * processes. docs/comparing.md gives the method. */
#ifndef OSC_EXPERIMENT_RACE_H
#define OSC_EXPERIMENT_RACE_H

#include "experiment/race_result.h"
#include "runtime/client.h"
#include "runtime/protocol/latency.h"

enum {
    OSC_LEAST_ROUNDS = 3,  /* that a verdict needs */
    OSC_WARMUP_TOKENS = 3, /* that each process generates before its first turn */
};

/* Set the members before `failure`. One that has a `failure` already takes no part. */
typedef struct {
    const char *label;
    osc_runtime runtime;
    osc_setup setup;
    osc_feeds feeds;
    const osc_request_mix
        *mix; /* if set, a turn is whole passes, and a time the mean per request */
    const osc_generation *generation; /* if set, a turn is one generation */
    double peak_bytes;                /* of its process, or 0; bounds how many are alive at once */
    bool loads_alongside;             /* it may load while others do, since nothing is timed then */

    const char *failure; /* why it dropped out, or NULL */
    size_t processes, samples;
    osc_ints tokens; /* of its last generation, in the workspace */
    osc_race_result results[OSC_METRICS];
} osc_variant;

typedef OSC_ARRAY(osc_variant *) osc_variants;

typedef struct {
    /* `time_ns` is the whole budget, loading included. `runs` is for each variant, and takes the
     * place of the stopping rule. With neither, each challenger adds 20 s. */
    osc_schedule schedule;
    double margin;
    double threshold;    /* if set, go on until each ratio is known to be on one side of it */
    bool threshold_only; /* and no verdict is needed */
    bool throughput;     /* time the runs of all callers together, not each run */
    bool screening;      /* no interval is needed, so one process each will do if time is short */
    bool extends_if_promising; /* past the usual time, give one that seems to gain more processes to
                                  show it */
    size_t least_rounds;       /* even once the time is spent; 0 for the usual number */
} osc_race_rules;

/* The first variant is the baseline, whose failure is the race's. `*other_cores` gets the cores
 * that other processes used meanwhile, or NaN. */
osc_status osc_race(osc_workspace *workspace, osc_variants variants, const osc_race_rules *rules,
                    double *other_cores, osc_error *err);

/* Profiles a cold run or pass, and `runs` more runs of each variant, in turns. `paths` gets a
 * profile for each, or NULL for one that fails. */
osc_status osc_race_profiled(osc_workspace *workspace, osc_variants variants, int64_t runs,
                             const char **paths, osc_error *err);

#endif
