/* Inputs on which a rewritten model must give what the original does. */
#ifndef OSC_MODEL_INPUTS_SAMPLE_H
#define OSC_MODEL_INPUTS_SAMPLE_H

#include "model/inputs/feed.h"
#include "model/inputs/generation.h"

/* A decoder's step. `padding` is the number of masked positions at the start of each row. */
typedef struct {
    int64_t batch, past, new_tokens;
    int64_t padding[2];
} osc_step_sizes;

typedef struct {
    const char *label; /* such as "batch=2, sequence=19" */
    osc_feeds feeds;
} osc_sample;

typedef OSC_ARRAY(osc_sample) osc_samples;

/* How a decoder is fed: its inputs for a prompt, and for each of them a drive that says what it is.
 */
typedef struct {
    osc_feeds feeds;
    osc_generation plan;
    int64_t vocabulary; /* -1 if unknown */
} osc_decoder_ports;

/* Random tokens and caches, with the mask and the positions that generation would give. */
osc_sample osc_decoder_sample(osc_arena *arena, const osc_decoder_ports *decoder,
                              osc_step_sizes step, uint64_t seed);

/* Of the shape that a cache has for a prompt, which is empty along that axis. */
uint32_t osc_cache_time_axis(const osc_shape *cache);

#endif
