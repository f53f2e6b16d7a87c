/* The factors are those of the products' matrix as L' D L, with ones on the diagonal of L. */
#include "rewrite/quantize/feedback.h"

#include "rewrite/quantize/row_sums.h"

#include <math.h>

/* From the last row to the first, each row becomes its factors, with D on the diagonal. `factors`
 * is room for a column. */
static void factorize(float *matrix, size_t n, float *factors)
{
    for (size_t k = n; k-- > 0;) {
        float *row = matrix + k * n, *later = row + n;
        for (size_t i = k + 1; i < n; i++)
            factors[i] = -matrix[i * n + k] * matrix[i * n + i];
        for (size_t j = 0; j <= k; j += OSC_PANEL_COLUMNS)
            osc_add_rows(row + j, factors + k + 1, 1, later + j, n, n - k - 1);
        for (size_t j = 0; j < k; j++)
            row[j] = row[k] > 0 ? row[j] / row[k] : 0;
        memset(row + k + 1, 0, (n - k - 1) * sizeof *row);
    }
}

/* Correlations from few rows are partly chance, so they are drawn towards 0. That also keeps the
 * matrix far enough from singular for float32. */
static float trust_in_correlations(const osc_input_statistics *seen)
{
    double chance = (double)seen->group_size / (double)(seen->group_size + seen->product_rows);
    return (float)(1 - fmax(0.02, 0.5 * chance));
}

bool osc_feedback_make(osc_arena *arena, const osc_input_statistics *seen,
                       const float *input_scales, osc_feedback *out)
{
    *out = (osc_feedback){0};
    size_t n = seen->group_size;
    if (!n || !seen->product_rows)
        return true;
    size_t rows = osc_round_up(seen->size, n);
    float *matrices = OSC_NEW(arena, float, rows *n), *column = OSC_NEW(arena, float, n);
    if (!matrices || !column)
        return false;
    double mean = 0, trust = (double)trust_in_correlations(seen);
    for (size_t k = 0; k < seen->size; k++)
        mean += (double)seen->products[k * n + k % n] * pow((double)input_scales[k], 2);
    mean /= (double)seen->size;
    if (!(mean > 0))
        return true;
    for (size_t k = 0; k < seen->size; k++) {
        size_t first = k - k % n;
        for (size_t j = first; j <= k; j++) {
            double product = (double)seen->products[k * n + j - first] * (double)input_scales[k] *
                             (double)input_scales[j] / mean;
            /* An input that was never large must not take on the errors of the others. */
            matrices[k * n + j - first] = (float)(j == k ? product + 1e-3 : product * trust);
        }
    }
    for (size_t first = 0; first < rows; first += n)
        factorize(matrices + first * n, n, column);
    *out = (osc_feedback){.inputs = seen->size, .group_size = n, .factors = matrices};
    return true;
}

void osc_feedback_apply(const osc_feedback *f, size_t k, osc_panel_row *errors, size_t first,
                        size_t end, osc_panel_row row)
{
    if (!f->factors)
        return;
    size_t input = k % f->inputs, group_start = k - input % f->group_size;
    first = OSC_MAX(first, group_start);
    if (first < end)
        osc_add_rows(row, f->factors + input * f->group_size + (first - group_start), 1,
                     errors[first], OSC_PANEL_COLUMNS, end - first);
}
