/* Finds the batch in a model's inputs, and changes its size.
 * model/inputs/audio.h gives the seconds of audio that they hold. */
#ifndef OSC_MODEL_INPUTS_BATCH_H
#define OSC_MODEL_INPUTS_BATCH_H

#include "model/graph/graph.h"
#include "model/inputs/feed.h"

typedef struct {
    int64_t items; /* that the feeds hold; 1 if they have no batch axis */
    /* What --dim calls the batch, such as "batch_size" or "x:0". NULL if the model fixes its size,
     * or has none. */
    const char *name;
    const uint32_t *axes; /* for each feed, the free axis that is its batch, or OSC_NONE */
} osc_input_batch;

/* `model` is optional, and tells more than the names and places of the axes do. */
osc_input_batch osc_batch_find(osc_arena *arena, const osc_model *model, const osc_ports *inputs,
                               const osc_feeds *feeds);

/* Makes feeds of `items` items from those that `batch` was found in. Real items are repeated in
 * turn, or dropped from the end. Fails with OSC_BAD_INPUT if the batch cannot have that size. */
osc_status osc_batch_resize(osc_arena *arena, const osc_input_batch *batch, const osc_feeds *feeds,
                            int64_t items, osc_feeds *out, osc_error *err);

/* The input that holds a request's data, as opposed to a state, a mask or a setting; or NULL. */
const osc_port *osc_main_input(const osc_ports *inputs);

/* The axis of one of `inputs` that runs over the batch, whether it is free or not; or OSC_NONE. */
uint32_t osc_batch_axis(const osc_model *model, const osc_ports *inputs, const osc_port *port);

#endif
