/* The words of a command, as this system's shells read them. */
#ifndef OSC_OS_SHELL_H
#define OSC_OS_SHELL_H

#include "base/text.h"

/* `text` as one word of a command that we print. On Windows the word suits both cmd and PowerShell
 * if there is such a spelling, and otherwise PowerShell. Neither takes a part of it for a command.
 */
const char *osc_shell_quote(osc_arena *arena, const char *text);

/* The same, and no program takes it for a flag. */
const char *osc_shell_word(osc_arena *arena, const char *text);

/* Adds the files that an argument stands for. That is the argument itself, unless it has wildcards
 * that the system's shells leave to the program, and some file matches them. */
void osc_shell_expand(osc_arena *arena, const char *argument, osc_texts *out);

#endif
