/* Rounding with feedback (GPTQ: Frantar et al. 2023, in the form of Chee et al. 2023). A layer's
 * inputs are correlated, so the weights that are still to be rounded can make up for most of the
 * error of those before them. */
#ifndef OSC_REWRITE_QUANTIZE_FEEDBACK_H
#define OSC_REWRITE_QUANTIZE_FEEDBACK_H

#include "rewrite/quantize/statistics.h"

/* All zeros is no feedback. */
typedef struct {
    size_t inputs; /* A convolution has as many rows of weights for each tap. */
    size_t group_size;
    /* Each input has `group_size` of these: how much of the error in each earlier row of
     * its group is added to it. */
    float *factors;
} osc_feedback;

/* For inputs that are multiplied by `input_scales`. False if memory ran out. */
bool osc_feedback_make(osc_arena *arena, const osc_input_statistics *seen,
                       const float *input_scales, osc_feedback *out);

/* Adds to `row`, which is row `k` of a panel, its share of the errors in the rows from `first` up
 * to `end`, which is at most `k`. */
void osc_feedback_apply(const osc_feedback *feedback, size_t k, osc_panel_row *errors, size_t first,
                        size_t end, osc_panel_row row);

#endif
