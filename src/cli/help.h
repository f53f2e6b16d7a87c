/* All that is made from the tables of commands and flags. */
#ifndef OSC_CLI_HELP_H
#define OSC_CLI_HELP_H

#include "cli/flags.h"

/* The help of one command, or of the program for NULL. */
void osc_write_help(const osc_command_entry *command, osc_buf *out);

/* "man", "flags" for docs/flags.md, or the name of a shell. */
osc_status osc_write_document(const char *name, osc_buf *out, osc_error *err);

/* False if there is no such shell. */
bool osc_write_completion(const char *shell, osc_buf *out);

#endif
