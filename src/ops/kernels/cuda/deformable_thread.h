/* One thread of deformable attention on a GPU. It sums all the samples of one pack of the output.
 * Its neighbours take the rest of the head's depth, so together they read whole pixels. */
#ifndef OSC_OPS_KERNELS_CUDA_DEFORMABLE_THREAD_H
#define OSC_OPS_KERNELS_CUDA_DEFORMABLE_THREAD_H

#include "ops/kernels/cuda/thread.h"
#include "ops/kernels/deformable.h"

typedef struct {
    osc_deformable_task task;
    uint64_t packs; /* of the output */
    osc_divisor head_packs, heads, queries;
} osc_cuda_deformable_arguments;

/* The two pixels around a point, along one axis. */
typedef struct {
    int32_t first; /* from -2 to the level's size */
    float shares[2];
} pixel_pair;

ON_GPU pixel_pair pixels_around(float grid, int32_t size)
{
    float at = ((grid + 1) * (float)size - 1) * 0.5F, below = floorf(at);
    float beyond = fabsf(at) < INFINITY ? at - below : grid * 0;
    pixel_pair pair = {(int32_t)fminf(fmaxf(below, -2), (float)size), {1 - beyond, beyond}};
    return pair;
}

/* Where a thread's inputs start, in elements. */
typedef struct {
    uint64_t value, scale, shift;
    uint64_t point; /* its first one, among those of all queries and heads */
} thread_starts;

ON_GPU float grid_of(bool half, const osc_deformable_task *t, const thread_starts *starts,
                     unsigned level, uint64_t point, unsigned axis)
{
    uint64_t scale = level * t->scale.level_step + point * t->scale.point_step;
    uint64_t shift = level * t->shift.level_step + point * t->shift.point_step;
    return read_one(half, t->offsets, 2 * (starts->point + level * t->points + point) + axis) *
               read_one(half, t->scale.data, starts->scale + scale + axis * t->scale.y_step) +
           read_one(half, t->shift.data, starts->shift + shift + axis * t->shift.y_step);
}

/* Outside the level nothing is read, since a weight of 0 would not cancel an infinity. */
ON_GPU void add_sample(bool half, unsigned lanes, const osc_deformable_task *t,
                       const thread_starts *starts, unsigned level, uint64_t point, float *sums)
{
    int32_t width = t->levels[level].width, height = t->levels[level].height;
    pixel_pair x = pixels_around(grid_of(half, t, starts, level, point, 0), width);
    pixel_pair y = pixels_around(grid_of(half, t, starts, level, point, 1), height);
    float weight = read_one(half, t->weights, starts->point + level * t->points + point);
    UNROLL
    for (int corner = 0; corner < 4; corner++) {
        uint32_t column = (uint32_t)(x.first + corner % 2), row = (uint32_t)(y.first + corner / 2);
        uint32_t pixel = (uint32_t)t->levels[level].first_pixel + row * (uint32_t)width + column;
        osc_pack pack = {{0}};
        if (column < (uint32_t)width && row < (uint32_t)height)
            pack = read_pack(half, lanes, t->value, starts->value + pixel * (t->heads * t->depth));
        float share = weight * y.shares[corner / 2] * x.shares[corner % 2];
        UNROLL
        for (unsigned lane = 0; lane < lanes; lane++)
            sums[lane] += lane_of(half, pack, lane) * share;
    }
}

ON_GPU void deformable_thread(bool half, unsigned lanes, const osc_cuda_deformable_arguments *a,
                              uint64_t block, unsigned thread)
{
    const osc_deformable_task *t = &a->task;
    uint64_t pack = block * OSC_CUDA_BLOCK_THREADS + thread, rest = pack;
    if (pack >= a->packs)
        return;
    thread_starts starts;
    uint64_t column = take_remainder(&rest, a->head_packs) * lanes;
    starts.point = rest * t->level_count * t->points;
    uint64_t head = take_remainder(&rest, a->heads);
    uint64_t query = take_remainder(&rest, a->queries), picture = rest;
    starts.value = (picture * t->pixels * t->heads + head) * t->depth + column;
    starts.scale = picture * t->scale.batch_step + query * t->scale.query_step;
    starts.shift = picture * t->shift.batch_step + query * t->shift.query_step;

    float sums[OSC_PACK_MOST_LANES] = {0};
    ROLLED
    for (unsigned level = 0; level < t->level_count; level++)
        for (uint64_t point = 0; point < t->points; point++)
            add_sample(half, lanes, t, &starts, level, point, sums);
    write_pack(half, lanes, t->out, pack * lanes, sums);
}

#endif
