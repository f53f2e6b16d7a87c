/* Gives a model's inputs another batch size, and says what its outputs must then be. */
#ifndef OSC_EXPERIMENT_BATCHING_H
#define OSC_EXPERIMENT_BATCHING_H

#include "model/graph/graph.h"
#include "model/inputs/inputs.h"

/* A model with the inputs that it has accepted. `model` is optional. */
typedef struct {
    const osc_model *model;
    const osc_ports *ports;
    const osc_input_plan *inputs;
    double items; /* in a request; of a mix, their mean */
} osc_fed_model;

/* The same inputs with `items` in each request. Items are repeated, so that the outputs must repeat
 * too. A mix's batches have the shapes that padding to the longest of so many requests would give.
 */
osc_status osc_rebatch(osc_arena *arena, const osc_fed_model *fed, int64_t items,
                       osc_input_plan *out, osc_error *err);

/* The outputs `before`, repeated to the shapes of those in `got` wherever they differ along one
 * axis. False if none does, since the axis that was changed is then no batch. */
bool osc_repeat_outputs(osc_arena *arena, const osc_feeds *before, const osc_feeds *got,
                        osc_feeds *out);

#endif
