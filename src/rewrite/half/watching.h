/* Leaves a model in float32, and has it report the ranges of what would be in float16. */
#ifndef OSC_REWRITE_HALF_WATCHING_H
#define OSC_REWRITE_HALF_WATCHING_H

#include "rewrite/half/precision.h"

/* Fills the entries of the context's plan too. */
void osc_watch_ranges(osc_rewrite_context *c, const osc_precision *p);

#endif
