/* Measures how fast this machine can compute and read memory. */
#ifndef OSC_OS_LIMITS_H
#define OSC_OS_LIMITS_H

/* Each is the best of several tries, or NaN if it could not be measured. */
typedef struct {
    double flops_per_ns; /* float32 multiply-adds count as two; equal to GFLOP/s */
    double bytes_per_ns; /* reading from beyond the caches; equal to GB/s */
} osc_rates;

typedef struct {
    int threads;
    osc_rates one_core, all_threads;
} osc_limits;

/* Takes about a fifth of a second. */
osc_limits osc_limits_measure(int threads);

#endif
