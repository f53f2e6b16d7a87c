/* Winograd's method: the windows of some tiles are evaluated at a few points, each point has one
 * product of matrices, and the outputs are interpolated from those. Vectors run along the channels.
 */
#include "ops/kernels/apply.h"
#include "ops/kernels/convolution.h"
#include "ops/kernels/product.h"

osc_convolve_winograd_kernel OSC_KERNEL(convolve_winograd);

enum { MOST_POINTS = OSC_WINOGRAD_MOST_POINTS };

/* ---- The transforms along one axis, of vectors that lie `step` apart ---- */

/* Multiplies the polynomial x[first] + x[first + 2] t + ... with the product of (t - root^2) over
 * all pairs but `skipped`, in the sense that each power picks its element. */
INLINE vf weigh_by_roots(size_t points, size_t skipped, const vf *x, size_t first, size_t step)
{
    const size_t pairs = points / 2 - 1;
    float factors[MOST_POINTS / 2] = {1};
    size_t degree = 0;
    UNROLLED (pair, pairs) {
        const float square = OSC_WINOGRAD_ROOTS(points)[pair] * OSC_WINOGRAD_ROOTS(points)[pair];
        UNROLLED (i, MOST_POINTS / 2 - 1) {
            const size_t at = MOST_POINTS / 2 - 1 - i;
            factors[at] -= pair == skipped ? 0 : square * factors[at - 1];
        }
        degree += pair != skipped;
    }
    vf sum = x[(first + 2 * degree) * step];
    UNROLLED (i, MOST_POINTS / 2 - 1)
        if (i < degree)
            sum += factors[i + 1] * x[(first + 2 * (degree - 1 - i)) * step];
    return sum;
}

INLINE void evaluate(size_t points, vf *x, size_t step)
{
    if (points == 1)
        return;
    const size_t pairs = points / 2 - 1;
    vf values[MOST_POINTS];
    values[0] = weigh_by_roots(points, pairs, x, 0, step);
    values[points - 1] = weigh_by_roots(points, pairs, x, 1, step);
    UNROLLED (pair, pairs) {
        vf even = weigh_by_roots(points, pair, x, 2, step);
        vf odd = weigh_by_roots(points, pair, x, 1, step);
        values[1 + 2 * pair] = even + OSC_WINOGRAD_ROOTS(points)[pair] * odd;
        values[2 + 2 * pair] = even - OSC_WINOGRAD_ROOTS(points)[pair] * odd;
    }
    UNROLLED (i, points)
        x[i * step] = values[i];
}

INLINE void interpolate(size_t points, size_t outputs, vf *x, size_t step)
{
    if (points == 1)
        return;
    const size_t pairs = points / 2 - 1;
    vf halves[2][MOST_POINTS / 2], at_infinity = x[(points - 1) * step];
    float powers[MOST_POINTS / 2];
    UNROLLED (pair, pairs) {
        halves[0][pair] = x[(1 + 2 * pair) * step] + x[(2 + 2 * pair) * step];
        halves[1][pair] = x[(1 + 2 * pair) * step] - x[(2 + 2 * pair) * step];
        powers[pair] = 1;
    }
    UNROLLED (i, outputs) {
        vf sum = i == 0 ? x[0] : i + 1 == outputs ? at_infinity : -(vf){0};
        UNROLLED (pair, pairs) {
            sum += powers[pair] * halves[i % 2][pair];
            powers[pair] *= OSC_WINOGRAD_ROOTS(points)[pair];
        }
        x[i * step] = sum;
    }
}

/* ---- Tiles ---- */

/* Of its first output. */
typedef struct {
    size_t picture, y, x;
} position;

static size_t start_of_tile(const osc_conv_axis *axis, const osc_winograd_axis *form, size_t tile)
{
    return tile / axis->dilation * axis->dilation * form->outputs + tile % axis->dilation;
}

static void locate_tiles(const osc_conv_job *job, const osc_conv_part *part, position *out)
{
    const osc_winograd *w = job->winograd;
    size_t high = osc_winograd_tiles(&job->y, &w->y), wide = osc_winograd_tiles(&job->x, &w->x);
    for (size_t i = 0, tile = part->first; i < part->count; i++, tile++)
        out[i] = (position){.picture = tile / wide / high,
                            .y = start_of_tile(&job->y, &w->y, tile / wide % high),
                            .x = start_of_tile(&job->x, &w->x, tile % wide)};
}

/* The window whose first element is at `y` and `x`, which may lie in the padding. */
INLINE void evaluate_window(size_t high, size_t wide, const osc_conv_job *job, const float *picture,
                            size_t y, size_t x, float *to, size_t stride)
{
    const size_t channels = job->channels;
    const float slope = job->slope, *pixels[MOST_POINTS * MOST_POINTS];
    UNROLLED (i, high) {
        UNROLLED (j, wide) {
            size_t row = y + i * job->y.dilation, column = x + j * job->x.dilation;
            bool is_inside = row < job->y.size && column < job->x.size;
            pixels[i * wide + j] =
                is_inside ? picture + (row * job->x.size + column) * channels : NULL;
        }
    }
    for (size_t channel = 0; channel < channels; channel += LANES) {
        size_t some = smaller(channels - channel, LANES);
        vf values[MOST_POINTS * MOST_POINTS];
#pragma GCC unroll 1
        for (size_t i = 0; i < high; i++) {
            vf row[MOST_POINTS];
            UNROLLED (j, wide) {
                const float *pixel = pixels[i * wide + j];
                row[j] = pixel ? v_load_some(pixel + channel, some) : (vf){0};
            }
            if (slope != 1)
                UNROLLED (j, wide)
                    row[j] = v_select(row[j] < 0, row[j] * slope, row[j]);
            evaluate(wide, row, 1);
            UNROLLED (j, wide)
                values[i * wide + j] = row[j];
        }
        UNROLLED (j, wide) {
            vf column[MOST_POINTS];
            UNROLLED (i, high)
                column[i] = values[i * wide + j];
            evaluate(high, column, 1);
            UNROLLED (i, high)
                v_store_some(to + (i * wide + j) * stride + channel, some, column[i]);
        }
    }
}

INLINE void evaluate_tiles(size_t high, size_t wide, const osc_conv_job *job, const position *tiles,
                           size_t count, float *to, size_t stride)
{
    const osc_winograd *w = job->winograd;
    for (const position *tile = tiles; tile < tiles + count; tile++) {
        const float *picture = job->in + tile->picture * job->y.size * job->x.size * job->channels;
        for (size_t i = 0; i < w->y.chunks; i++)
            for (size_t j = 0; j < w->x.chunks; j++, to += job->channels)
                evaluate_window(high, wide, job, picture,
                                tile->y + i * w->y.taps * job->y.dilation - job->y.pad,
                                tile->x + j * w->x.taps * job->x.dilation - job->x.pad, to, stride);
    }
}

/* The products of a strip for some tiles, and where they go. */
typedef struct {
    const float *products; /* [points, tiles, OSC_STRIP] */
    size_t stride, first_column, columns;
} strip;

/* How many of a tile's outputs exist, from `first` on. */
INLINE size_t outputs_inside(const osc_conv_axis *axis, size_t first, size_t outputs)
{
    while (first + (outputs - 1) * axis->dilation >= axis->out_size)
        outputs--;
    return outputs;
}

INLINE void interpolate_tile(size_t high, size_t wide, size_t out_wide, const osc_conv_job *job,
                             const position *tile, strip s)
{
    const size_t out_high = high == 1 ? 1 : out_wide;
    const size_t rows = outputs_inside(&job->y, tile->y, out_high);
    const size_t pixels = outputs_inside(&job->x, tile->x, out_wide);
    const size_t step = job->x.dilation * job->columns;
    const size_t row_step = job->y.dilation * job->x.out_size * job->columns;
    const size_t start =
        ((tile->picture * job->y.out_size + tile->y) * job->x.out_size + tile->x) * job->columns +
        s.first_column;
    const float *residual = job->epilogue.residual, *bias = job->epilogue.bias + s.first_column;
    float *out = job->out;
    for (size_t column = 0; column < s.columns; column += LANES) {
        size_t some = smaller(s.columns - column, LANES);
        vf values[MOST_POINTS * MOST_POINTS], shift = v_load_some(bias + column, some);
        UNROLLED (j, wide) {
            UNROLLED (i, high)
                values[i * wide + j] =
                    v_load_some(s.products + (i * wide + j) * s.stride + column, some);
            interpolate(high, out_high, values + j, wide);
        }
        UNROLLED (i, out_high) {
            interpolate(wide, out_wide, values + i * wide, 1);
            UNROLLED (j, out_wide) {
                size_t at = start + i * row_step + j * step + column;
                if (i >= rows || j >= pixels)
                    continue;
                vf y = values[i * wide + j] + shift;
                v_store_some(out + at, some, residual ? y + v_load_some(residual + at, some) : y);
            }
        }
    }
    for (size_t i = 0; job->epilogue.activation.function && i < rows; i++)
        OSC_KERNEL(activate)
    (&job->epilogue.activation, out + start + i * row_step, pixels, s.columns, step);
}

static void interpolate_tiles(const osc_conv_job *job, const position *tiles, size_t count, strip s)
{
    size_t outputs = job->winograd->x.outputs;
    for (size_t i = 0; i < count; i++, s.products += OSC_STRIP) {
        if (job->winograd->y.points > 1)
            interpolate_tile(6, 6, 4, job, &tiles[i], s);
        else if (outputs == 4)
            interpolate_tile(1, 8, 4, job, &tiles[i], s);
        else if (outputs == 5)
            interpolate_tile(1, 8, 5, job, &tiles[i], s);
        else if (outputs == 6)
            interpolate_tile(1, 8, 6, job, &tiles[i], s);
        else
            interpolate_tile(1, 8, 7, job, &tiles[i], s);
    }
}

/* `p` is the product of the first point. `after` are the weights that follow those of the last. */
static void multiply_points(osc_product p, size_t points, size_t left_stride, size_t out_stride,
                            const float *after)
{
    const size_t depth = p.depth, piece = even_part(depth, OSC_MOST_DEPTH);
    for (size_t point = 0; point < points; point++, p.left += left_stride, p.out += out_stride) {
        for (size_t k = 0; k < depth; k += piece) {
            osc_product some = p;
            some.depth = smaller(depth - k, piece);
            some.left += k;
            some.right += (point * depth + k) * OSC_PANEL;
            some.adds = k > 0;
            bool is_last = point + 1 == points && k + piece >= depth;
            some.next = is_last ? after : some.right + some.depth * OSC_PANEL;
            OSC_KERNEL(panel_product)(&some);
        }
    }
}

void OSC_KERNEL(convolve_winograd)(const osc_conv_job *job, const osc_conv_part *part,
                                   float *scratch)
{
    const osc_winograd *w = job->winograd;
    const size_t points = osc_winograd_points(w), depth = osc_winograd_depth(job, w);
    const size_t stride = osc_winograd_stride(part->count, depth);
    position tiles[OSC_WINOGRAD_MOST_TILES];
    locate_tiles(job, part, tiles);
    if (w->y.points > 1)
        evaluate_tiles(6, 6, job, tiles, part->count, scratch, stride);
    else
        evaluate_tiles(1, 8, job, tiles, part->count, scratch, stride);

    float *products = scratch + points * stride;
    strip s = {.products = products, .stride = osc_winograd_stride(part->count, OSC_STRIP)};
    size_t end = part->first_column + part->columns;
    for (s.first_column = part->first_column; s.first_column < end; s.first_column += OSC_STRIP) {
        size_t next = s.first_column + OSC_STRIP < job->columns ? s.first_column + OSC_STRIP : 0;
        s.columns = smaller(end - s.first_column, OSC_STRIP);
        multiply_points((osc_product){.rows = part->count,
                                      .depth = depth,
                                      .columns = s.columns,
                                      .left = scratch,
                                      .right = w->weights + s.first_column * points * depth,
                                      .out = products,
                                      .left_stride = depth,
                                      .out_stride = OSC_STRIP,
                                      .panel_stride = points * depth * OSC_PANEL},
                        points, stride, s.stride, w->weights + next * points * depth);
        interpolate_tiles(job, tiles, part->count, s);
    }
}
