/* Messages between ortscope and its workers, which are the same binary on the same machine.
 * One function describes a structure for both directions, so the two ends cannot disagree. */
#ifndef OSC_IO_WIRE_CODEC_H
#define OSC_IO_WIRE_CODEC_H

#include "base/text.h"

typedef struct {
    osc_buf *out;     /* set when writing */
    osc_str in;       /* when reading: what is left */
    osc_arena *arena; /* when reading: where texts and arrays go */
    bool failed;
} osc_codec;

/* Any object that holds no pointer. */
void osc_codec_raw(osc_codec *codec, void *object, size_t size);
#define OSC_CODE(codec, object) osc_codec_raw((codec), &(object), sizeof(object))

/* Text, or NULL. */
void osc_codec_text(osc_codec *codec, const char **text);
void osc_codec_texts(osc_codec *codec, osc_texts *texts);
void osc_codec_ints(osc_codec *codec, osc_ints *ints);

/* When read, the bytes are borrowed from the message. */
void osc_codec_bytes(osc_codec *codec, osc_str *bytes);

/* The length of an OSC_ARRAY. Reading also makes room for that many zeroed items. */
void osc_codec_length(osc_codec *codec, void *at_address, size_t *len, size_t *cap,
                      size_t item_bytes);
#define OSC_CODE_LENGTH(codec, array) \
    osc_codec_length((codec), &(array).at, &(array).len, &(array).cap, sizeof *(array).at)

/* An OSC_ARRAY whose items hold no pointer. */
#define OSC_CODE_PLAIN(codec, array) \
    (OSC_CODE_LENGTH(codec, array),  \
     osc_codec_raw((codec), (array).at, (array).len * sizeof *(array).at))

#endif
