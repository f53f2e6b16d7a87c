/* One variant's time, compared with the baseline's. */
#ifndef OSC_EXPERIMENT_RACE_RESULT_H
#define OSC_EXPERIMENT_RACE_RESULT_H

#include "base/interval.h"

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

/* `margin` is the fraction within which a difference does not matter. */
osc_verdict osc_judge(osc_interval ratio, double margin);
const char *osc_verdict_name(osc_verdict verdict);

/* Whether the log ratios of the processes so far allow a measurement to stop: they give a verdict,
 * or with a `margin` of NaN need none, and lie on one side of `threshold` unless that is 0. */
bool osc_is_settled(osc_numbers log_ratios, double margin, double threshold);

#endif
