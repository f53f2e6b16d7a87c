/* Rounds a layer's weights to integers. */
#ifndef OSC_REWRITE_QUANTIZE_ROUNDING_H
#define OSC_REWRITE_QUANTIZE_ROUNDING_H

#include "rewrite/quantize/statistics.h"

/* The result lives in `arena`, with all that was needed to make it. False if memory ran out. */
bool osc_round_weights(osc_arena *arena, const osc_layer *layer, const osc_quantized_form *form,
                       const osc_input_statistics *seen, osc_rounded_weights *out);

/* Whether two of a layer's forms can use the same rounded weights. */
bool osc_forms_share_weights(const osc_layer *layer, const osc_quantized_form *a,
                             const osc_quantized_form *b);

/* The bytes of one of the panels. */
size_t osc_rounded_panel_bytes(const osc_layer *layer, const osc_level *level);

/* The stored integer of a linear layer's weight, which includes the zero point. */
unsigned osc_rounded_weight_at(const osc_layer *layer, const osc_level *level, size_t row,
                               size_t column);

static inline unsigned osc_zero_point(const osc_quantized_form *form)
{
    return form->weight_bits == 4 ? 8 : 128;
}

#endif
