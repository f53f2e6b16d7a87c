/* The help, the man page and docs/flags.md. */
#include "cli/help.h"

#define PURPOSE "shows why an ONNX model is slow in ONNX Runtime"
#define EXIT_STATUS "0 done, 1 a gate failed, 2 wrong usage, 3 bad input or a runtime failure."

enum { HELP_COLUMN = 32 };

/* A name with its value, and beside them the help, wrapped at spaces. */
static void write_entry(osc_buf *out, const char *name, const char *value, const char *help)
{
    osc_buf_printf(out, "  %s %-*s", name, (int)(HELP_COLUMN - 3 - strlen(name)), value);
    size_t column = HELP_COLUMN;
    for (const char *word = help; *word; word += *word == ' ') {
        size_t length = strcspn(word, " ");
        if (column + 1 + length > OSC_USUAL_WIDTH) {
            osc_buf_printf(out, "\n%*s", HELP_COLUMN, "");
            column = HELP_COLUMN;
        }
        osc_buf_printf(out, " %.*s", (int)length, word);
        column += 1 + length;
        word += length;
    }
    osc_buf_text(out, "\n");
}

void osc_write_help(const osc_command_entry *command, osc_buf *out)
{
    if (!command) {
        osc_buf_text(out, "ortscope " PURPOSE ".\n\nusage: ortscope COMMAND [FLAGS]\n\n");
        for (command = osc_commands; command->name; command++)
            write_entry(out, command->name, command->operands, command->summary);
        osc_buf_text(out, "\n`ortscope COMMAND --help` lists its flags.\nExit status: " EXIT_STATUS
                          "\n");
        return;
    }
    osc_buf_printf(out, "%s.\n\nusage: ortscope %s [FLAGS] %s\n", command->summary, command->name,
                   command->operands);
    const char *pending_heading = NULL;
    for (const osc_flag_entry *flag = osc_flags; flag->name; flag++) {
        if (!flag->commands)
            pending_heading = flag->name;
        if (!(flag->commands & command->bit))
            continue;
        if (pending_heading)
            osc_buf_printf(out, "\n%s:\n", pending_heading);
        pending_heading = NULL;
        write_entry(out, flag->name, flag->value, flag->help);
    }
}

/* Each "-" must be roff's minus, or a flag that is copied from the page has a hyphen. */
static void add_roff(osc_buf *out, const char *text)
{
    for (const char *at = text; *at; at++)
        osc_buf_printf(out, "%s%c", *at == '-' ? "\\" : "", *at);
}

static void write_man_page(osc_buf *out)
{
    osc_buf_text(
        out, ".TH ORTSCOPE 1 \"\" \"ortscope " OSC_VERSION "\"\n.SH NAME\nortscope \\- " PURPOSE
             "\n.SH SYNOPSIS\n\\fBortscope\\fR COMMAND [FLAGS]\n.SH DESCRIPTION\n"
             "It drives your own ONNX Runtime, any release from 1.13 on, and reads the profiles "
             "that you already have.\nResults go to stdout; progress and errors go to stderr.\n.SH "
             "COMMANDS\n");
    for (const osc_command_entry *command = osc_commands; command->name; command++) {
        add_roff(out, osc_arena_printf(out->arena, ".SS %s %s\n%s.\n", command->name,
                                       command->operands, command->summary));
        for (const osc_flag_entry *flag = osc_flags; flag->name; flag++)
            if (flag->commands & command->bit)
                add_roff(out, osc_arena_printf(out->arena, ".TP\n\\fB%s\\fR %s\n\\&%s\n",
                                               flag->name, flag->value, flag->help));
    }
    osc_buf_text(out,
                 ".SH ENVIRONMENT\n.TP\n.B ORTSCOPE_ORT\nThe default of \\-\\-ort.\n"
                 ".TP\n.B ORTSCOPE_CACHE\nWhere fetched runtimes are kept.\n"
                 ".TP\n.B ORTSCOPE_EMULATOR\nA program that starts each worker, such as qemu.\n"
                 ".TP\n.B ORTSCOPE_MAX_EVENTS\nThe most events that a trace may hold.\n"
                 ".TP\n.B NO_COLOR\nTurns colour off.\n.SH EXIT STATUS\n" EXIT_STATUS "\n"
                 ".SH SEE ALSO\nThe manual, in share/doc/ortscope.\n");
}

/* Starts a row of a Markdown table, in which a bare "|" would end the cell. */
static void write_usage_cell(osc_buf *out, const char *name, const char *value)
{
    osc_buf_printf(out, "| `%s%s", name, *value ? " " : "");
    for (const char *at = value; *at; at++)
        osc_buf_printf(out, "%s%c", *at == '|' ? "\\" : "", *at);
    osc_buf_text(out, "` | ");
}

static void write_flags_page(osc_buf *out)
{
    osc_buf_text(out, "# Flags\n\n"
                      "<!-- `make docs/flags.md` generates this page from src/cli/table.c. -->\n\n"
                      "This page lists every flag, by topic. `ortscope COMMAND --help` lists those "
                      "of one command.\n[Commands](commands.md) helps you choose a command, and "
                      "the [glossary](glossary.md) explains the terms.\n\n"
                      "| Command | Purpose |\n| --- | --- |\n");
    for (const osc_command_entry *command = osc_commands; command->name; command++) {
        write_usage_cell(out, command->name, command->operands);
        osc_buf_printf(out, "%s. |\n", command->summary);
    }
    for (const osc_flag_entry *flag = osc_flags; flag->name; flag++) {
        if (!flag->commands) {
            osc_buf_printf(out, "\n## %s\n\n| Flag | Meaning | Commands |\n| --- | --- | --- |\n",
                           flag->name);
            continue;
        }
        osc_buf takers = {.arena = out->arena};
        for (const osc_command_entry *command = osc_commands; command->name; command++)
            if (flag->commands & command->bit)
                osc_buf_join(&takers, ", ", command->name);
        write_usage_cell(out, flag->name, flag->value);
        osc_buf_printf(out, "%s | %s |\n", flag->help, osc_buf_string(&takers));
    }
}

osc_status osc_write_document(const char *name, osc_buf *out, osc_error *err)
{
    if (osc_same(name, "man"))
        write_man_page(out);
    else if (osc_same(name, "flags"))
        write_flags_page(out);
    else if (!osc_write_completion(name, out))
        return OSC_FAIL(err, OSC_USAGE, "print \"%s\": expected man, flags, bash, zsh or fish",
                        name);
    return OSC_OK;
}
