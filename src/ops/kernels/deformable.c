/* Spells out a task for each point, as the vectors of the CPU's kernel read it. */
#include "ops/kernels/deformable.h"

static osc_deformable_operand operand_of(const osc_deformable_task *task,
                                         const osc_deformable_factor *factor, size_t *places)
{
    for (size_t k = 0; k < task->level_count * task->points; k++) {
        places[2 * k] =
            k / task->points * factor->level_step + k % task->points * factor->point_step;
        places[2 * k + 1] = places[2 * k] + factor->y_step;
    }
    return (osc_deformable_operand){factor->data, factor->batch_step, factor->query_step, places};
}

osc_deformable_job osc_deformable_job_of(const osc_deformable_task *task, void *memory)
{
    size_t points = task->level_count * task->points, *places = memory;
    float *heights = (void *)(places + 4 * points), *widths = heights + points;
    int32_t *firsts = (void *)(widths + points);
    for (size_t k = 0; k < points; k++) {
        size_t level = k / task->points;
        heights[k] = (float)task->levels[level].height;
        widths[k] = (float)task->levels[level].width;
        firsts[k] = task->levels[level].first_pixel;
    }
    return (osc_deformable_job){.half = task->half,
                                .pixels = task->pixels,
                                .heads = task->heads,
                                .depth = task->depth,
                                .queries = task->queries,
                                .points = points,
                                .value = task->value,
                                .offsets = task->offsets,
                                .weights = task->weights,
                                .out = task->out,
                                .scale = operand_of(task, &task->scale, places),
                                .shift = operand_of(task, &task->shift, places + 2 * points),
                                .widths = widths,
                                .heights = heights,
                                .firsts = firsts};
}
