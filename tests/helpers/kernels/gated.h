/* What a gated activation must give, on the CPU or on a GPU. */
#ifndef KERNEL_CHECK_GATED_H
#define KERNEL_CHECK_GATED_H

#include "check.h"

#include <float.h>

static const float SPECIAL[] = {NAN, INFINITY, -INFINITY, 0,   -0.0F, 1e-40F, 1,     -1,
                                20,  -20,      88,        -88, 200,   -200,   1e20F, -1e20F};
enum { SPECIALS = sizeof SPECIAL / sizeof *SPECIAL };

static inline double formula(const osc_gated_job *job, double x)
{
    switch (job->activation) {
    case OSC_GATE_SWISH:
        return x / (1 + exp(-job->alpha * x));
    case OSC_GATE_GELU:
        return x * (1 + erf(x / sqrt(2))) / 2;
    case OSC_GATE_GELU_TANH:
        return x * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))) / 2;
    case OSC_GATE_SIGMOID:
        return 1 / (1 + exp(-x));
    default:
        return x < 0 ? 0 : x;
    }
}

static inline bool is_product(const osc_gated_job *job, double gate, double up, double got,
                              double wanted)
{
    double largest = job->half ? 65504 : FLT_MAX;
    double allowed = 2e-6 * fabs(up) + fabs(wanted) * (job->half ? 1e-3 : 1e-6) +
                     (job->half ? 0x1p-24 : FLT_MIN);
    /* An activation that has all but vanished may round to 0, which times infinity is NaN. */
    if (isinf(up) && fabs(formula(job, gate)) < 1e-6 && !isfinite(got))
        return true;
    return isnan(wanted)   ? isnan(got)
           : isinf(got)    ? fabs(wanted) >= largest && got * wanted > 0
           : isinf(wanted) ? false
                           : fabs(got - wanted) <= allowed;
}

#endif
