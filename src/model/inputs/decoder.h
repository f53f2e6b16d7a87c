/* Works out how to drive a language model from its graph: a bare decoder, or a search node. */
#ifndef OSC_MODEL_INPUTS_DECODER_H
#define OSC_MODEL_INPUTS_DECODER_H

#include "model/inputs/generation.h"
#include "model/inputs/inputs.h"

/* Fills what the card lacks from the graph and the ports. Position and token tables overrule it. */
void osc_card_complete(const osc_input_request *request, osc_model_card *card);

/* The first inputs of a bare decoder, and `plan`'s drives and logits. */
osc_status osc_decoder_lay_out(osc_arena *arena, const osc_input_request *request,
                               const osc_model_card *card, osc_generation *plan,
                               osc_input_plan *inputs, osc_error *err);

/* The axis that runs over tokens in a cache that can be shared. */
enum { OSC_SHARED_CACHE_AXIS = 2 };

/* Positions among the ports. */
typedef struct {
    uint32_t input, output;
} osc_cache_pair;

typedef struct {
    OSC_ARRAY(osc_cache_pair) caches;
    uint32_t length_input; /* the mask, or else the input that holds the total length */
    /* The mask may be as long as the buffers, and end in zeros. Every step then has the same sizes.
     */
    bool takes_longer_mask;
} osc_cache_sharing;

/* The caches of a single run whose past and present may be one buffer: all of them, or none. */
osc_cache_sharing osc_cache_sharing_find(osc_arena *arena, const osc_model *model,
                                         const osc_ports *inputs, const osc_ports *outputs);

/* The model's BeamSearch, GreedySearch or Sampling node, or NULL. Accepts NULL. */
const osc_node *osc_search_node(const osc_model *model);

/* Inputs that make the search node produce exactly `plan->new_tokens`. `*lead` is the number of ids
 * in its output that come before those. */
osc_status osc_search_lay_out(osc_arena *arena, const osc_input_request *request,
                              const osc_generation *plan, osc_input_plan *inputs, int64_t *lead,
                              osc_error *err);

#endif
