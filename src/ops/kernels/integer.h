/* The thin layer that a *_integer.c file is written over: products of weights and rounded values.
 * The build defines one OSC_SIMD_ name, and OSC_SIMD_DOT if there is an instruction that adds four
 * products of bytes to a lane. Sums wrap around, so only a finished one must fit an int32. */
#ifndef OSC_OPS_KERNELS_INTEGER_H
#define OSC_OPS_KERNELS_INTEGER_H

#include "ops/kernels/quantized.h"
#include "ops/kernels/simd.h"

#if !defined(OSC_SIMD_DOT)
#define OSC_INTEGER_KERNEL(name) OSC_KERNEL(name)
#elif defined(OSC_SIMD_AVX512)
#define OSC_INTEGER_KERNEL(name) osc_##name##_avx512vnni
#elif defined(OSC_SIMD_AVX2)
#define OSC_INTEGER_KERNEL(name) osc_##name##_avxvnni
#else
#define OSC_INTEGER_KERNEL(name) osc_##name##_neondot
#endif

typedef uint16_t vw __attribute__((vector_size(4 * LANES)));

/* How a quad of rounded values, a b c d, lies in memory: in one or two parts of 32 bits. */
typedef enum {
    BYTES,  /* a b c d */
    DIGITS, /* the low seven bits of a b c d, and then the rest of each */
    WORDS,  /* a c, and then b d, in 16 bits each */
} value_form;

/* Without the instruction, two products of bytes are added in 16 bits, which 8-bit values would
 * overflow. Words then take fewer instructions than digits do. */
#if defined(OSC_SIMD_DOT)
#define MOST_BITS_IN_BYTES 8
#define WIDE_FORM DIGITS
#else
#define MOST_BITS_IN_BYTES 7
#define WIDE_FORM WORDS
#endif

enum { DIGIT_BITS = 7 };

INLINE value_form form_for(unsigned bits)
{
    return bits <= MOST_BITS_IN_BYTES ? BYTES : WIDE_FORM;
}

INLINE size_t value_bytes(value_form form)
{
    return form == BYTES ? 1 : 2;
}

/* To the nearest integer, for sizes below 2^22. Anything else gives some integer. */
INLINE vu v_round(vf x)
{
    return (vu)(x + ROUNDING_SHIFT) - (vu)v_splat(ROUNDING_SHIFT);
}

INLINE vi v_highest_integer(vi a, vi b)
{
#if defined(OSC_SIMD_AVX512)
    return (vi)_mm512_max_epi32((__m512i)a, (__m512i)b);
#elif defined(OSC_SIMD_AVX2)
    return (vi)_mm256_max_epi32((__m256i)a, (__m256i)b);
#else
    return (vi)v_select(a > b, (vf)a, (vf)b);
#endif
}

INLINE uint32_t v_sum_of_integers(vu x)
{
    UNROLLED (step, LOG2_LANES)
        x = (vu)v_unzip((vf)x, (vf)x, false) + (vu)v_unzip((vf)x, (vf)x, true);
    return x[0];
}

/* Finished sums are signed. */
INLINE vf v_sums_to_float(vu sums)
{
    return __builtin_convertvector((vi)sums, vf);
}

/* Stores LANES values, from the one numbered `at`, which is a multiple of LANES. */
INLINE void v_store_rounded(value_form form, uint8_t *row, size_t at, vu x)
{
    if (form == DIGITS)
        x += x & ~0U << DIGIT_BITS;
    uint8_t *to = row + at * value_bytes(form);
#if LANES > 1
    /* Where each byte of a quad comes from, once its values have 16 bits. */
    const long long order = form == DIGITS ? 0x0705030106040200 : 0x0706030205040100;
#endif
#if LANES > 4
    const __m128i orders = _mm_set_epi64x(order + 0x0808080808080808, order);
#endif
#if defined(OSC_SIMD_AVX512)
    if (form == BYTES)
        _mm_storeu_si128((void *)to, _mm512_cvtepi32_epi8((__m512i)x));
    else
        _mm256_storeu_si256((void *)to, _mm256_shuffle_epi8(_mm512_cvtepi32_epi16((__m512i)x),
                                                            _mm256_broadcastsi128_si256(orders)));
#elif defined(OSC_SIMD_AVX2)
    __m128i words = _mm_packs_epi32(_mm256_castsi256_si128((__m256i)x),
                                    _mm256_extracti128_si256((__m256i)x, 1));
    if (form == BYTES)
        _mm_storel_epi64((void *)to, _mm_packs_epi16(words, words));
    else
        _mm_storeu_si128((void *)to, _mm_shuffle_epi8(words, orders));
#elif defined(OSC_SIMD_NEON)
    uint8x8_t bytes = vtbl1_u8(vreinterpret_u8_u16(vmovn_u32(x)),
                               vcreate_u8(form == BYTES ? 0x06040200 : (uint64_t)order));
    memcpy(to, &bytes, LANES * value_bytes(form));
#else
    uint16_t word = (uint16_t)x[0];
    if (form == BYTES)
        *to = (uint8_t)word;
    else
        memcpy(to + (at % OSC_QUAD == 1 ? 2 : at % OSC_QUAD == 2 ? -2 : 0), &word, sizeof word);
#endif
}

/* NEON multiplies only bytes of the same signedness, so there 8-bit weights lose their zero point
 * as they are loaded. */
INLINE bool are_weights_signed(value_form form, unsigned bits)
{
    return LANES == 4 && form != WORDS && bits == 8;
}

/* What a sum of products starts from, given the sum of the values in it. */
INLINE uint32_t zero_correction(value_form form, unsigned bits, uint32_t sum)
{
    return are_weights_signed(form, bits) ? 0 : -(sum << (bits - 1));
}

/* The weights that meet one part of a quad. A byte of 4-bit weights serves two quads. */
INLINE vu v_load_weights(value_form form, unsigned bits, const uint8_t *at, size_t quad,
                         size_t part)
{
    vw stored;
    memcpy(&stored, at, sizeof stored);
    const unsigned shift = (unsigned)(quad * bits + (form == WORDS ? part * 8 : 0));
    const uint16_t mask = (uint16_t)(((1U << bits) - 1) * (form == WORDS ? 1 : 0x101));
    if (are_weights_signed(form, bits))
        return (vu)stored ^ 0x80808080U;
    return (vu)(shift + bits == 16 ? stored >> shift : stored >> shift & mask);
}

/* Adds to each lane the products of its weights and one part of a quad. On x86 the addition is
 * written in assembly, since GCC otherwise moves the sums from register to register, or reorders
 * the additions, until they spill. */
INLINE vu v_add_products(value_form form, vu sums, vu weights, const uint8_t *part)
{
    uint32_t bits;
    memcpy(&bits, part, sizeof bits);
    vu values = bits + (vu){0};
#if defined(OSC_SIMD_DOT) && LANES > 4
    (void)form;
#if defined(__AVX512VNNI__)
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(weights), "v"(values));
#else
    __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(weights), "x"(values));
#endif
#elif defined(OSC_SIMD_DOT)
    (void)form;
    sums = (vu)vdotq_s32((int32x4_t)sums, (int8x16_t)weights, (int8x16_t)values);
#elif defined(OSC_SIMD_AVX512)
    __m512i w = (__m512i)weights, x = (__m512i)values;
    w = form == WORDS ? _mm512_madd_epi16(w, x)
                      : _mm512_madd_epi16(_mm512_maddubs_epi16(w, x), _mm512_set1_epi16(1));
    __asm__("vpaddd %1, %0, %0" : "+v"(sums) : "v"(w));
#elif defined(OSC_SIMD_AVX2)
    __m256i w = (__m256i)weights, x = (__m256i)values;
    w = form == WORDS ? _mm256_madd_epi16(w, x)
                      : _mm256_madd_epi16(_mm256_maddubs_epi16(w, x), _mm256_set1_epi16(1));
    __asm__("vpaddd %1, %0, %0" : "+x"(sums) : "x"(w));
#elif defined(OSC_SIMD_NEON)
    if (form == WORDS) {
        int16x8_t w = (int16x8_t)weights, x = (int16x8_t)values;
        sums += (vu)vpaddq_s32(vmull_s16(vget_low_s16(w), vget_low_s16(x)), vmull_high_s16(w, x));
    } else {
        int8x16_t w = (int8x16_t)weights, x = (int8x16_t)values;
        int16x8_t pairs = vpaddq_s16(vmull_s8(vget_low_s8(w), vget_low_s8(x)), vmull_high_s8(w, x));
        sums = (vu)vpadalq_s16((int32x4_t)sums, pairs);
    }
#else
    const uint32_t width = form == WORDS ? 16 : 8;
    UNROLLED (i, 32 / width) {
        uint32_t value = values[0] >> i * width;
        sums += (weights >> (uint32_t)i * width & 0xff) *
                (uint32_t)(form == WORDS ? (int16_t)value : (int8_t)value);
    }
#endif
    return sums;
}

#endif
