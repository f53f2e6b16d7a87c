/* Turns an operator's work into the launch of a CUDA kernel. It calls nothing of CUDA's. */
#ifndef OSC_OPS_KERNELS_CUDA_PLAN_H
#define OSC_OPS_KERNELS_CUDA_PLAN_H

#include "ops/kernels/cuda/list.h"

/* Kernels are numbered in the order of OSC_CUDA_KERNELS. */
#define OSC_CUDA_NUMBER(family, bits, lanes) OSC_CUDA_##family##_##bits##_##lanes,
enum { OSC_CUDA_KERNELS(OSC_CUDA_NUMBER) OSC_CUDA_KERNEL_COUNT };
#undef OSC_CUDA_NUMBER

/* The arguments go to the GPU by value, so a launch needs no memory there, and a CUDA graph that
 * captures it holds all of it. */
typedef struct {
    unsigned kernel;
    uint64_t blocks; /* of OSC_CUDA_BLOCK_THREADS threads; 0 if there is nothing to do */
    union {
        osc_cuda_gated_arguments gated;
        osc_cuda_deformable_arguments deformable;
    } arguments;
} osc_cuda_launch;

/* Fails if more than OSC_CUDA_GATED_MOST_AXES axes are left, once neighbours that are broadcast
 * alike have been merged. */
bool osc_cuda_plan_gated(const osc_gated_task *task, osc_cuda_launch *out);

void osc_cuda_plan_deformable(const osc_deformable_task *task, osc_cuda_launch *out);

#endif
