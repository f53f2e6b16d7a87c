/* One thread of the gated activations on a GPU. */
#ifndef OSC_OPS_KERNELS_CUDA_GATED_THREAD_H
#define OSC_OPS_KERNELS_CUDA_GATED_THREAD_H

#include "ops/kernels/cuda/thread.h"
#include "ops/kernels/gated.h"

/* A thread asks for all of its packs before it uses one, which keeps the memory busy. */
enum { OSC_CUDA_GATED_PACKS = 2 };
enum { OSC_CUDA_GATED_MOST_AXES = 8 };

typedef struct {
    osc_gate activation;
    float alpha;
    const void *gate, *up;
    void *out;
    uint64_t packs; /* of the output */

    /* The output's axes, from the last to the first. Sizes count packs, and steps elements. */
    unsigned rank;
    struct {
        osc_divisor size;
        uint64_t gate_step, up_step;
    } axes[OSC_CUDA_GATED_MOST_AXES];
} osc_cuda_gated_arguments;

ON_GPU float sigmoid(float x)
{
    return reciprocal(1 + two_to_the(x * -1.44269504F));
}

/* The polynomial of `v_gelu`: the normal distribution's tail is 2 to its power, within 7e-7. */
ON_GPU float gelu(float x)
{
    float a = fminf(fabsf(x), 8), t = a * -0.000502870825F + 0.00730067981F;
    t = (((t * a - 0.052388065F) * a - 0.459368184F) * a - 1.15107016F) * a - 1;
    return x * (0.5F + copysignf(0.5F - two_to_the(t), x));
}

ON_GPU float activate(osc_gate activation, float alpha, float x)
{
    const float tanh_scale = 2 * 0.79788456F; /* (1 + tanh u) / 2 is sigmoid(2 u). */
    switch (activation) {
    case OSC_GATE_SWISH:
        return x * sigmoid(alpha * x);
    case OSC_GATE_GELU:
        return gelu(x);
    case OSC_GATE_GELU_TANH:
        return x * sigmoid(x * (x * x * (0.044715F * tanh_scale) + tanh_scale));
    case OSC_GATE_SIGMOID:
        return sigmoid(x);
    default:
        return x < 0 ? 0 : x;
    }
}

ON_GPU void read_operands(bool half, unsigned lanes, const osc_cuda_gated_arguments *a,
                          uint64_t pack, osc_pack *gate, osc_pack *up)
{
    uint64_t gate_at = 0, up_at = 0;
    unsigned axis = 0;
    ROLLED
    for (; axis + 1 < a->rank; axis++) {
        uint64_t index = take_remainder(&pack, a->axes[axis].size);
        gate_at += index * a->axes[axis].gate_step;
        up_at += index * a->axes[axis].up_step;
    }
    *gate = read_pack(half, lanes, a->gate, gate_at + pack * a->axes[axis].gate_step);
    *up = read_pack(half, lanes, a->up, up_at + pack * a->axes[axis].up_step);
}

ON_GPU void write_product(bool half, unsigned lanes, osc_gate activation,
                          const osc_cuda_gated_arguments *a, uint64_t pack, osc_pack gate,
                          osc_pack up)
{
    float products[OSC_PACK_MOST_LANES];
    UNROLL
    for (unsigned lane = 0; lane < lanes; lane++)
        products[lane] =
            activate(activation, a->alpha, lane_of(half, gate, lane)) * lane_of(half, up, lane);
    write_pack(half, lanes, a->out, pack * lanes, products);
}

/* Neighbouring threads take neighbouring packs. */
ON_GPU void gated_thread(bool half, unsigned lanes, const osc_cuda_gated_arguments *a,
                         uint64_t block, unsigned thread)
{
    uint64_t first = block * OSC_CUDA_BLOCK_THREADS * OSC_CUDA_GATED_PACKS + thread;
    osc_pack gates[OSC_CUDA_GATED_PACKS], ups[OSC_CUDA_GATED_PACKS];
    UNROLL
    for (unsigned i = 0; i < OSC_CUDA_GATED_PACKS; i++) {
        uint64_t pack = first + i * OSC_CUDA_BLOCK_THREADS;
        read_operands(half, lanes, a, pack < a->packs ? pack : 0, &gates[i], &ups[i]);
    }
    /* Unrolled, this chooses the activation once for a thread, and not for each element. */
    UNROLL
    for (int activation = 0; activation < OSC_GATE_COUNT; activation++) {
        if (activation != (int)a->activation)
            continue;
        UNROLL
        for (unsigned i = 0; i < OSC_CUDA_GATED_PACKS; i++) {
            uint64_t pack = first + i * OSC_CUDA_BLOCK_THREADS;
            if (pack < a->packs)
                write_product(half, lanes, (osc_gate)activation, a, pack, gates[i], ups[i]);
        }
    }
}

#endif
