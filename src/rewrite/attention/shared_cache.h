/* Lets a caller bind a fused decoder's past and present to one buffer, which saves a copy of the
 * cache in each step. */
#ifndef OSC_REWRITE_ATTENTION_SHARED_CACHE_H
#define OSC_REWRITE_ATTENTION_SHARED_CACHE_H

#include "rewrite/match/rewrite.h"

/* Does nothing unless every cache is fused, and the results provably stay the same. */
void osc_allow_shared_cache(osc_rewrite_context *c);

#endif
