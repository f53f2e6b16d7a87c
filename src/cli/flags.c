/* The tables of commands and flags. */
#include "cli/flags.h"

#include "base/units.h"
#include "commands/values.h"
#include "io/file.h"
#include "measure/provider.h"
#include "measure/standing.h"

#include <stdlib.h>

#define DEFAULT_TIMEOUT_NS (300 * OSC_SECOND)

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
    RACES = BISECT | COMPARE | TUNE | OPTIMIZE,
    LIVE = PROFILE | GENERATE | RACES,
    TOKENS = GENERATE | COMPARE,
    TRACES = PROFILE | GENERATE | REPORT | RECORD,
    EVERY = 0xffff
};

static const osc_command_entry commands[] = {
    {"profile", "MODEL", "Measure a model, and show where its time goes", PROFILE, 1, 1,
     osc_command_profile},
    {"report", "FILE...", "The same, from profiles and logs that exist (- for stdin)", REPORT, 1,
     SIZE_MAX, osc_command_report},
    {"generate", "MODEL|FOLDER", "Time to first token, tokens a second, prefill against decode",
     GENERATE, 1, 1, osc_command_generate},
    {"record", "-- COMMAND...", "Profile an unmodified program, over a window of its runs", RECORD,
     1, SIZE_MAX, osc_command_record},
    {"compare", "A [B...]", "Is this model, trace, release or option really slower, and where?",
     COMPARE, 1, SIZE_MAX, osc_command_compare},
    {"bisect", "MODEL", "Which release made it slower, why, and what undoes it?", BISECT, 1, 1,
     osc_command_bisect},
    {"tune", "MODEL", "Find the session options that are fastest here", TUNE, 1, 1,
     osc_command_tune},
    {"optimize", "IN OUT", "Rewrite the graph, and keep what is equal and faster", OPTIMIZE, 2, 2,
     osc_command_optimize},
    {"runtimes", "[install RELEASE...]", "List or fetch ONNX Runtime builds", RUNTIMES, 0, SIZE_MAX,
     osc_command_runtimes},
    {"explain", "[RULE|all]", "Say what a finding means", EXPLAIN, 0, 1, osc_command_explain},
};

typedef struct {
    const char *name, *value;
    unsigned commands;
    osc_value_parser *parse;
    size_t offset;
    const char *help;
} flag;

#define AT(member) offsetof(osc_invocation, member)
#define OPTION(member) AT(options.member)

static const flag flags[] = {
    {"--good", "RELEASE|PATH", BISECT, osc_parse_text, OPTION(good), "a build on which it is fast"},
    {"--bad", "RELEASE|PATH", BISECT, osc_parse_text, OPTION(bad), "a build on which it is slow"},
    {"--builds", "A,B,...", BISECT, osc_parse_texts, OPTION(builds),
     "search these, from good to bad, and not the releases"},
    {"--try", "KEY=VALUE", BISECT, osc_parse_pair, OPTION(tries),
     "a setting that you suspect, as --vary spells it"},
    {"--save-repro", "FOLDER", BISECT, osc_parse_text, OPTION(save_repro),
     "for the bug report (default: a new ortscope-bisect)"},
    {"--ort", "RELEASE|PATH", (LIVE & ~BISECT) | RUNTIMES, osc_parse_text, OPTION(ort),
     "a release to fetch once, or a library or its folder"},
    {"--ep", "NAME", LIVE, osc_parse_text, OPTION(setup.ep),
     "execution provider: cpu, cuda, tensorrt, webgpu, ..."},
    {"--ep-option", "KEY=VALUE", LIVE, osc_parse_pair, OPTION(setup.ep_options),
     "an option of that provider"},
    {"--ep-library", "LIB", LIVE, osc_parse_library, OPTION(setup.ep_library),
     "a plugin provider's library"},
    {"--config", "KEY=VALUE", LIVE, osc_parse_pair, OPTION(setup.config), "a session config entry"},
    {"--threads", "N", LIVE, osc_parse_threads, OPTION(setup.threads),
     "intra-op threads; 0 leaves it to the runtime"},
    {"--opt-level", "LEVEL", LIVE, osc_parse_level, OPTION(setup.opt_level),
     "none, basic, extended, layout or all"},
    {"--execution-mode", "MODE", PROFILE | RACES, osc_parse_execution_mode, OPTION(setup.parallel),
     "sequential or parallel"},
    {"--arena", "on|off", PROFILE | RACES, osc_parse_off, OPTION(setup.no_arena),
     "the CPU's memory arena"},
    {"--memory-pattern", "on|off", PROFILE | RACES, osc_parse_off, OPTION(setup.no_memory_pattern),
     "planning all of a run's memory at once"},
    {"--custom-ops", "LIB", LIVE, osc_parse_libraries, OPTION(setup.custom_ops),
     "a custom-op library"},
    {"--kernels", "on|off", LIVE & ~OPTIMIZE, osc_parse_off, OPTION(setup.no_kernels),
     "off runs an optimized model without our operators' library"},
    {"--only", "REWRITES", OPTIMIZE, osc_parse_texts, OPTION(only), "try only these"},
    {"--skip", "REWRITES", OPTIMIZE, osc_parse_texts, OPTION(skip), "do not try these"},
    {"--allow", "REWRITES", OPTIMIZE, osc_parse_texts, OPTION(allow),
     "last-token-logits, accuracy-level, fp16-to-fp32: they change results"},
    {"--keep-all", "", OPTIMIZE, osc_parse_present, OPTION(keep_all),
     "keep every legal rewrite, whatever its timing"},
    {"--dim", "NAME=N", LIVE, osc_parse_dim, OPTION(dims), "the size of a free dimension"},
    {"--shape", "INPUT=AxB", PROFILE | RACES, osc_parse_shape, OPTION(shapes),
     "the whole shape of an input"},
    {"--inputs", "PATH", LIVE, osc_parse_texts, OPTION(inputs),
     "real inputs: .npz, NAME=file.npy or a test_data_set folder"},
    {"--seed", "N", LIVE, osc_parse_count, OPTION(seed), "the seed of generated inputs"},
    {"--vary", "KEY=A,B", COMPARE, osc_parse_pair, OPTION(vary),
     "ort, ep, threads, opt-level, dim.NAME, config.KEY, ep-option.KEY"},
    {"--margin", "PERCENT", RACES, osc_parse_percent, OPTION(margin),
     "a smaller difference does not matter (default 3%)"},
    {"--fail-above", "PERCENT", COMPARE, osc_parse_percent, OPTION(fail_above),
     "exit 1 if a variant fails, or is slower by more than this"},
    {"--goal", "GOAL", TUNE, osc_parse_goal, OPTION(throughput), "latency (default) or throughput"},
    {"--generate", "", COMPARE, osc_parse_present, OPTION(generates),
     "compare generations, as any of the next flags does too"},
    {"--prompt-tokens", "N,...", TOKENS, osc_parse_counts, OPTION(prompt_tokens),
     "lengths of random prompts (default 128)"},
    {"--new-tokens", "N,...", TOKENS, osc_parse_counts, OPTION(new_tokens),
     "tokens to generate (default 128; 32 to compare)"},
    {"--batch", "N,...", TOKENS, osc_parse_counts, OPTION(batches), "sequences at once"},
    {"--prompt-ids", "ID,...", TOKENS, osc_parse_ids, OPTION(prompt_ids), "an exact prompt"},
    {"--prompt", "TEXT", TOKENS, osc_parse_text, OPTION(prompt),
     "a prompt for a genai folder's tokenizer"},
    {"--image", "FILE", GENERATE, osc_parse_texts, OPTION(images),
     "an image for a genai model that takes one"},
    {"--audio", "FILE", GENERATE, osc_parse_texts, OPTION(audios),
     "audio for a genai model that takes it"},
    {"--beams", "N", TOKENS, osc_parse_callers, OPTION(beams),
     "beams of a search node or a genai model"},
    {"--window", "A-B", GENERATE, osc_parse_window, OPTION(window),
     "profile only these new tokens; token 1 is the prefill"},
    {"--window", "A-B", RECORD, osc_parse_window, OPTION(window),
     "profile these runs, counted from 1"},
    {"--after", "SECONDS", RECORD, osc_parse_delay, OPTION(after_ns),
     "open the window this long after the start"},
    {"--for", "SECONDS", RECORD, osc_parse_seconds, OPTION(for_ns), "keep it open this long"},
    {"--signal", "USR1|USR2", RECORD, osc_parse_signal, OPTION(window_signal),
     "open and close it whenever ortscope gets this signal"},
    {"--genai", "RELEASE|PATH", TOKENS, osc_parse_text, OPTION(genai),
     "the onnxruntime-genai to use"},
    {"--runs", "N", GENERATE, osc_parse_positive, OPTION(schedule.runs),
     "generations to measure for each row"},
    {"--warmup", "N", GENERATE, osc_parse_count, OPTION(schedule.warmup),
     "generations before measuring (default 1)"},
    {"--runs", "N", PROFILE, osc_parse_positive, OPTION(schedule.runs),
     "measure this many runs (default: until the median is stable)"},
    {"--runs", "N", RACES, osc_parse_positive, OPTION(schedule.runs),
     "measure this many runs of each (default: until the answer is clear)"},
    {"--time", "SECONDS", PROFILE | GENERATE, osc_parse_seconds, OPTION(schedule.time_ns),
     "measure for this long"},
    {"--time", "SECONDS", RACES, osc_parse_seconds, OPTION(schedule.time_ns),
     "measure for at most about this long"},
    {"--warmup", "N", PROFILE | RACES, osc_parse_count, OPTION(schedule.warmup),
     "runs before measuring, the first included"},
    {"--concurrency", "N", PROFILE | RACES, osc_parse_callers, OPTION(schedule.concurrency),
     "requests in flight on the one session"},
    {"--timeout", "SECONDS", LIVE | RUNTIMES, osc_parse_seconds, AT(timeout_ns),
     "give up on a load or a run after this long (default 300)"},
    {"--save-trace", "FILE", PROFILE | GENERATE | RECORD, osc_parse_text, OPTION(save_trace),
     "keep the profile"},
    {"--model", "MODEL", REPORT | RECORD | COMPARE, osc_parse_text, OPTION(model),
     "the model that was profiled, for what its graph adds"},
    {"--fail-on", "SEVERITY", TRACES, osc_parse_severity, AT(fail_on),
     "exit 1 if a finding is at least info, medium or high"},
    {"--select", "RUNS", PROFILE | REPORT | RECORD | COMPARE, osc_parse_selection,
     OPTION(selection), "the runs that count: steady (default), all, or A-B"},
    {"--by", "TABLES", TRACES, osc_parse_by, OPTION(screen.by),
     "finding, op, node, module, work, graph, run, ... or all"},
    {"--by", "TABLES", COMPARE | BISECT, osc_parse_by, OPTION(screen.by),
     "op, node, kernel or all"},
    {"--top", "N", TRACES | BISECT | COMPARE, osc_parse_top, OPTION(screen.top),
     "rows in each table, or all"},
    {"--format", "FORMAT", EVERY, osc_parse_format, AT(format),
     "text, json, csv, markdown or html"},
    {"-o", "FILE", EVERY, osc_parse_text, OPTION(output),
     "write to a file, in its extension's format"},
};

static osc_status take_flag(osc_invocation *call, char ***argv, osc_error *err)
{
    const char *word = **argv;
    osc_str name = {word, strcspn(word, "=")};
    if (osc_str_among(name, "--output"))
        name = OSC_STR("-o");
    const flag *found = NULL;
    for (size_t i = 0; i < OSC_COUNT_OF(flags); i++)
        if (call->command && flags[i].commands & call->command->bit &&
            osc_str_among(name, flags[i].name))
            found = &flags[i];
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
    return status;
}

static osc_status take_word(osc_invocation *call, const char *word, osc_error *err)
{
    if (call->command)
        return OSC_PUSH(&call->arena, call->options.operands, word) ? OSC_OK : OSC_FAIL_MEMORY(err);
    call->wants_help |= osc_same(word, "help");
    for (size_t i = 0; i < OSC_COUNT_OF(commands); i++)
        if (osc_same(commands[i].name, word))
            call->command = &commands[i];
    if (call->command || osc_same(word, "help"))
        return OSC_OK;
    if (osc_is_file(word))
        return OSC_FAIL(err, OSC_USAGE, "a command must come first, as in `ortscope %s %s`",
                        osc_ends(word, ".onnx") ? "profile" : "report", word);
    return OSC_FAIL(err, OSC_USAGE, "there is no command \"%s\"", word);
}

static osc_status protect_inputs(const osc_invocation *call, const char *output, osc_error *err)
{
    const char *others[] = {call->options.model ? call->options.model : "", "/dev/stdin"};
    const osc_texts *lists[] = {&(osc_texts){others, 2, 2}, &call->options.operands,
                                &call->options.inputs, &call->options.setup.custom_ops};
    for (size_t l = 0; output && l < OSC_COUNT_OF(lists); l++) {
        for (size_t i = 0; i < lists[l]->len; i++) {
            const char *path = lists[l]->at[i], *equals = strchr(path, '=');
            if (osc_is_same_file(path, output) || (equals && osc_is_same_file(equals + 1, output)))
                return OSC_FAIL(err, OSC_USAGE, "%s is an input, and would be overwritten", output);
        }
    }
    return OSC_OK;
}

static osc_status settle(osc_invocation *call, osc_error *err)
{
    const osc_command_entry *command = call->command;
    osc_options *options = &call->options;
    osc_setup *setup = &options->setup;
    if (!command)
        return OSC_FAIL(err, OSC_USAGE, "a command is needed");
    if (options->operands.len < command->least_operands ||
        options->operands.len > command->most_operands)
        return OSC_FAIL(err, OSC_USAGE, "usage: ortscope %s %s [FLAGS]", command->name,
                        command->operands);
    if (setup->ep && strchr(setup->ep, '/') && !setup->ep_library) {
        OSC_TRY(osc_parse_library(&call->arena, setup->ep, (void *)&setup->ep_library, err));
        setup->ep = NULL;
    }
    /* A genai folder names its own providers, so there the CPU has to be asked for. */
    if (setup->ep && osc_same_provider(setup->ep, "cpu") && command->bit != GENERATE)
        setup->ep = NULL;
    if (setup->ep_options.len && !setup->ep && !setup->ep_library && !options->vary.len)
        return OSC_FAIL(err, OSC_USAGE, "--ep-option needs an --ep other than the CPU");
    if (call->options.output && osc_same(call->options.output, "-"))
        call->options.output = NULL;
    if (!call->format)
        call->format = call->options.output ? osc_format_of_path(call->options.output) : NULL;
    if (!call->format && call->options.output && strchr(osc_basename(call->options.output), '.'))
        return OSC_FAIL(err, OSC_USAGE,
                        "-o %s: the extension names no format; use .txt, .json, .csv, .md or "
                        ".html, or add --format",
                        call->options.output);
    call->format = call->format ? call->format : &osc_format_text;
    if (call->options.output && options->save_trace &&
        osc_same(call->options.output, options->save_trace))
        return OSC_FAIL(err, OSC_USAGE, "-o and --save-trace name the same file");
    if (options->schedule.runs && options->schedule.runs < options->schedule.concurrency)
        return OSC_FAIL(err, OSC_USAGE, "--runs must be at least --concurrency");
    if ((options->window.first > 0) + (options->after_ns || options->for_ns) +
            (options->window_signal > 0) >
        1)
        return OSC_FAIL(err, OSC_USAGE,
                        "give only one of --window, --after with --for, and --signal");
    bool has_media = options->images.len || options->audios.len;
    if ((options->prompt != NULL) + (options->prompt_ids.len > 0) +
            (options->prompt_tokens.len > 0) >
        1)
        return OSC_FAIL(err, OSC_USAGE,
                        "give only one of --prompt, --prompt-ids and --prompt-tokens");
    if (has_media && (!options->prompt || options->batches.len))
        return OSC_FAIL(
            err, OSC_USAGE,
            "--image and --audio need a --prompt with the model's tags for them, and no --batch");
    const char *max_events = getenv("ORTSCOPE_MAX_EVENTS");
    options->max_events = max_events ? strtoull(max_events, NULL, 10) : 0;
    OSC_TRY(protect_inputs(call, call->options.output, err));
    return protect_inputs(call, options->save_trace, err);
}

osc_status osc_parse_arguments(int argc, char **argv, osc_invocation *out, osc_error *err)
{
    *out = (osc_invocation){.options = {.setup.opt_level = -1,
                                        .schedule.warmup = -1,
                                        .margin = OSC_USUAL_MARGIN,
                                        .fail_above = -1},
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
        flags_ended |= out->command && out->command->bit == RECORD && out->options.operands.len;
    }
    OSC_TRY(osc_arena_status(&out->arena, err));
    return out->wants_help || out->wants_version ? OSC_OK : settle(out, err);
}

static void write_entry(osc_buf *out, const char *name, const char *value, const char *help)
{
    osc_buf_printf(out, "  %s %-*s %s\n", name, (int)(29 - strlen(name)), value, help);
}

void osc_write_help(const osc_command_entry *command, osc_buf *out)
{
    if (!command) {
        osc_buf_text(out, "ortscope shows why an ONNX model is slow in ONNX Runtime.\n\n"
                          "usage: ortscope COMMAND [FLAGS]\n\n");
        for (size_t i = 0; i < OSC_COUNT_OF(commands); i++)
            write_entry(out, commands[i].name, commands[i].operands, commands[i].summary);
        osc_buf_text(out, "\n`ortscope COMMAND --help` lists its flags.\n"
                          "Exit status: 0 done, 1 a gate failed, 2 wrong usage, 3 bad input or a "
                          "runtime failure.\n");
        return;
    }
    osc_buf_printf(out, "%s.\n\nusage: ortscope %s %s [FLAGS]\n\n", command->summary, command->name,
                   command->operands);
    for (size_t i = 0; i < OSC_COUNT_OF(flags); i++)
        if (flags[i].commands & command->bit)
            write_entry(out, flags[i].name, flags[i].value, flags[i].help);
}
