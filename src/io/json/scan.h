/* Scans JSON in place. It frames values and checks no more than framing needs, because ONNX
 * Runtime's own output is not always valid.
 *
 * The text must be followed by OSC_JSON_PADDING zero bytes. Nothing reads past a zero byte's
 * block, so a failure that stops at the end of the text means "cut off", not "damaged". */
#ifndef OSC_IO_JSON_SCAN_H
#define OSC_IO_JSON_SCAN_H

#include "base/text.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

enum { OSC_JSON_PADDING = 64, OSC_JSON_MAX_DEPTH = 256 };

typedef enum { OSC_JSON_OK, OSC_JSON_STOPPED, OSC_JSON_TOO_DEEP } osc_json_result;

/* One bit for each of the 16 bytes at `at` that equals `c`. */
static inline unsigned osc_json_match(const char *at, char c)
{
#ifdef __SSE2__
    __m128i block = _mm_loadu_si128((const __m128i *)at);
    return (unsigned)_mm_movemask_epi8(_mm_cmpeq_epi8(block, _mm_set1_epi8(c)));
#else
    unsigned mask = 0;
    for (unsigned i = 0; i < 16; i++)
        mask |= (unsigned)(at[i] == c) << i;
    return mask;
#endif
}

/* One bit for each of the 16 positions at which `a` and `b` agree. */
static inline unsigned osc_json_match_blocks(const char *a, const char *b)
{
#ifdef __SSE2__
    return (unsigned)_mm_movemask_epi8(
        _mm_cmpeq_epi8(_mm_loadu_si128((const __m128i *)a), _mm_loadu_si128((const __m128i *)b)));
#else
    unsigned mask = 0;
    for (unsigned i = 0; i < 16; i++)
        mask |= (unsigned)(a[i] == b[i]) << i;
    return mask;
#endif
}

static inline const char *osc_json_skip_space(const char *at)
{
    while ((unsigned char)*at <= ' ' && (*at == ' ' || *at == '\n' || *at == '\r' || *at == '\t'))
        at++;
    return at;
}

/* From inside a string to its closing quote, or to the zero byte that comes first. */
static inline const char *osc_json_string_end(const char *at)
{
    for (;;) {
        unsigned stops = osc_json_match(at, '"') | osc_json_match(at, '\\') | osc_json_match(at, 0);
        if (!stops) {
            at += 16;
            continue;
        }
        at += __builtin_ctz(stops);
        if (*at != '\\')
            return at;
        at += at[1] ? 2 : 1;
    }
}

/* Moves `*at` from an opening bracket past the one that closes it. `depth` is the number of
 * containers already open. */
osc_json_result osc_json_skip_container(const char **at, int depth);

/* Moves `*at` past one value and gives its text, without the quotes of a string. */
static inline osc_json_result osc_json_value(const char **at, int depth, osc_str *text)
{
    const char *start = *at, *end = start;
    if (*start == '"') {
        end = osc_json_string_end(start + 1);
        *text = osc_str_span(start + 1, end);
        *at = end + (*end == '"');
        return *end == '"' ? OSC_JSON_OK : OSC_JSON_STOPPED;
    }
    if (*start == '{' || *start == '[') {
        osc_json_result result = osc_json_skip_container(at, depth);
        *text = osc_str_span(start, *at);
        return result;
    }
    while (osc_is_digit(*end) || *end == '-' || *end == '.' || *end == '+' ||
           ((*end | 0x20) >= 'a' && (*end | 0x20) <= 'z'))
        end++;
    *text = osc_str_span(start, end);
    *at = end;
    return end > start && *end ? OSC_JSON_OK : OSC_JSON_STOPPED;
}

/* Reads a number times 10^`scale`, rounded, whatever the locale. False if `text` is no number or
 * the result is beyond +-2^62. */
bool osc_json_any_number(osc_str text, int scale, int64_t *out);

/* The same, and quick for the short whole numbers that nearly all are. */
static inline bool osc_json_number(osc_str text, int scale, int64_t *out)
{
    if (!text.len || text.len > 15 || (scale != 0 && scale != 3))
        return osc_json_any_number(text, scale, out);
    int64_t value = 0;
    for (size_t i = 0; i < text.len; i++) {
        if (!osc_is_digit(text.at[i]))
            return osc_json_any_number(text, scale, out);
        value = value * 10 + (text.at[i] - '0');
    }
    *out = scale ? value * 1000 : value;
    return true;
}

/* Whether `text` could stand between the quotes of a JSON string. */
bool osc_json_is_escaped(osc_str text);

/* Adds `text` with its escapes undone. A bad escape stays as it is; U+0000 becomes U+FFFD. */
void osc_json_unescape(osc_buf *out, osc_str text);

#endif
