/* What NVIDIA's driver tells. */
#ifndef OSC_OS_GPU_H
#define OSC_OS_GPU_H

#include <stdint.h>

/* The newest major version of CUDA that the driver can run, or 0 if there is no driver. */
int osc_cuda_driver_major(void);

/* Through NVIDIA's management library. NaN without it, or if it does not list the process. */
double osc_device_memory_bytes(int32_t process);

#endif
