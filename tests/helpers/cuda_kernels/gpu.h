/* The calls of NVIDIA's driver that the checks and the timings need, as in cuda.h. */
#ifndef CUDA_CHECK_GPU_H
#define CUDA_CHECK_GPU_H

#include "ops/kernels/cuda/driver.h"

#include <stddef.h>

/* clang-format off */
#define GPU_CALLS(X) \
    X(cuGetErrorString, unsigned, const char **) \
    X(cuDeviceGet, int *, int) \
    X(cuDeviceGetName, char *, int, int) \
    X(cuDevicePrimaryCtxRetain, void **, int) \
    X(cuCtxSetCurrent, void *) \
    X(cuMemAlloc_v2, char **, size_t) \
    X(cuMemcpyAsync, void *, const void *, size_t, void *) \
    X(cuStreamCreate, void **, unsigned) \
    X(cuStreamSynchronize, void *) \
    X(cuStreamBeginCapture_v2, void *, unsigned) \
    X(cuStreamEndCapture, void *, void **) \
    X(cuGraphInstantiateWithFlags, void **, void *, unsigned long long) \
    X(cuGraphLaunch, void *, void *) \
    X(cuGraphExecDestroy, void *) \
    X(cuGraphDestroy, void *) \
    X(cuEventCreate, void **, unsigned) \
    X(cuEventRecord, void *, void *) \
    X(cuEventElapsedTime, float *, void *, void *)
/* clang-format on */

typedef struct {
#define GPU_MEMBER(name, ...) unsigned (*name)(__VA_ARGS__);
    GPU_CALLS(GPU_MEMBER)
    char name[256];
    void *stream;
} gpu_state;

extern gpu_state gpu;

/* All of these say what went wrong and exit, or return. */
void gpu_open(void);
void gpu_start(const osc_cuda_launch *launch);
void gpu_expect(unsigned error, const char *call);
#define GPU(call, ...) gpu_expect(gpu.call(__VA_ARGS__), #call)

/* Prints a line for each size: our kernel's time, and that of a copy of as many bytes. */
void time_kernels(void);

#endif
