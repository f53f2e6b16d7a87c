/* What the check of `optimize` needs to know of the rewrite skip-padding. */
#ifndef OSC_REWRITE_ROWS_SKIP_PADDING_H
#define OSC_REWRITE_ROWS_SKIP_PADDING_H

#include "model/graph/graph.h"

/* The input of [batch, tokens] that is 0 where a token is padding, or OSC_NONE. */
uint32_t osc_padding_mask_of(const osc_model *model);

#endif
