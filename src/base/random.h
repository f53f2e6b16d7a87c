/* Seeded random numbers that are the same on every machine (SplitMix64; Steele et al. 2014). */
#ifndef OSC_BASE_RANDOM_H
#define OSC_BASE_RANDOM_H

#include "base/intern.h"

/* Uniform in [0, 1). Any value of `*state` is a valid seed. */
static inline double osc_random_unit(uint64_t *state)
{
    *state += 0x9e3779b97f4a7c15U;
    return (double)(osc_mix(*state) >> 11) * 0x1p-53;
}

#endif
