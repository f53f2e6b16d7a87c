/* NVML, by dlopen, since it comes with the driver. */
#include "os/gpu.h"

#include <dlfcn.h>
#include <math.h>
#include <stdbool.h>
#include <string.h>

typedef struct {
    unsigned pid;
    unsigned long long used_bytes;
    unsigned gpu_instance, compute_instance;
} process_info;

static bool find(void *library, const char *name, void *call)
{
    void *symbol = dlsym(library, name);
    memcpy(call, &symbol, sizeof symbol);
    return symbol != NULL;
}

double osc_device_memory_bytes(pid_t process)
{
    enum { MOST_PROCESSES = 256 };
    int (*start)(void), (*stop)(void), (*device_at)(unsigned, void **),
        (*list)(void *, unsigned *, process_info *);
    void *library = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE), *device;
    double bytes = NAN;
    if (library && find(library, "nvmlInit_v2", &start) && find(library, "nvmlShutdown", &stop) &&
        find(library, "nvmlDeviceGetHandleByIndex_v2", &device_at) &&
        find(library, "nvmlDeviceGetComputeRunningProcesses_v3", &list) && start() == 0) {
        for (unsigned index = 0; device_at(index, &device) == 0; index++) {
            process_info all[MOST_PROCESSES];
            unsigned count = MOST_PROCESSES;
            if (list(device, &count, all) != 0)
                continue;
            for (unsigned i = 0; i < count; i++)
                if (all[i].pid == (unsigned)process && all[i].used_bytes != ~0ULL)
                    bytes = fmax(bytes, 0) + (double)all[i].used_bytes;
        }
        stop();
    }
    if (library)
        dlclose(library);
    return bytes;
}
