/* What follows for a value from all that comes before it or after it. */
#ifndef OSC_REWRITE_MATCH_FLOW_H
#define OSC_REWRITE_MATCH_FLOW_H

#include "rewrite/match/rewrite.h"

/* Whether a value is a constant, or is computed from constants alone, which ORT does at load. */
bool osc_is_folded(osc_rewrite_context *c, uint32_t value);

/* Whether the model computes a phase from a value, and feeds that to further layers. */
bool osc_feeds_phase(osc_rewrite_context *c, uint32_t value);

/* Whether the rewrite may change how a value is rounded. If not, it declines.
 *
 * Speech models compute phases, from a running sum or an arctangent, and feed them to further
 * layers. The last bit of what leads to a phase then changes the output: Kokoro agrees with itself
 * to only 30 dB if its text encoder rounds differently, and else to 100 dB. */
bool osc_may_round(osc_rewrite_context *c, uint32_t value);

/* Whether a value that is the same in every run may become a constant. Before a phase it may not:
 * ORT fuses a constant factor into the product beside it, which then rounds differently. */
bool osc_may_fold(osc_rewrite_context *c, uint32_t value);

#endif
