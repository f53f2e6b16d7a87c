/* A quantized linear layer. The products of a span are added up in integers, and each such sum is
 * then scaled by its row's scale and its column's. */
#include "ops/kernels/integer_tile.h"

#include <float.h>

osc_round_rows_kernel OSC_INTEGER_KERNEL(round_rows);
osc_quantized_linear_kernel OSC_INTEGER_KERNEL(quantized_linear);

/* ---- Rounding ---- */

/* Zeros follow the `count` values. */
INLINE vf load_scaled(bool is_whole, const float *x, const float *scales, size_t at, size_t count)
{
    if (!is_whole && at >= count)
        return v_splat(0);
    size_t some = is_whole ? LANES : smaller(count - at, LANES);
    return v_load_some(x + at, some) * v_load_some(scales + at, some);
}

INLINE osc_rounded_span round_span(value_form form, bool is_whole, unsigned bits, float step,
                                   const float *x, const float *scales, size_t count, size_t size,
                                   uint8_t *to)
{
    /* As integers, the sizes are in order too, and a NaN is above infinity. */
    vi highest[2] = {0};
    for (size_t k = 0; k < size; k += PAIR)
        UNROLLED (i, 2)
            highest[i] = v_highest_integer(
                highest[i], (vi)v_abs(load_scaled(is_whole, x, scales, k + i * LANES, count)));
    const vi both = v_highest_integer(highest[0], highest[1]);
    /* A scale that is a normal number has a finite reciprocal. */
    float scale = v_highest_lane((vf)both) * step;
    scale = v_any(both >= (vi)v_splat(INFINITY)) ? NAN : scale > FLT_MIN ? scale : FLT_MIN;
    const float factor = 1 / scale;
    vu sum = {0};
    for (size_t k = 0; k < size; k += PAIR) {
        UNROLLED (i, 2) {
            vu rounded = v_round(load_scaled(is_whole, x, scales, k + i * LANES, count) * factor);
            v_store_rounded(form, to, k + i * LANES, rounded);
            sum += rounded;
        }
    }
    return (osc_rounded_span){.scale = scale,
                              .correction = zero_correction(form, bits, v_sum_of_integers(sum))};
}

INLINE void round_rows(value_form form, const osc_quantized_linear_job *job, size_t begin,
                       size_t end)
{
    const size_t depth = job->matrix.depth, size = job->span_size;
    const unsigned bits = job->matrix.bits;
    const float step = 1 / (float)((1 << (job->activation_bits - 1)) - 1);
    size_t span = begin * job->span_count;
    for (size_t row = begin; row < end; row++) {
        for (size_t k = 0; k < depth; k += size, span++) {
            const float *x = job->x + row * depth + k, *scales = job->matrix.input_scales + k;
            uint8_t *to = job->rounded + span * size * value_bytes(form);
            job->spans[span] =
                k + size <= depth
                    ? round_span(form, true, bits, step, x, scales, size, size, to)
                    : round_span(form, false, bits, step, x, scales, depth - k, size, to);
        }
    }
}

/* The memory would otherwise be idle until the first tile begins. */
static void ask_for_first_weights(const osc_quantized_matrix *matrix)
{
    const size_t head_bytes = BYTES_AHEAD / MOST_PANELS,
                 panel_bytes = osc_quantized_panel_bytes(matrix);
    for (size_t at = 0; at < smaller(matrix->depth * sizeof(float), 2 * head_bytes);
         at += LINE_BYTES)
        prefetch_at(matrix->input_scales, at);
    for (size_t at = 0; at < head_bytes; at += LINE_BYTES)
        UNROLLED (p, MOST_PANELS)
            prefetch_far_at(matrix->panels, p * panel_bytes + at);
}

void OSC_INTEGER_KERNEL(round_rows)(const osc_quantized_linear_job *job, size_t begin, size_t end)
{
    if (!begin)
        ask_for_first_weights(&job->matrix);
    if (form_for(job->activation_bits) == BYTES)
        round_rows(BYTES, job, begin, end);
    else
        round_rows(WIDE_FORM, job, begin, end);
}

/* ---- The product ---- */

INLINE void multiply_columns(value_form form, unsigned bits, size_t rows, band_tile *t,
                             size_t column)
{
    const osc_quantized_linear_job *job = t->job;
    const size_t vectors = tile_vectors(form, rows), digits = sums_for_value(form);
    const size_t count = job->span_count, span_bytes = job->span_size * value_bytes(form);
    const size_t panel_scales = job->matrix.blocks * OSC_PANEL;
    const size_t panels = (vectors * LANES - 1) / OSC_PANEL + 1;
    const uint16_t *scales[MOST_PANELS];
    UNROLLED (p, panels) {
        const size_t first = column + (p * OSC_PANEL < t->columns ? p * OSC_PANEL : 0);
        scales[p] =
            job->matrix.scales + (t->column + first) / OSC_PANEL * panel_scales + first % OSC_PANEL;
        prefetch_at(scales[p], 0);
        prefetch_at(scales[p], LINE_BYTES);
    }
    const osc_rounded_span *spans = job->spans + t->row * count;
    const uint8_t *values[TILE_ROWS];
    UNROLLED (r, rows)
        values[r] = job->rounded + (t->row + r) * count * span_bytes;
    _Alignas(LINE_BYTES) static const float ZEROS[TILE_ROWS * OSC_MOST_TILE_COLUMNS];
    const float *so_far = ZEROS;
    float *totals = t->products + column;
    weight_cursor cursor = cursor_at(form, rows, t, column);
    for (size_t span = 0, at = 0, block = 0, in_block = 0; span < count; span++) {
        vu sums[SUMS];
        UNROLLED (line, rows * digits)
            UNROLLED (v, vectors)
                sums[line * vectors + v] =
                    (vu){0} + (line % digits ? 0 : spans[line / digits * count + span].correction);
        UNROLLED (p, panels)
            prefetch_far_at(scales[p] + block * OSC_PANEL, 2 * LINE_BYTES);
        do
            at += add_products(form, bits, rows, values, at, &cursor, sums);
        while (at < (span + 1) * span_bytes);
        UNROLLED (v, vectors) {
            vf column_scales = v_load(true, scales[v * LANES / OSC_PANEL],
                                      block * OSC_PANEL + v * LANES % OSC_PANEL);
            UNROLLED (r, rows) {
                vu sum = sums[r * digits * vectors + v];
                if (form == DIGITS)
                    sum += sums[(r * digits + 1) * vectors + v] << DIGIT_BITS;
                /* The product of the two scales could be too small for a float. */
                vf term = v_sums_to_float(sum) * column_scales;
                const size_t place = r * OSC_MOST_TILE_COLUMNS + v * LANES;
                v_store(false, totals, place,
                        v_load(false, so_far, place) + term * spans[r * count + span].scale);
            }
        }
        so_far = totals;
        in_block += job->span_size;
        if (in_block == job->matrix.block_size) {
            in_block = 0;
            block++;
        }
    }
    t->next = cursor.next;
}

INLINE void multiply_band(value_form form, unsigned bits, size_t rows, band_tile *t)
{
    if (rows > most_tile_rows(form))
        return;
    for (size_t column = 0; column < t->columns; column += tile_vectors(form, rows) * LANES)
        multiply_columns(form, bits, rows, t, column);
}

#define DEFINE_TILE(name, form, bits, rows) \
    static void name##_##rows(band_tile *t) \
    {                                       \
        multiply_band(form, bits, rows, t); \
    }
#define DEFINE_HEIGHT(rows)                    \
    DEFINE_TILE(bytes_by_8, BYTES, 8, rows)    \
    DEFINE_TILE(bytes_by_4, BYTES, 4, rows)    \
    DEFINE_TILE(wide_by_8, WIDE_FORM, 8, rows) \
    DEFINE_TILE(wide_by_4, WIDE_FORM, 4, rows)
EACH_TILE_HEIGHT(DEFINE_HEIGHT)

void OSC_INTEGER_KERNEL(quantized_linear)(const osc_quantized_linear_job *job,
                                          const osc_conv_part *part)
{
    static tile_function *const TILES[2][2][TILE_ROWS] = {
        {BY_HEIGHT(bytes_by_8), BY_HEIGHT(bytes_by_4)},
        {BY_HEIGHT(wide_by_8), BY_HEIGHT(wide_by_4)}};
    const value_form form = form_for(job->activation_bits);
    const tiled_product product = {.job = job,
                                   .form = form,
                                   .by_height = TILES[form != BYTES][job->matrix.bits == 4],
                                   .panels = job->matrix.panels,
                                   .panel_bytes = osc_quantized_panel_bytes(&job->matrix),
                                   .columns = job->matrix.columns,
                                   .out = job->out,
                                   .epilogue = &job->epilogue};
    OSC_INTEGER_KERNEL(multiply_tiles)(&product, part);
}
