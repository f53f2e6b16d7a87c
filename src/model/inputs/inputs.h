/* Chooses inputs that a model accepts and that resemble its real work. */
#ifndef OSC_MODEL_INPUTS_INPUTS_H
#define OSC_MODEL_INPUTS_INPUTS_H

#include "model/graph/graph.h"
#include "model/inputs/audio.h"
#include "model/inputs/feed.h"
#include "model/inputs/model_card.h"
#include "model/inputs/request_mix.h"

typedef struct {
    const char *name;
    int64_t size;
} osc_dim;

typedef OSC_ARRAY(osc_dim) osc_dims;

typedef struct {
    const char *model_path;
    osc_model *model; /* optional; inference may map its external files */
    const osc_ports *inputs, *outputs;
    osc_model_card card;
    osc_audio_format audio;
    int64_t encoder_frames; /* that a decoder attends to; 0 or less if unknown */
    osc_dims dims;          /* from --dim */
    osc_feeds shapes;       /* from --shape: only names and sizes */
    osc_feeds given;        /* real inputs; one with an empty name takes the next free input */
    const char *note;       /* on where those came from, for the plan; optional */
    uint64_t seed;
    double max_bytes;

    /* For experiment/mix.h. All are optional. */
    const char *data;                        /* from --data */
    const char *tokenizer_of;                /* another model, whose tokenizer reads the texts */
    const osc_request_mix *same_requests_as; /* in place of a choice of its own */
} osc_input_request;

typedef struct {
    osc_feeds feeds;
    osc_dims dims; /* every free dimension, with the size it got */
    osc_texts notes;
    int attempt;          /* that gave it */
    osc_request_mix *mix; /* with --data, what is timed; `feeds` is then its typical request */
} osc_input_plan;

/* Attempt 0 is the best guess; later ones are for a model that rejects it. */
enum { OSC_INPUT_ATTEMPTS = 6 };

osc_status osc_inputs_choose(osc_arena *arena, const osc_input_request *request, int attempt,
                             osc_input_plan *out, osc_error *err);

#endif
