/* Completes commands, each one's flags, and the words that a flag takes. The rest is a file. */
#include "cli/help.h"

/* NULL if its value is not one of a few words. */
static const char *choices(const osc_flag_entry *flag)
{
    static const char *const words[][2] = {
        {"--format", "text json csv markdown html"},
        {"--to", "perfetto speedscope csv jsonl"},
        {"--opt-level", "none basic extended layout all"},
        {"--select", "steady all"},
        {"--fail-on", "info medium high"},
        {"--goal", "latency throughput load memory"},
        {"--execution-mode", "sequential parallel"},
        {"--signal", "USR1 USR2"},
        {"--ep", "cpu cuda tensorrt rocm dnnl webgpu xnnpack openvino qnn"},
    };
    for (size_t i = 0; i < OSC_COUNT_OF(words); i++)
        if (osc_same(flag->name, words[i][0]))
            return words[i][1];
    return osc_same(flag->value, "on|off") ? "on off" : NULL;
}

/* bash and zsh choose the words alike, from `command`, `previous` and `current`. */
static void write_choosing(osc_buf *out, const char *is_first)
{
    osc_buf_printf(out, "    if %s; then\n        offers=\"", is_first);
    for (const osc_command_entry *command = osc_commands; command->name; command++)
        osc_buf_printf(out, "%s ", command->name);
    osc_buf_text(out, "help\"\n    elif [[ $current == -* ]]; then\n        case $command in\n");
    for (const osc_command_entry *command = osc_commands; command->name; command++) {
        osc_buf_printf(out, "        %s) offers=\"", command->name);
        for (const osc_flag_entry *flag = osc_flags; flag->name; flag++)
            if (flag->commands & command->bit)
                osc_buf_printf(out, "%s ", flag->name);
        osc_buf_text(out, "--help\" ;;\n");
    }
    osc_buf_text(out, "        esac\n    else\n        case $previous in\n");
    for (const osc_flag_entry *flag = osc_flags; flag->name; flag++)
        if (choices(flag))
            osc_buf_printf(out, "        %s) offers=\"%s\" ;;\n", flag->name, choices(flag));
    osc_buf_text(out, "        esac\n    fi\n");
}

static void write_bash(osc_buf *out)
{
    osc_buf_text(
        out, "_ortscope() {\n    local command=${COMP_WORDS[1]} current=$2 previous=$3 offers=\n");
    write_choosing(out, "((COMP_CWORD == 1))");
    osc_buf_text(out, "    COMPREPLY=($(compgen -W \"$offers\" -- \"$current\"))\n}\n"
                      "complete -o default -F _ortscope ortscope\n");
}

static void write_zsh(osc_buf *out)
{
    osc_buf_text(out, "#compdef ortscope\n    local command=$words[2] current=$words[CURRENT] "
                      "previous=$words[CURRENT-1] offers=\n");
    write_choosing(out, "((CURRENT == 2))");
    osc_buf_text(out, "    if [[ -n $offers ]]; then compadd -- ${=offers}; else _files; fi\n");
}

static void write_fish(osc_buf *out)
{
    for (const osc_command_entry *command = osc_commands; command->name; command++) {
        osc_buf_printf(out, "complete -c ortscope -n __fish_use_subcommand -f -a %s -d \"%s\"\n",
                       command->name, command->summary);
        for (const osc_flag_entry *flag = osc_flags; flag->name; flag++) {
            if (!(flag->commands & command->bit))
                continue;
            osc_buf_printf(
                out, "complete -c ortscope -n '__fish_seen_subcommand_from %s' -%c %s -d \"%s\"",
                command->name, flag->name[1] == '-' ? 'l' : 's',
                flag->name + strspn(flag->name, "-"), flag->help);
            osc_buf_text(out, choices(flag)
                                  ? osc_arena_printf(out->arena, " -x -a '%s'\n", choices(flag))
                              : *flag->value ? " -r\n"
                                             : "\n");
        }
    }
}

bool osc_write_completion(const char *shell, osc_buf *out)
{
    if (!osc_among(shell, "bash zsh fish"))
        return false;
    (osc_same(shell, "bash") ? write_bash : osc_same(shell, "zsh") ? write_zsh : write_fish)(out);
    return true;
}
