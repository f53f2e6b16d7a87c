/* Quantiles, and the distribution-free interval of the median. */
#include "base/summary.h"

#include "base/sort.h"

#include <math.h>
#include <stdlib.h>

/* Type 7 of Hyndman and Fan (1996). */
static double quantile(const int64_t *sorted, size_t count, double fraction)
{
    double position = fraction * (double)(count - 1);
    size_t below = (size_t)position, above = OSC_MIN(below + 1, count - 1);
    return (double)sorted[below] +
           (position - (double)below) * (double)(sorted[above] - sorted[below]);
}

/* The largest k with P(Binomial(count, 1/2) < k) <= 2.5%. The k-th values from each end then
 * enclose the median with 95% confidence (Thompson 1936). */
static size_t interval_rank(size_t count)
{
    double n = (double)count, log_term = -n * log(2), tail = 0;
    for (size_t k = 0;; k++) {
        tail += exp(log_term);
        if (tail > 0.025)
            return k;
        log_term += log((n - (double)k) / ((double)k + 1));
    }
}

double osc_quantile(int64_t *values, size_t count, double fraction)
{
    if (!count)
        return NAN;
    qsort(values, count, sizeof *values, osc_compare_int64);
    return quantile(values, count, fraction);
}

double osc_median(int64_t *values, size_t count)
{
    return osc_quantile(values, count, 0.5);
}

osc_summary osc_summarise(int64_t *values, size_t count)
{
    osc_summary s = {count, NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN};
    if (!count)
        return s;
    s.median = osc_median(values, count);
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += (double)values[i];
    s.min = (double)values[0];
    s.max = (double)values[count - 1];
    s.mean = sum / (double)count;
    size_t rank = interval_rank(count);
    if (rank) {
        s.median_low = (double)values[rank - 1];
        s.median_high = (double)values[count - rank];
    }
    /* A percentile needs at least one sample beyond it. */
    if (count >= 10)
        s.p90 = quantile(values, count, 0.9);
    if (count >= 100)
        s.p99 = quantile(values, count, 0.99);
    return s;
}
