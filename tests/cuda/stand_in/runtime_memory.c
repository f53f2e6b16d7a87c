/* Device memory lies in a mapping that cannot be accessed, so a read from the host faults. Copies
 * translate its addresses to a second mapping. */
#include "stand_in.h"

#include <cuda_runtime_api.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>

#define SPACE_BYTES ((size_t)1 << 38)
enum { PAGE_BYTES = 4096 };

static char *device, *backing;
static atomic_size_t next_offset, used_bytes;

__attribute__((constructor)) static void reserve(void)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    device = mmap(NULL, SPACE_BYTES, PROT_NONE, flags, -1, 0);
    backing = mmap(NULL, SPACE_BYTES, PROT_READ | PROT_WRITE, flags, -1, 0);
}

static bool is_on_device(const void *address)
{
    return (const char *)address >= device && (const char *)address < device + SPACE_BYTES;
}

static char *translate(const void *address)
{
    return is_on_device(address) ? backing + ((const char *)address - device) : (char *)address;
}

/* The page before an allocation holds its size. No address is handed out twice. */
static size_t *size_of(const void *allocation)
{
    return (size_t *)(translate(allocation) - PAGE_BYTES);
}

cudaError_t cudaMalloc(void **devPtr, size_t size)
{
    if (size > device_bytes() - used_bytes)
        return cudaErrorMemoryAllocation;
    used_bytes += size;
    size_t span = (size / PAGE_BYTES + 2) * PAGE_BYTES;
    *devPtr = device + atomic_fetch_add(&next_offset, span) + PAGE_BYTES;
    *size_of(*devPtr) = size;
    stand_in_log("allocate", "%zu", size);
    return cudaSuccess;
}

cudaError_t cudaFree(void *devPtr)
{
    if (!devPtr)
        return cudaSuccess;
    size_t size = *size_of(devPtr);
    used_bytes -= size;
    madvise(translate(devPtr), size, MADV_DONTNEED);
    return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t *free, size_t *total)
{
    *total = device_bytes();
    *free = *total - used_bytes;
    return cudaSuccess;
}

cudaError_t cudaMallocHost(void **ptr, size_t size)
{
    return posix_memalign(ptr, PAGE_BYTES, size) ? cudaErrorMemoryAllocation : cudaSuccess;
}

cudaError_t cudaHostAlloc(void **pHost, size_t size, unsigned flags)
{
    return cudaMallocHost(pHost, size);
}

cudaError_t cudaFreeHost(void *ptr)
{
    free(ptr);
    return cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(struct cudaPointerAttributes *attributes, const void *ptr)
{
    *attributes = (struct cudaPointerAttributes){
        .type = is_on_device(ptr) ? cudaMemoryTypeDevice : cudaMemoryTypeUnregistered};
    return cudaSuccess;
}

void stand_in_transfer(const transfer *t)
{
    if (t->from)
        stand_in_log("copy", "%s-to-%s %zu", is_on_device(t->from) ? "device" : "host",
                     is_on_device(t->to) ? "device" : "host", t->width * t->rows);
    for (size_t row = 0; t->width && row < t->rows; row++) {
        char *to = translate(t->to) + row * t->to_pitch;
        if (t->from)
            memmove(to, translate(t->from) + row * t->from_pitch, t->width);
        else
            memset(to, t->value, t->width);
    }
    /* No kernel has computed an output or an If's condition, so a test may say what they are. */
    int byte = (int)setting("STAND_IN_READS", -1);
    for (size_t row = 0;
         byte >= 0 && is_on_device(t->from) && !is_on_device(t->to) && row < t->rows; row++)
        memset(t->to + row * t->to_pitch, byte, t->width);
}

static cudaError_t enqueue(const transfer *t)
{
    if (!stand_in_capture(t))
        stand_in_transfer(t);
    return cudaSuccess;
}

cudaError_t cudaMemcpy2DAsync(void *dst, size_t dpitch, const void *src, size_t spitch,
                              size_t width, size_t height, enum cudaMemcpyKind kind,
                              cudaStream_t stream)
{
    return enqueue(&(transfer){dst, src, width, height, dpitch, spitch, 0});
}

cudaError_t cudaMemcpyAsync(void *dst, const void *src, size_t count, enum cudaMemcpyKind kind,
                            cudaStream_t stream)
{
    return enqueue(&(transfer){.to = dst, .from = src, .width = count, .rows = 1});
}

cudaError_t cudaMemcpy(void *dst, const void *src, size_t count, enum cudaMemcpyKind kind)
{
    stand_in_transfer(&(transfer){.to = dst, .from = src, .width = count, .rows = 1});
    return cudaSuccess;
}

cudaError_t cudaMemset2DAsync(void *devPtr, size_t pitch, int value, size_t width, size_t height,
                              cudaStream_t stream)
{
    return enqueue(&(transfer){devPtr, NULL, width, height, pitch, 0, value});
}

cudaError_t cudaMemsetAsync(void *devPtr, int value, size_t count, cudaStream_t stream)
{
    return enqueue(&(transfer){.to = devPtr, .width = count, .rows = 1, .value = value});
}

cudaError_t cudaMemset(void *devPtr, int value, size_t count)
{
    stand_in_transfer(&(transfer){.to = devPtr, .width = count, .rows = 1, .value = value});
    return cudaSuccess;
}
