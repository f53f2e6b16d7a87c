/* What a thread of a CUDA kernel is written over. nvcc makes the GPU's instructions of it, and a C
 * compiler makes plain C, so that the tests can run every thread on the host. */
#ifndef OSC_OPS_KERNELS_CUDA_THREAD_H
#define OSC_OPS_KERNELS_CUDA_THREAD_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* A thread reads and writes packs of neighbouring elements, each with one instruction. A pack has
 * 1, 2, 4 or 8 lanes, and its address is a multiple of its size. */
enum { OSC_PACK_MOST_BYTES = 16, OSC_PACK_MOST_LANES = 8 };
enum { OSC_CUDA_BLOCK_THREADS = 256 };

typedef struct {
    uint32_t words[OSC_PACK_MOST_BYTES / 4];
} osc_pack;

/* A GPU has no instruction that divides integers, so the host works out a factor instead. */
typedef struct {
    uint64_t value, inverse;
} osc_divisor;

static inline osc_divisor osc_divisor_of(uint64_t value)
{
    osc_divisor divisor = {value, UINT64_MAX / value};
    return divisor;
}

#ifdef __CUDACC__
#define ON_GPU static __device__ __forceinline__
#define UNROLL _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")

ON_GPU osc_pack read_bytes(const void *from, unsigned bytes)
{
    osc_pack pack = {{0}};
    if (bytes == 16) {
        uint4 read = __ldg((const uint4 *)from);
        pack = {{read.x, read.y, read.z, read.w}};
    } else if (bytes == 8) {
        uint2 read = __ldg((const uint2 *)from);
        pack = {{read.x, read.y}};
    } else {
        pack.words[0] = bytes == 4 ? __ldg((const uint32_t *)from) : __ldg((const uint16_t *)from);
    }
    return pack;
}

ON_GPU void write_bytes(void *to, unsigned bytes, osc_pack pack)
{
    if (bytes == 16)
        __stwb((uint4 *)to, make_uint4(pack.words[0], pack.words[1], pack.words[2], pack.words[3]));
    else if (bytes == 8)
        __stwb((uint2 *)to, make_uint2(pack.words[0], pack.words[1]));
    else if (bytes == 4)
        *(uint32_t *)to = pack.words[0];
    else
        *(uint16_t *)to = (uint16_t)pack.words[0];
}

ON_GPU float from_half(uint16_t half)
{
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(half));
    return value;
}

ON_GPU uint16_t to_half(float value)
{
    uint16_t half;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(value));
    return half;
}

/* Both are within two units in the last place, and give 0 for a subnormal number. */
ON_GPU float two_to_the(float x)
{
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

ON_GPU float reciprocal(float x)
{
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

ON_GPU uint64_t high_product(uint64_t a, uint64_t b)
{
    return __umul64hi(a, b);
}
#else
#include "ops/kernels/half.h"

#include <assert.h>

#define ON_GPU static inline
#define UNROLL
#define ROLLED

/* A GPU faults on an address that is not aligned. */
ON_GPU osc_pack read_bytes(const void *from, unsigned bytes)
{
    osc_pack pack = {{0}};
    assert((uintptr_t)from % bytes == 0);
    memcpy(&pack, from, bytes);
    return pack;
}

ON_GPU void write_bytes(void *to, unsigned bytes, osc_pack pack)
{
    assert((uintptr_t)to % bytes == 0);
    memcpy(to, &pack, bytes);
}

ON_GPU float from_half(uint16_t half)
{
    return osc_half_to_float(half);
}

ON_GPU uint16_t to_half(float value)
{
    return osc_half_from_float(value);
}

ON_GPU float two_to_the(float x)
{
    return x < -126 ? 0 : exp2f(x);
}

ON_GPU float reciprocal(float x)
{
    return fabsf(x) > 0x1p126F ? 0 : 1 / x;
}

ON_GPU uint64_t high_product(uint64_t a, uint64_t b)
{
    return (uint64_t)(__extension__(unsigned __int128) a * b >> 64);
}
#endif

/* Divides `*number` and returns the remainder. The product is at most 1 below the quotient. */
ON_GPU uint64_t take_remainder(uint64_t *number, osc_divisor divisor)
{
    uint64_t quotient = high_product(*number, divisor.inverse);
    uint64_t remainder = *number - quotient * divisor.value;
    bool is_short = remainder >= divisor.value;
    *number = quotient + is_short;
    return is_short ? remainder - divisor.value : remainder;
}

/* `at` counts elements. */
ON_GPU osc_pack read_pack(bool half, unsigned lanes, const void *data, uint64_t at)
{
    unsigned bytes = half ? 2 : 4;
    return read_bytes((const char *)data + at * bytes, lanes * bytes);
}

ON_GPU float lane_of(bool half, osc_pack pack, unsigned lane)
{
    if (half)
        return from_half((uint16_t)(pack.words[lane / 2] >> lane % 2 * 16));
    float value;
    memcpy(&value, &pack.words[lane], sizeof value);
    return value;
}

ON_GPU float read_one(bool half, const void *data, uint64_t at)
{
    return lane_of(half, read_pack(half, 1, data, at), 0);
}

ON_GPU void write_pack(bool half, unsigned lanes, void *data, uint64_t at, const float *values)
{
    unsigned bytes = half ? 2 : 4;
    osc_pack pack = {{0}};
    UNROLL
    for (unsigned lane = 0; lane < lanes; lane++)
        if (half)
            pack.words[lane / 2] |= (uint32_t)to_half(values[lane]) << lane % 2 * 16;
        else
            memcpy(&pack.words[lane], &values[lane], sizeof *values);
    write_bytes((char *)data + at * bytes, lanes * bytes, pack);
}

#endif
