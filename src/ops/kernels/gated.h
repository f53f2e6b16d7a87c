/* out = activation(gate) * up, over rows of elements. */
#ifndef OSC_OPS_KERNELS_GATED_H
#define OSC_OPS_KERNELS_GATED_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum {
    OSC_GATE_SWISH, /* x * sigmoid(alpha * x): SiLU and QuickGelu */
    OSC_GATE_GELU,
    OSC_GATE_GELU_TANH,
    OSC_GATE_SIGMOID,
    OSC_GATE_RELU,
    OSC_GATE_COUNT,
} osc_gate;

typedef struct {
    osc_gate activation;
    float alpha;
    bool half; /* the elements are float16, though the arithmetic is float32 */
    const void *gate, *up;
    void *out;            /* overlaps neither */
    size_t width, stride; /* elements in a row, and from one row of an input to the next */
} osc_gated_job;

/* All of an operator's work. */
typedef struct {
    osc_gated_job job;
    size_t count; /* of the output's elements */

    /* If an input is broadcast: the output's shape, and the steps of gate and of up along each
     * axis, in place of the job's rows. Otherwise `rank` is 0. */
    size_t rank;
    const int64_t *dims;
    const size_t *steps[2];
} osc_gated_task;

/* Writes the output's elements from `begin` up to `end`. */
typedef void osc_gated_kernel(const osc_gated_job *job, size_t begin, size_t end);

#endif
