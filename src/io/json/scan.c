/* Containers, numbers and escapes. */
#include "io/json/scan.h"

#include <stdlib.h>

/* Takes 16 bytes a step: a bracket counts if an even number of quotes precede it. */
osc_json_result osc_json_skip_container(const char **at, int depth)
{
    int open = 0;
    unsigned in_string = 0;
    for (const char *block = *at;;) {
        unsigned stops = osc_json_match(block, '\\') | osc_json_match(block, 0);
        unsigned valid = stops ? (unsigned)__builtin_ctz(stops) : 16;
        unsigned keep = (1U << valid) - 1;
        unsigned quoted = osc_json_match(block, '"') & keep;
        for (unsigned shift = 1; shift < 16; shift *= 2)
            quoted ^= quoted << shift;
        quoted ^= in_string;
        unsigned opens = osc_json_match(block, '{') | osc_json_match(block, '[');
        unsigned closes = osc_json_match(block, '}') | osc_json_match(block, ']');
        for (unsigned left = (opens | closes) & keep & ~quoted; left; left &= left - 1) {
            int bit = __builtin_ctz(left);
            open += (int)(opens >> bit & 1) * 2 - 1;
            if (open == 0 || depth + open > OSC_JSON_MAX_DEPTH) {
                *at = block + bit + 1;
                return open ? OSC_JSON_TOO_DEEP : OSC_JSON_OK;
            }
        }
        in_string = 0U - (quoted >> 15 & 1);
        block += valid;
        if (!stops)
            continue;
        if (!*block) {
            *at = block;
            return OSC_JSON_STOPPED;
        }
        block += block[1] ? 2 : 1;
    }
}

static bool read_exponent(const char *at, const char *end, int *exponent)
{
    int sign = at < end && *at == '-' ? -1 : 1;
    at += at < end && (*at == '-' || *at == '+');
    if (at == end)
        return false;
    int value = 0;
    for (; at < end && osc_is_digit(*at); at++)
        value = OSC_MIN(value * 10 + (*at - '0'), 1000);
    *exponent += sign * value;
    return at == end;
}

bool osc_json_any_number(osc_str text, int scale, int64_t *out)
{
    const int64_t limit = INT64_MAX / 2;
    if (!text.len)
        return false;
    const char *at = text.at, *end = at + text.len;
    bool negative = *at == '-', any = false, fraction = false;
    int64_t value = 0;
    int exponent = scale;
    for (at += negative; at < end; at++) {
        if (*at == '.' && !fraction) {
            fraction = true;
            continue;
        }
        if (!osc_is_digit(*at))
            break;
        any = true;
        bool fits = value < limit / 10;
        if (fits)
            value = value * 10 + (*at - '0');
        exponent += !fits - fraction;
    }
    if (!any || (at < end && ((*at | 0x20) != 'e' || !read_exponent(at + 1, end, &exponent))))
        return false;
    for (; exponent > 0 && value; exponent--) {
        if (value > limit / 10)
            return false;
        value *= 10;
    }
    for (; exponent < 0 && value; exponent++)
        value = (value + (exponent == -1 ? 5 : 0)) / 10;
    *out = negative ? -value : value;
    return true;
}

static bool read_hex4(osc_str text, size_t at, uint32_t *unit)
{
    if (at + 6 > text.len || text.at[at] != '\\' || text.at[at + 1] != 'u')
        return false;
    char digits[5] = {0};
    memcpy(digits, text.at + at + 2, 4);
    *unit = (uint32_t)strtoul(digits, NULL, 16);
    return strspn(digits, "0123456789abcdefABCDEF") == 4;
}

/* The length of the escape at `at`, or 0 if there is none. */
static size_t read_escape(osc_str text, size_t at, uint32_t *code)
{
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    if (text.at[at] != '\\' || at + 1 == text.len)
        return 0;
    const char *letter = memchr(letters, text.at[at + 1], sizeof letters - 1);
    if (letter) {
        *code = (uint32_t)meanings[letter - letters];
        return 2;
    }
    uint32_t low;
    if (!read_hex4(text, at, code))
        return 0;
    if (*code >> 10 == 0x36 && read_hex4(text, at + 6, &low) && low >> 10 == 0x37) {
        *code = 0x10000 + ((*code & 0x3ff) << 10 | (low & 0x3ff));
        return 12;
    }
    if (*code == 0 || *code >> 11 == 0x1b)
        *code = 0xfffd;
    return 6;
}

bool osc_json_is_escaped(osc_str text)
{
    for (size_t at = 0; at < text.len;) {
        uint32_t code;
        size_t len = read_escape(text, at, &code);
        if (!len && (text.at[at] == '\\' || text.at[at] == '"' || (unsigned char)text.at[at] < ' '))
            return false;
        at += len ? len : 1;
    }
    return true;
}

void osc_json_unescape(osc_buf *out, osc_str text)
{
    for (size_t at = 0; at < text.len;) {
        uint32_t code;
        char bytes[4];
        size_t len = read_escape(text, at, &code);
        if (len)
            osc_buf_add(out, bytes, osc_utf8_encode(code, bytes));
        else
            osc_buf_add(out, text.at + at, 1);
        at += len ? len : 1;
    }
}
