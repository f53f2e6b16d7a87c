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
#define OSC_KERNEL(name) osc_##name##_avx512
#define LANES 16
#elif defined(OSC_SIMD_AVX2)
#include <immintrin.h>
#define OSC_KERNEL(name) osc_##name##_avx2
#define LANES 8
#elif defined(OSC_SIMD_NEON)
#include <arm_neon.h>
#define OSC_KERNEL(name) osc_##name##_neon
#define LANES 4
#else
#define OSC_KERNEL(name) osc_##name##_scalar
#define LANES 1
#endif

/* So that a flag which is constant in the caller costs nothing in the loop. */
#define INLINE static inline __attribute__((always_inline))

/* A loop whose count is a constant once it is inlined, so that its arrays can live in registers.
 * The sanitizers check a plain loop just as well, and compile it eight times as fast. */
#ifdef OSC_SANITIZE_ADDRESS
#define UNROLLED(index, count) for (size_t index = 0; index != (count); index++)
#else
#define UNROLLED(index, count) \
    _Pragma("GCC unroll 16") for (size_t index = 0; index != (count); index++)
#endif

enum { PAIR = 2 * LANES, LOG2_LANES = (LANES > 8) + (LANES > 4) + (LANES > 2) + (LANES > 1) };

typedef float vf __attribute__((vector_size(4 * LANES)));
typedef int32_t vi __attribute__((vector_size(4 * LANES)));
typedef uint32_t vu __attribute__((vector_size(4 * LANES)));

INLINE size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

INLINE size_t larger(size_t a, size_t b)
{
    return a > b ? a : b;
}

/* These ask for the cache line at a distance in bytes, which may lie outside the object. The first
 * is for a line that is needed at once, and the second leaves it in the second-level cache. */
INLINE void prefetch_at(const void *data, size_t bytes)
{
    __builtin_prefetch((const char *)data + bytes);
}

INLINE void prefetch_far_at(const void *data, size_t bytes)
{
    __builtin_prefetch((const char *)data + bytes, 0, 2);
}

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

/* Added to a number below 2^22, this rounds it, and leaves the integer in the sum's lowest bits. */
#define ROUNDING_SHIFT 0x1.8p23F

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
#define V_SQRT(x) _mm512_sqrt_ps(x)
#define V_ANY(mask) _mm512_movepi32_mask((__m512i)(mask))
#define V_STORE_PAST_CACHE(at, x) _mm512_stream_ps(at, x)
#define V_LOAD_HALVES(at) _mm512_cvtph_ps(_mm256_loadu_si256((const void *)(at)))
#define V_STORE_HALVES(at, x) _mm256_storeu_si256((void *)(at), _mm512_maskz_cvtps_ph(0xffff, x, 0))
#elif defined(OSC_SIMD_AVX2)
#define V_AT_LEAST(x, bound) _mm256_max_ps(bound, x)
#define V_AT_MOST(x, bound) _mm256_min_ps(bound, x)
#define V_FLOOR(x) _mm256_floor_ps(x)
#define V_SQRT(x) _mm256_sqrt_ps(x)
#define V_ANY(mask) _mm256_movemask_ps((__m256)(mask))
#define V_STORE_PAST_CACHE(at, x) _mm256_stream_ps(at, x)
#define V_LOAD_HALVES(at) _mm256_cvtph_ps(_mm_loadu_si128((const void *)(at)))
#define V_STORE_HALVES(at, x) _mm_storeu_si128((void *)(at), _mm256_cvtps_ph(x, 0))
#elif defined(OSC_SIMD_NEON)
#define V_AT_LEAST(x, bound) vmaxq_f32(bound, x)
#define V_AT_MOST(x, bound) vminq_f32(bound, x)
#define V_FLOOR(x) vrndmq_f32(x)
#define V_SQRT(x) vsqrtq_f32(x)
#define V_ANY(mask) vmaxvq_u32((uint32x4_t)(mask))
#define V_LOAD_HALVES(at) vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(at)))
#define V_STORE_HALVES(at, x) vst1_u16(at, vreinterpret_u16_f16(vcvt_f16_f32(x)))
#else
#define V_AT_LEAST(x, bound) v_select((x) < (bound), bound, x)
#define V_AT_MOST(x, bound) v_select((x) > (bound), bound, x)
#define V_FLOOR(x) v_splat(floorf((x)[0]))
#define V_SQRT(x) v_splat(sqrtf((x)[0]))
#define V_ANY(mask) ((mask)[0])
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

INLINE vf v_sqrt(vf x)
{
    return V_SQRT(x);
}

/* Whether a comparison holds in any lane. */
INLINE bool v_any(vi mask)
{
    return V_ANY(mask) != 0;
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

/* The reverse: the lanes of `a` and `b` in turns, from their first halves or from their second. */
INLINE vf v_zip(vf a, vf b, bool second)
{
#if defined(OSC_SIMD_AVX512)
    vi firsts = {0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23};
    return _mm512_permutex2var_ps(a, (__m512i)(firsts + (second ? 8 : 0)), b);
#elif defined(OSC_SIMD_AVX2)
    vf low = _mm256_unpacklo_ps(a, b), high = _mm256_unpackhi_ps(a, b);
    return second ? _mm256_permute2f128_ps(low, high, 0x31)
                  : _mm256_permute2f128_ps(low, high, 0x20);
#elif defined(OSC_SIMD_NEON)
    return second ? vzip2q_f32(a, b) : vzip1q_f32(a, b);
#else
    return second ? b : a;
#endif
}

/* Lane j of vector i becomes lane i of vector j. */
INLINE void v_transpose(vf x[LANES])
{
    UNROLLED (step, LOG2_LANES) {
        vf zipped[LANES];
        UNROLLED (i, LANES)
            zipped[i] = v_zip(x[i / 2], x[(i + LANES) / 2], i % 2);
        UNROLLED (i, LANES)
            x[i] = zipped[i];
    }
}

INLINE vi v_lane_numbers(void)
{
    vi numbers = {0};
    UNROLLED (lane, LANES)
        numbers[lane] = (int32_t)lane;
    return numbers;
}

/* The higher one in each lane. Where `x` is NaN, the result is either of them. */
INLINE vf v_highest(vf so_far, vf x)
{
    return V_AT_LEAST(so_far, x);
}

INLINE float v_highest_lane(vf x)
{
    UNROLLED (step, LOG2_LANES)
        x = v_highest(v_unzip(x, x, false), v_unzip(x, x, true));
    return x[0];
}

INLINE float v_sum_of_lanes(vf x)
{
    UNROLLED (step, LOG2_LANES)
        x = v_unzip(x, x, false) + v_unzip(x, x, true);
    return x[0];
}

/* Lane i gets the sum of the lanes of vector i. The vectors are overwritten. */
INLINE vf v_sum_each(vf x[LANES])
{
#if defined(OSC_SIMD_AVX2)
    /* Moves across the two halves of a register are slow, so they come last. */
    vf low = _mm256_hadd_ps(_mm256_hadd_ps(x[0], x[1]), _mm256_hadd_ps(x[2], x[3]));
    vf high = _mm256_hadd_ps(_mm256_hadd_ps(x[4], x[5]), _mm256_hadd_ps(x[6], x[7]));
    return _mm256_permute2f128_ps(low, high, 0x20) + _mm256_permute2f128_ps(low, high, 0x31);
#else
    UNROLLED (step, LOG2_LANES) {
        const size_t pairs = (size_t)LANES >> (step + 1);
        UNROLLED (i, pairs)
            x[i] = v_unzip(x[2 * i], x[2 * i + 1], false) + v_unzip(x[2 * i], x[2 * i + 1], true);
    }
    return x[0];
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

/* Copies floats that will not be needed soon. Where it can, it writes them without reading their
 * place into the cache first. Other threads see them after `v_finish_copies`. */
INLINE void v_copy_past_cache(float *to, const float *from, size_t count)
{
#if defined(OSC_SIMD_AVX512) || defined(OSC_SIMD_AVX2)
    enum { LINE_BYTES = 64 };
    if (((uintptr_t)to | count * sizeof *to) % LINE_BYTES == 0) {
        for (size_t i = 0; i < count; i += LANES)
            V_STORE_PAST_CACHE(to + i, v_load(false, from, i));
        return;
    }
#endif
    memcpy(to, from, count * sizeof *to);
}

INLINE void v_finish_copies(void)
{
#if defined(OSC_SIMD_AVX512) || defined(OSC_SIMD_AVX2)
    _mm_sfence();
#endif
}

/* As `v_load_part` and `v_store_part` for float32, where `count` is usually LANES. */
INLINE vf v_load_some(const float *at, size_t count)
{
    return count == LANES ? v_load(false, at, 0) : v_load_part(false, at, 0, count);
}

INLINE void v_store_some(float *at, size_t count, vf x)
{
    if (count == LANES)
        v_store(false, at, 0, x);
    else
        v_store_part(false, at, 0, count, x);
}

#endif
