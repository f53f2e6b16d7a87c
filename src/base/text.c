/* Text comparisons, UTF-8 and the text builder. */
#include "base/text.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

static int lower_case(char c)
{
    return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

bool osc_starts_ignoring_case(const char *text, osc_str prefix)
{
    for (size_t i = 0; i < prefix.len; i++)
        if (!text[i] || lower_case(text[i]) != lower_case(prefix.at[i]))
            return false;
    return true;
}

bool osc_same_ignoring_case(const char *a, const char *b)
{
    return strlen(a) == strlen(b) && osc_starts_ignoring_case(a, osc_str_of(b));
}

const char *osc_str_find(osc_str text, osc_str part)
{
    if (!part.len || part.len > text.len)
        return part.len ? NULL : text.at;
    const char *end = text.at + text.len - part.len + 1;
    for (const char *at = text.at; (at = memchr(at, *part.at, (size_t)(end - at))); at++)
        if (memcmp(at, part.at, part.len) == 0)
            return at;
    return NULL;
}

const char *osc_str_find_last(osc_str text, char c)
{
    for (size_t i = text.len; i-- > 0;)
        if (text.at[i] == c)
            return text.at + i;
    return NULL;
}

static bool next_word(const char **words, osc_str *word)
{
    *word = (osc_str){*words, strcspn(*words, " ")};
    *words += word->len + ((*words)[word->len] == ' ');
    return word->len > 0;
}

bool osc_str_among(osc_str text, const char *words)
{
    for (osc_str word; next_word(&words, &word);)
        if (osc_str_equal(text, word))
            return true;
    return false;
}

bool osc_among(const char *text, const char *words)
{
    return osc_str_among(osc_str_of(text), words);
}

bool osc_mentions(const char *text, const char *words)
{
    for (osc_str word; next_word(&words, &word);)
        for (const char *at = text; *at; at++)
            if (osc_starts_ignoring_case(at, word))
                return true;
    return false;
}

bool osc_has_word(const char *name, const char *words)
{
    for (osc_str word; next_word(&words, &word);) {
        for (const char *at = name; *at; at++) {
            bool starts = at == name || !isalpha((unsigned char)at[-1]) ||
                          (isupper((unsigned char)*at) && islower((unsigned char)at[-1]));
            if (starts && osc_starts_ignoring_case(at, word) &&
                !islower((unsigned char)at[word.len]))
                return true;
        }
    }
    return false;
}

const char *osc_pair_value(const osc_texts *pairs, const char *key, const char *otherwise)
{
    for (size_t i = 0; i < pairs->len; i++)
        if (osc_starts(pairs->at[i], key) && pairs->at[i][strlen(key)] == '=')
            otherwise = pairs->at[i] + strlen(key) + 1;
    return otherwise;
}

bool osc_pair_is_on(const osc_texts *pairs, const char *key)
{
    return osc_among(osc_pair_value(pairs, key, "0"), "1 true True");
}

osc_texts osc_with_pair(osc_arena *arena, osc_texts pairs, const char *pair)
{
    osc_texts result = {0};
    for (size_t i = 0; i < pairs.len; i++)
        if (strncmp(pairs.at[i], pair, strcspn(pair, "=") + 1) != 0)
            OSC_PUSH(arena, result, pairs.at[i]);
    OSC_PUSH(arena, result, pair);
    return result;
}

const char *osc_after_last_slash(const char *name)
{
    const char *slash = strrchr(name, '/');
    return slash ? slash + 1 : name;
}

const char *osc_str_copy(osc_arena *arena, osc_str text)
{
    const char *copy = osc_arena_copy(arena, text.at, text.len);
    return copy ? copy : "";
}

char *osc_text_duplicate(const char *text)
{
    size_t bytes = strlen(text) + 1;
    char *copy = malloc(bytes);
    return copy ? memcpy(copy, text, bytes) : NULL;
}

uint32_t osc_utf8_decode(osc_str text, size_t *bytes)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *at = (const unsigned char *)text.at;
    *bytes = 1;
    if (at[0] < 0x80)
        return at[0];
    size_t len = at[0] >= 0xf0 ? 4 : at[0] >= 0xe0 ? 3 : 2;
    if (at[0] < 0xc0 || at[0] > 0xf4 || len > text.len)
        return OSC_NOT_UTF8;
    uint32_t code = at[0] & (0x7fU >> len);
    for (size_t i = 1; i < len; i++) {
        if ((at[i] & 0xc0) != 0x80)
            return OSC_NOT_UTF8;
        code = code << 6 | (at[i] & 0x3fU);
    }
    if (code < smallest[len] || code > 0x10ffff || (code >= 0xd800 && code < 0xe000))
        return OSC_NOT_UTF8;
    *bytes = len;
    return code;
}

size_t osc_utf8_encode(uint32_t code_point, char *out)
{
    static const uint32_t lead[] = {0, 0, 0xc0, 0xe0, 0xf0};
    size_t len = code_point < 0x80 ? 1 : code_point < 0x800 ? 2 : code_point < 0x10000 ? 3 : 4;
    for (size_t i = len - 1; i > 0; i--, code_point >>= 6)
        out[i] = (char)(0x80 | (code_point & 0x3f));
    out[0] = (char)(lead[len] | code_point);
    return len;
}

void osc_buf_add(osc_buf *buf, const void *bytes, size_t size)
{
    if (size && OSC_RESERVE(buf->arena, *buf, size + 1)) {
        memcpy(buf->at + buf->len, bytes, size);
        buf->len += size;
    }
}

void osc_buf_text(osc_buf *buf, const char *text)
{
    osc_buf_add(buf, text, strlen(text));
}

void osc_buf_repeat(osc_buf *buf, char c, size_t count)
{
    while (count--)
        osc_buf_add(buf, &c, 1);
}

void osc_buf_printf(osc_buf *buf, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    int len = vsnprintf(NULL, 0, format, args);
    va_end(args);
    if (len <= 0 || !OSC_RESERVE(buf->arena, *buf, (size_t)len + 1))
        return;
    va_start(args, format);
    vsnprintf(buf->at + buf->len, (size_t)len + 1, format, args);
    va_end(args);
    buf->len += (size_t)len;
}

void osc_buf_join(osc_buf *buf, const char *separator, const char *text)
{
    if (buf->len)
        osc_buf_text(buf, separator);
    osc_buf_text(buf, text);
}

const char *osc_buf_string(osc_buf *buf)
{
    if (!OSC_RESERVE(buf->arena, *buf, 1))
        return "";
    buf->at[buf->len] = '\0';
    return buf->at;
}
