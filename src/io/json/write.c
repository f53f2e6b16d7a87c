/* Writes JSON text. */
#include "io/json/write.h"

void osc_json_write_string(osc_buf *out, const char *text)
{
    osc_buf_text(out, "\"");
    for (osc_str rest = osc_str_of(text); rest.len;) {
        size_t bytes;
        uint32_t code = osc_utf8_decode(rest, &bytes);
        if (code == '"' || code == '\\')
            osc_buf_printf(out, "\\%c", (char)code);
        else if (code == OSC_NOT_UTF8 || code < 0x20 || (code >= 0x7f && code < 0xa0))
            osc_buf_printf(out, "\\u%04x", code == OSC_NOT_UTF8 ? 0xfffd : code);
        else
            osc_buf_add(out, rest.at, bytes);
        rest = (osc_str){rest.at + bytes, rest.len - bytes};
    }
    osc_buf_text(out, "\"");
}

const char *osc_json_quoted(osc_arena *arena, const char *text)
{
    osc_buf out = {.arena = arena};
    osc_json_write_string(&out, text);
    return osc_buf_string(&out);
}
