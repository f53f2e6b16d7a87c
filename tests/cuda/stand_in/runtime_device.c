/* The device is described as an A100, and errors in CUDA's own words. */
#include "stand_in.h"

#include <cuda_runtime_api.h>

static _Thread_local int current_device;

cudaError_t cudaDriverGetVersion(int *driverVersion)
{
    *driverVersion = (int)setting("STAND_IN_DRIVER", 13000);
    return cudaSuccess;
}

cudaError_t cudaRuntimeGetVersion(int *runtimeVersion)
{
    *runtimeVersion = CUDART_VERSION;
    return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int *count)
{
    *count = (int)setting("STAND_IN_DEVICES", 1);
    if (setting("STAND_IN_DRIVER", 13000) / 1000 < CUDART_VERSION / 1000)
        return cudaErrorInsufficientDriver;
    return *count ? cudaSuccess : cudaErrorNoDevice;
}

cudaError_t cudaSetDevice(int device)
{
    int count;
    cudaError_t status = cudaGetDeviceCount(&count);
    if (status != cudaSuccess)
        return status;
    if (device < 0 || device >= count)
        return cudaErrorInvalidDevice;
    current_device = device;
    return cudaSuccess;
}

cudaError_t cudaGetDevice(int *device)
{
    *device = current_device;
    return cudaSetDevice(current_device);
}

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *prop, int device)
{
    int sm = (int)setting("STAND_IN_SM", 80);
    *prop = (struct cudaDeviceProp){.name = "Stand-in",
                                    .major = sm / 10,
                                    .minor = sm % 10,
                                    .totalGlobalMem = device_bytes(),
                                    .multiProcessorCount = 108,
                                    .warpSize = 32,
                                    .maxThreadsPerBlock = 1024,
                                    .maxThreadsPerMultiProcessor = 2048,
                                    .maxThreadsDim = {1024, 1024, 64},
                                    .maxGridSize = {2147483647, 65535, 65535},
                                    .regsPerBlock = 65536,
                                    .regsPerMultiprocessor = 65536,
                                    .sharedMemPerBlock = 49152,
                                    .sharedMemPerBlockOptin = 166912,
                                    .sharedMemPerMultiprocessor = 167936,
                                    .l2CacheSize = 40 << 20};
    return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr attr, int device)
{
    struct cudaDeviceProp all;
    cudaGetDeviceProperties(&all, device);
    const int values[cudaDevAttrMax] = {
        [cudaDevAttrComputeCapabilityMajor] = all.major,
        [cudaDevAttrComputeCapabilityMinor] = all.minor,
        [cudaDevAttrMultiProcessorCount] = all.multiProcessorCount,
        [cudaDevAttrWarpSize] = all.warpSize,
        [cudaDevAttrMaxThreadsPerBlock] = all.maxThreadsPerBlock,
        [cudaDevAttrMaxThreadsPerMultiProcessor] = all.maxThreadsPerMultiProcessor,
        [cudaDevAttrMaxGridDimX] = all.maxGridSize[0],
        [cudaDevAttrMaxSharedMemoryPerBlock] = (int)all.sharedMemPerBlock,
        [cudaDevAttrMaxSharedMemoryPerBlockOptin] = (int)all.sharedMemPerBlockOptin,
        [cudaDevAttrMaxSharedMemoryPerMultiprocessor] = (int)all.sharedMemPerMultiprocessor,
        [cudaDevAttrL2CacheSize] = all.l2CacheSize};
    *value = values[attr];
    return cudaSuccess;
}

const char *cudaGetErrorString(cudaError_t error)
{
    switch (error) {
    case cudaSuccess:
        return "no error";
    case cudaErrorMemoryAllocation:
        return "out of memory";
    case cudaErrorInsufficientDriver:
        return "CUDA driver version is insufficient for CUDA runtime version";
    case cudaErrorNoDevice:
        return "no CUDA-capable device is detected";
    case cudaErrorInvalidDevice:
        return "invalid device ordinal";
    case cudaErrorStreamCaptureUnsupported:
        return "operation not permitted when stream is capturing";
    case cudaErrorStreamCaptureInvalidated:
        return "operation failed due to a previous error during capture";
    default:
        return "unknown error";
    }
}

const char *cudaGetErrorName(cudaError_t error)
{
    return cudaGetErrorString(error);
}
