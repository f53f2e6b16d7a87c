/* Tells the tokens of an output from its padding, by the mask among the inputs. */
#ifndef OSC_EXPERIMENT_REAL_TOKENS_H
#define OSC_EXPERIMENT_REAL_TOKENS_H

#include "model/inputs/feed.h"

/* For each position of the first two axes of `output`, whether it is a real token. NULL if all
 * are, or if those axes are not the mask's. The ports are those of the model that was fed. */
const bool *osc_real_tokens(osc_arena *arena, const osc_ports *inputs, const osc_ports *outputs,
                            const osc_feeds *feeds, const osc_feed *output);

/* A copy of `tensors` with zeros in place of the padding. */
osc_feeds osc_without_padding(osc_arena *arena, const osc_ports *inputs, const osc_ports *outputs,
                              const osc_feeds *feeds, const osc_feeds *tensors);

#endif
