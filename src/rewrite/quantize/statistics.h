/* What calibration learns of the rows that a layer gets. Its size does not depend on their number.
 */
#ifndef OSC_REWRITE_QUANTIZE_STATISTICS_H
#define OSC_REWRITE_QUANTIZE_STATISTICS_H

#include "rewrite/quantize/plan.h"

enum { OSC_SAMPLE_ROWS = 48 };

typedef struct {
    size_t size; /* of a row */
    size_t rows; /* seen so far */
    double *square_sums;
    float *lowest, *highest; /* from 0 on */
    float *samples;          /* up to OSC_SAMPLE_ROWS rows, drawn evenly from all */

    /* Optional: sums of the products of two inputs, within each group of neighbours. A group has a
     * square matrix, of which the lower half is filled. */
    size_t group_size, product_rows;
    float *products;
} osc_input_statistics;

/* False if memory ran out. */
bool osc_statistics_open(osc_arena *arena, const osc_layer *layer, osc_input_statistics *out);

/* `elements` are float32 rows, perhaps unaligned. A row that is not finite is left out. False if
 * memory ran out. */
bool osc_statistics_add(osc_input_statistics *statistics, osc_str elements);

#endif
