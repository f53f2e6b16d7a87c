/* Kernels are registered by the code that nvcc generates, and a launch only logs its name. */
#include "stand_in.h"

#include <cuda_runtime_api.h>

typedef struct {
    const void *function;
    const char *name;
} kernel;

/* The provider registers some 20,000, so this table stays sparse. */
enum { SLOTS = 131071 };
static kernel kernels[SLOTS];

static kernel *slot_of(const void *function)
{
    size_t slot = (size_t)function % SLOTS;
    while (kernels[slot].function && kernels[slot].function != function)
        slot = (slot + 1) % SLOTS;
    return &kernels[slot];
}

static cudaError_t launch(const void *function, cudaStream_t stream)
{
    const char *name = slot_of(function)->name;
    return stand_in_launch(name ? name : "?", stream);
}

static _Thread_local cudaLaunchConfig_t pushed;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): these are CUDA's names. */
void **__cudaRegisterFatBinary(void *binary)
{
    return binary;
}

void __cudaRegisterFunction(void **binary, const char *function, char *symbol, const char *name)
{
    *slot_of(function) = (kernel){function, name};
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, cudaStream_t stream)
{
    pushed = (cudaLaunchConfig_t){grid, block, shared, stream};
    return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3 *grid, dim3 *block, size_t *shared, void *stream)
{
    *grid = pushed.gridDim;
    *block = pushed.blockDim;
    *shared = pushed.dynamicSmemBytes;
    *(cudaStream_t *)stream = pushed.stream;
    return cudaSuccess;
}

cudaError_t __cudaGetKernel(const void **out, const void *function)
{
    *out = function;
    return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(const void *function, dim3 grid, dim3 block, void **arguments,
                               size_t shared, cudaStream_t stream)
{
    return launch(function, stream);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

cudaError_t cudaLaunchKernel(const void *func, dim3 gridDim, dim3 blockDim, void **args,
                             size_t sharedMem, cudaStream_t stream)
{
    return launch(func, stream);
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t *config, const void *func, void **args)
{
    return launch(func, config->stream);
}

/* TensorRT's fused attention kernels are loaded from images, by name. */
cudaError_t cudaLibraryGetKernel(cudaKernel_t *pKernel, cudaLibrary_t library, const char *name)
{
    *slot_of(name) = (kernel){name, name};
    *pKernel = (cudaKernel_t)name;
    return cudaSuccess;
}

/* XQA reads how much shared memory it needs from a variable on the device. */
cudaError_t cudaMemcpyFromSymbol(void *dst, const void *symbol, size_t count, size_t offset,
                                 enum cudaMemcpyKind kind)
{
    stand_in_transfer(&(transfer){.to = dst, .width = count, .rows = 1});
    return cudaSuccess;
}

cudaError_t cudaFuncGetAttributes(struct cudaFuncAttributes *attr, const void *func)
{
    int sm = (int)setting("STAND_IN_SM", 80);
    *attr = (struct cudaFuncAttributes){
        .maxThreadsPerBlock = 1024, .numRegs = 32, .ptxVersion = sm, .binaryVersion = sm};
    return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int *numBlocks, const void *func,
                                                                   int blockSize,
                                                                   size_t dynamicSMemSize,
                                                                   unsigned flags)
{
    *numBlocks = 2;
    return cudaSuccess;
}
