/* Where the checks run the CUDA kernels: on_host.c and on_gpu.c each define these. */
#ifndef CUDA_CHECK_DEVICE_H
#define CUDA_CHECK_DEVICE_H

#include "../kernels/check.h"
#include "ops/kernels/cuda/plan.h"

/* The end of ROOM new bytes of the device's memory. Nothing lies after them. */
char *device_end(void);

void copy_to_device(void *to, const void *from, size_t size);
void copy_from_device(void *to, const void *from, size_t size);
void run_on_device(const osc_cuda_launch *launch);

/* A tensor's place on the host, and on the device. */
typedef struct {
    char *host_end, *device_end;
} room;

static inline room new_room(void)
{
    return (room){guarded_end(), device_end()};
}

/* Both copy from `host` to the room's end, so the tensor is aligned alike on both sides. */
static inline void *sent(room r, const void *host)
{
    size_t size = (size_t)(r.host_end - (const char *)host);
    copy_to_device(r.device_end - size, host, size);
    return r.device_end - size;
}

static inline void fetch(room r, void *host)
{
    size_t size = (size_t)(r.host_end - (char *)host);
    copy_from_device(host, r.device_end - size, size);
}

/* Each holds its kernels against the CPU's scalar reference, and says what is wrong and exits, or
 * returns. It marks the kernels that it has run. */
void check_cuda_gated(bool has_run[OSC_CUDA_KERNEL_COUNT]);
void check_cuda_deformable(bool has_run[OSC_CUDA_KERNEL_COUNT]);

/* Returns how many kernels were checked. */
static inline int check_cuda_kernels(void)
{
    bool has_run[OSC_CUDA_KERNEL_COUNT] = {false};
    check_cuda_gated(has_run);
    check_cuda_deformable(has_run);
    int count = 0;
    for (int i = 0; i < OSC_CUDA_KERNEL_COUNT; i++)
        count += has_run[i];
    return count;
}

#endif
