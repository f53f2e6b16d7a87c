/* The entry points of our CUDA kernels. This is all that nvcc compiles. */
#include "ops/kernels/cuda/list.h"

#define DEFINE(family, bits, lanes)                                                           \
    extern "C" __global__ void __launch_bounds__(OSC_CUDA_BLOCK_THREADS) OSC_CUDA_KERNEL(     \
        family, bits, lanes)(const __grid_constant__ osc_cuda_##family##_arguments arguments) \
    {                                                                                         \
        family##_thread(bits == 16, lanes, &arguments, blockIdx.x, threadIdx.x);              \
    }

OSC_CUDA_KERNELS(DEFINE)
