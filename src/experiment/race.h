/* Times several sessions against a baseline: unprofiled, in turns, and each in several fresh
 * processes. docs/method.md gives the method. */
#ifndef OSC_EXPERIMENT_RACE_H
#define OSC_EXPERIMENT_RACE_H

#include "experiment/race_result.h"
#include "runtime/client.h"
#include "runtime/protocol/latency.h"

enum {
    OSC_LEAST_ROUNDS = 3,  /* that a verdict needs */
    OSC_WARMUP_TOKENS = 3, /* that each process generates before its first turn */
};

/* How a service runs a model. A zero stands for the usual. */
typedef struct {
    int64_t processes; /* each with a session of its own; usually one */
    int64_t callers;   /* on each session; usually the schedule's concurrency */
    double items;      /* in a run, on average; usually one */
} osc_serving;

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
    osc_device_memory device_memory;  /* the same on its device, measured with no rival alive */
    bool loads_alongside;             /* it may load while others do, since nothing is timed then */
    osc_serving serving;

    const char *failure;       /* why it dropped out, or NULL */
    size_t processes, samples; /* its rounds, and its timed runs */
    osc_ints tokens;           /* of its last generation, in the workspace */
    osc_race_result results[OSC_METRICS];
    osc_costs costs; /* all zeros before a race */
} osc_variant;

typedef OSC_ARRAY(osc_variant *) osc_variants;

typedef struct {
    /* `time_ns` is the whole budget, loading included. `runs` is for each variant, and takes the
     * place of the stopping rule. With neither, each challenger adds 20 s. */
    osc_schedule schedule;
    /* What the race has to settle. For throughput, the time of a run is that of all callers' runs
     * over their number. */
    osc_goal goal;
    double margin;
    double threshold;    /* if set, go on until each ratio is known to be on one side of it */
    bool threshold_only; /* and no verdict is needed */
    bool screening;      /* no interval is needed, so one process each will do if time is short */
    bool ranks; /* the variants are set against each other too, so all need the same rounds */
    bool extends_if_promising; /* past the usual time, give one that seems to gain more processes to
                                  show it */
    size_t least_rounds;       /* even once the time is spent; 0 for the usual number */
    size_t most_rounds;        /* for each variant, if no `runs` are given; 0 for no limit */
    int64_t least_round_runs;  /* of each variant, where a percentile needs them */
} osc_race_rules;

static inline int64_t osc_callers_of(const osc_variant *variant, const osc_race_rules *rules)
{
    int64_t callers = variant->serving.callers;
    return callers ? callers : OSC_MAX(rules->schedule.concurrency, 1);
}

static inline double osc_items_of(const osc_variant *variant)
{
    return variant->serving.items > 0 ? variant->serving.items : 1;
}

/* What all of a variant's processes take of their device, or 0; and the room that the device has
 * without them, or infinity. Both are estimates. */
double osc_variant_device_bytes(const osc_variant *variant);
double osc_variant_device_room(const osc_variant *variant);

/* Takes a variant out of all races. */
void osc_variant_fail(osc_variant *variant, const char *why);

/* What the latest race found of the quantity that a goal minimises. */
osc_compared osc_variant_cost(const osc_variant *variant, osc_goal goal);

/* The first variant is the baseline, whose failure is the race's. `*other_cores` gets the cores
 * that other processes used meanwhile, or NaN. */
osc_status osc_race(osc_workspace *workspace, osc_variants variants, const osc_race_rules *rules,
                    double *other_cores, osc_error *err);

/* Profiles a cold run or pass, and `runs` more runs of each variant, in turns. `paths` gets a
 * profile for each, or NULL for one that fails. */
osc_status osc_race_profiled(osc_workspace *workspace, osc_variants variants, int64_t runs,
                             const char **paths, osc_error *err);

#endif
