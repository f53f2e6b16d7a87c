/* The part of writing JSON that printf cannot do. */
#ifndef OSC_IO_JSON_WRITE_H
#define OSC_IO_JSON_WRITE_H

#include "base/text.h"

/* Adds `text` in quotes. Bytes that are not UTF-8 become U+FFFD. */
void osc_json_write_string(osc_buf *out, const char *text);
const char *osc_json_quoted(osc_arena *arena, const char *text);

#endif
