/* Holds the product with weights in panels against one in double precision. */
#include "check.h"

#include <stdio.h>

enum { X, PANELS, BIAS, OUT, SCRATCH, TENSORS };

static char *ends[TENSORS];

static float weight_at(const osc_linear_job *job, size_t k, size_t column)
{
    size_t at = (column / OSC_PANEL * job->depth + k) * OSC_PANEL + column % OSC_PANEL;
    if (job->type != OSC_STORED_BFLOAT16)
        return get(job->type == OSC_STORED_FLOAT16, job->panels, at);
    uint32_t bits = (uint32_t)((const uint16_t *)job->panels)[at] << 16;
    float wide;
    memcpy(&wide, &bits, sizeof wide);
    return wide;
}

static void check(const osc_kernels *kernels, osc_linear_job job, size_t begin, bool is_wild)
{
    size_t weights = (job.columns + OSC_PANEL - 1) / OSC_PANEL * job.depth * OSC_PANEL;
    char *panels = ends[PANELS] - bytes(job.type != OSC_STORED_FLOAT32, weights);
    float *x = random_floats(ends[X], job.rows * job.depth);
    for (size_t i = 0; i < weights; i++) {
        float value = is_wild && i == weights / 2 ? INFINITY : uniform(1);
        uint32_t bits;
        memcpy(&bits, &value, sizeof bits);
        if (job.type == OSC_STORED_BFLOAT16)
            ((uint16_t *)panels)[i] = (uint16_t)(bits >> 16);
        else
            set(job.type == OSC_STORED_FLOAT16, panels, i, value);
    }
    x[0] = is_wild ? NAN : x[0];
    job.x = x;
    job.panels = panels;
    if ((job.rows + job.columns) % 2)
        job.epilogue = (osc_epilogue){.bias = random_floats(ends[BIAS], job.columns),
                                      .activation = {OSC_FUNCTION_LeakyRelu, .alpha = 0.5F}};
    job.out = (float *)ends[OUT] - job.rows * job.columns;
    for (size_t i = 0; i < job.rows * job.columns; i++)
        job.out[i] = 7;
    kernels->linear(&job, begin, job.columns, (float *)ends[SCRATCH] - OSC_LINEAR_SCRATCH);
    for (size_t i = 0; i < job.rows * job.columns; i++) {
        size_t row = i / job.columns, column = i % job.columns;
        double wanted = column < begin ? 7 : 0;
        for (size_t k = 0; column >= begin && k < job.depth; k++)
            wanted += (double)x[row * job.depth + k] * weight_at(&job, k, column);
        if (job.epilogue.bias && column >= begin) {
            wanted += job.epilogue.bias[column];
            wanted *= wanted < 0 ? 0.5 : 1;
        }
        if (is_close(job.out[i], wanted, 3e-5))
            continue;
        printf("%s, type %d, %zu x %zu x %zu, at %zu: %.9g, not %.9g\n", kernels->name, job.type,
               job.rows, job.depth, job.columns, i, job.out[i], wanted);
        exit(1);
    }
}

void check_linear(const osc_kernels *kernels)
{
    for (int i = 0; i < TENSORS; i++)
        ends[i] = guarded_end();
    for (size_t columns = 1; columns <= 200; columns++)
        for (size_t rows = 1; rows <= 32; rows += rows < 7 ? 1 : 1 + columns % 9)
            check(kernels,
                  (osc_linear_job){.type = (rows + columns / 2) % 3,
                                   .rows = rows,
                                   .depth = 1 + columns % 5,
                                   .columns = columns},
                  columns % 3 ? 0 : columns / 2 / OSC_PANEL * OSC_PANEL, columns % 7 == 0);
    static const size_t DEPTHS[] = {95, 383, 384, 385, 601};
    for (size_t i = 0; i < 30; i++)
        check(kernels,
              (osc_linear_job){
                  .type = i % 3, .rows = i % 2 ? 2 : 27, .depth = DEPTHS[i / 6], .columns = 70},
              0, false);
}
