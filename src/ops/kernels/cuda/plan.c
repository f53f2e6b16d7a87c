/* Each plan takes the widest pack that the sizes and the addresses allow. */
#include "ops/kernels/cuda/plan.h"

/* `elements` and `addresses` have the bits of all that must be whole numbers of packs. */
static unsigned widest_lanes(bool half, uint64_t elements, uintptr_t addresses)
{
    unsigned element_bytes = half ? 2 : 4, lanes = OSC_PACK_MOST_BYTES / element_bytes;
    while (lanes > 1 && (elements % lanes || addresses % (lanes * element_bytes)))
        lanes /= 2;
    return lanes;
}

/* A type's kernels follow each other in the list, each with twice the lanes. */
static unsigned kernel_with(unsigned kernel_of_one_lane, unsigned lanes)
{
    return kernel_of_one_lane + (unsigned)__builtin_ctz(lanes);
}

static uint64_t blocks_for(uint64_t packs, unsigned packs_of_a_thread)
{
    uint64_t packs_of_a_block = OSC_CUDA_BLOCK_THREADS * packs_of_a_thread;
    return (packs + packs_of_a_block - 1) / packs_of_a_block;
}

/* Puts an axis before those that there are, as part of the first of them where the steps allow. */
static bool add_axis(osc_cuda_gated_arguments *a, uint64_t size, uint64_t gate_step,
                     uint64_t up_step)
{
    if (size == 1)
        return true;
    if (a->rank) {
        uint64_t *inner_size = &a->axes[a->rank - 1].size.value;
        if (gate_step == *inner_size * a->axes[a->rank - 1].gate_step &&
            up_step == *inner_size * a->axes[a->rank - 1].up_step) {
            *inner_size *= size;
            return true;
        }
    }
    if (a->rank == OSC_CUDA_GATED_MOST_AXES)
        return false;
    a->axes[a->rank].size.value = size;
    a->axes[a->rank].gate_step = gate_step;
    a->axes[a->rank++].up_step = up_step;
    return true;
}

static bool add_axes(osc_cuda_gated_arguments *a, const osc_gated_task *task)
{
    const osc_gated_job *job = &task->job;
    if (!task->rank)
        return add_axis(a, job->width, 1, 1) &&
               add_axis(a, task->count / job->width, job->stride, job->stride);
    for (size_t axis = task->rank; axis-- > 0;)
        if (!add_axis(a, (uint64_t)task->dims[axis], task->steps[0][axis], task->steps[1][axis]))
            return false;
    return true;
}

static unsigned gated_lanes(const osc_cuda_gated_arguments *a, bool half)
{
    if (a->axes[0].gate_step != 1 || a->axes[0].up_step != 1)
        return 1;
    uint64_t elements = a->axes[0].size.value;
    for (unsigned axis = 1; axis < a->rank; axis++)
        elements |= a->axes[axis].gate_step | a->axes[axis].up_step;
    return widest_lanes(half, elements, (uintptr_t)a->gate | (uintptr_t)a->up | (uintptr_t)a->out);
}

bool osc_cuda_plan_gated(const osc_gated_task *task, osc_cuda_launch *out)
{
    const osc_gated_job *job = &task->job;
    *out = (osc_cuda_launch){.arguments.gated = {.activation = job->activation,
                                                 .alpha = job->alpha,
                                                 .gate = job->gate,
                                                 .up = job->up,
                                                 .out = job->out}};
    osc_cuda_gated_arguments *a = &out->arguments.gated;
    if (!task->count)
        return true;
    if (!add_axes(a, task))
        return false;
    unsigned lanes = gated_lanes(a, job->half);
    a->axes[0].size.value /= lanes;
    a->axes[0].gate_step *= lanes;
    a->axes[0].up_step *= lanes;
    for (unsigned axis = 0; axis < a->rank; axis++)
        a->axes[axis].size = osc_divisor_of(a->axes[axis].size.value);
    a->packs = task->count / lanes;
    out->kernel = kernel_with(job->half ? OSC_CUDA_gated_16_1 : OSC_CUDA_gated_32_1, lanes);
    out->blocks = blocks_for(a->packs, OSC_CUDA_GATED_PACKS);
    return true;
}

void osc_cuda_plan_deformable(const osc_deformable_task *task, osc_cuda_launch *out)
{
    unsigned lanes =
        widest_lanes(task->half, task->depth, (uintptr_t)task->value | (uintptr_t)task->out);
    uint64_t packs = task->batch * task->queries * task->heads * (task->depth / lanes);
    *out = (osc_cuda_launch){
        .kernel =
            kernel_with(task->half ? OSC_CUDA_deformable_16_1 : OSC_CUDA_deformable_32_1, lanes),
        .blocks = blocks_for(packs, 1)};
    if (packs)
        out->arguments.deformable =
            (osc_cuda_deformable_arguments){.task = *task,
                                            .packs = packs,
                                            .head_packs = osc_divisor_of(task->depth / lanes),
                                            .heads = osc_divisor_of(task->heads),
                                            .queries = osc_divisor_of(task->queries)};
}
