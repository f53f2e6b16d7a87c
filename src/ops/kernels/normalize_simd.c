/* Means and variances, in two passes over data that stays in the cache. One pass, over the sum of
 * the squares, would lose the variance of numbers that lie far from 0. */
#include "ops/kernels/elementwise.h"
#include "ops/kernels/simd.h"

osc_normalize_rows_kernel OSC_KERNEL(normalize_rows);
osc_column_moments_kernel OSC_KERNEL(column_moments);

/* Sums that run side by side, so that none waits for its last addition. */
enum { SUMS = 4 };

/* Of the elements, or of their squared distances from `mean`. */
INLINE float sum_of_row(bool squares, const float *x, size_t width, float mean)
{
    vf sums[SUMS] = {0};
    size_t i = 0;
    for (; width - i >= SUMS * LANES; i += SUMS * LANES) {
        UNROLLED (s, SUMS) {
            vf term = v_load(false, x, i + s * LANES);
            sums[s] += squares ? (term - mean) * (term - mean) : term;
        }
    }
    for (; i < width; i += LANES) {
        size_t some = smaller(width - i, LANES);
        vf term = v_load_some(x + i, some);
        if (squares)
            term =
                v_select(v_lane_numbers() < (int32_t)some, (term - mean) * (term - mean), (vf){0});
        sums[0] += term;
    }
    return v_sum_of_lanes(sums[0] + sums[1] + (sums[2] + sums[3]));
}

void OSC_KERNEL(normalize_rows)(const osc_layer_norm_job *job, size_t begin, size_t end)
{
    const size_t width = job->width;
    const float *scale = job->scale, *shift = job->shift;
    for (size_t row = begin; row < end; row++) {
        const float *x = job->x + row * width;
        float *out = job->out + row * width;
        float mean = sum_of_row(false, x, width, 0) / (float)width;
        float factor = 1 / sqrtf(sum_of_row(true, x, width, mean) / (float)width + job->epsilon);
        for (size_t i = 0; i < width; i += LANES) {
            size_t some = smaller(width - i, LANES);
            v_store_some(out + i, some,
                         (v_load_some(x + i, some) - mean) * factor * v_load_some(scale + i, some) +
                             v_load_some(shift + i, some));
        }
    }
}

INLINE vf sum_of_columns(bool squares, const float *x, size_t rows, size_t stride, size_t some,
                         vf mean)
{
    vf sums[SUMS] = {0};
    for (size_t row = 0; row < rows; row += SUMS) {
        UNROLLED (s, SUMS) {
            if (row + s >= rows)
                break;
            vf term = v_load_some(x + (row + s) * stride, some);
            sums[s] += squares ? (term - mean) * (term - mean) : term;
        }
    }
    return sums[0] + sums[1] + (sums[2] + sums[3]);
}

void OSC_KERNEL(column_moments)(const float *x, size_t rows, size_t columns, float *means,
                                float *squares)
{
    for (size_t i = 0; i < columns; i += LANES) {
        size_t some = smaller(columns - i, LANES);
        vf mean = sum_of_columns(false, x + i, rows, columns, some, (vf){0}) / (float)rows;
        v_store_some(means + i, some, mean);
        if (squares)
            v_store_some(squares + i, some, sum_of_columns(true, x + i, rows, columns, some, mean));
    }
}
