/* Checks that the parts of a pipeline fit together. */
#ifndef OSC_MODEL_INPUTS_FOLDER_FIT_H
#define OSC_MODEL_INPUTS_FOLDER_FIT_H

#include "model/graph/graph.h"
#include "model/inputs/generation.h"

/* The decoder's input that takes the encoder's output. */
#define OSC_ENCODER_STATES "encoder_hidden_states"

/* `parts` has a model or NULL for each part, and a decoder at least. Only what the files declare is
 * compared. */
osc_status osc_parts_check_fit(osc_arena *arena, osc_model *const parts[OSC_PARTS], osc_error *err);

#endif
