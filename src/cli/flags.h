/* The command line: what it asks for, and its parser. */
#ifndef OSC_CLI_FLAGS_H
#define OSC_CLI_FLAGS_H

#include "cli/table.h"
#include "report/render/render.h"

typedef struct {
    osc_arena arena;
    const osc_command_entry *command; /* NULL if there is none, or none yet */
    osc_arguments args;
    const char *output; /* for the report; NULL for stdout */
    osc_texts also;     /* more files for it, each in its extension's format */
    int64_t timeout_ns;
    const osc_format *format;
    bool wants_help, wants_version, wants_document;
} osc_invocation;

/* The caller frees `out->arena`, whether or not this succeeds. */
osc_status osc_parse_arguments(int argc, char **argv, osc_invocation *out, osc_error *err);

#endif
