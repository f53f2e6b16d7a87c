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

/* The cheapest activations are applied to sums in the registers, where they need no second pass. */
INLINE bool is_applied_in_registers(osc_step_function function)
{
    return function == OSC_FUNCTION_Identity || function == OSC_FUNCTION_Relu ||
           function == OSC_FUNCTION_HardSwish;
}

/* It leaves any other for `activate`. */
INLINE void activate_in_registers(const osc_fused_activation *activation, vf *sums, size_t count)
{
    const float alpha = activation->alpha, beta = activation->beta;
    if (activation->function == OSC_FUNCTION_Relu) {
#pragma GCC unroll 24
        for (size_t i = 0; i != count; i++)
            sums[i] = v_at_least(sums[i], 0);
    } else if (activation->function == OSC_FUNCTION_HardSwish) {
#pragma GCC unroll 24
        for (size_t i = 0; i != count; i++)
            sums[i] *= v_at_most(v_at_least(sums[i] * alpha + beta, 0), 1);
    }
}

#endif
