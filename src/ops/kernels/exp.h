/* Powers of two, from which the kernels make their exponentials. */
#ifndef OSC_OPS_KERNELS_EXP_H
#define OSC_OPS_KERNELS_EXP_H

#include "ops/kernels/simd.h"

#define LOG2_E 1.44269504F

/* 2^t for t from -126 to 128, within 2e-7 of itself: a minimax polynomial for the fraction. The
 * reference, with one lane, uses the C library. */
INLINE vf power_of_two(vf t)
{
#if LANES == 1
    return v_splat(exp2f(t[0]));
#else
    /* The sum's lowest bits are the rounded t, with the bias of an exponent. */
    const float shift = 0x1.8p23F + 127;
    vf sum = t + shift, f = t - (sum - shift);
    vf p = f * 0.00132647F + 0.00967152F;
    p = (((p * f + 0.05550734F) * f + 0.24022242F) * f + 0.69314698F) * f + 1;
    return p * (vf)((vu)sum << 23);
#endif
}

#endif
