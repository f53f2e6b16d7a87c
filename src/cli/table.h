/* The commands and their flags. The parser, the help, the man page, docs/flags.md and the
 * completions read these. */
#ifndef OSC_CLI_TABLE_H
#define OSC_CLI_TABLE_H

#include "cli/commands.h"
#include "cli/values.h"

enum {
    PROFILE = 1,
    REPORT = 2,
    RUNTIMES = 4,
    EXPLAIN = 8,
    GENERATE = 16,
    RECORD = 32,
    COMPARE = 64,
    TUNE = 128,
    BISECT = 256,
    OPTIMIZE = 512,
    EXPORT = 1024,
    DOCUMENT = 2048,
    RACES = BISECT | COMPARE | TUNE | OPTIMIZE,
    LIVE = PROFILE | GENERATE | RACES,
    TOKENS = GENERATE | COMPARE | TUNE | OPTIMIZE,
    ONE_GENERATION = TOKENS & ~GENERATE,
    TRACES = PROFILE | GENERATE | REPORT | RECORD,
    EVERY = DOCUMENT - 1
};

typedef struct {
    const char *name, *operands, *summary;
    unsigned bit; /* in the `commands` of a flag */
    size_t least_operands, most_operands;
    osc_command *run;
} osc_command_entry;

/* An entry with no commands is no flag: its name is the heading of the flags that follow. */
typedef struct {
    const char *name, *value; /* the value is empty if it takes none */
    unsigned commands;
    osc_value_parser *parse;
    size_t offset; /* in an osc_invocation */
    const char *help;
} osc_flag_entry;

/* Each ends with an entry that has no name. */
extern const osc_command_entry osc_commands[];
extern const osc_flag_entry osc_flags[];

#endif
