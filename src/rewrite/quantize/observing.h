/* Makes the inputs of layers outputs of the model, for calibration. */
#ifndef OSC_REWRITE_QUANTIZE_OBSERVING_H
#define OSC_REWRITE_QUANTIZE_OBSERVING_H

#include "rewrite/quantize/plan.h"

/* For the node at hand. A value can leave an If, but not a loop, so a node in one is left out. */
void osc_observe_input(osc_rewrite_context *c, uint32_t layer);

#endif
