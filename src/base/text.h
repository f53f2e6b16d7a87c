/* Borrowed text, a text builder, and the comparisons that names need. */
#ifndef OSC_BASE_TEXT_H
#define OSC_BASE_TEXT_H

#include "base/arena.h"

#include <string.h>

/* Borrowed bytes, with no terminator. */
typedef struct {
    const char *at;
    size_t len;
} osc_str;

#define OSC_STR(literal) ((osc_str){(literal), sizeof(literal) - 1})

static inline osc_str osc_str_of(const char *text)
{
    return (osc_str){text, strlen(text)};
}

static inline osc_str osc_str_span(const char *from, const char *to)
{
    return (osc_str){from, (size_t)(to - from)};
}

static inline bool osc_str_equal(osc_str a, osc_str b)
{
    return a.len == b.len && (a.len == 0 || memcmp(a.at, b.at, a.len) == 0);
}

static inline bool osc_str_starts(osc_str text, osc_str prefix)
{
    return text.len >= prefix.len && osc_str_equal((osc_str){text.at, prefix.len}, prefix);
}

static inline bool osc_str_ends(osc_str text, osc_str suffix)
{
    return text.len >= suffix.len &&
           osc_str_equal((osc_str){text.at + text.len - suffix.len, suffix.len}, suffix);
}

static inline bool osc_is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static inline bool osc_same(const char *a, const char *b)
{
    return strcmp(a, b) == 0;
}

static inline bool osc_starts(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static inline bool osc_ends(const char *text, const char *suffix)
{
    return osc_str_ends(osc_str_of(text), osc_str_of(suffix));
}

/* Like strlen, but reads no more than `most` bytes. */
static inline size_t osc_length_at_most(const char *text, size_t most)
{
    const char *end = memchr(text, '\0', most);
    return end ? (size_t)(end - text) : most;
}

/* These two ignore the case of ASCII letters. */
bool osc_starts_ignoring_case(const char *text, osc_str prefix);
bool osc_same_ignoring_case(const char *a, const char *b);

/* Where `part` first occurs in `text`, and where `c` last does; or NULL. */
const char *osc_str_find(osc_str text, osc_str part);
const char *osc_str_find_last(osc_str text, char c);

/* `words` is a list such as "Add Mul Div". */
bool osc_str_among(osc_str text, const char *words);
bool osc_among(const char *text, const char *words);

/* Whether any of `words` occurs anywhere in `text`, whatever the case. */
bool osc_mentions(const char *text, const char *words);

/* Whether any of `words` is a whole word of a name such as "attention_mask" or "seqLens". */
bool osc_has_word(const char *name, const char *words);

/* The value of the last KEY=VALUE with this key, or `otherwise`. */
const char *osc_pair_value(const osc_texts *pairs, const char *key, const char *otherwise);

/* Whether that value is 1 or true. */
bool osc_pair_is_on(const osc_texts *pairs, const char *key);

/* A new list, in which `pair` takes the place of any others with its key. */
osc_texts osc_with_pair(osc_arena *arena, osc_texts pairs, const char *pair);

/* The part of a node's name after its last slash. For a file there is `osc_basename`. */
const char *osc_after_last_slash(const char *name);

/* A NUL-terminated copy. Never NULL: on failure it is empty. */
const char *osc_str_copy(osc_arena *arena, osc_str text);

/* A copy for the caller to free, or NULL. */
char *osc_text_duplicate(const char *text);

/* The first code point of non-empty `text`, whose length goes to `bytes`.
 * A byte that starts no valid UTF-8 sequence gives OSC_NOT_UTF8 and a length of 1. */
#define OSC_NOT_UTF8 UINT32_MAX
uint32_t osc_utf8_decode(osc_str text, size_t *bytes);

/* Writes up to 4 bytes and returns their number. */
size_t osc_utf8_encode(uint32_t code_point, char *out);

/* Builds text or bytes in an arena, which remembers a failure. */
typedef struct {
    osc_arena *arena;
    char *at;
    size_t len, cap;
} osc_buf;

void osc_buf_add(osc_buf *buf, const void *bytes, size_t size);
void osc_buf_text(osc_buf *buf, const char *text);
void osc_buf_repeat(osc_buf *buf, char c, size_t count);
void osc_buf_printf(osc_buf *buf, const char *format, ...) OSC_PRINTF(2);

/* Adds `text`, after `separator` unless the buffer is empty. */
void osc_buf_join(osc_buf *buf, const char *separator, const char *text);

/* The contents with a terminator, valid until the buffer next grows. Never NULL. */
const char *osc_buf_string(osc_buf *buf);

#endif
