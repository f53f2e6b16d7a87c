/* What NVIDIA's driver tells. */
#ifndef OSC_OS_GPU_H
#define OSC_OS_GPU_H

#include <math.h>
#include <stdint.h>

/* The newest major version of CUDA that the driver can run, or 0 if there is no driver. */
int osc_cuda_driver_major(void);

/* A device's compute capability, as 86 for 8.6, or 0. The process must have started CUDA. */
int osc_cuda_compute_capability(int index);

/* What a process holds on its device. What is not known is NaN, or 0 before any measurement. */
typedef struct {
    double process_bytes; /* all of it, as the driver tells */
    double arena_bytes;   /* the part that ONNX Runtime's arena has taken: weights and tensors */
    double in_use_bytes;  /* the most of that part that was in use at once */
    double free_bytes, total_bytes; /* of the device, which other processes may share */
} osc_device_memory;

#define OSC_NO_DEVICE_MEMORY ((osc_device_memory){NAN, NAN, NAN, NAN, NAN})

/* Through NVIDIA's management library. NaN without it, or if it does not list the process, as
 * often in a container. */
double osc_device_memory_bytes(int32_t process);

#endif
