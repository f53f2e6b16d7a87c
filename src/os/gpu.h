/* What NVIDIA's driver tells. */
#ifndef OSC_OS_GPU_H
#define OSC_OS_GPU_H

#include <stdint.h>

/* The newest major version of CUDA that the driver can run, or 0 if there is no driver. */
int osc_cuda_driver_major(void);

/* A device's compute capability, as 86 for 8.6, or 0. The process must have started CUDA. */
int osc_cuda_compute_capability(int index);

/* Through NVIDIA's management library. NaN without it, or if it does not list the process. */
double osc_device_memory_bytes(int32_t process);

#endif
