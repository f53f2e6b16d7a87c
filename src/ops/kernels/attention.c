/* The last step of attention, which is too small to need a version for each instruction set. */
#include "ops/kernels/attention.h"

#include <math.h>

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
        float *out = osc_attention_output(job, group, row), sum = total[OSC_PART_SUM_OF_WEIGHTS];
        bool is_zero = osc_attention_gives_zeros(job, group, sum);
        for (size_t i = 0; i < job->size; i++)
            out[i] = is_zero ? 0 : total[OSC_PART_HEADER + i] * (1 / sum);
    }
}
