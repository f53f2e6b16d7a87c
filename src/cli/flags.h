/* The command line: its commands and flags as tables, a parser, and the help made from them. */
#ifndef OSC_CLI_FLAGS_H
#define OSC_CLI_FLAGS_H

#include "commands/commands.h"
#include "render/render.h"

typedef struct {
    const char *name, *operands, *summary;
    unsigned bit; /* in the `commands` of a flag */
    size_t least_operands, most_operands;
    osc_command *run;
} osc_command_entry;

typedef struct {
    osc_arena arena;
    const osc_command_entry *command; /* NULL if there is none, or none yet */
    osc_options options;
    int64_t timeout_ns;
    const osc_format *format;
    osc_severity fail_on; /* OSC_NO_FINDING for no gate */
    bool wants_help, wants_version;
} osc_invocation;

/* The caller frees `out->arena`, whether or not this succeeds. */
osc_status osc_parse_arguments(int argc, char **argv, osc_invocation *out, osc_error *err);

/* The help of one command, or of the program for NULL. */
void osc_write_help(const osc_command_entry *command, osc_buf *out);

#endif
