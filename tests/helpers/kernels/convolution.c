/* Holds each kind of convolution against the definition, in double precision. */
#include "check.h"

#include <stdio.h>

enum { IN, PANELS, TRANSFORMED, BIAS, RESIDUAL, OUT, SCRATCH, TENSORS };
enum { BATCH = 2 };

typedef enum { DIRECT, DEPTHWISE, WINOGRAD } method;

static char *ends[TENSORS];

static size_t pick(size_t least, size_t most)
{
    return least +
           (size_t)((uniform(0.5F) + 0.5F) * (float)(most - least + 1)) % (most - least + 1);
}

static osc_conv_axis random_axis(size_t taps, size_t most_stride, size_t most_size)
{
    osc_conv_axis axis = {.taps = taps, .stride = pick(1, most_stride), .dilation = pick(1, 3)};
    size_t extent = (taps - 1) * axis.dilation + 1, after = pick(0, extent / 2 + 1);
    axis.pad = pick(0, extent / 2 + 1);
    axis.size = pick(1, most_size);
    if (axis.size + axis.pad + after < extent)
        axis.size = extent;
    axis.out_size = (axis.size + axis.pad + after - extent) / axis.stride + 1;
    return axis;
}

static double definition(const osc_conv_job *job, bool is_depthwise, size_t at)
{
    size_t column = at % job->columns, pixel = at / job->columns, row = pixel / job->x.out_size;
    size_t inputs = is_depthwise ? 1 : job->channels, taps = job->y.taps * job->x.taps;
    double sum = job->epilogue.bias[column];
    for (size_t tap = 0; tap < taps; tap++) {
        size_t y = row % job->y.out_size * job->y.stride + tap / job->x.taps * job->y.dilation;
        size_t x = pixel % job->x.out_size * job->x.stride + tap % job->x.taps * job->x.dilation;
        y -= job->y.pad;
        x -= job->x.pad;
        for (size_t i = 0; y < job->y.size && x < job->x.size && i < inputs; i++) {
            size_t place = (row / job->y.out_size * job->y.size + y) * job->x.size + x;
            double value = job->in[place * job->channels + (is_depthwise ? column : i)];
            size_t k = (column / OSC_PANEL * taps + tap) * inputs + i;
            sum += (value < 0 ? job->slope : 1) * value *
                   job->panels[k * OSC_PANEL + column % OSC_PANEL];
        }
    }
    sum += job->epilogue.residual ? job->epilogue.residual[at] : 0;
    return job->epilogue.activation.function && sum < 0 ? 0 : sum;
}

static void run_in_parts(const osc_conv_job *job, osc_convolve_kernel *kernel, size_t count,
                         bool splits_columns)
{
    size_t most_columns = splits_columns ? OSC_STRIP * pick(1, 2) : job->columns;
    for (osc_conv_part part = {0}; part.first < count; part.first += part.count) {
        part.count = pick(1, count - part.first < 14 ? count - part.first : 14);
        size_t scratch =
            job->winograd ? osc_winograd_scratch(job, part.count) : part.count * OSC_MOST_DEPTH;
        for (part.first_column = 0; part.first_column < job->columns;
             part.first_column += most_columns) {
            size_t rest = job->columns - part.first_column;
            part.columns = rest < most_columns ? rest : most_columns;
            kernel(job, &part, (float *)ends[SCRATCH] - scratch);
        }
    }
}

static void check(const osc_kernels *kernels, method how, osc_conv_job job)
{
    size_t pixels = BATCH * job.y.out_size * job.x.out_size, count = pixels * job.columns;
    size_t depth = job.y.taps * job.x.taps * (how == DEPTHWISE ? 1 : job.channels);
    job.in = random_floats(ends[IN], BATCH * job.y.size * job.x.size * job.channels);
    job.panels =
        random_floats(ends[PANELS], (job.columns + OSC_PANEL - 1) / OSC_PANEL * OSC_PANEL * depth);
    job.slope = how != DEPTHWISE && pick(0, 1) ? 0.25F : 1;
    job.epilogue = (osc_epilogue){
        .bias = random_floats(ends[BIAS], job.columns),
        .residual = pick(0, 1) ? random_floats(ends[RESIDUAL], count) : NULL,
        .activation.function = pick(0, 1) ? OSC_FUNCTION_Relu : OSC_FUNCTION_Identity};
    job.out = random_floats(ends[OUT], count);
    osc_winograd winograd;
    if (how == WINOGRAD) {
        if (!osc_winograd_choose(&job, &winograd))
            exit(2);
        float *weights = (float *)ends[TRANSFORMED] - osc_winograd_weight_count(&job, &winograd);
        osc_winograd_transform_weights(&job, &winograd, weights);
        winograd.weights = weights;
        job.winograd = &winograd;
        pixels = BATCH * osc_winograd_tiles(&job.y, &winograd.y) *
                 osc_winograd_tiles(&job.x, &winograd.x);
    }
    osc_convolve_kernel *by_method[] = {kernels->convolve, kernels->convolve_depthwise,
                                        kernels->convolve_winograd};
    run_in_parts(&job, by_method[how], pixels, how != DEPTHWISE);
    for (size_t at = 0; at < count; at++) {
        double wanted = definition(&job, how == DEPTHWISE, at);
        if (is_close(job.out[at], wanted,
                     (how == WINOGRAD ? 1e-5 : 1e-6) * (1 + sqrt((double)depth))))
            continue;
        printf("%s, method %d, %zu x %zu taps, %zu to %zu channels, at %zu: %.9g, not %.9g\n",
               kernels->name, how, job.y.taps, job.x.taps, job.channels, job.columns, at,
               job.out[at], wanted);
        exit(1);
    }
}

void check_convolution(const osc_kernels *kernels)
{
    static const osc_conv_axis ONE_ROW = {
        .size = 1, .out_size = 1, .taps = 1, .stride = 1, .dilation = 1};
    for (int i = 0; i < TENSORS; i++)
        ends[i] = guarded_end();
    for (size_t columns = 1; columns <= 2 * OSC_STRIP + 2; columns++) {
        osc_conv_job job = {.y = columns % 2 ? ONE_ROW : random_axis(pick(1, 3), 2, 4),
                            .x = random_axis(pick(1, 4), 3, 24),
                            .channels = columns,
                            .columns = columns};
        check(kernels, DEPTHWISE, job);
        job.channels = columns % 8 ? pick(1, 20) : 70;
        check(kernels, DIRECT, job);
        job.y = job.x =
            (osc_conv_axis){.size = 3, .out_size = 3, .taps = 1, .stride = 1, .dilation = 1};
        job.channels = columns % 8 ? pick(1, 20) : OSC_MOST_DEPTH + 1;
        check(kernels, DIRECT, job);
    }
    for (size_t columns = 16; columns <= OSC_STRIP + 18; columns++) {
        osc_conv_job job = {.y = random_axis(3, 1, 7),
                            .x = random_axis(3, 1, 9),
                            .channels = pick(16, 33),
                            .columns = columns};
        check(kernels, WINOGRAD, job);
        job.y = columns % 4 ? ONE_ROW : random_axis(2, 1, 3);
        job.x = random_axis(2 + columns % 11, 1, 30);
        job.channels = columns % 11 == 9 ? 131 : job.channels;
        check(kernels, WINOGRAD, job);
    }
}
