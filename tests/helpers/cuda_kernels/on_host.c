/* Checks the CUDA kernels without a GPU, by running each thread of each block in turn. No thread
 * depends on another. */
#include "device.h"

#include <stdio.h>

char *device_end(void)
{
    return guarded_end();
}

void copy_to_device(void *to, const void *from, size_t size)
{
    memcpy(to, from, size);
}

void copy_from_device(void *to, const void *from, size_t size)
{
    memcpy(to, from, size);
}

static void run_thread(const osc_cuda_launch *launch, uint64_t block, unsigned thread)
{
#define RUN(family, bits, lanes)                                \
    if (launch->kernel == OSC_CUDA_##family##_##bits##_##lanes) \
        family##_thread((bits) == 16, lanes, &launch->arguments.family, block, thread);
    OSC_CUDA_KERNELS(RUN)
}

void run_on_device(const osc_cuda_launch *launch)
{
    for (uint64_t block = 0; block < launch->blocks; block++)
        for (unsigned thread = 0; thread < OSC_CUDA_BLOCK_THREADS; thread++)
            run_thread(launch, block, thread);
}

/* No tensor here is large enough for these numbers. */
static void check_division(void)
{
    static const uint64_t EDGES[] = {1,         3,          171,        1 << 16,
                                     INT32_MAX, UINT32_MAX, 1ULL << 40, INT64_MAX};
    enum { COUNT = 2 * sizeof EDGES / sizeof *EDGES };
    for (size_t i = 0; i < COUNT; i++) {
        for (size_t k = 0; k < COUNT; k++) {
            uint64_t number = EDGES[i / 2] - i % 2, divisor = EDGES[k / 2] + k % 2, rest = number;
            if (take_remainder(&rest, osc_divisor_of(divisor)) == number % divisor &&
                rest == number / divisor)
                continue;
            printf("%zu / %zu is not %zu\n", (size_t)number, (size_t)divisor, (size_t)rest);
            exit(1);
        }
    }
}

int main(void)
{
    check_division();
    printf("%d of %d kernels match the reference\n", check_cuda_kernels(), OSC_CUDA_KERNEL_COUNT);
    return 0;
}
