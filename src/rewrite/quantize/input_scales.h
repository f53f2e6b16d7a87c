/* Chooses the factors by which a layer's inputs are multiplied before they are rounded. Its weights
 * are divided by the same, so the product stays as it was. */
#ifndef OSC_REWRITE_QUANTIZE_INPUT_SCALES_H
#define OSC_REWRITE_QUANTIZE_INPUT_SCALES_H

#include "rewrite/quantize/statistics.h"

/* Fills the input scales of `out`, whose `block_size` is set, with its zeros if it is a
 * convolution. `panel` is room for the rows of one panel. False if memory ran out. */
bool osc_choose_input_scales(osc_arena *arena, const osc_layer *layer,
                             const osc_quantized_form *form, const osc_input_statistics *seen,
                             osc_panel_row *panel, osc_rounded_weights *out);

#endif
