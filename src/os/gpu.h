/* A process's device memory, where the driver tells. */
#ifndef OSC_OS_GPU_H
#define OSC_OS_GPU_H

#include <stdint.h>

/* Through NVIDIA's management library. NaN without it, or if it does not list the process. */
double osc_device_memory_bytes(int32_t process);

#endif
