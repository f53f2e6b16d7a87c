/* Holds the gated activations against the scalar reference, and that against the formulas. */
#include "gated.h"

#include <stdio.h>

enum { ROWS = 3, WIDEST = 70, HALVES = 1 << 16, UNTOUCHED = 0x5a };

static char *gates, *ups, *outs, *references;

static void expect(const osc_gated_job *job, const char *who, size_t at, double got, double wanted)
{
    size_t from = at / job->width * job->stride + at % job->width;
    double gate = get(job->half, job->gate, from), up = get(job->half, job->up, from);
    if (is_product(job, gate, up, got, wanted))
        return;
    printf("%s, activation %d, half %d, width %zu, at %zu: %g and %g give %.9g, not %.9g\n", who,
           job->activation, job->half, job->width, at, gate, up, got, wanted);
    exit(1);
}

static osc_gated_job job_of(osc_gated_job job, size_t rows, size_t width, size_t stride)
{
    size_t span = bytes(job.half, (rows - 1) * stride + width);
    job.gate = gates - span;
    job.up = ups - span;
    job.width = width;
    job.stride = stride;
    for (size_t i = 0; i < (rows - 1) * stride + width; i++) {
        set(job.half, job.gate, i, uniform(9));
        set(job.half, job.up, i, uniform(3));
    }
    return job;
}

static void check(const osc_kernels *kernels, osc_gated_job job, size_t count, size_t begin,
                  size_t end)
{
    osc_gated_job reference = job;
    size_t size = bytes(job.half, count);
    job.out = memset(outs - size, UNTOUCHED, size);
    reference.out = references - size;
    osc_kernel_table[0].gated(&reference, begin, end);
    kernels->gated(&job, begin, end);
    for (size_t at = begin; at < end; at++) {
        size_t from = at / job.width * job.stride + at % job.width;
        expect(&job, kernels->name, at, get(job.half, job.out, at),
               kernels != osc_kernel_table
                   ? get(job.half, reference.out, at)
                   : formula(&job, get(job.half, job.gate, from)) * get(job.half, job.up, from));
    }
    for (size_t at = 0; at < size; at++)
        if ((at < bytes(job.half, begin) || at >= bytes(job.half, end)) &&
            ((const char *)job.out)[at] != UNTOUCHED) {
            printf("%s wrote outside %zu to %zu\n", kernels->name, begin, end);
            exit(1);
        }
}

static void check_variant(const osc_kernels *kernels, osc_gated_job variant)
{
    for (size_t width = 1; width <= WIDEST; width++) {
        size_t count = ROWS * width;
        check(kernels, job_of(variant, 1, width, width), width, 0, width);
        check(kernels, job_of(variant, ROWS, width, 2 * width), count, 0, count);
        check(kernels, job_of(variant, ROWS, width, 2 * width), count, width / 2,
              count - width / 3);
    }
    size_t count = SPECIALS * SPECIALS;
    osc_gated_job job = job_of(variant, 1, count, count);
    for (size_t i = 0; i < count; i++) {
        set(job.half, job.gate, i, SPECIAL[i / SPECIALS]);
        set(job.half, job.up, i, SPECIAL[i % SPECIALS]);
    }
    check(kernels, job, count, 0, count);
    job = job_of(variant, ROWS, 2501, 5002);
    check(kernels, job, ROWS * job.width, 0, ROWS * job.width);
}

/* Relu(1) * up is up, so every float16 must come back as it was. */
static void check_every_half(const osc_kernels *kernels)
{
    osc_gated_job job = {.activation = OSC_GATE_RELU, .half = true};
    job = job_of(job, 1, HALVES, HALVES);
    uint16_t *out = job.out = outs - bytes(true, HALVES);
    for (size_t i = 0; i < HALVES; i++) {
        set(true, job.gate, i, 1);
        ((uint16_t *)job.up)[i] = (uint16_t)i;
    }
    kernels->gated(&job, 0, HALVES);
    for (size_t i = 0; i < HALVES; i++)
        if (out[i] != i && !(isnan(get(true, out, i)) && isnan(get(true, job.up, i)))) {
            printf("%s turns the float16 %#zx into %#x\n", kernels->name, i, out[i]);
            exit(1);
        }
}

void check_gated(const osc_kernels *kernels)
{
    gates = guarded_end();
    ups = guarded_end();
    outs = guarded_end();
    references = guarded_end();
    for (int i = 0; i < 2 * OSC_GATE_COUNT; i++)
        check_variant(kernels,
                      (osc_gated_job){.activation = i / 2, .alpha = 1.702F, .half = i % 2});
    check_variant(kernels, (osc_gated_job){.activation = OSC_GATE_SWISH, .alpha = -0.5F});
    check_every_half(kernels);
}
