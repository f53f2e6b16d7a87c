/* One variant's time, compared with the baseline's. */
#ifndef OSC_EXPERIMENT_RACE_RESULT_H
#define OSC_EXPERIMENT_RACE_RESULT_H

#include "base/interval.h"
#include "os/gpu.h"

#define OSC_USUAL_MARGIN 0.03
#define OSC_CONFIDENCE 0.95

typedef enum { OSC_UNSURE, OSC_BASELINE, OSC_SAME, OSC_SLOWER, OSC_FASTER, OSC_FAILED } osc_verdict;

/* A run or a whole generation; and of a generation, its first token and its mean decode step. */
typedef enum { OSC_WHOLE, OSC_FIRST_TOKEN, OSC_DECODE_STEP, OSC_METRICS } osc_metric;

typedef struct {
    osc_interval time_ns; /* the median, and how far it moves from process to process */
    osc_interval ratio;   /* to the baseline's time */
    osc_verdict verdict;
} osc_race_result;

#define OSC_NO_RACE_RESULT ((osc_race_result){OSC_NO_INTERVAL, OSC_NO_INTERVAL, OSC_UNSURE})

typedef enum { OSC_GOAL_LATENCY, OSC_GOAL_THROUGHPUT, OSC_GOAL_LOAD, OSC_GOAL_MEMORY } osc_goal;

const char *osc_goal_name(osc_goal goal);

/* Whether it is about what a process costs once, and not about its runs. */
static inline bool osc_goal_is_a_cost(osc_goal goal)
{
    return goal == OSC_GOAL_LOAD || goal == OSC_GOAL_MEMORY;
}

/* Any quantity of which less is better. OSC_FASTER means less than the baseline's. */
typedef struct {
    osc_interval value, ratio;
    osc_verdict verdict;
} osc_compared;

#define OSC_NOT_COMPARED_YET ((osc_compared){OSC_NO_INTERVAL, OSC_NO_INTERVAL, OSC_UNSURE})

/* What a race measures besides the time of a run. What it could not measure is NaN. */
typedef struct {
    osc_compared load_ns;            /* creating the session */
    osc_compared first_answer_ns;    /* that, and the first run or token */
    osc_compared peak_bytes;         /* resident, summed over the variant's processes */
    osc_compared item_ns;            /* in a race for throughput, a run's time over its items */
    double items_per_s;              /* of all its callers together */
    double eventual_bytes;           /* the peak, once every page of mapped weights has been read */
    osc_device_memory device_memory; /* summed over its processes, in the latest round */
    double p95_ns;                   /* of single runs, or of whole generations */
} osc_costs;

/* `margin` is the fraction within which a difference does not matter. */
osc_verdict osc_judge(osc_interval ratio, double margin);
const char *osc_verdict_name(osc_verdict verdict);

/* Turns the result for a run of `items` into that for one item, against the baseline's item. */
osc_race_result osc_result_per_item(osc_race_result run, double items, double baseline_items,
                                    double margin);

/* Whether the log ratios of the processes so far allow a measurement to stop: they give a verdict,
 * or with a `margin` of NaN need none, and lie on one side of `threshold` unless that is 0. */
bool osc_is_settled(osc_numbers log_ratios, double margin, double threshold);

#endif
