/* The last step of attention, which is too small to need a version for each instruction set. */
#include "ops/kernels/attention.h"

#include <math.h>
#include <string.h>

void osc_attention_finish_row(const osc_attention_job *job, size_t group, size_t row,
                              const float *weighted, float sum_of_weights)
{
    size_t sequence = group / job->kv_heads, size = job->size;
    size_t token = sequence * job->query_tokens + row / job->group_size;
    size_t kv_head = token * job->kv_heads + group % job->kv_heads;
    float *out = job->out + (kv_head * job->group_size + row % job->group_size) * size;
    if (!job->lengths[sequence].seen || (job->zeroes_nan && !(sum_of_weights > 0))) {
        memset(out, 0, size * sizeof *out);
        return;
    }
    float factor = 1 / sum_of_weights;
    for (size_t i = 0; i < size; i++)
        out[i] = weighted[i] * factor;
}

/* Each part has weighed its tokens against its own highest score. The first takes in the others. */
void osc_attention_merge_parts(const osc_attention_job *job, size_t group)
{
    size_t rows = osc_attention_rows(job), parts = osc_attention_parts(job);
    size_t width = OSC_PART_HEADER + job->size;
    for (size_t row = 0; row < rows; row++) {
        float *total = job->shared + (group * parts * rows + row) * width;
        float highest = -INFINITY;
        for (size_t p = 0; p < parts; p++)
            highest = fmaxf(highest, total[p * rows * width + OSC_PART_HIGHEST_SCORE]);
        for (size_t p = 0; parts > 1 && p < parts; p++) {
            const float *part = total + p * rows * width;
            float own = part[OSC_PART_HIGHEST_SCORE];
            float factor = own == highest ? 1 : expf(own - highest);
            for (size_t i = OSC_PART_SUM_OF_WEIGHTS; i < width; i++)
                total[i] = (p ? total[i] : 0) + factor * part[i];
        }
        osc_attention_finish_row(job, group, row, total + OSC_PART_HEADER,
                                 total[OSC_PART_SUM_OF_WEIGHTS]);
    }
}
