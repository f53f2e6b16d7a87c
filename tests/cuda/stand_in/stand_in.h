/* A stand-in for NVIDIA's libraries, over which Microsoft's real CUDA provider runs without a GPU.
 * Placement, binding, graph capture and the choice of kernels are then ONNX Runtime's own. Copies
 * are carried out and kernels are not, so times and computed values mean nothing. On the scripted
 * clock of tests/helpers/steady_clock.c, each launch of a kernel or of a graph has a fixed cost.
 *
 * - STAND_IN_LOG: a file that gets a line "PID EVENT DETAIL" for each launch, copy, wait and graph
 * - STAND_IN_SM: the compute capability, 80 by default
 * - STAND_IN_MEMORY: the device's bytes, for each process
 * - STAND_IN_DRIVER: the newest CUDA that the driver supports, such as 12040
 * - STAND_IN_DEVICES: the number of devices
 * - STAND_IN_READS: what the host reads in each byte of the device; 1 makes each condition true
 */
#ifndef STAND_IN_H
#define STAND_IN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

static inline long long setting(const char *name, long long otherwise)
{
    const char *text = getenv(name);
    return text ? strtoll(text, NULL, 10) : otherwise;
}

static inline size_t device_bytes(void)
{
    return (size_t)setting("STAND_IN_MEMORY", 16LL << 30);
}

/* Streams, events and handles only have to differ from each other. */
static inline int new_handle(void *out)
{
    *(void **)out = calloc(1, 64);
    return 0;
}

void stand_in_log(const char *event, const char *format, ...) __attribute__((format(printf, 2, 3)));

void scripted_clock_charge(int64_t ns) __attribute__((weak));

static inline void charge_launch(void)
{
    if (scripted_clock_charge)
        scripted_clock_charge(8000);
}

int stand_in_launch(const char *kernel, const void *stream);

/* A copy of `rows` rows, or without `from`, a fill with `value`. */
typedef struct {
    char *to;
    const char *from;
    size_t width, rows, to_pitch, from_pitch;
    int value;
} transfer;

void stand_in_transfer(const transfer *t);

/* Returns whether this thread is capturing a graph, which then holds the transfer. */
bool stand_in_capture(const transfer *t);

/* Logs a wait, and returns CUDA's error if this thread is capturing a graph. */
int stand_in_wait(const char *what);

#endif
