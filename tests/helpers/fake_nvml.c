/* Stands in for NVIDIA's management library: one device, on which the caller's child holds 3 MB.
 * Another holds 7 MB: process 1, or the one that FAKE_NVML_OTHER names. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct {
    unsigned pid;
    unsigned long long used_bytes;
    unsigned gpu_instance, compute_instance;
} process_info;

int nvmlInit_v2(void)
{
    return 0;
}

int nvmlShutdown(void)
{
    return 0;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **device)
{
    return index > 0;
}

int nvmlDeviceGetComputeRunningProcesses_v3(void *device, unsigned *count, process_info *all)
{
    char text[64];
    snprintf(text, sizeof text, "/proc/self/task/%d/children", getpid());
    FILE *file = fopen(text, "r");
    unsigned child = fgets(text, sizeof text, file) ? (unsigned)strtoul(text, NULL, 10) : 0;
    fclose(file);
    const char *other = getenv("FAKE_NVML_OTHER");
    all[0] = (process_info){other ? (unsigned)strtoul(other, NULL, 10) : 1, 7000000, 0, 0};
    all[1] = (process_info){child, 3000000, 0, 0};
    *count = 2;
    return 0;
}
