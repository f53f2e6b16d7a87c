/* Spells out the characters that could steer a terminal. */
#include "base/printable.h"

static bool steers(uint32_t code)
{
    return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

const char *osc_printable(osc_arena *arena, const char *text, bool keep_lines)
{
    osc_buf out = {.arena = arena};
    for (osc_str rest = osc_str_of(text); rest.len;) {
        size_t bytes;
        uint32_t code = osc_utf8_decode(rest, &bytes);
        if (code == OSC_NOT_UTF8)
            osc_buf_printf(&out, "\\x%02x", (unsigned char)*rest.at);
        else if (!steers(code) || (code == '\n' && keep_lines))
            osc_buf_add(&out, rest.at, bytes);
        else if (code == '\n' || code == '\t')
            osc_buf_text(&out, code == '\n' ? "\\n" : "\\t");
        else
            osc_buf_printf(&out, code < 0x80 ? "\\x%02x" : "\\u%04x", code);
        rest = (osc_str){rest.at + bytes, rest.len - bytes};
    }
    return osc_buf_string(&out);
}
