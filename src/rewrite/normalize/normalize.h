/* Brings a model into the form that rewrites expect, so that no pattern has to know how each
 * exporter spells a thing. The results stay exactly the same. */
#ifndef OSC_REWRITE_NORMALIZE_NORMALIZE_H
#define OSC_REWRITE_NORMALIZE_NORMALIZE_H

#include "model/infer/infer.h"

/* Drops nodes that only copy, folds constants and the arithmetic on shapes, and merges equal
 * weights and equal nodes. `inference` must be of the settled model as it is, and is then out of
 * date. */
osc_status osc_normalize(osc_model *model, const osc_inference *inference, osc_error *err);

#endif
