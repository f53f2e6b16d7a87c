/* Holds deformable attention against the scalar reference. */
#include "check.h"

#include <stdio.h>

enum { BATCH = 2, QUERIES = 2, HEADS = 2, PIXELS = 3 * 5 + 2 * 1, MOST = 70, UNTOUCHED = 0x5a };
enum { VALUE, OFFSETS, WEIGHTS, SCALE, SHIFT, OUT, REFERENCE, TENSORS };

static const float WILD[] = {NAN, INFINITY, -INFINITY, 3e38F, -3e38F, 0x1p31F, -0x1p31F, 6e4F};

static char *ends[TENSORS];

static void *filled(bool half, int tensor, size_t count, size_t wild_every)
{
    char *data = ends[tensor] - bytes(half, count);
    for (size_t i = 0; i < count; i++)
        set(half, data, i, (i + 1) % wild_every ? uniform(1) : WILD[i / wild_every % 8]);
    return data;
}

static void check(const osc_kernels *kernels, bool half, size_t depth, size_t points, bool is_wild)
{
    float widths[MOST], heights[MOST];
    int32_t firsts[MOST];
    size_t places[2 * MOST], rows = (size_t)BATCH * QUERIES * HEADS, pairs = 2 * points;
    for (size_t k = 0; k < points; k++) {
        widths[k] = k % 2 ? 1 : 5;
        heights[k] = k % 2 ? 2 : 3;
        firsts[k] = k % 2 ? 15 : 0;
    }
    for (size_t i = 0; i < pairs; i++)
        places[i] = i;
    osc_deformable_job job = {
        half,
        PIXELS,
        HEADS,
        depth,
        QUERIES,
        points,
        filled(half, VALUE, depth * BATCH * PIXELS * HEADS, SIZE_MAX),
        filled(half, OFFSETS, rows * pairs, is_wild ? 2 * pairs + 1 : SIZE_MAX),
        filled(half, WEIGHTS, rows * points, SIZE_MAX),
        ends[REFERENCE] - bytes(half, rows * depth),
        {filled(half, SCALE, pairs, SIZE_MAX), 0, 0, places},
        {filled(half, SHIFT, pairs * BATCH * QUERIES, SIZE_MAX), pairs * QUERIES, pairs, places},
        widths,
        heights,
        firsts,
        NULL,
        0,
    };
    if (is_wild)
        set(half, job.value, 0, INFINITY);
    size_t size = bytes(half, rows * depth), begin = depth % 2, end = rows / HEADS - points % 2;
    const void *reference = memset(job.out, UNTOUCHED, size);
    for (size_t query = begin; query < end; query++)
        osc_kernel_table[0].deformable(&job, query, query + 1);
    job.out = memset(ends[OUT] - size, UNTOUCHED, size);
    kernels->deformable(&job, begin, end);
    for (size_t at = 0; at < rows * depth; at++) {
        float got = get(half, job.out, at), wanted = get(half, reference, at);
        if (got == wanted || (isnan(got) && isnan(wanted)) ||
            fabsf(got - wanted) <= (half ? 4e-3F : 1e-5F))
            continue;
        printf("%s, half %d, depth %zu, %zu points, at %zu: %.9g, not %.9g\n", kernels->name, half,
               depth, points, at, got, wanted);
        exit(1);
    }
}

void check_deformable(const osc_kernels *kernels)
{
    for (int i = 0; i < TENSORS; i++)
        ends[i] = guarded_end();
    for (size_t i = 0; i < 4 * (size_t)MOST; i++) {
        size_t size = i / 4 + 1;
        check(kernels, i & 1, size, 1 + size * 11 % 37, i & 2);
        check(kernels, i & 1, 1 + size * 11 % 37, size, i & 2);
    }
}
