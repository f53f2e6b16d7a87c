/* NVML, loaded when needed, since it comes with the driver. */
#include "os/gpu.h"

#include "os/conventions.h"
#include "os/library.h"
#include "os/process.h"

#include <math.h>

typedef struct {
    unsigned pid;
    unsigned long long used_bytes;
    unsigned gpu_instance, compute_instance;
} process_info;

/* In a container the driver may give the host's numbers, of which one may equal ours by chance.
 * The others then name no process here. */
static bool has_our_numbers(const process_info *all, unsigned count)
{
    for (unsigned i = 0; i < count; i++)
        if (all[i].pid && !osc_process_exists((int32_t)all[i].pid))
            return false;
    return true;
}

double osc_device_memory_bytes(int32_t process)
{
    enum { MOST_PROCESSES = 256 };
    int (*start)(void), (*stop)(void), (*device_at)(unsigned, void **),
        (*list)(void *, unsigned *, process_info *);
    osc_library *library = osc_library_open(OSC_NVML_LIBRARY);
    void *device;
    double bytes = NAN;
    if (library && osc_library_find(library, "nvmlInit_v2", &start) &&
        osc_library_find(library, "nvmlShutdown", &stop) &&
        osc_library_find(library, "nvmlDeviceGetHandleByIndex_v2", &device_at) &&
        osc_library_find(library, "nvmlDeviceGetComputeRunningProcesses_v3", &list) &&
        start() == 0) {
        for (unsigned index = 0; device_at(index, &device) == 0; index++) {
            process_info all[MOST_PROCESSES];
            unsigned count = MOST_PROCESSES;
            if (list(device, &count, all) != 0 || !has_our_numbers(all, count))
                continue;
            for (unsigned i = 0; i < count; i++)
                if (all[i].pid == (unsigned)process && all[i].used_bytes != ~0ULL)
                    bytes = fmax(bytes, 0) + (double)all[i].used_bytes;
        }
        stop();
    }
    return bytes;
}

/* This call alone needs no cuInit, so it takes none of the device's memory. */
int osc_cuda_driver_major(void)
{
    osc_library *library = osc_library_open(OSC_CUDA_DRIVER_LIBRARY);
    int (*get_version)(int *), version = 0;
    return library && osc_library_find(library, "cuDriverGetVersion", &get_version) &&
                   get_version(&version) == 0
               ? version / 1000
               : 0;
}

int osc_cuda_compute_capability(int index)
{
    enum { MAJOR = 75, MINOR = 76 }; /* CUdevice_attribute */
    osc_library *library = osc_library_open(OSC_CUDA_DRIVER_LIBRARY);
    int (*get_device)(int *, int), (*get_attribute)(int *, int, int);
    int device = 0, major = 0, minor = 0;
    bool is_known = library && osc_library_find(library, "cuDeviceGet", &get_device) &&
                    osc_library_find(library, "cuDeviceGetAttribute", &get_attribute) &&
                    get_device(&device, index) == 0 && get_attribute(&major, MAJOR, device) == 0 &&
                    get_attribute(&minor, MINOR, device) == 0;
    return is_known ? 10 * major + minor : 0;
}
