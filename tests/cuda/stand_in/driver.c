/* The few calls of the driver that have to answer. */
#include "stand_in.h"

enum { NO_DEVICE = 100 };

int cuInit(unsigned flags)
{
    return setting("STAND_IN_DEVICES", 1) ? 0 : NO_DEVICE;
}

int cuDriverGetVersion(int *version)
{
    *version = (int)setting("STAND_IN_DRIVER", 13000);
    return 0;
}

int cuDeviceGetCount(int *count)
{
    *count = (int)setting("STAND_IN_DEVICES", 1);
    return 0;
}

int cuDeviceGet(int *device, int index)
{
    *device = index;
    return 0;
}

int cuDeviceGetAttribute(int *value, int attribute, int device)
{
    enum { MAJOR = 75, MINOR = 76 };
    int sm = (int)setting("STAND_IN_SM", 80);
    /* Otherwise ONNX Runtime asks only for the shared memory that a block may have. */
    *value = attribute == MAJOR ? sm / 10 : attribute == MINOR ? sm % 10 : 163 << 10;
    return 0;
}

int cuDeviceTotalMem_v2(size_t *bytes, int device)
{
    *bytes = device_bytes();
    return 0;
}

int cuMemGetInfo_v2(size_t *free, size_t *total)
{
    *free = *total = device_bytes();
    return 0;
}

int cuGetErrorString(int error, const char **text)
{
    *text = error == NO_DEVICE ? "no CUDA-capable device is detected" : "unknown error";
    return 0;
}

int cuGetErrorName(int error, const char **text)
{
    return cuGetErrorString(error, text);
}

/* ortscope's own kernels are loaded and launched through these. A kernel's handle is its name. */
int cuLibraryLoadData(void **library)
{
    return new_handle(library);
}

int cuLibraryGetKernel(const char **kernel, void *library, const char *name)
{
    *kernel = name;
    return 0;
}

int cuLaunchKernel(const char *kernel, unsigned blocks_x, unsigned blocks_y, unsigned blocks_z,
                   unsigned threads_x, unsigned threads_y, unsigned threads_z,
                   unsigned shared_bytes, void *stream)
{
    return stand_in_launch(kernel, stream);
}

/* TensorRT's fused attention kernels come the same way, from modules. */
int cuModuleLoadData(void **module)
{
    return new_handle(module);
}

int cuModuleGetFunction(const char **kernel, void *module, const char *name)
{
    return cuLibraryGetKernel(kernel, module, name);
}
