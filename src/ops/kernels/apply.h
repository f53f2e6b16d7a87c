/* Applies one function to elements that lie in the cache: the inner step of other kernels. */
#ifndef OSC_OPS_KERNELS_APPLY_H
#define OSC_OPS_KERNELS_APPLY_H

#include "ops/kernels/function.h"
#include "ops/kernels/simd.h"

/* `step` is LANES, or 0 for one vector that serves every element. */
typedef struct {
    const float *data;
    size_t step;
} osc_operand;

/* `out` may be an operand's own memory. */
void OSC_KERNEL(apply)(osc_step_function function, const osc_operand operands[OSC_MOST_OPERANDS],
                       float *out, size_t count);

/* In place, on rows that start `stride` apart. */
void OSC_KERNEL(activate)(const osc_fused_activation *activation, float *data, size_t rows,
                          size_t columns, size_t stride);

#endif
