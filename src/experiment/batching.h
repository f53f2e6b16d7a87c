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

/* Changes the second half of the items in `feeds`, by reversing each one's elements in the main
 * input. Those stay valid, as token ids do. Fails with OSC_BAD_INPUT if that changes nothing. */
osc_status osc_vary_later_items(osc_arena *arena, const osc_fed_model *fed, osc_feeds *feeds,
                                osc_error *err);

/* `outputs`, repeated or cropped to the shapes of those in `like` wherever they differ along one
 * axis. False if none does. */
bool osc_resize_outputs(osc_arena *arena, const osc_feeds *outputs, const osc_feeds *like,
                        osc_feeds *out);

#endif
