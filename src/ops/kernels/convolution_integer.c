/* A quantized convolution. The picture is rounded once, with its padding, and tiles read their
 * windows from that where they lie. */
#include "ops/kernels/integer_tile.h"

osc_round_picture_kernel OSC_INTEGER_KERNEL(round_picture);
osc_quantized_convolve_kernel OSC_INTEGER_KERNEL(quantized_convolve);

/* ---- Rounding ---- */

typedef struct {
    const float *scales, *zeros;
    size_t channels;
    float slope, limit;
} rounding;

/* `x` is NULL in the padding. Lanes past `some` give 0. */
INLINE vu round_channels(const rounding *r, const float *x, size_t at, size_t some)
{
    vf value = x ? v_load_some(x + at, some) : v_splat(0);
    value = v_select(value < 0, value * r->slope, value) * v_load_some(r->scales + at, some);
    value = v_select(v_abs(value) >= 0, value, v_splat(0));
    value = value + ROUNDING_SHIFT + v_load_some(r->zeros + at, some);
    value = v_at_most(v_at_least(value, ROUNDING_SHIFT - r->limit), ROUNDING_SHIFT + r->limit - 1);
    return (vu)value - (vu)v_splat(ROUNDING_SHIFT);
}

/* Gives the sum of its values. It may write over the next pixels. */
INLINE uint32_t round_pixel(value_form form, const rounding *r, const float *x, uint8_t *to)
{
    vu sum = {0};
    size_t at = 0;
    for (; at + LANES <= r->channels; at += LANES) {
        vu rounded = round_channels(r, x, at, LANES);
        v_store_rounded(form, to, at, rounded);
        sum += rounded;
    }
    for (; at < osc_padded_channels(r->channels); at += LANES) {
        vu rounded =
            at < r->channels ? round_channels(r, x, at, (r->channels - at) % LANES) : (vu){0};
        v_store_rounded(form, to, at, rounded);
        sum += rounded;
    }
    return v_sum_of_integers(sum);
}

INLINE void round_row(value_form form, const osc_quantized_conv_job *job, size_t row)
{
    const osc_conv_job *conv = &job->conv;
    const rounding r = {.scales = job->input_scales,
                        .zeros = job->prepared.zeros,
                        .channels = conv->channels,
                        .slope = conv->slope,
                        .limit = (float)(1 << (job->activation_bits - 1))};
    const osc_rounded_axis across = job->x;
    const size_t pixel_bytes = osc_padded_channels(r.channels) * value_bytes(form);
    /* In the padding on either side, a position is not below the axis's size. */
    const size_t i = row % job->y.size;
    const size_t y = i / job->y.stride * conv->y.stride + i % job->y.stride - conv->y.pad;
    const size_t width = y < conv->y.size ? conv->x.size : 0, gap = conv->x.stride - across.stride;
    const size_t first = (row / job->y.size * conv->y.size + y) * width;
    const float *in = conv->in;
    uint8_t *to = job->rounded + row * job->row_bytes;
    uint32_t *sums = job->sums + row * (across.size + 1), sum = 0;
    sums[0] = 0;
    for (size_t pixel = 0, x = -conv->x.pad, in_stride = 0; pixel < across.size; pixel++, x++) {
        sum += x < width ? round_pixel(form, &r, in + (first + x) * r.channels, to)
                         : round_pixel(form, &r, NULL, to);
        sums[pixel + 1] = sum;
        to += pixel_bytes;
        if (++in_stride == across.stride) {
            in_stride = 0;
            x += gap;
        }
    }
}

void OSC_INTEGER_KERNEL(round_picture)(const osc_quantized_conv_job *job, size_t begin, size_t end)
{
    for (size_t row = begin; row < end; row++) {
        if (form_for(job->activation_bits) == BYTES)
            round_row(BYTES, job, row);
        else
            round_row(WIDE_FORM, job, row);
    }
}

/* ---- The product ---- */

/* The windows of a part. Each row of one is some runs of values that lie side by side. */
typedef struct {
    const osc_quantized_conv_job *job;
    size_t first;
    size_t runs, run_bytes, run_stride;
    size_t to_next_row; /* from the start of a row's last run */
    const uint8_t *starts[OSC_MOST_PART_PIXELS];
    uint32_t corrections[OSC_MOST_PART_PIXELS];
} windows;

static void find_windows(const osc_quantized_conv_job *job, const osc_conv_part *part,
                         value_form form, windows *w)
{
    const osc_conv_axis *down = &job->conv.y, *across = &job->conv.x;
    const size_t pixel_bytes = osc_padded_channels(job->conv.channels) * value_bytes(form);
    const size_t run_pixels = across->dilation == 1 ? across->taps : 1;
    w->job = job;
    w->first = part->first;
    w->runs = across->taps / run_pixels;
    w->run_bytes = run_pixels * pixel_bytes;
    w->run_stride = across->dilation * pixel_bytes;
    w->to_next_row = down->dilation * job->row_bytes - (w->runs - 1) * w->run_stride;
    for (size_t i = 0; i < part->count;) {
        const size_t out_row = (part->first + i) / across->out_size;
        const size_t row =
            out_row / down->out_size * job->y.size + out_row % down->out_size * job->y.stride;
        for (size_t x = (part->first + i) % across->out_size;
             x < across->out_size && i < part->count; x++, i++) {
            uint32_t sum = 0;
            for (size_t tap = 0; tap < down->taps; tap++) {
                const uint32_t *sums = job->sums + x * job->x.stride +
                                       (row + tap * down->dilation) * (job->x.size + 1);
                for (size_t run = 0; run < w->runs; run++)
                    sum += sums[run * across->dilation + run_pixels] - sums[run * across->dilation];
            }
            w->starts[i] = job->rounded + row * job->row_bytes + x * job->x.stride * pixel_bytes;
            w->corrections[i] = zero_correction(form, 8, sum);
        }
    }
}

INLINE void convolve_columns(value_form form, size_t rows, band_tile *t, size_t column)
{
    const windows *w = t->job;
    const osc_quantized_conv_job *job = w->job;
    const size_t vectors = tile_vectors(form, rows), first = t->row - w->first;
    const uint8_t *values[TILE_ROWS];
    vu sums[SUMS];
    UNROLLED (r, rows) {
        values[r] = w->starts[first + r];
        UNROLLED (v, vectors)
            sums[r * vectors + v] =
                w->corrections[first + r] +
                (vu)v_load(false, job->prepared.corrections, t->column + column + v * LANES);
    }
    weight_cursor cursor = cursor_at(form, rows, t, column);
    size_t run = 0, at = 0;
    do {
        const size_t end = at + w->run_bytes;
        do
            at += add_products(form, 8, rows, values, at, &cursor, sums);
        while (at < end);
        run = run + 1 < w->runs ? run + 1 : 0;
        at += (run ? w->run_stride : w->to_next_row) - w->run_bytes;
    } while (cursor.at < t->panel_bytes);
    UNROLLED (v, vectors) {
        const vf scales = v_load(false, job->prepared.scales, t->column + column + v * LANES);
        UNROLLED (r, rows)
            v_store(false, t->products, r * OSC_MOST_TILE_COLUMNS + column + v * LANES,
                    v_sums_to_float(sums[r * vectors + v]) * scales);
    }
    t->next = cursor.next;
}

/* Values of 8 bits never need digits. */
INLINE void convolve_band(value_form form, size_t rows, band_tile *t)
{
    if (form == DIGITS || rows > most_tile_rows(form))
        return;
    for (size_t column = 0; column < t->columns; column += tile_vectors(form, rows) * LANES)
        convolve_columns(form, rows, t, column);
}

#define DEFINE_HEIGHT(rows)                \
    static void bytes_##rows(band_tile *t) \
    {                                      \
        convolve_band(BYTES, rows, t);     \
    }                                      \
    static void wide_##rows(band_tile *t)  \
    {                                      \
        convolve_band(WIDE_FORM, rows, t); \
    }
EACH_TILE_HEIGHT(DEFINE_HEIGHT)

void OSC_INTEGER_KERNEL(quantized_convolve)(const osc_quantized_conv_job *job,
                                            const osc_conv_part *part)
{
    static tile_function *const TILES[2][TILE_ROWS] = {BY_HEIGHT(bytes), BY_HEIGHT(wide)};
    const osc_conv_job *conv = &job->conv;
    const value_form form = form_for(job->activation_bits);
    windows w;
    find_windows(job, part, form, &w);
    const tiled_product product = {.job = &w,
                                   .form = form,
                                   .by_height = TILES[form != BYTES],
                                   .panels = job->panels,
                                   .panel_bytes = conv->y.taps * conv->x.taps *
                                                  osc_padded_channels(conv->channels) * OSC_PANEL,
                                   .columns = conv->columns,
                                   .out = conv->out,
                                   .epilogue = &conv->epilogue};
    OSC_INTEGER_KERNEL(multiply_tiles)(&product, part);
}
