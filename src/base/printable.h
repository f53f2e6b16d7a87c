/* Makes text from a file safe to show. */
#ifndef OSC_BASE_PRINTABLE_H
#define OSC_BASE_PRINTABLE_H

#include "base/text.h"

/* `text` with control characters, direction overrides and broken UTF-8 spelled out, so that it
 * cannot steer a terminal. Line breaks are kept only if asked for. */
const char *osc_printable(osc_arena *arena, const char *text, bool keep_lines);

#endif
