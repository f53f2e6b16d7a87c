/* Times the CUDA kernels against the driver's copy from device to device. Each launch takes the
 * next part of a pool that is many times the size of the L2 cache, so all read from memory. */
#include "device.h"
#include "gpu.h"

#include <stdio.h>

enum { POOL_BYTES = 1 << 30, LAUNCHES = 64, ROUNDS = 9, ALIGNMENT = 256 };

static char *pool;
static size_t pool_used;

static char *take(size_t size)
{
    size = (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    pool_used = (pool_used + size > POOL_BYTES ? 0 : pool_used) + size;
    return pool + pool_used - size;
}

/* With numbers from -1 to 1. Zeros could be faster than real data. */
static void fill(bool half, char *to, size_t size)
{
    static char *end;
    end = end ? end : guarded_end();
    for (size_t i = 0; i < ROOM / bytes(half, 1); i++)
        set(half, end - ROOM, i, uniform(1));
    copy_to_device(to, end - ROOM, size < ROOM ? size : ROOM);
    for (size_t done = ROOM; done < size; done *= 2)
        GPU(cuMemcpyAsync, to + done, to, size - done < done ? size - done : done, gpu.stream);
}

/* Queues one launch, on new memory. */
typedef void starter(const void *what);

static int by_value(const void *a, const void *b)
{
    return (*(const float *)a > *(const float *)b) - (*(const float *)a < *(const float *)b);
}

static void *captured(starter *start, const void *what, int launches)
{
    void *graph, *executable;
    GPU(cuStreamBeginCapture_v2, gpu.stream, 0);
    for (int i = 0; i < launches; i++)
        start(what);
    GPU(cuStreamEndCapture, gpu.stream, &graph);
    GPU(cuGraphInstantiateWithFlags, &executable, graph, 0);
    GPU(cuGraphDestroy, graph);
    return executable;
}

/* The median over rounds of launches, one after the other, with or without a CUDA graph. */
static double median_us(starter *start, const void *what, int launches, bool as_graph)
{
    static void *before, *after;
    if (!before) {
        GPU(cuEventCreate, &before, 0);
        GPU(cuEventCreate, &after, 0);
    }
    pool_used = 0; /* so that what one launch writes is never what another reads */
    void *graph = as_graph ? captured(start, what, launches) : NULL;
    float rounds_ms[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        GPU(cuEventRecord, before, gpu.stream);
        if (graph)
            GPU(cuGraphLaunch, graph, gpu.stream);
        for (int i = 0; !graph && i < launches; i++)
            start(what);
        GPU(cuEventRecord, after, gpu.stream);
        GPU(cuStreamSynchronize, gpu.stream);
        GPU(cuEventElapsedTime, &rounds_ms[round], before, after);
    }
    if (graph)
        GPU(cuGraphExecDestroy, graph);
    qsort(rounds_ms, ROUNDS, sizeof *rounds_ms, by_value);
    return 1e3 * rounds_ms[ROUNDS / 2] / launches;
}

/* A graph shortens the gaps between launches, but may copy by other means. */
static double best_us(starter *start, const void *what, size_t moved)
{
    int launches = moved > POOL_BYTES / 16 ? LAUNCHES / 8 : LAUNCHES;
    return fmin(median_us(start, what, launches, false), median_us(start, what, launches, true));
}

static void start_copy(const void *moved)
{
    size_t size = *(const size_t *)moved / 2;
    const char *from = take(size);
    GPU(cuMemcpyAsync, take(size), from, size, gpu.stream);
}

/* `moved` counts the bytes read and those written. */
static void print_line(const char *name, bool half, double us, size_t moved)
{
    double copy_us = best_us(start_copy, &moved, moved);
    printf("%-38s %s %9.2f %7.0f %10.0f %7.0f%%\n", name, half ? "fp16" : "fp32", us,
           (double)moved / us / 1e3, (double)moved / copy_us / 1e3, 100 * copy_us / us);
}

typedef struct {
    const char *name;
    size_t rows, width;
    osc_gate activation;
    bool is_split, half;
} gated_case;

static void start_gated(const void *what)
{
    const gated_case *c = what;
    size_t count = c->rows * c->width;
    char *input = take(bytes(c->half, 2 * count));
    osc_gated_job job = {.activation = c->activation,
                         .alpha = 1.702F,
                         .half = c->half,
                         .gate = input + bytes(c->half, c->is_split ? c->width : count),
                         .up = input,
                         .out = take(bytes(c->half, count)),
                         .width = c->width,
                         .stride = c->is_split ? 2 * c->width : c->width};
    osc_cuda_launch launch;
    osc_cuda_plan_gated(&(osc_gated_task){.job = job, .count = count}, &launch);
    gpu_start(&launch);
}

/* As in Deformable-DETR, each level has half the sides of the one before it. */
typedef struct {
    const char *name;
    size_t queries, levels;
    int32_t height, width;
    bool half;
} deformable_case;

static osc_deformable_task sizes_of(const deformable_case *c)
{
    osc_deformable_task t = {.half = c->half,
                             .batch = 1,
                             .heads = 8,
                             .depth = 32,
                             .queries = c->queries,
                             .level_count = c->levels,
                             .points = 4};
    for (size_t i = 0; i < c->levels; i++) {
        t.levels[i].height = i ? (t.levels[i - 1].height + 1) / 2 : c->height;
        t.levels[i].width = i ? (t.levels[i - 1].width + 1) / 2 : c->width;
        t.levels[i].first_pixel = (int32_t)t.pixels;
        t.pixels += (size_t)(t.levels[i].height * t.levels[i].width);
    }
    return t;
}

/* A scale of 1 and a shift of 0, with which the points are spread evenly over each level. */
static char *one_and_zero;

static void start_deformable(const void *what)
{
    osc_deformable_task t = sizes_of(what);
    size_t points = t.queries * t.heads * t.level_count * t.points;
    t.value = take(bytes(t.half, t.pixels * t.heads * t.depth));
    t.offsets = take(bytes(t.half, 2 * points));
    t.weights = take(bytes(t.half, points));
    t.scale.data = one_and_zero;
    t.shift.data = one_and_zero + bytes(t.half, 1);
    t.out = take(bytes(t.half, t.queries * t.heads * t.depth));
    osc_cuda_launch launch;
    osc_cuda_plan_deformable(&t, &launch);
    gpu_start(&launch);
}

static void time_gated(bool half)
{
    const gated_case cases[] = {
        {"Split, QuickGelu and Mul, 76x54x1368", 76 * 54, 684, OSC_GATE_SWISH, true, half},
        {"Split, QuickGelu and Mul, 512x28672", 512, 14336, OSC_GATE_SWISH, true, half},
        {"SwiGLU, 76x54x684", 76 * 54, 684, OSC_GATE_SWISH, false, half},
        {"SwiGLU, 512x14336", 512, 14336, OSC_GATE_SWISH, false, half},
        {"GeGLU, 76x54x684", 76 * 54, 684, OSC_GATE_GELU, false, half},
        {"GeGLU, 512x14336", 512, 14336, OSC_GATE_GELU, false, half},
    };
    for (const gated_case *c = cases; c < cases + sizeof cases / sizeof *cases; c++) {
        size_t moved = bytes(half, 3 * c->rows * c->width);
        fill(half, pool, POOL_BYTES);
        print_line(c->name, half, best_us(start_gated, c, moved), moved);
    }
}

static void time_deformable(bool half)
{
    const deformable_case cases[] = {
        {"Deformable, 300 queries, 640x640", 300, 3, 80, 80, half},
        {"Deformable, encoder, 640x640", 8500, 4, 80, 80, half},
        {"Deformable, encoder, 800x1333", 22223, 4, 100, 167, half},
    };
    const float floats[] = {1, 0};
    const uint16_t halves[] = {osc_half_from_float(1), 0};
    copy_to_device(one_and_zero, half ? (const void *)halves : floats, bytes(half, 2));
    for (const deformable_case *c = cases; c < cases + sizeof cases / sizeof *cases; c++) {
        fill(half, pool, POOL_BYTES);
        printf("%-38s %s %9.2f\n", c->name, half ? "fp16" : "fp32",
               best_us(start_deformable, c, 0));
    }
}

void time_kernels(void)
{
    GPU(cuMemAlloc_v2, &pool, POOL_BYTES);
    GPU(cuMemAlloc_v2, &one_and_zero, 2 * sizeof(float));
    fill(false, pool, POOL_BYTES);
    size_t moved = POOL_BYTES;
    printf("A copy of %d MiB reads and writes %.0f GB/s\n", POOL_BYTES >> 21,
           (double)moved / best_us(start_copy, &moved, moved) / 1e3);
    printf("%-38s %s %9s %7s %10s %8s\n", "Kernel", "Type", "us", "GB/s", "Copy, GB/s", "Of copy");
    for (int half = 0; half < 2; half++) {
        time_gated(half);
        time_deformable(half);
    }
}
