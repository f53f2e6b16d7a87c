/* Writes or reads the primitive parts of a message. */
#include "io/wire/codec.h"

static const char *take(osc_codec *codec, size_t size)
{
    codec->failed |= size > codec->in.len;
    if (codec->failed)
        return NULL;
    const char *at = codec->in.at;
    codec->in = (osc_str){at + size, codec->in.len - size};
    return at;
}

void osc_codec_raw(osc_codec *codec, void *object, size_t size)
{
    if (codec->out) {
        osc_buf_add(codec->out, object, size);
    } else if (size) {
        const char *at = take(codec, size);
        if (at)
            memcpy(object, at, size);
        else
            memset(object, 0, size);
    }
}

void osc_codec_bytes(osc_codec *codec, osc_str *bytes)
{
    OSC_CODE(codec, bytes->len);
    if (codec->out) {
        osc_buf_add(codec->out, bytes->at, bytes->len);
        return;
    }
    bytes->at = take(codec, bytes->len);
    if (!bytes->at)
        bytes->len = 0;
}

void osc_codec_text(osc_codec *codec, const char **text)
{
    osc_str bytes = {0};
    if (codec->out && *text)
        bytes = (osc_str){*text, strlen(*text) + 1};
    osc_codec_bytes(codec, &bytes);
    if (!codec->out)
        *text = bytes.len ? osc_str_copy(codec->arena, bytes) : NULL;
}

void osc_codec_length(osc_codec *codec, void *at_address, size_t *len, size_t *cap,
                      size_t item_bytes)
{
    osc_codec_raw(codec, len, sizeof *len);
    if (codec->out || !*len)
        return;
    codec->failed |=
        *len > codec->in.len || !osc_arena_grow(codec->arena, at_address, cap, *len, item_bytes);
    if (codec->failed) {
        *len = 0;
        return;
    }
    void *items;
    memcpy(&items, at_address, sizeof items);
    memset(items, 0, *len * item_bytes);
}

void osc_codec_texts(osc_codec *codec, osc_texts *texts)
{
    OSC_CODE_LENGTH(codec, *texts);
    for (size_t i = 0; i < texts->len; i++)
        osc_codec_text(codec, &texts->at[i]);
}

void osc_codec_ints(osc_codec *codec, osc_ints *ints)
{
    OSC_CODE_PLAIN(codec, *ints);
}
