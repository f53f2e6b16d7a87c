/* Spells a session's set-up as code to paste. */
#ifndef OSC_REPORT_VIEWS_SNIPPETS_H
#define OSC_REPORT_VIEWS_SNIPPETS_H

#include "runtime/protocol/protocol.h"

/* Each gives lines of code that make `setup`'s choices. What is at its default is left out. */
const char *osc_setup_as_python(osc_arena *arena, const osc_setup *setup);
const char *osc_setup_as_c(osc_arena *arena, const osc_setup *setup);
const char *osc_setup_as_genai(osc_arena *arena, const osc_setup *setup);

#endif
