/* Opens the first GPU, with one stream. */
#include "gpu.h"

#include "os/library.h"

#include <stdio.h>
#include <stdlib.h>

gpu_state gpu;

static void exit_on(const char *failure, const char *what)
{
    if (!failure)
        return;
    fprintf(stderr, "%s: %s\n", what, failure);
    exit(2);
}

void gpu_expect(unsigned error, const char *call)
{
    const char *text = NULL;
    if (error)
        exit_on(gpu.cuGetErrorString(error, &text) ? "an unknown error" : text, call);
}

void gpu_open(void)
{
    exit_on(osc_cuda_load(), "cannot load the kernels");
    osc_library *driver = osc_library_open(OSC_CUDA_DRIVER_LIBRARY);
#define FIND(name, ...) \
    exit_on(osc_library_find(driver, #name, &gpu.name) ? NULL : "the driver lacks it", #name);
    GPU_CALLS(FIND)
    int device;
    void *context;
    GPU(cuDeviceGet, &device, 0);
    GPU(cuDeviceGetName, gpu.name, sizeof gpu.name, device);
    GPU(cuDevicePrimaryCtxRetain, &context, device);
    GPU(cuCtxSetCurrent, context);
    GPU(cuStreamCreate, &gpu.stream, 0);
}

void gpu_start(const osc_cuda_launch *launch)
{
    exit_on(osc_cuda_start(launch, gpu.stream), "cannot launch a kernel");
}
