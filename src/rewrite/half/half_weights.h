/* Finds whether a float32 weight fits into float16, and makes that copy of it. */
#ifndef OSC_REWRITE_HALF_HALF_WEIGHTS_H
#define OSC_REWRITE_HALF_HALF_WEIGHTS_H

#include "rewrite/weights/floats.h"

/* The largest float16, and the least that has all its digits. */
#define OSC_LARGEST_HALF 65504.0F
#define OSC_LEAST_NORMAL_HALF 0x1p-14F

/* What a mask's -3.4e38 becomes. The sum of two such masks and a score is still finite, so that a
 * row that is all masked does not turn into NaN. */
#define OSC_HALF_MASK (-30000.0F)

typedef struct {
    float largest; /* size of a finite element */
    bool has_infinity;
} osc_float_range;

osc_float_range osc_range_of(const osc_floats *floats);

/* A new weight, which is computed while it is written. Finite elements stay finite: none gets less
 * than `least`, or more than the largest float16. */
uint32_t osc_emit_half_weight(osc_rewrite_context *c, const osc_floats *floats, float least);

#endif
