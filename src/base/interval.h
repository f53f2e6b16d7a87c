/* Confidence intervals for a few independent measurements. */
#ifndef OSC_BASE_INTERVAL_H
#define OSC_BASE_INTERVAL_H

#include "base/arena.h"

#include <math.h>

typedef OSC_ARRAY(double) osc_numbers;

/* What cannot be told is NaN. */
typedef struct {
    double value, low, high;
} osc_interval;

#define OSC_NO_INTERVAL ((osc_interval){NAN, NAN, NAN})

/* Sorts `values`, and gives their mean without the eighth at each end, so that one odd process
 * in eight decides nothing. The interval (Tukey and McLaughlin 1963) needs two values. */
osc_interval osc_trimmed_mean(osc_numbers values, double confidence);

/* Sorts `values`. NaN if there are none. */
double osc_middle(osc_numbers values);

static inline osc_interval osc_interval_exp(osc_interval logs)
{
    return (osc_interval){exp(logs.value), exp(logs.low), exp(logs.high)};
}

static inline osc_interval osc_interval_times(osc_interval interval, double factor)
{
    return (osc_interval){interval.value * factor, interval.low * factor, interval.high * factor};
}

static inline osc_interval osc_interval_inverse(osc_interval ratio)
{
    return (osc_interval){1 / ratio.value, 1 / ratio.high, 1 / ratio.low};
}

#endif
