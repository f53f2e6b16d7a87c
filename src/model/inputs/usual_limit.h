/* Chooses the limit on quality that advice names for a model which does not generate tokens. */
#ifndef OSC_MODEL_INPUTS_USUAL_LIMIT_H
#define OSC_MODEL_INPUTS_USUAL_LIMIT_H

#include "model/graph/graph.h"

/* A value of --quality whose metric can measure the model's outputs. `model` is optional. */
const char *osc_usual_limit(const osc_model *model);

#endif
