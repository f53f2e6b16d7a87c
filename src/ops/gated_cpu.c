/* Shares a gated activation among the CPU's threads. */
#include "ops/provider.h"

#include <string.h>

enum { GRAIN = 32768, BLOCK = 256 };

typedef struct {
    const osc_gated_task *task;
    osc_gated_kernel *kernel;
} work;

static size_t element_bytes(const osc_gated_task *task)
{
    return task->job.half ? sizeof(uint16_t) : sizeof(float);
}

static void run_rows(const void *context, size_t begin, size_t end, void *scratch)
{
    (void)scratch;
    const work *w = context;
    w->kernel(&w->task->job, begin, end);
}

/* Where `count` elements of an input lie side by side, from the output's element `at` along its
 * row. An input that does not move along the row is repeated into `spare`. */
static const void *stretch(const osc_gated_task *t, size_t input, size_t at, size_t count,
                           char *spare)
{
    size_t bytes = element_bytes(t);
    const char *from = input ? t->job.up : t->job.gate;
    for (size_t axis = t->rank; axis-- > 0; at /= (size_t)t->dims[axis])
        from += at % (size_t)t->dims[axis] * t->steps[input][axis] * bytes;
    if (t->steps[input][t->rank - 1])
        return from;
    for (size_t i = 0; i < count; i++)
        if (t->job.half)
            memcpy(spare + i * sizeof(uint16_t), from, sizeof(uint16_t));
        else
            memcpy(spare + i * sizeof(float), from, sizeof(float));
    return spare;
}

static void run_broadcast(const void *context, size_t begin, size_t end, void *scratch)
{
    (void)scratch;
    const work *w = context;
    const osc_gated_task *t = w->task;
    _Alignas(float) char spare[2][BLOCK * sizeof(float)];
    osc_gated_job job = t->job;
    size_t width = (size_t)t->dims[t->rank - 1];
    for (size_t at = begin; at < end; at += job.width) {
        size_t count = width - at % width < end - at ? width - at % width : end - at;
        job.width = job.stride = count < BLOCK ? count : BLOCK;
        job.gate = stretch(t, 0, at, job.width, spare[0]);
        job.up = stretch(t, 1, at, job.width, spare[1]);
        job.out = (char *)t->job.out + at * element_bytes(t);
        w->kernel(&job, 0, job.width);
    }
}

OrtStatus *osc_op_run_gated(osc_op_call *call, const osc_gated_task *task)
{
    work w = {.task = task, .kernel = call->node->kernels->gated};
    return osc_op_parallel(call, (osc_op_work){.task = task->rank ? run_broadcast : run_rows,
                                               .job = &w,
                                               .count = task->count,
                                               .grain = GRAIN});
}
