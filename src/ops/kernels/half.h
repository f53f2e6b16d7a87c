/* IEEE half precision, one element at a time, for any processor. */
#ifndef OSC_OPS_KERNELS_HALF_H
#define OSC_OPS_KERNELS_HALF_H

#include <math.h>
#include <stdint.h>
#include <string.h>

static inline float osc_half_to_float(uint16_t half)
{
    uint32_t rest = half & 0x7fffU;
    uint32_t bits = (rest << 13) + ((rest >= 0x7c00 ? 255U - 31 : 127U - 15) << 23);
    float value;
    memcpy(&value, &bits, sizeof value);
    value = rest < 0x400 ? (float)rest * 0x1p-24F : value;
    return half >> 15 ? -value : value;
}

/* Rounds to the nearest, and a tie to even. */
static inline uint16_t osc_half_from_float(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    uint32_t sign = bits >> 16 & 0x8000, rest = bits & 0x7fffffff;
    float size = fabsf(value);
    if (!(size < 65520))
        return (uint16_t)(sign | (isnan(value) ? 0x7e00 : 0x7c00));
    if (size < 0x1p-14F)
        return (uint16_t)(sign | (uint32_t)rintf(size * 0x1p24F));
    return (uint16_t)(sign | (rest - ((127U - 15) << 23) + 0xfff + (rest >> 13 & 1)) >> 13);
}

#endif
