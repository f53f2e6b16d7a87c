/* The forms in which each kind of layer can be quantized. */
#ifndef OSC_REWRITE_QUANTIZE_LEVELS_H
#define OSC_REWRITE_QUANTIZE_LEVELS_H

#include "rewrite/quantize/plan.h"

/* Fills the layer's forms and their count, which is 1 if it cannot be quantized. `version` is ONNX
 * Runtime's, or NULL for a current one. */
void osc_choose_levels(osc_layer *layer, const char *version);

#endif
