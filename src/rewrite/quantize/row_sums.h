/* The one loop in which calibrating and rounding spend their time. */
#ifndef OSC_REWRITE_QUANTIZE_ROW_SUMS_H
#define OSC_REWRITE_QUANTIZE_ROW_SUMS_H

#include "rewrite/weights/matrix.h"

/* Adds `count` rows of a panel's width to `sums`, each times its factor. A stride is the distance
 * from one factor or row to the next. The sums stay in the registers meanwhile. */
static inline void osc_add_rows(float *sums, const float *factors, size_t factor_stride,
                                const float *rows, size_t row_stride, size_t count)
{
    osc_panel_row own;
    memcpy(own, sums, sizeof own);
    for (size_t i = 0; i < count; i++, factors += factor_stride, rows += row_stride) {
#pragma GCC unroll 32
        for (size_t j = 0; j < OSC_PANEL_COLUMNS; j++)
            own[j] += *factors * rows[j];
    }
    memcpy(sums, own, sizeof own);
}

static inline size_t osc_round_up(size_t size, size_t multiple)
{
    return (size + multiple - 1) / multiple * multiple;
}

#endif
