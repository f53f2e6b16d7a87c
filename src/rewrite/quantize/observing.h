/* Makes inner values outputs of the model, for calibration. */
#ifndef OSC_REWRITE_QUANTIZE_OBSERVING_H
#define OSC_REWRITE_QUANTIZE_OBSERVING_H

#include "rewrite/quantize/plan.h"

/* Gives the elements of a value of the graph at hand, as the output with this number. A value can
 * leave an If, but not a loop, so one in a loop is left out. */
void osc_observe(osc_rewrite_context *c, uint32_t value, uint32_t number);

#endif
