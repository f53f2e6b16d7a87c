/* Looks for subnormal numbers in a model's weights, by sampling them. */
#ifndef OSC_MODEL_ONNX_SUBNORMAL_H
#define OSC_MODEL_ONNX_SUBNORMAL_H

#include "model/graph/graph.h"

/* For each weight, the share of its sampled float32 elements that are subnormal. Reads 16 kB of
 * each. NULL when memory runs out. */
const double *osc_model_subnormal_shares(osc_arena *arena, const osc_model *model);

#endif
