/* The thin layer that a *_simd.c file is written over. The build defines one OSC_SIMD_ name.
 *
 * `vf` holds LANES floats and `vi` as many int32. They are the compiler's vector types, so C's
 * operators work on them, a comparison gives a `vi` of 0 and -1, and a * b + c is fused. */
#ifndef OSC_OPS_KERNELS_SIMD_H
#define OSC_OPS_KERNELS_SIMD_H

#include "ops/kernels/half.h"

#include <stdbool.h>
#include <stddef.h>

#if defined(OSC_SIMD_AVX512)
#include <immintrin.h>
#define OSC_KERNEL(name) name##_avx512
#define LANES 16
#elif defined(OSC_SIMD_AVX2)
#include <immintrin.h>
#define OSC_KERNEL(name) name##_avx2
#define LANES 8
#elif defined(OSC_SIMD_NEON)
#include <arm_neon.h>
#define OSC_KERNEL(name) name##_neon
#define LANES 4
#else
#define OSC_KERNEL(name) name##_scalar
#define LANES 1
#endif

/* So that a flag which is constant in the caller costs nothing in the loop. */
#define INLINE static inline __attribute__((always_inline))

typedef float vf __attribute__((vector_size(4 * LANES)));
typedef int32_t vi __attribute__((vector_size(4 * LANES)));
typedef uint32_t vu __attribute__((vector_size(4 * LANES)));

INLINE vf v_splat(float x)
{
    return x - (vf){0};
}

INLINE vf v_select(vi mask, vf yes, vf no)
{
    return (vf)((mask & (vi)yes) | (~mask & (vi)no));
}

INLINE vf v_abs(vf x)
{
    return (vf)((vi)x & INT32_MAX);
}

/* Towards zero. The value must fit. */
INLINE vi v_to_int(vf x)
{
    return __builtin_convertvector(x, vi);
}

/* What each instruction set spells in its own way. The bound of AT_LEAST and AT_MOST is a number,
 * and a NaN in x stays. */
#if defined(OSC_SIMD_AVX512)
#define V_AT_LEAST(x, bound) _mm512_max_ps(bound, x)
#define V_AT_MOST(x, bound) _mm512_min_ps(bound, x)
#define V_FLOOR(x) _mm512_floor_ps(x)
#define V_LOAD_HALVES(at) _mm512_cvtph_ps(_mm256_loadu_si256((const void *)(at)))
#define V_STORE_HALVES(at, x) _mm256_storeu_si256((void *)(at), _mm512_maskz_cvtps_ph(0xffff, x, 0))
#elif defined(OSC_SIMD_AVX2)
#define V_AT_LEAST(x, bound) _mm256_max_ps(bound, x)
#define V_AT_MOST(x, bound) _mm256_min_ps(bound, x)
#define V_FLOOR(x) _mm256_floor_ps(x)
#define V_LOAD_HALVES(at) _mm256_cvtph_ps(_mm_loadu_si128((const void *)(at)))
#define V_STORE_HALVES(at, x) _mm_storeu_si128((void *)(at), _mm256_cvtps_ph(x, 0))
#elif defined(OSC_SIMD_NEON)
#define V_AT_LEAST(x, bound) vmaxq_f32(bound, x)
#define V_AT_MOST(x, bound) vminq_f32(bound, x)
#define V_FLOOR(x) vrndmq_f32(x)
#define V_LOAD_HALVES(at) vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(at)))
#define V_STORE_HALVES(at, x) vst1_u16(at, vreinterpret_u16_f16(vcvt_f16_f32(x)))
#else
#define V_AT_LEAST(x, bound) v_select((x) < (bound), bound, x)
#define V_AT_MOST(x, bound) v_select((x) > (bound), bound, x)
#define V_FLOOR(x) v_splat(floorf((x)[0]))
#define V_LOAD_HALVES(at) v_splat(osc_half_to_float(*(at)))
#define V_STORE_HALVES(at, x) (*(at) = osc_half_from_float((x)[0]))
#endif

INLINE vf v_at_least(vf x, float bound)
{
    return V_AT_LEAST(x, v_splat(bound));
}

INLINE vf v_at_most(vf x, float bound)
{
    return V_AT_MOST(x, v_splat(bound));
}

INLINE vf v_floor(vf x)
{
    return V_FLOOR(x);
}

/* Every other lane of `a` and then of `b`, from lane 0 or, if `odd`, from lane 1. */
INLINE vf v_unzip(vf a, vf b, bool odd)
{
#if defined(OSC_SIMD_AVX512)
    vi evens = {0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30};
    return _mm512_permutex2var_ps(a, (__m512i)(evens + (int32_t)odd), b);
#elif defined(OSC_SIMD_AVX2)
    vf halves = odd ? _mm256_shuffle_ps(a, b, 0xdd) : _mm256_shuffle_ps(a, b, 0x88);
    return (vf)_mm256_permute4x64_pd((__m256d)halves, 0xd8);
#elif defined(OSC_SIMD_NEON)
    return odd ? vuzp2q_f32(a, b) : vuzp1q_f32(a, b);
#else
    return odd ? b : a;
#endif
}

/* Memory holds float16 if `half`, else float32. `at` counts elements. Nothing need be aligned. */
INLINE size_t element_bytes(bool half)
{
    return half ? sizeof(uint16_t) : sizeof(float);
}

INLINE float load_one(bool half, const void *data, size_t at)
{
    return half ? osc_half_to_float(((const uint16_t *)data)[at]) : ((const float *)data)[at];
}

INLINE vf v_load(bool half, const void *data, size_t at)
{
    vf x;
    if (half)
        return V_LOAD_HALVES((const uint16_t *)data + at);
    memcpy(&x, (const float *)data + at, sizeof x);
    return x;
}

INLINE void v_store(bool half, void *data, size_t at, vf x)
{
    if (half)
        V_STORE_HALVES((uint16_t *)data + at, x);
    else
        memcpy((float *)data + at, &x, sizeof x);
}

/* These touch only `count` elements, at most LANES. The other lanes load as 0. */
INLINE vf v_load_part(bool half, const void *data, size_t at, size_t count)
{
    const void *from = (const char *)data + at * element_bytes(half);
#if defined(OSC_SIMD_AVX512)
    __mmask16 mask = (__mmask16)((1U << count) - 1);
    return half ? _mm512_cvtph_ps(_mm256_maskz_loadu_epi16(mask, from))
                : _mm512_maskz_loadu_ps(mask, from);
#else
#if defined(OSC_SIMD_AVX2)
    if (!half)
        return _mm256_maskload_ps(from, (__m256i)((vi){0, 1, 2, 3, 4, 5, 6, 7} < (int32_t)count));
#endif
    union {
        float floats[LANES];
        uint16_t halves[LANES];
    } part = {{0}};
    memcpy(&part, from, count * element_bytes(half));
    return v_load(half, &part, 0);
#endif
}

INLINE void v_store_part(bool half, void *data, size_t at, size_t count, vf x)
{
    void *to = (char *)data + at * element_bytes(half);
#if defined(OSC_SIMD_AVX512)
    __mmask16 mask = (__mmask16)((1U << count) - 1);
    if (half)
        _mm256_mask_storeu_epi16(to, mask, _mm512_maskz_cvtps_ph(mask, x, 0));
    else
        _mm512_mask_storeu_ps(to, mask, x);
#else
#if defined(OSC_SIMD_AVX2)
    if (!half) {
        _mm256_maskstore_ps(to, (__m256i)((vi){0, 1, 2, 3, 4, 5, 6, 7} < (int32_t)count), x);
        return;
    }
#endif
    union {
        float floats[LANES];
        uint16_t halves[LANES];
    } part;
    v_store(half, &part, 0, x);
    memcpy(to, &part, count * element_bytes(half));
#endif
}

#endif
