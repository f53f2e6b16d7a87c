/* The driver is looked up when it is first needed, so the library loads on any machine. */
#include "ops/kernels/cuda/driver.h"

#include "os/library.h"
#include "os/lock.h"

/* What nvcc makes of kernels.cu: code for each architecture, and PTX for later ones. */
extern const unsigned long long osc_cuda_code[];

#define QUOTED(name) #name
#define NAME_OF(name) QUOTED(name)
#define NAME(family, bits, lanes) NAME_OF(OSC_CUDA_KERNEL(family, bits, lanes)),
static const char *const NAMES[] = {OSC_CUDA_KERNELS(NAME)};

static struct {
    osc_mutex lock;
    bool is_loaded;
    void *kernels[OSC_CUDA_KERNEL_COUNT];

    /* As in cuda.h, where each returns 0 or the number of an error. */
    unsigned (*cuInit)(unsigned flags);
    unsigned (*cuGetErrorString)(unsigned error, const char **text);
    unsigned (*cuLibraryLoadData)(void **library, const void *code, void *compiler_options,
                                  void **compiler_values, unsigned compiler_option_count,
                                  void *options, void **values, unsigned option_count);
    unsigned (*cuLibraryGetKernel)(void **kernel, void *library, const char *name);
    unsigned (*cuLaunchKernel)(void *kernel, unsigned blocks_x, unsigned blocks_y,
                               unsigned blocks_z, unsigned threads_x, unsigned threads_y,
                               unsigned threads_z, unsigned shared_bytes, void *stream,
                               void **arguments, void **extra);
} driver;

static const char *failure_of(unsigned error)
{
    const char *text = NULL;
    if (error && (driver.cuGetErrorString(error, &text) || !text))
        return "an error that the driver does not name";
    return text;
}

static const char *load(void)
{
    osc_library *library = osc_library_open(OSC_CUDA_DRIVER_LIBRARY);
    if (!library)
        return "NVIDIA's driver, " OSC_CUDA_DRIVER_LIBRARY ", was not found";
#define FIND(name) osc_library_find(library, #name, &driver.name)
    if (!FIND(cuInit) || !FIND(cuGetErrorString) || !FIND(cuLibraryLoadData) ||
        !FIND(cuLibraryGetKernel) || !FIND(cuLaunchKernel))
        return "NVIDIA's driver is older than CUDA 12";
    void *code = NULL;
    unsigned error = driver.cuInit(0);
    if (!error)
        error = driver.cuLibraryLoadData(&code, osc_cuda_code, NULL, NULL, 0, NULL, NULL, 0);
    for (size_t i = 0; !error && i < OSC_CUDA_KERNEL_COUNT; i++)
        error = driver.cuLibraryGetKernel(&driver.kernels[i], code, NAMES[i]);
    return failure_of(error);
}

const char *osc_cuda_load(void)
{
    osc_mutex_lock(&driver.lock);
    const char *failure = driver.is_loaded ? NULL : load();
    driver.is_loaded = !failure;
    osc_mutex_unlock(&driver.lock);
    return failure;
}

const char *osc_cuda_start(const osc_cuda_launch *launch, void *stream)
{
    void *arguments = (void *)&launch->arguments;
    if (launch->blocks > INT32_MAX)
        return "the output is too large for one launch";
    if (!launch->blocks)
        return NULL;
    return failure_of(driver.cuLaunchKernel(driver.kernels[launch->kernel],
                                            (unsigned)launch->blocks, 1, 1, OSC_CUDA_BLOCK_THREADS,
                                            1, 1, 0, stream, &arguments, NULL));
}
