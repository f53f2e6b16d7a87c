/* Checks the CUDA kernels on a GPU, and then times them. It needs no ONNX Runtime. */
#include "device.h"
#include "gpu.h"

#include <stdio.h>

/* compute-sanitizer notices a read past this. */
char *device_end(void)
{
    char *start;
    GPU(cuMemAlloc_v2, &start, ROOM);
    return start + ROOM;
}

void copy_to_device(void *to, const void *from, size_t size)
{
    if (size)
        GPU(cuMemcpyAsync, to, from, size, gpu.stream);
    GPU(cuStreamSynchronize, gpu.stream);
}

/* The driver tells the direction from the addresses. */
void copy_from_device(void *to, const void *from, size_t size)
{
    copy_to_device(to, from, size);
}

void run_on_device(const osc_cuda_launch *launch)
{
    gpu_start(launch);
}

int main(int argc, char **argv)
{
    bool only_checks = argc == 2 && strcmp(argv[1], "--only-check") == 0;
    if (argc > 1 && !only_checks) {
        fprintf(stderr, "usage: %s [--only-check]\n", argv[0]);
        return 2;
    }
    gpu_open();
    printf("%d of %d kernels match the reference on %s\n", check_cuda_kernels(),
           OSC_CUDA_KERNEL_COUNT, gpu.name);
    if (!only_checks)
        time_kernels();
    return 0;
}
