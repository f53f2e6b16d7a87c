/* The tokens that a language model is judged on: the user's texts, or ones that it samples. */
#ifndef OSC_EXPERIMENT_QUALITY_TEXTS_H
#define OSC_EXPERIMENT_QUALITY_TEXTS_H

#include "experiment/data_set.h"
#include "experiment/quality/session.h"

enum { OSC_SAMPLED_TEXTS = 64 };

typedef struct {
    osc_quality_session *model;
    osc_data_set *data; /* NULL if the model samples them */
    const char *input;  /* the one that takes the ids */
    osc_ints start_tokens, end_tokens;
    osc_ints sampled[OSC_SAMPLED_TEXTS]; /* each is empty until it is needed */
    bool takes_no_batch;
} osc_quality_texts;

/* It lives in the model's arena, and needs no closing. */
osc_status osc_quality_texts_open(osc_quality_texts *texts, osc_quality_session *model,
                                  osc_data_set *data, osc_error *err);

/* The ids of one text, cropped to what is measured, and never none. */
osc_status osc_quality_text(osc_quality_texts *texts, size_t index, osc_arena *arena, osc_ints *out,
                            osc_error *err);

/* `wanted`, or fewer if the model's context has no room for them after `used` tokens. */
int64_t osc_quality_room(const osc_quality_texts *texts, int64_t used, int64_t wanted);

/* Lists of ids as the model's tokenizer.json spells them, or else as numbers. */
osc_status osc_quality_spell(const osc_quality_texts *texts, const osc_ints *lists, size_t count,
                             osc_arena *arena, const char **out, osc_error *err);

#endif
