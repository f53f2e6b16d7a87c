/* Holds the CUDA kernels of deformable attention against the scalar reference. */
#include "device.h"

#include <stdio.h>

enum { BATCH = 2, HEADS = 3, DEEPEST = 40, MOST_POINTS = 5, UNTOUCHED = 0x5a, MARGIN = 32 };
enum { VALUE, OFFSETS, WEIGHTS, SCALE, SHIFT, OUT, TENSORS };

static const float WILD[] = {NAN, INFINITY, -INFINITY, 3e38F, -3e38F, 0x1p31F, -0x1p31F, 6e4F};

static room rooms[TENSORS];
static char *references;

typedef struct {
    bool half, is_wild;
    size_t depth, queries, levels, points;
    size_t value_shift, out_shift; /* in elements, from the best address */
    unsigned moving_axes;          /* five bits for the scale, and five for the shift */
} variant;

static void *filled(bool half, int tensor, size_t count, size_t wild_every)
{
    char *data = rooms[tensor].host_end - bytes(half, count);
    for (size_t i = 0; i < count; i++)
        set(half, data, i, (i + 1) % wild_every ? uniform(1) : WILD[i / wild_every % 8]);
    return data;
}

static osc_deformable_factor factor_of(const variant *v, int tensor, unsigned moving_axes)
{
    size_t sizes[] = {2, v->points, v->levels, v->queries, BATCH}, steps[5], count = 1;
    for (size_t axis = 0; axis < 5; axis++) {
        steps[axis] = moving_axes >> axis & 1 ? count : 0;
        count *= steps[axis] ? sizes[axis] : 1;
    }
    return (osc_deformable_factor){.data = filled(v->half, tensor, count, SIZE_MAX),
                                   .y_step = steps[0],
                                   .point_step = steps[1],
                                   .level_step = steps[2],
                                   .query_step = steps[3],
                                   .batch_step = steps[4]};
}

static osc_deformable_task task_of(const variant *v)
{
    osc_deformable_task t = {.half = v->half,
                             .batch = BATCH,
                             .heads = HEADS,
                             .depth = v->depth,
                             .queries = v->queries,
                             .level_count = v->levels,
                             .points = v->points,
                             .scale = factor_of(v, SCALE, v->moving_axes),
                             .shift = factor_of(v, SHIFT, v->moving_axes >> 5)};
    for (size_t i = 0; i < v->levels; i++) {
        t.levels[i].height = (int32_t)(1 + (i + 2) % 4);
        t.levels[i].width = (int32_t)(1 + (3 * i + 4) % 7);
        t.levels[i].first_pixel = (int32_t)t.pixels;
        t.pixels += (size_t)(t.levels[i].height * t.levels[i].width);
    }
    size_t points = v->levels * v->points, all_points = BATCH * v->queries * HEADS * points;
    t.value = filled(t.half, VALUE, BATCH * t.pixels * HEADS * t.depth + v->value_shift, SIZE_MAX);
    t.offsets = filled(t.half, OFFSETS, 2 * all_points, v->is_wild ? 4 * points + 1 : SIZE_MAX);
    t.weights = filled(t.half, WEIGHTS, all_points, SIZE_MAX);
    if (v->is_wild)
        set(t.half, t.value, 0, INFINITY);
    return t;
}

/* Returns the kernel's number. */
static unsigned run(osc_deformable_task t, char *around)
{
    t.value = sent(rooms[VALUE], t.value);
    t.offsets = sent(rooms[OFFSETS], t.offsets);
    t.weights = sent(rooms[WEIGHTS], t.weights);
    t.scale.data = sent(rooms[SCALE], t.scale.data);
    t.shift.data = sent(rooms[SHIFT], t.shift.data);
    t.out = (char *)sent(rooms[OUT], around) + MARGIN;
    osc_cuda_launch launch;
    osc_cuda_plan_deformable(&t, &launch);
    run_on_device(&launch);
    fetch(rooms[OUT], around);
    return launch.kernel;
}

static unsigned check(variant v)
{
    size_t tables[OSC_DEFORMABLE_MOST_LEVELS * MOST_POINTS * OSC_DEFORMABLE_POINT_BYTES /
                  sizeof(size_t)];
    osc_deformable_task task = task_of(&v);
    size_t count = BATCH * v.queries * HEADS * v.depth;
    size_t whole = MARGIN + bytes(v.half, count + v.out_shift);
    char *wanted_bytes = memset(references - whole, UNTOUCHED, whole);
    char *got_bytes = memset(rooms[OUT].host_end - whole, UNTOUCHED, whole);
    task.out = wanted_bytes + MARGIN;
    osc_deformable_job job = osc_deformable_job_of(&task, tables);
    osc_kernel_table[0].deformable(&job, 0, BATCH * v.queries);
    unsigned kernel = run(task, got_bytes);
    for (size_t at = 0; at < whole / bytes(v.half, 1); at++) {
        float got = get(v.half, got_bytes, at), wanted = get(v.half, wanted_bytes, at);
        if (is_close(got, wanted, v.half ? 4e-3 : 1e-5))
            continue;
        printf("half %d, depth %zu, %zu levels of %zu points, at %zu: %.9g, not %.9g\n", v.half,
               v.depth, v.levels, v.points, at, got, wanted);
        exit(1);
    }
    return kernel;
}

void check_cuda_deformable(bool has_run[OSC_CUDA_KERNEL_COUNT])
{
    for (int i = 0; i < TENSORS; i++)
        rooms[i] = new_room();
    references = guarded_end();
    for (unsigned i = 0; i < 4 * DEEPEST; i++)
        has_run[check((variant){.half = i & 1,
                                .is_wild = i & 2,
                                .depth = 1 + i / 4,
                                .queries = 1 + i % 13,
                                .levels = 1 + i / 3 % OSC_DEFORMABLE_MOST_LEVELS,
                                .points = 1 + i % MOST_POINTS,
                                .moving_axes = i * 37})] = true;
    for (unsigned i = 0; i < 4 * OSC_PACK_MOST_LANES; i++)
        check((variant){.half = i & 1,
                        .depth = 32,
                        .queries = 11,
                        .levels = 3,
                        .points = i < 2 ? 0 : 4,
                        .value_shift = i & 2 ? i / 4 : 0,
                        .out_shift = i & 2 ? 0 : i / 4,
                        .moving_axes = ~0U});
}
