/* The transcendental functions of a vector, each within a few units in the last place unless it
 * says otherwise. With one lane they are the reference, and use the C library. */
#ifndef OSC_OPS_KERNELS_TRANSCENDENTAL_H
#define OSC_OPS_KERNELS_TRANSCENDENTAL_H

#include "ops/kernels/exp.h"

#if LANES == 1
#define FROM_C_LIBRARY(name, function)  \
    INLINE vf name(vf x)                \
    {                                   \
        return v_splat(function(x[0])); \
    }
FROM_C_LIBRARY(v_exp, expf)
FROM_C_LIBRARY(v_expm1, expm1f)
FROM_C_LIBRARY(v_log, logf)
FROM_C_LIBRARY(v_log1p_of_fraction, log1pf)
FROM_C_LIBRARY(v_tanh, tanhf)
FROM_C_LIBRARY(v_erf, erff)
FROM_C_LIBRARY(v_sin, sinf)
FROM_C_LIBRARY(v_cos, cosf)

INLINE vf v_times_sigmoid(vf factor, vf x)
{
    return factor / (1 + expf(-x[0]));
}

INLINE vf v_gelu(vf x)
{
    return x * (0.5F * erfcf(x[0] * -0.70710678F));
}
#else
#define LN_2 0.693147182F
#define LN_2_REST (-1.90465430e-9F)

INLINE vf with_sign_of(vf size, vf x)
{
    return (vf)((vi)size ^ ((vi)x & INT32_MIN));
}

/* Writes x as n ln 2 + r, and gives e^r - 1 by its Taylor series. */
INLINE vf reduced_expm1(vf x, vi *n)
{
    vf shifted = x * LOG2_E + ROUNDING_SHIFT, whole = shifted - ROUNDING_SHIFT;
    vf r = x - whole * LN_2 - whole * LN_2_REST;
    vf p = (r * (1.0F / 5040) + 1.0F / 720) * r + 1.0F / 120;
    p = ((p * r + 1.0F / 24) * r + 1.0F / 6) * r + 0.5F;
    *n = (vi)((vu)shifted - (vu)v_splat(ROUNDING_SHIFT));
    return p * r * r + r;
}

/* For n from -126 to 127. */
INLINE vf two_to_the(vi n)
{
    return (vf)(((vu)n + 127) << 23);
}

/* Two factors reach the results that overflow or are subnormal. */
INLINE vf v_exp(vf x)
{
    vi n;
    vf p = 1 + reduced_expm1(v_at_most(v_at_least(x, -105), 89), &n);
    return p * two_to_the(n >> 1) * two_to_the(n - (n >> 1));
}

/* For x up to 88. */
INLINE vf v_expm1(vf x)
{
    vi n;
    vf p = reduced_expm1(v_at_least(x, -20), &n), scale = two_to_the(n);
    return p * scale + (scale - 1);
}

/* log((1 + s) / (1 - s)) for s from -1/3 to 1/3, by its Taylor series. */
INLINE vf twice_atanh(vf s)
{
    vf q = s * s, p = (q * (2.0F / 13) + 2.0F / 11) * q + 2.0F / 9;
    return s * ((((p * q + 2.0F / 7) * q + 2.0F / 5) * q + 2.0F / 3) * q + 2);
}

/* log(1 + x) for x from 0 to 1. */
INLINE vf v_log1p_of_fraction(vf x)
{
    return twice_atanh(x / (2 + x));
}

INLINE vf v_log(vf x)
{
    /* The bits of a subnormal number, read as an integer, are that number times 2^149. */
    vi is_subnormal = (vi)x < 1 << 23;
    vu bits = (vu)v_select(is_subnormal, __builtin_convertvector((vi)x, vf), x);
    vi exponent = (vi)(bits - (vu)v_splat(0.70710678F)) >> 23;
    vf mantissa = (vf)(bits - ((vu)exponent << 23));
    vf n = __builtin_convertvector(exponent - (is_subnormal & 149), vf);
    vf y = n * LN_2 + twice_atanh((mantissa - 1) / (mantissa + 1));
    y = v_select(x > 0, y, v_select(x == 0, v_splat(-INFINITY), v_splat(NAN)));
    return v_select(x == INFINITY, x, y);
}

INLINE vf v_tanh(vf x)
{
    vf grown = v_expm1(2 * v_at_most(v_abs(x), 10));
    return with_sign_of(grown / (grown + 2), x);
}

/* log(erfc(a)) / a is a minimax polynomial. */
INLINE vf v_erf(vf x)
{
    vf a = v_at_most(v_abs(x), 4);
    vf p = ((a * -4.07031113e-5F + 3.8096452e-4F) * a - 1.25164183e-3F) * a - 2.05865338e-4F;
    p = (((p * a + 1.93218255e-2F) * a - 0.10281445F) * a - 0.636616491F) * a - 1.12837921F;
    return with_sign_of(v_abs(v_expm1(a * p)), x);
}

/* Takes the nearest zero of the function off x, and uses the Taylor series of the sine there. */
INLINE vf sine_or_cosine(bool is_cosine, vf x)
{
    const float one_over_pi = 0.318309886F, largest_reduced = 1e5F;
    vf shifted = (is_cosine ? x * one_over_pi + 0.5F : x * one_over_pi) + ROUNDING_SHIFT;
    vf turns = is_cosine ? shifted - ROUNDING_SHIFT - 0.5F : shifted - ROUNDING_SHIFT;
    vf r = x - turns * 3.14159274F - turns * -8.74227766e-8F - turns * -3.43024902e-15F;
    vf q = r * r, p = (q * (-1.0F / 39916800) + 1.0F / 362880) * q - 1.0F / 5040;
    vf y = ((p * q + 1.0F / 120) * q - 1.0F / 6) * q * r + r;
    y = (vf)((vu)y ^ (vu)shifted << 31);
    if (__builtin_expect(v_any(v_abs(x) > largest_reduced), 0)) {
        float lanes[LANES];
        v_store(false, lanes, 0, x);
        for (size_t i = 0; i < LANES; i++)
            lanes[i] = is_cosine ? cosf(lanes[i]) : sinf(lanes[i]);
        y = v_select(v_abs(x) > largest_reduced, v_load(false, lanes, 0), y);
    }
    return y;
}

INLINE vf v_sin(vf x)
{
    return sine_or_cosine(false, x);
}

INLINE vf v_cos(vf x)
{
    return sine_or_cosine(true, x);
}

/* factor * sigmoid(x). Far below 0, its relative error is that of x. */
INLINE vf v_times_sigmoid(vf factor, vf x)
{
    return factor / (1 + power_of_two(v_at_most(v_at_least(x * -LOG2_E, -64), 128)));
}

/* The normal distribution's tail is 2 to the power of a minimax polynomial, within 7e-7. That needs
 * no division. */
INLINE vf v_gelu(vf x)
{
    vf a = v_at_most(v_abs(x), 8);
    vf t = a * -0.000502870825F + 0.00730067981F;
    t = (((t * a - 0.052388065F) * a - 0.459368184F) * a - 1.15107016F) * a - 1;
    return x * (0.5F + with_sign_of(0.5F - power_of_two(t), x));
}
#endif

/* (1 + tanh u) / 2 is sigmoid(2 u). */
INLINE vf v_gelu_tanh(vf x)
{
    const float scale = 2 * 0.79788456F;
    return v_times_sigmoid(x, x * (x * x * (0.044715F * scale) + scale));
}

INLINE vf v_softplus(vf x)
{
    return v_at_least(x, 0) + v_log1p_of_fraction(v_exp(-v_abs(x)));
}

/* tanh(softplus(x)) is t / (t + 2), where t is e^x (e^x + 2). */
INLINE vf v_mish(vf x)
{
    vf grown = v_exp(v_at_most(x, 20)), t = grown * (grown + 2);
    return x * (t / (t + 2));
}

#endif
