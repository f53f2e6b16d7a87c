/* Holds the products in integers against ones in double precision, of inputs that are rounded as
 * docs/operators.md says. */
#include "check.h"

#include <stdio.h>

enum {
    X,
    PANELS,
    SCALES,
    INPUT_SCALES,
    ZEROS,
    BIAS,
    RESIDUAL,
    ROUNDED,
    SUMS,
    ROOM_FOR_FILTER,
    OUT,
    TENSORS
};

static char *ends[TENSORS];

/* With the extremes, all the weights are the lowest or the highest, and all values at their limit.
 */
typedef enum { RANDOM, NOT_FINITE, LOWEST, HIGHEST, KINDS } data_kind;

static void *at_end(int tensor, size_t size)
{
    return ends[tensor] - size;
}

static const uint8_t *make_panels(size_t count, data_kind kind)
{
    uint8_t *panels = at_end(PANELS, count);
    for (size_t i = 0; i < count; i++)
        panels[i] = kind == LOWEST ? 0 : kind == HIGHEST ? 255 : (uint8_t)(uniform(127.9F) + 128);
    return panels;
}

/* Powers of two of either sign, which change no rounding. */
static const float *make_input_scales(size_t count)
{
    float *scales = at_end(INPUT_SCALES, count * sizeof(float));
    for (size_t i = 0; i < count; i++)
        scales[i] = ldexpf(i % 3 ? 1 : -1, (int)uniform(3));
    return scales;
}

static int weight_at(const uint8_t *panels, size_t panel_bytes, unsigned bits, size_t k, size_t n)
{
    size_t in_group = bits == 8 ? 4 : 8;
    uint8_t stored = panels[n / 32 * panel_bytes + (k / in_group * 32 + n % 32) * 4 + k % 4];
    return bits == 8 ? stored - 128 : (k % 8 < 4 ? stored & 15 : stored >> 4) - 8;
}

static float *make_output(size_t count)
{
    float *out = at_end(OUT, count * sizeof(float));
    for (size_t i = 0; i < count; i++)
        out[i] = 7;
    return out;
}

static const osc_fused_activation LEAKY = {OSC_FUNCTION_LeakyRelu, .alpha = 0.5F};

static double leaky(double x)
{
    return x < 0 ? x / 2 : x;
}

/* ---- Linear layers ---- */

/* Each span has a size of its own, and values that lie near, but not on, multiples of its step. */
static void make_rows(osc_quantized_linear_job *job, size_t rows, data_kind kind, double *meant)
{
    const size_t depth = job->matrix.depth;
    const float limit = (float)((1 << (job->activation_bits - 1)) - 1);
    float *x = at_end(X, rows * depth * sizeof(float)), step = 1;
    for (size_t i = 0; i < rows * depth; i++) {
        bool is_first = i % depth % job->span_size == 0, is_limit = is_first || kind >= LOWEST;
        step = is_first ? (1.5F + uniform(1)) / limit : step;
        float steps = is_limit ? (i / depth % 2 ? limit : -limit) : rintf(uniform(limit - 1));
        meant[i] = steps * step;
        x[i] =
            (steps + (is_limit ? 0 : uniform(0.4F))) * step / job->matrix.input_scales[i % depth];
    }
    if (kind == NOT_FINITE) {
        size_t at = rows / 2 * depth + (size_t)((uniform(0.49F) + 0.5F) * (float)depth);
        x[at] = (const float[]){NAN, INFINITY, -INFINITY}[(rows + depth) % 3];
        meant[at] = NAN;
    }
    job->x = x;
}

static void check_product(const osc_kernels *kernels, osc_quantized_linear_job job,
                          osc_conv_part part, data_kind kind)
{
    static double meant[1 << 16];
    osc_quantized_matrix *m = &job.matrix;
    const size_t rows = part.first + part.count, panels = (m->columns + 31) / 32;
    m->blocks = (m->depth - 1) / m->block_size + 1;
    const size_t panel_bytes = osc_quantized_panel_bytes(m), scales = panels * m->blocks * 32;
    m->panels = make_panels(panels * panel_bytes, kind);
    m->scales = at_end(SCALES, scales * sizeof(uint16_t));
    for (size_t i = 0; i < scales; i++)
        set(true, m->scales, i, uniform(0.01F));
    m->input_scales = make_input_scales(m->depth);
    job.span_size = osc_span_size(m->block_size);
    job.span_count = (m->depth - 1) / job.span_size + 1;
    job.rounded = at_end(ROUNDED, rows * job.span_count * job.span_size * OSC_ROUNDED_BYTES);
    job.spans = at_end(SUMS, rows * job.span_count * sizeof *job.spans);
    job.out = make_output(rows * m->columns);
    job.epilogue =
        (osc_epilogue){.bias = random_floats(ends[BIAS], m->columns), .activation = LEAKY};
    make_rows(&job, rows, kind, meant);
    part.columns = m->columns - part.first_column;
    kernels->round_rows(&job, part.first, rows);
    kernels->quantized_linear(&job, &part);
    for (size_t i = 0; i < rows * m->columns; i++) {
        const size_t row = i / m->columns, n = i % m->columns;
        const bool is_in_part = row >= part.first && n >= part.first_column;
        double sum = job.epilogue.bias[n], size = 1;
        for (size_t k = 0; is_in_part && k < m->depth; k++) {
            double term =
                meant[row * m->depth + k] * weight_at(m->panels, panel_bytes, m->bits, k, n) *
                get(true, m->scales, (n / 32 * m->blocks + k / m->block_size) * 32 + n % 32);
            sum += term;
            size += fabs(term);
        }
        if (is_close(job.out[i], is_in_part ? leaky(sum) : 7, size * 1e-6))
            continue;
        printf("%s, %u bits by %u, %zu x %zu x %zu in blocks of %zu, at %zu: %.9g, not %.9g\n",
               kernels->name, job.activation_bits, m->bits, rows, m->depth, m->columns,
               m->block_size, i, job.out[i], leaky(sum));
        exit(1);
    }
}

static void check_products(const osc_kernels *kernels, unsigned bits, unsigned activation_bits)
{
    osc_quantized_linear_job job = {.matrix.bits = bits, .activation_bits = activation_bits};
    for (size_t i = 0; i < 210; i++) {
        job.matrix.columns = i + 1;
        job.matrix.depth = 1 + i * 11 % 70;
        job.matrix.block_size = 32 * (1 + i / 4 % 3);
        osc_conv_part part = {.first = i % 5 == 0,
                              .count = i % 3 ? 1 + i % 13 : 1,
                              .first_column = i % 7 ? 0 : i / 2 / OSC_STRIP * OSC_STRIP};
        check_product(kernels, job, part, i % KINDS);
    }
    static const size_t DEPTHS[] = {2048, 2049, 6144};
    for (size_t i = 0; i < 3 * KINDS; i++) {
        job.matrix.columns = 3;
        job.matrix.depth = DEPTHS[i / KINDS];
        job.matrix.block_size = (job.matrix.depth + 31) / 32 * 32;
        check_product(kernels, job, (osc_conv_part){.count = 2 + i % 5}, i % KINDS);
    }
}

/* ---- Convolutions ---- */

static osc_conv_axis axis_numbered(size_t i)
{
    osc_conv_axis axis = {
        .taps = 1 + i % 3, .stride = 1 + i / 3 % 3, .dilation = 1 + i / 9 % 2, .pad = i / 2 % 3};
    size_t extent = (axis.taps - 1) * axis.dilation + 1;
    axis.size = extent + i % 4;
    axis.out_size = (axis.size + axis.pad + i % 2 - extent) / axis.stride + 1;
    return axis;
}

/* What an input stands for. */
static double rounded_value(const osc_quantized_conv_job *job, float x, size_t channel)
{
    const double limit = 1 << (job->activation_bits - 1), zero = job->input_zeros[channel];
    double scaled = (x < 0 ? x * job->conv.slope : x) * job->input_scales[channel];
    return fmin(fmax((isnan(scaled) ? 0 : rint(scaled)) + zero, -limit), limit - 1) - zero;
}

static double sum_of_window(const osc_quantized_conv_job *job, size_t pixel, size_t n)
{
    const osc_conv_job *c = &job->conv;
    const size_t taps = c->y.taps * c->x.taps, padded = osc_padded_channels(c->channels);
    const size_t row = pixel / c->x.out_size;
    double sum = 0;
    for (size_t tap = 0; tap < taps; tap++) {
        size_t y = row % c->y.out_size * c->y.stride + tap / c->x.taps * c->y.dilation - c->y.pad;
        size_t x = pixel % c->x.out_size * c->x.stride + tap % c->x.taps * c->x.dilation - c->x.pad;
        size_t at = ((row / c->y.out_size * c->y.size + y) * c->x.size + x) * c->channels;
        for (size_t k = 0; y < c->y.size && x < c->x.size && k < c->channels; k++)
            sum += rounded_value(job, c->in[at + k], k) *
                   weight_at(job->panels, taps * padded * 32, 8, tap * padded + k, n);
    }
    return sum;
}

static void make_filter(osc_quantized_conv_job *job, data_kind kind)
{
    osc_conv_job *c = &job->conv;
    job->panels = make_panels((c->columns + 31) / 32 * 32 * c->y.taps * c->x.taps *
                                  osc_padded_channels(c->channels),
                              kind);
    job->scales = random_floats(ends[SCALES], c->columns);
    job->input_scales = make_input_scales(c->channels);
    int8_t *zeros = at_end(ZEROS, c->channels);
    for (size_t i = 0; i < c->channels; i++)
        zeros[i] = (int8_t)floorf(uniform((float)(1 << (job->activation_bits - 1))));
    job->input_zeros = zeros;
    job->prepared = osc_prepare_filter(
        job, at_end(ROOM_FOR_FILTER, osc_prepared_filter_size(job) * sizeof(int32_t)));
}

static void check_filter(const osc_kernels *kernels, osc_quantized_conv_job job, size_t batch,
                         data_kind kind)
{
    osc_conv_job *c = &job.conv;
    const size_t count = batch * c->y.size * c->x.size * c->channels;
    const size_t pixels = batch * c->y.out_size * c->x.out_size;
    make_filter(&job, kind);
    float *x = random_floats(ends[X], count);
    for (size_t i = 0; i < count; i++)
        x[i] = kind >= LOWEST ? (batch % 2 ? 1e9F : -1e9F) / job.input_scales[i % c->channels]
               : kind == NOT_FINITE && i % 7 < 3 ? (const float[]){NAN, INFINITY, -INFINITY}[i % 7]
                                                 : x[i] * 100;
    c->in = x;
    c->out = make_output(pixels * c->columns);
    c->epilogue = (osc_epilogue){.bias = random_floats(ends[BIAS], c->columns),
                                 .residual = random_floats(ends[RESIDUAL], pixels * c->columns),
                                 .activation = LEAKY};
    job.y = osc_rounded_axis_of(&c->y);
    job.x = osc_rounded_axis_of(&c->x);
    job.row_bytes =
        job.x.size * osc_padded_channels(c->channels) * OSC_ROUNDED_BYTES + OSC_ROW_SLACK;
    job.rounded = at_end(ROUNDED, batch * job.y.size * job.row_bytes);
    job.sums = at_end(SUMS, batch * job.y.size * (job.x.size + 1) * sizeof *job.sums);
    /* From the last row to the first, so that a row which writes over the next one shows. */
    for (size_t row = batch * job.y.size; row-- > 0;)
        kernels->round_picture(&job, row, row + 1);
    for (osc_conv_part part = {.columns = c->columns}; part.first < pixels;
         part.first += part.count) {
        part.count = 1 + (c->channels + part.first) % 14;
        part.count = part.count < pixels - part.first ? part.count : pixels - part.first;
        kernels->quantized_convolve(&job, &part);
    }
    for (size_t i = 0; i < pixels * c->columns; i++) {
        const size_t n = i % c->columns;
        double wanted = leaky(sum_of_window(&job, i / c->columns, n) * job.scales[n] +
                              c->epilogue.bias[n] + c->epilogue.residual[i]);
        if (is_close(c->out[i], wanted, (1 + fabs(wanted)) * 1e-6))
            continue;
        printf(
            "%s, a convolution of %u bits, %zu channels and %zu columns, at %zu: %.9g, not %.9g\n",
            kernels->name, job.activation_bits, c->channels, c->columns, i, c->out[i], wanted);
        exit(1);
    }
}

void check_quantized(const osc_kernels *kernels)
{
    for (int i = 0; i < TENSORS; i++)
        ends[i] = guarded_end();
    for (unsigned i = 0; i < 6; i++)
        check_products(kernels, i % 2 ? 4 : 8, (const unsigned[]){7, 8, 14}[i / 2]);
    for (size_t i = 0; i < 200; i++)
        check_filter(kernels,
                     (osc_quantized_conv_job){.conv = {.y = axis_numbered(i / 5),
                                                       .x = axis_numbered(i * 7),
                                                       .channels = 1 + i % 37,
                                                       .columns = i % 5 ? 1 + i % 35 : 1 + i,
                                                       .slope = i % 3 ? 1 : 0.25F},
                                              .activation_bits = 7 + i / 4 % 2},
                     1 + i / 8 % 2, i % KINDS);
}
