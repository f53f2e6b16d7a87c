/* What the checks of the kernels share: guarded memory, and elements of either type. */
#ifndef KERNEL_CHECK_H
#define KERNEL_CHECK_H

#include "ops/kernels/half.h"
#include "ops/kernels/table.h"

#include <stdbool.h>
#include <stdlib.h>

enum { ROOM = 1 << 21 };

/* The end of ROOM bytes, where a page that cannot be touched begins. */
char *guarded_end(void);

static inline size_t bytes(bool half, size_t count)
{
    return count * (half ? sizeof(uint16_t) : sizeof(float));
}

static inline float get(bool half, const void *data, size_t at)
{
    return half ? osc_half_to_float(((const uint16_t *)data)[at]) : ((const float *)data)[at];
}

static inline void set(bool half, const void *data, size_t at, float value)
{
    if (half)
        ((uint16_t *)data)[at] = osc_half_from_float(value);
    else
        ((float *)data)[at] = value;
}

static inline float uniform(float limit)
{
    static uint32_t state = 1;
    state = state * 1664525 + 1013904223;
    return limit * ((float)(state >> 8) * 0x1p-23F - 1);
}

/* They end at `end`. */
static inline float *random_floats(char *end, size_t count)
{
    float *floats = (float *)end - count;
    for (size_t i = 0; i < count; i++)
        floats[i] = uniform(1);
    return floats;
}

static inline bool is_close(float got, double wanted, double tolerance)
{
    return got == wanted || (isnan(got) && isnan(wanted)) || fabs(got - wanted) <= tolerance;
}

/* Each says what is wrong and exits, or returns. */
void check_gated(const osc_kernels *kernels);
void check_deformable(const osc_kernels *kernels);
void check_linear(const osc_kernels *kernels);
void check_elementwise(const osc_kernels *kernels);
void check_convolution(const osc_kernels *kernels);
void check_quantized(const osc_kernels *kernels);
void check_attention(const osc_kernels *kernels);

#endif
