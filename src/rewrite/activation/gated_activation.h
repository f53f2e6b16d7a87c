/* Our gated operators have a name, and a body, for each type. */
#ifndef OSC_REWRITE_ACTIVATION_GATED_ACTIVATION_H
#define OSC_REWRITE_ACTIVATION_GATED_ACTIVATION_H

#include "rewrite/match/rewrite.h"

/* The operator that does a node's work in float16. That is its own unless it is a gated one in
 * float32, and the model then gets the other's body. */
const char *osc_operator_in_fp16(osc_rewrite_context *c, const osc_node *node);

#endif
