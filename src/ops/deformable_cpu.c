/* Shares deformable attention among the CPU's threads. */
#include "ops/provider.h"

#include <string.h>

enum { GRAIN = 1 << 17 }; /* sampled elements */

typedef struct {
    osc_deformable_job job;
    osc_deformable_kernel *kernel;
    size_t picture; /* if the heads take turns */
    void *packed;
} work;

static void run_queries(const void *context, size_t begin, size_t end, void *scratch)
{
    (void)scratch;
    const work *w = context;
    size_t first = w->picture * w->job.queries;
    w->kernel(&w->job, first + begin, first + end);
}

static size_t head_bytes(const osc_deformable_job *job)
{
    return job->depth * (job->half ? sizeof(uint16_t) : sizeof(float));
}

static void pack_pixels(const void *context, size_t begin, size_t end, void *scratch)
{
    (void)scratch;
    const work *w = context;
    const osc_deformable_job *job = &w->job;
    size_t bytes = head_bytes(job);
    for (size_t pixel = begin; pixel < end; pixel++)
        memcpy((char *)w->packed + pixel * bytes,
               (const char *)job->value +
                   ((w->picture * job->pixels + pixel) * job->heads + job->head) * bytes,
               bytes);
}

/* Where the values outgrow the second-level cache and each is read many times, the heads take
 * turns, each with its own values side by side. The results are the same. */
static bool is_worth_packing(const osc_deformable_job *job)
{
    enum { CACHE_BYTES = 2 << 20, LEAST_POINTS_PER_PIXEL = 8 };
    return job->heads > 1 && job->pixels * job->heads * head_bytes(job) > CACHE_BYTES &&
           job->queries * job->points >= LEAST_POINTS_PER_PIXEL * job->pixels;
}

static OrtStatus *run_head_by_head(osc_op_call *call, work *w, size_t batch)
{
    osc_deformable_job *job = &w->job;
    osc_op_work packing = {
        .task = pack_pixels, .job = w, .count = job->pixels, .grain = GRAIN / job->depth};
    osc_op_work sampling = {.task = run_queries,
                            .job = w,
                            .count = job->queries,
                            .grain = GRAIN / job->depth / job->points};
    OSC_OP_TRY(osc_op_scratch(call, job->pixels, head_bytes(job), &w->packed));
    job->packed = w->packed;
    for (w->picture = 0; w->picture < batch; w->picture++) {
        for (job->head = 0; job->head < job->heads; job->head++) {
            OSC_OP_TRY(osc_op_parallel(call, packing));
            OSC_OP_TRY(osc_op_parallel(call, sampling));
        }
    }
    return NULL;
}

OrtStatus *osc_op_run_deformable(osc_op_call *call, const osc_deformable_task *task)
{
    void *tables;
    OSC_OP_TRY(osc_op_scratch(call, task->level_count * task->points, OSC_DEFORMABLE_POINT_BYTES,
                              &tables));
    work w = {.job = osc_deformable_job_of(task, tables),
              .kernel = call->node->kernels->deformable};
    if (is_worth_packing(&w.job))
        return run_head_by_head(call, &w, task->batch);
    size_t grain = GRAIN / (task->heads * task->depth) / OSC_MAX(w.job.points, 1);
    return osc_op_parallel(call, (osc_op_work){.task = run_queries,
                                               .job = &w,
                                               .count = task->batch * task->queries,
                                               .grain = grain});
}
