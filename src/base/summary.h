/* Order statistics of a sample of durations. */
#ifndef OSC_BASE_SUMMARY_H
#define OSC_BASE_SUMMARY_H

#include "base/interval.h"

/* A figure that the sample is too small to support is NaN. */
typedef struct {
    size_t count;
    double min, max, mean, median;
    double median_low, median_high; /* a 95% interval, from 6 samples on */
    double p90, p99;                /* from 10 and 100 samples on */
} osc_summary;

/* Sorts `values`, and summarises them. Quantiles interpolate as NumPy's do. */
osc_summary osc_summarise(int64_t *values, size_t count);

/* Sorts `values`, and gives only their median, or another quantile: NaN if there are none. */
double osc_quantile(int64_t *values, size_t count, double fraction);
double osc_median(int64_t *values, size_t count);

/* The median with its interval, or with the range of a sample that is too small for one. */
static inline osc_interval osc_summary_interval(const osc_summary *s)
{
    return isnan(s->median_low) && s->count > 1
               ? (osc_interval){s->median, s->min, s->max}
               : (osc_interval){s->median, s->median_low, s->median_high};
}

#endif
