/* Parses the command line, and checks that its flags go together. */
#include "cli/flags.h"

#include "base/provider.h"
#include "base/units.h"
#include "experiment/race_result.h"
#include "io/file.h"
#include "os/shell.h"

#define DEFAULT_TIMEOUT_NS (300 * OSC_SECOND)

/* A command that we suggest must repeat these, or it would measure something else. Every command
 * that races takes them all. */
#define CONDITIONS                                                                                 \
    "--ort --ep --ep-option --ep-library --config --threads --opt-level --execution-mode --arena " \
    "--memory-pattern --custom-ops --kernels --dim --shape --inputs --data --concurrency"

static osc_status take_flag(osc_invocation *call, char ***argv, osc_error *err)
{
    const char *word = **argv;
    osc_str name = {word, strcspn(word, "=")};
    if (osc_str_among(name, "--output"))
        name = OSC_STR("-o");
    const osc_flag_entry *found = NULL;
    for (const osc_flag_entry *flag = osc_flags; call->command && flag->name; flag++)
        if (flag->commands & call->command->bit && osc_str_among(name, flag->name))
            found = flag;
    if (!call->command)
        return OSC_FAIL(err, OSC_USAGE, "a command must come before %s", word);
    if (!found)
        return OSC_FAIL(err, OSC_USAGE, "%s has no flag %.*s", call->command->name, (int)name.len,
                        name.at);
    const char *equals = strchr(word, '=');
    const char *value = equals ? equals + 1 : *found->value ? (*argv)[1] : "";
    if (!value)
        return OSC_FAIL(err, OSC_USAGE, "%s needs a value: %s %s", found->name, found->name,
                        found->value);
    *argv += !equals && *found->value;
    osc_status status = found->parse(&call->arena, value, (char *)call + found->offset, err);
    if (status == OSC_USAGE)
        return OSC_FAIL(err, status, "%s \"%s\": expected %s", found->name, value, err->message);
    if (osc_among(found->name, CONDITIONS))
        OSC_PUSH(&call->arena, call->args.run.conditions,
                 osc_arena_printf(&call->arena, " %s %s", found->name,
                                  osc_shell_word(&call->arena, value)));
    return status;
}

static osc_status take_word(osc_invocation *call, const char *word, osc_error *err)
{
    if (call->command) {
        /* The arguments of a recorded program are its own to expand. */
        if (call->command->bit == RECORD)
            OSC_PUSH(&call->arena, call->args.operands, word);
        else
            osc_shell_expand(&call->arena, word, &call->args.operands);
        return osc_arena_status(&call->arena, err);
    }
    call->wants_help |= osc_same(word, "help");
    for (const osc_command_entry *command = osc_commands; command->name; command++)
        if (osc_same(command->name, word))
            call->command = command;
    if (call->command || osc_same(word, "help"))
        return OSC_OK;
    if (osc_is_file(word))
        return OSC_FAIL(err, OSC_USAGE, "a command must come first, as in `ortscope %s %s`",
                        osc_ends(word, ".onnx") ? "profile" : "report", word);
    return OSC_FAIL(err, OSC_USAGE, "there is no command \"%s\"", word);
}

static osc_status protect_inputs(const osc_invocation *call, const char *output, osc_error *err)
{
    const char *others[] = {call->args.traced_model ? call->args.traced_model : "", osc_stdin_path};
    const osc_texts *lists[] = {&(osc_texts){.at = others, .len = 2}, &call->args.operands,
                                &call->args.run.inputs.files, &call->args.run.setup.custom_ops};
    for (size_t l = 0; output && l < OSC_COUNT_OF(lists); l++) {
        for (size_t i = 0; i < lists[l]->len; i++) {
            const char *path = lists[l]->at[i], *equals = strchr(path, '=');
            if (osc_is_same_file(path, output) || (equals && osc_is_same_file(equals + 1, output)))
                return OSC_FAIL(err, OSC_USAGE, "%s is an input, and would be overwritten", output);
        }
    }
    return OSC_OK;
}

static osc_status complete_setup(osc_invocation *call, osc_error *err)
{
    osc_arguments *args = &call->args;
    osc_setup *setup = &args->run.setup;
    setup->model = args->operands.len ? args->operands.at[0] : NULL;
    if (setup->ep && osc_path_has_folder(setup->ep) && !setup->ep_library) {
        OSC_TRY(osc_parse_library(&call->arena, setup->ep, (void *)&setup->ep_library, err));
        setup->ep = NULL;
    }
    /* A genai folder names its own providers, so there the CPU has to be asked for. */
    if (setup->ep && osc_same_provider(setup->ep, "cpu") && call->command->bit != GENERATE)
        setup->ep = NULL;
    if (setup->ep_options.len && !setup->ep && !setup->ep_library && !args->compare.vary.len)
        return OSC_FAIL(err, OSC_USAGE, "--ep-option needs an --ep other than the CPU");
    return OSC_OK;
}

static osc_status complete_outputs(osc_invocation *call, osc_error *err)
{
    osc_arguments *args = &call->args;
    if (call->output && osc_same(call->output, "-"))
        call->output = NULL;
    if (args->events.output_path && osc_same(args->events.output_path, "-"))
        args->events.output_path = NULL;
    if (!call->format)
        call->format = call->output ? osc_format_of_path(call->output) : NULL;
    if (!call->format && call->output && strchr(osc_basename(call->output), '.'))
        return OSC_FAIL(err, OSC_USAGE,
                        "-o %s: the extension names no format; use .txt, .json, .csv, .md or "
                        ".html, or add --format",
                        call->output);
    call->format = call->format ? call->format : &osc_format_text;
    if (call->output && args->save_trace && osc_path_same(call->output, args->save_trace))
        return OSC_FAIL(err, OSC_USAGE, "-o and --save-trace name the same file");
    const char *events = args->save_trace ? args->save_trace : args->events.output_path;
    const char *extension = events ? strrchr(events, '.') : NULL;
    if (extension && osc_among(extension, ".zst .zip .xz .bz2"))
        return OSC_FAIL(err, OSC_USAGE, "%s: only gzip is written; end the name with .gz", events);
    return OSC_OK;
}

static osc_status check_further_reports(osc_invocation *call, osc_error *err)
{
    const char *output = call->output ? call->output : call->args.events.output_path;
    for (size_t i = 0; i < call->also.len; i++) {
        const char *path = call->also.at[i];
        if (!osc_format_of_path(path))
            return OSC_FAIL(err, OSC_USAGE,
                            "--also %s: the extension names no format; use .txt, .json, .csv, .md "
                            "or .html",
                            path);
        if ((output && osc_is_same_place(&call->arena, path, output)) ||
            (call->args.save_trace && osc_is_same_place(&call->arena, path, call->args.save_trace)))
            return OSC_FAIL(err, OSC_USAGE,
                            "--also %s: another flag writes that file; choose another name", path);
        OSC_TRY(protect_inputs(call, path, err));
    }
    return OSC_OK;
}

static osc_status check_conflicts(const osc_arguments *args, osc_error *err)
{
    if (args->run.schedule.runs && args->run.schedule.runs < args->run.schedule.concurrency)
        return OSC_FAIL(err, OSC_USAGE, "--runs must be at least --concurrency");
    if ((args->record.window.first > 0) + (args->record.after_ns || args->record.for_ns) +
            (args->record.window_signal > 0) >
        1)
        return OSC_FAIL(err, OSC_USAGE,
                        "give only one of --window, --after with --for, and --signal");
    if (args->compare.fails_undecided && args->compare.fail_above < 0)
        return OSC_FAIL(err, OSC_USAGE, "--fail-undecided needs --fail-above");
    if (args->record.save_limit_mb && !args->record.save_requests)
        return OSC_FAIL(err, OSC_USAGE, "--save-limit needs --save-requests");
    bool has_media = args->generation.images.len || args->generation.audios.len;
    if ((args->generation.prompt != NULL) + (args->generation.prompt_ids.len > 0) +
            (args->generation.prompt_tokens.len > 0) >
        1)
        return OSC_FAIL(err, OSC_USAGE,
                        "give only one of --prompt, --prompt-ids and --prompt-tokens");
    if (has_media && (!args->generation.prompt || args->generation.batches.len))
        return OSC_FAIL(
            err, OSC_USAGE,
            "--image and --audio need a genai folder, a --prompt with the model's tags for them, "
            "and no --batch; for another model, pass its features with --inputs");
    return OSC_OK;
}

/* Fills in what the flags imply, and refuses those that do not go together. */
static osc_status complete(osc_invocation *call, osc_error *err)
{
    const osc_command_entry *command = call->command;
    osc_arguments *args = &call->args;
    if (!command)
        return OSC_FAIL(err, OSC_USAGE, "a command is needed");
    if (args->operands.len < command->least_operands || args->operands.len > command->most_operands)
        return OSC_FAIL(err, OSC_USAGE, "usage: ortscope %s %s [FLAGS]", command->name,
                        command->operands);
    call->wants_document = command->bit == DOCUMENT;
    OSC_TRY(complete_setup(call, err));
    OSC_TRY(complete_outputs(call, err));
    OSC_TRY(check_further_reports(call, err));
    OSC_TRY(check_conflicts(args, err));
    OSC_TRY(protect_inputs(call, call->output ? call->output : args->events.output_path, err));
    return protect_inputs(call, args->save_trace, err);
}

osc_status osc_parse_arguments(int argc, char **argv, osc_invocation *out, osc_error *err)
{
    *out = (osc_invocation){.args = {.run = OSC_DEFAULT_RUN_REQUEST,
                                     .margin = OSC_USUAL_MARGIN,
                                     .compare.fail_above = -1},
                            .timeout_ns = DEFAULT_TIMEOUT_NS};
    bool flags_ended = false;
    for (char **at = argv + 1; at < argv + argc; at++) {
        if (flags_ended || (*at)[0] != '-' || !(*at)[1])
            OSC_TRY(take_word(out, *at, err));
        else if (osc_same(*at, "--"))
            flags_ended = true;
        else if (osc_among(*at, "-h --help"))
            out->wants_help = true;
        else if (osc_same(*at, "--version"))
            out->wants_version = true;
        else
            OSC_TRY(take_flag(out, &at, err));
        /* The flags after a program's name are its own. */
        flags_ended |= out->command && out->command->bit == RECORD && out->args.operands.len;
    }
    OSC_TRY(osc_arena_status(&out->arena, err));
    return out->wants_help || out->wants_version ? OSC_OK : complete(out, err);
}
