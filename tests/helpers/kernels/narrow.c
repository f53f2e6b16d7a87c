/* Holds the product with 16-bit weights against one in double precision. */
#include "check.h"

#include <stdio.h>

enum { X, PANELS, OUT, SCRATCH, TENSORS };

static char *ends[TENSORS];

static float weight_at(const osc_narrow_job *job, size_t k, size_t column)
{
    uint16_t narrow =
        job->panels[(column / OSC_PANEL * job->depth + k) * OSC_PANEL + column % OSC_PANEL];
    uint32_t bits = (uint32_t)narrow << 16;
    float wide;
    memcpy(&wide, &bits, sizeof wide);
    return job->half ? osc_half_to_float(narrow) : wide;
}

static void check(const osc_kernels *kernels, osc_narrow_job job, size_t begin, bool is_wild)
{
    size_t weights = (job.columns + OSC_PANEL - 1) / OSC_PANEL * job.depth * OSC_PANEL;
    uint16_t *panels = (uint16_t *)ends[PANELS] - weights;
    float *x = random_floats(ends[X], job.rows * job.depth);
    for (size_t i = 0; i < weights; i++) {
        float value = is_wild && i == weights / 2 ? INFINITY : uniform(1);
        uint32_t bits;
        memcpy(&bits, &value, sizeof bits);
        panels[i] = job.half ? osc_half_from_float(value) : (uint16_t)(bits >> 16);
    }
    x[0] = is_wild ? NAN : x[0];
    job.x = x;
    job.panels = panels;
    job.out = (float *)ends[OUT] - job.rows * job.columns;
    for (size_t i = 0; i < job.rows * job.columns; i++)
        job.out[i] = 7;
    kernels->narrow_matmul(&job, begin, job.columns, (float *)ends[SCRATCH] - OSC_NARROW_SCRATCH);
    for (size_t i = 0; i < job.rows * job.columns; i++) {
        size_t row = i / job.columns, column = i % job.columns;
        double wanted = column < begin ? 7 : 0;
        for (size_t k = 0; column >= begin && k < job.depth; k++)
            wanted += (double)x[row * job.depth + k] * weight_at(&job, k, column);
        if (is_close(job.out[i], wanted, 3e-5))
            continue;
        printf("%s, half %d, %zu x %zu x %zu, at %zu: %.9g, not %.9g\n", kernels->name, job.half,
               job.rows, job.depth, job.columns, i, job.out[i], wanted);
        exit(1);
    }
}

void check_narrow(const osc_kernels *kernels)
{
    for (int i = 0; i < TENSORS; i++)
        ends[i] = guarded_end();
    for (size_t columns = 1; columns <= 200; columns++)
        for (size_t rows = 1; rows <= 32; rows += rows < 7 ? 1 : 1 + columns % 9)
            check(kernels,
                  (osc_narrow_job){.half = (rows + columns / 2) % 2,
                                   .rows = rows,
                                   .depth = 1 + columns % 5,
                                   .columns = columns},
                  columns % 3 ? 0 : columns / 2 / OSC_PANEL * OSC_PANEL, columns % 7 == 0);
    static const size_t DEPTHS[] = {95, 96, 97, 192, 401};
    for (size_t i = 0; i < 20; i++)
        check(kernels,
              (osc_narrow_job){
                  .half = i % 2, .rows = i % 4 < 2 ? 2 : 27, .depth = DEPTHS[i / 4], .columns = 70},
              0, false);
}
