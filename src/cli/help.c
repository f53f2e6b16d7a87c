/* The help, and the man page. */
#include "cli/help.h"

#define PURPOSE "shows why an ONNX model is slow in ONNX Runtime"
#define EXIT_STATUS "0 done, 1 a gate failed, 2 wrong usage, 3 bad input or a runtime failure."

static void write_entry(osc_buf *out, const char *name, const char *value, const char *help)
{
    osc_buf_printf(out, "  %s %-*s %s\n", name, (int)(29 - strlen(name)), value, help);
}

static const char *full_stop(const osc_command_entry *command)
{
    return osc_ends(command->summary, "?") ? "" : ".";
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
    osc_buf_printf(out, "%s%s\n\nusage: ortscope %s [FLAGS] %s\n\n", command->summary,
                   full_stop(command), command->name, command->operands);
    for (const osc_flag_entry *flag = osc_flags; flag->name; flag++)
        if (flag->commands & command->bit)
            write_entry(out, flag->name, flag->value, flag->help);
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
        add_roff(out, osc_arena_printf(out->arena, ".SS %s %s\n%s%s\n", command->name,
                                       command->operands, command->summary, full_stop(command)));
        for (const osc_flag_entry *flag = osc_flags; flag->name; flag++)
            if (flag->commands & command->bit)
                add_roff(out, osc_arena_printf(out->arena, ".TP\n\\fB%s\\fR %s\n\\&%s\n",
                                               flag->name, flag->value, flag->help));
    }
    osc_buf_text(out, ".SH ENVIRONMENT\n.TP\n.B ORTSCOPE_ORT\nThe default of \\-\\-ort.\n"
                      ".TP\n.B ORTSCOPE_CACHE\nWhere fetched runtimes are kept.\n"
                      ".TP\n.B ORTSCOPE_MAX_EVENTS\nThe most events that a trace may hold.\n"
                      ".TP\n.B NO_COLOR\nTurns colour off.\n.SH EXIT STATUS\n" EXIT_STATUS "\n"
                      ".SH SEE ALSO\nThe manual, in share/doc/ortscope.\n");
}

osc_status osc_write_document(const char *name, osc_buf *out, osc_error *err)
{
    if (osc_same(name, "man"))
        write_man_page(out);
    else if (!osc_write_completion(name, out))
        return OSC_FAIL(err, OSC_USAGE, "print \"%s\": expected man, bash, zsh or fish", name);
    return OSC_OK;
}
