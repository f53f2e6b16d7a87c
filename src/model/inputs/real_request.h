/* Completes one real request, of tensors or of a text's tokens, into all the inputs of a model. */
#ifndef OSC_MODEL_INPUTS_REAL_REQUEST_H
#define OSC_MODEL_INPUTS_REAL_REQUEST_H

#include "model/inputs/inputs.h"

#define OSC_WAYS_TO_GET_REQUESTS                                                                  \
    "pass --data with a folder of .npz files, one for each request, which `ortscope record "      \
    "--save-requests FOLDER -- PROGRAM` saves from your program; or in Python, pass an iterable " \
    "of feeds as data="

/* What the files beside a tokenizer say of its texts. */
typedef struct {
    int64_t most_tokens; /* INT64_MAX if they set no limit */
    /* The tokenizer's own truncation, or INT64_MAX. An encoder is used with it, but in a language
     * model's tokenizer it is only left over from training. */
    int64_t encoder_tokens;
    int64_t padding_id;
} osc_text_rules;

osc_text_rules osc_text_rules_read(const char *tokenizer_path);

typedef struct {
    osc_ints ids;
    osc_ints types; /* of each id in a pair of texts, or empty */
    size_t closing; /* how many of the last ids are special tokens */
} osc_tokenized;

/* A copy of at most `most_tokens` of the ids, which keeps the closing tokens. */
osc_ints osc_tokenized_cut(osc_arena *arena, const osc_tokenized *text, int64_t most_tokens);

/* The most tokens of a text that the model takes. */
int64_t osc_text_limit(const osc_input_request *model, const osc_text_rules *rules);

/* Both take what the request lacks from `model->given`, and derive masks, positions, token types
 * and an empty cache. They make up no data: a request that lacks some fails. `label` names the
 * request in messages, and must outlive `out`. */
osc_status osc_complete_tensors(osc_arena *arena, const osc_input_request *model,
                                const osc_feeds *tensors, const char *label, osc_input_plan *out,
                                osc_error *err);

/* A fixed length is padded, and each row of a fixed batch gets the same text. */
osc_status osc_complete_text(osc_arena *arena, const osc_input_request *model,
                             const osc_tokenized *text, const osc_text_rules *rules,
                             const char *label, osc_input_plan *out, osc_error *err);

/* The mask among the feeds that tells real tokens from padding, or NULL. */
const osc_feed *osc_token_mask(const osc_feeds *feeds);

#endif
