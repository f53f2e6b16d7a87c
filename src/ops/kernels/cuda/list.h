/* The list of our CUDA kernels. */
#ifndef OSC_OPS_KERNELS_CUDA_LIST_H
#define OSC_OPS_KERNELS_CUDA_LIST_H

#include "ops/kernels/cuda/deformable_thread.h"
#include "ops/kernels/cuda/gated_thread.h"

/* A family has the function `family_thread`, which takes an `osc_cuda_family_arguments`. It has a
 * kernel for each size of an element, in bits, and each number of lanes in a pack. */
/* clang-format off */
#define OSC_CUDA_FAMILY(X, family) \
    X(family, 32, 1) X(family, 32, 2) X(family, 32, 4) \
    X(family, 16, 1) X(family, 16, 2) X(family, 16, 4) X(family, 16, 8)
#define OSC_CUDA_KERNELS(X) OSC_CUDA_FAMILY(X, gated) OSC_CUDA_FAMILY(X, deformable)
/* clang-format on */

/* Its name in the GPU's code, and so in a profile, such as ortscope_gated_fp16_x8. */
#define OSC_CUDA_KERNEL(family, bits, lanes) ortscope_##family##_fp##bits##_x##lanes

#endif
