/* Holds the gated CUDA kernels against the scalar reference. */
#include "../kernels/gated.h"
#include "device.h"

#include <stdio.h>

enum { ROWS = 3, WIDEST = 40, HALVES = 1 << 16, UNTOUCHED = 0x5a, MARGIN = 32 };

static room gates, ups, outs;
static bool *kernels_run;

/* Its address is `shift` elements short of the best that its size allows. */
static void *filled(bool half, room r, size_t count, size_t shift, float limit)
{
    void *data = r.host_end - bytes(half, count + shift);
    for (size_t i = 0; i < count; i++)
        set(half, data, i, uniform(limit));
    return data;
}

/* Where the output's element `at` has its gate (0) or its other factor (1). */
static size_t source_of(const osc_gated_task *task, size_t input, size_t at)
{
    if (!task->rank)
        return at / task->job.width * task->job.stride + at % task->job.width;
    size_t from = 0;
    for (size_t axis = task->rank; axis-- > 0; at /= (size_t)task->dims[axis])
        from += at % (size_t)task->dims[axis] * task->steps[input][axis];
    return from;
}

static void expect(const osc_gated_task *task, const void *out, size_t at)
{
    osc_gated_job one = task->job;
    float reference;
    one.gate = (const char *)one.gate + bytes(one.half, source_of(task, 0, at));
    one.up = (const char *)one.up + bytes(one.half, source_of(task, 1, at));
    one.out = &reference;
    osc_kernel_table[0].gated(&one, 0, 1);
    uint16_t half_reference;
    memcpy(&half_reference, &reference, sizeof half_reference);
    float gate = get(one.half, one.gate, 0), up = get(one.half, one.up, 0);
    float got = get(one.half, out, at);
    float wanted = one.half ? osc_half_to_float(half_reference) : reference;
    if (is_product(&one, gate, up, got, wanted))
        return;
    printf("activation %d, half %d, width %zu, rank %zu, at %zu: %g and %g give %.9g, not %.9g\n",
           one.activation, one.half, one.width, task->rank, at, gate, up, got, wanted);
    exit(1);
}

static void check(osc_gated_task task, size_t out_shift)
{
    size_t size = bytes(task.job.half, task.count);
    size_t whole = MARGIN + size + bytes(task.job.half, out_shift);
    char *around = memset(outs.host_end - whole, UNTOUCHED, whole);
    osc_gated_task there = task;
    there.job.gate = sent(gates, task.job.gate);
    there.job.up = sent(ups, task.job.up);
    there.job.out = (char *)sent(outs, around) + MARGIN;
    osc_cuda_launch launch;
    if (!osc_cuda_plan_gated(&there, &launch))
        exit(1);
    run_on_device(&launch);
    kernels_run[launch.kernel] |= launch.blocks > 0;
    fetch(outs, around);
    for (size_t at = 0; at < task.count; at++)
        expect(&task, around + MARGIN, at);
    for (size_t at = 0; at < whole; at++)
        if ((at < MARGIN || at >= MARGIN + size) && around[at] != UNTOUCHED) {
            printf("a gated kernel wrote outside its %zu elements\n", task.count);
            exit(1);
        }
}

static osc_gated_task rows_of(osc_gated_job job, size_t rows, size_t width, size_t stride,
                              size_t gate_shift, size_t up_shift)
{
    job.gate = filled(job.half, gates, (rows - 1) * stride + width, gate_shift, 9);
    job.up = filled(job.half, ups, (rows - 1) * stride + width, up_shift, 3);
    job.width = width;
    job.stride = stride;
    return (osc_gated_task){.job = job, .count = rows * width};
}

/* Each width, each alignment of each tensor, and each number of packs around the end of a block. */
static void check_sizes(osc_gated_job job)
{
    for (size_t width = 0; width <= WIDEST; width++) {
        check(rows_of(job, 1, width, width, 0, 0), 0);
        check(rows_of(job, ROWS, width, 2 * width, 0, 0), 0);
    }
    for (size_t shift = 1; shift < OSC_PACK_MOST_LANES; shift++) {
        check(rows_of(job, ROWS, 16, 32, shift, 0), 0);
        check(rows_of(job, ROWS, 16, 32, 0, shift), 0);
        check(rows_of(job, ROWS, 16, 32, 0, 0), shift);
        check(rows_of(job, ROWS, 16, 32 + shift, 0, 0), 0);
    }
    for (size_t lanes = 1; lanes <= OSC_PACK_MOST_LANES; lanes *= 2)
        for (size_t part = 1; part <= OSC_CUDA_GATED_PACKS + 1; part++)
            for (size_t rows = part * OSC_CUDA_BLOCK_THREADS - 1, i = 0; i < 3; i++)
                check(rows_of(job, rows + i, lanes, 2 * lanes, 0, 0), 0);
}

/* In each kernel, since each has its own copy of each activation. */
static void check_values(osc_gated_job job)
{
    for (size_t shift = 1; shift <= OSC_PACK_MOST_LANES; shift *= 2) {
        size_t count = SPECIALS * SPECIALS;
        osc_gated_task task = rows_of(job, 1, count, count, 0, 0);
        for (size_t i = 0; i < count; i++) {
            set(job.half, task.job.gate, i, SPECIAL[i / SPECIALS]);
            set(job.half, task.job.up, i, SPECIAL[i % SPECIALS]);
        }
        check(task, shift);
        check(rows_of(job, 7, 344, 688, 0, 0), shift);
    }
}

static void check_every_half_gate(osc_gated_job job)
{
    osc_gated_task task = rows_of(job, 1, HALVES, HALVES, 0, 0);
    for (size_t i = 0; i < HALVES; i++)
        ((uint16_t *)task.job.gate)[i] = (uint16_t)i;
    check(task, 0);
}

/* The bits of `ones` name the axes on which the gate, and then the other input, has the size 1. */
static void check_broadcast(osc_gated_job job, const int64_t *dims, size_t rank, unsigned ones)
{
    size_t steps[2][OSC_CUDA_GATED_MOST_AXES], counts[2] = {1, 1}, count = 1;
    for (size_t axis = rank; axis-- > 0; count *= (size_t)dims[axis]) {
        for (size_t input = 0; input < 2; input++) {
            bool is_one = ones >> (input * rank + axis) & 1;
            steps[input][axis] = is_one ? 0 : counts[input];
            counts[input] *= is_one ? 1 : (size_t)dims[axis];
        }
    }
    job.gate = filled(job.half, gates, counts[0], 0, 9);
    job.up = filled(job.half, ups, counts[1], 0, 3);
    job.width = job.stride = count;
    check((osc_gated_task){job, count, rank, dims, {steps[0], steps[1]}}, 0);
}

void check_cuda_gated(bool has_run[OSC_CUDA_KERNEL_COUNT])
{
    kernels_run = has_run;
    gates = new_room();
    ups = new_room();
    outs = new_room();
    for (int half = 0; half < 2; half++) {
        osc_gated_job job = {.alpha = 1.702F, .half = half};
        for (job.activation = 0; job.activation < OSC_GATE_COUNT; job.activation++) {
            check_values(job);
            if (half)
                check_every_half_gate(job);
        }
        job.activation = OSC_GATE_SWISH;
        check_sizes(job);
        for (unsigned ones = 0; ones < 1 << 6; ones++) {
            check_broadcast(job, (int64_t[]){3, 5, 8}, 3, ones);
            check_broadcast(job, (int64_t[]){2, 1, 7}, 3, ones);
        }
        check_broadcast(job, (int64_t[]){2, 3, 2, 3, 2, 3, 2, 4}, 8, 0xaa55);
        job.alpha = -0.5F;
        check_values(job);
    }
}
