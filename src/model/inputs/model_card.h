/* What the Hugging Face files beside a model say of it. */
#ifndef OSC_MODEL_INPUTS_MODEL_CARD_H
#define OSC_MODEL_INPUTS_MODEL_CARD_H

#include "base/text.h"

/* -1 is unknown. */
typedef struct {
    int64_t heads, head_size; /* of the cache */
    int64_t context, vocabulary;
    int64_t audio_frames, mel_bins; /* of Whisper's encoder: its outputs, and its input's rows */
} osc_model_card;

#define OSC_EMPTY_CARD ((osc_model_card){-1, -1, -1, -1, -1, -1})

/* A file such as tokenizer.json that belongs to the model at `model_path`, or NULL. */
const char *osc_file_beside_model(osc_arena *arena, const char *model_path, const char *name);

/* Fills the card from the model's config.json, or empties it if there is none. */
osc_status osc_model_card_read(osc_arena *arena, const char *model_path, osc_model_card *card,
                               osc_error *err);

#endif
