/* Launches our kernels through NVIDIA's driver. Without CUDA's runtime library, one build serves
 * an ONNX Runtime for CUDA 12 and one for CUDA 13. */
#ifndef OSC_OPS_KERNELS_CUDA_DRIVER_H
#define OSC_OPS_KERNELS_CUDA_DRIVER_H

#include "ops/kernels/cuda/plan.h"

#define OSC_CUDA_DRIVER_LIBRARY "libcuda.so.1"

/* Both return NULL, or why they failed. Several threads may call them at once. */

/* Gives the kernels' code to the driver, unless it has it. The code then serves every device. */
const char *osc_cuda_load(void);

/* Queues a launch on a stream, and neither waits nor allocates. `osc_cuda_load` comes first. */
const char *osc_cuda_start(const osc_cuda_launch *launch, void *stream);

#endif
