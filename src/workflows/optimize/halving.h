/* Makes the plan for `fp32-to-fp16`: finds the values that leave its range, and if the limit is
 * still missed, the layers that have to stay in float32. */
#ifndef OSC_WORKFLOWS_OPTIMIZE_HALVING_H
#define OSC_WORKFLOWS_OPTIMIZE_HALVING_H

#include "workflows/optimize/pipeline.h"

/* Tells each part which of its inputs and outputs hold the KV cache. */
void osc_find_caches(osc_pipeline *p);

/* For drafts with just these rewrites. `*outcome` stays as it is if there is a model to try, and
 * else says why there is none. */
osc_status osc_plan_halving(osc_pipeline *p, osc_rewrite_set rewrites, osc_attempt_outcome *outcome,
                            osc_error *err);

/* Goes to the safer choice, which the search made before anything was judged. False if that
 * converts no layer, or is in use already. */
bool osc_halving_falls_back(osc_pipeline *p);

/* Fills the result's layers, as the latest draft had them. */
void osc_describe_halving(osc_pipeline *p);

#endif
