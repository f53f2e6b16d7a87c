/* The report of `tune`: what it found, and the settings to use. */
#include "report/views/commands.h"

#include "base/units.h"
#include "diagnose/output_name.h"
#include "os/path.h"
#include "os/shell.h"
#include "report/views/device_memory.h"
#include "report/views/goal.h"
#include "report/views/optimize_attempts.h"
#include "report/views/quality.h"
#include "report/views/snippets.h"
#include "report/views/tune_trials.h"

static const osc_variant *chosen_of(const osc_tune_result *result)
{
    return &result->chosen->row.variant;
}

static bool has_changed(const osc_tune_result *result)
{
    return result->chosen != result->start;
}

static bool uses_stored_model(const osc_tune_result *result)
{
    return result->storage && result->storage->is_changed &&
           !osc_same(result->chosen->run.setup.model, result->start->run.setup.model);
}

/* A variable of the environment has no flag. */
static const char *as_flags(osc_arena *arena, const osc_texts *settings)
{
    osc_buf flags = {.arena = arena};
    for (size_t i = 0; i < settings->len; i++) {
        int name_len = (int)strcspn(settings->at[i], ".=");
        const char *value = osc_shell_word(arena, settings->at[i] + name_len + 1);
        osc_buf_join(&flags, " ",
                     osc_starts(settings->at[i], "env.")
                         ? osc_arena_printf(arena, "(with %s in the environment)", value)
                         : osc_arena_printf(arena, "--%.*s %s", name_len, settings->at[i], value));
    }
    return osc_buf_string(&flags);
}

/* Such as "a p95 of 20.0 ms and 300 MB", of those that have a limit. */
static const char *limited_text(osc_arena *arena, const osc_tune_limits *limits, double p95_ns,
                                double bytes)
{
    osc_buf text = {.arena = arena};
    if (limits->p95_ns)
        osc_buf_printf(&text, "a p95 of %s", osc_show_time(p95_ns).text);
    if (limits->peak_bytes)
        osc_buf_printf(&text, "%sa peak of %s", text.len ? " and " : "",
                       osc_show_bytes(bytes).text);
    return osc_buf_string(&text);
}

static const char *limits_text(osc_arena *arena, const osc_tune_limits *limits)
{
    return limited_text(arena, limits, (double)limits->p95_ns, (double)limits->peak_bytes);
}

static const char *reached_text(osc_arena *arena, const osc_tune_limits *limits,
                                const osc_variant *variant)
{
    return limited_text(arena, limits, variant->costs.p95_ns, variant->costs.eventual_bytes);
}

static void add_gain_headline(osc_report *report, const osc_tune_result *result, const char *name,
                              const char *start)
{
    osc_arena *arena = &report->arena;
    const osc_variant *chosen = chosen_of(result);
    double ratio = osc_variant_cost(chosen, result->goal).ratio.value;
    if (result->goal == OSC_GOAL_LATENCY)
        osc_report_headline(report, "%s is %s with %s than with %s", name,
                            osc_difference_text(arena, ratio), chosen->label, start);
    else if (result->goal == OSC_GOAL_THROUGHPUT)
        osc_report_headline(report, "%s serves %s items a second with %s, which is %s than with %s",
                            name, osc_show_number(chosen->costs.items_per_s).text, chosen->label,
                            osc_difference_text(arena, ratio), start);
    else
        osc_report_headline(
            report, "%s %s%s; %s", uses_stored_model(result) ? result->model_path : name,
            osc_cost_gain_text(arena, result->goal, &result->start->row.variant, chosen),
            result->settings.len ? ", with the settings below" : "",
            osc_time_cost_text(arena, chosen));
}

static void add_headline(osc_report *report, const osc_tune_result *result)
{
    osc_arena *arena = &report->arena;
    const osc_variant *chosen = chosen_of(result);
    const char *name =
        osc_basename(result->folder && !uses_stored_model(result) ? result->folder->path
                                                                  : result->start->row.path);
    const char *start = result->started_from_defaults ? "the defaults" : "your settings";
    const char *limits = limits_text(arena, &result->limits);
    switch (result->outcome) {
    case OSC_TUNE_FASTER:
        add_gain_headline(report, result, name, start);
        break;
    case OSC_TUNE_WITHIN_LIMITS:
        osc_report_headline(report, "%s stays within %s with %s, which %s do not", name, limits,
                            chosen->label, start);
        break;
    case OSC_TUNE_UNMET:
        osc_report_headline(
            report, "%s: nothing that was tried stays within %s; the nearest is %s, with %s", name,
            limits, reached_text(arena, &result->limits, chosen),
            has_changed(result) ? chosen->label : start);
        break;
    case OSC_TUNE_UNCHANGED:
        osc_report_headline(
            report, "%s: %s are best%s; none of %zu others gains %s with the same outputs%s", name,
            start, result->skipped ? " so far" : "", result->trials.len,
            osc_show_share(result->comparison.margin).text,
            *limits                            ? " and within the limits"
            : osc_goal_is_a_cost(result->goal) ? " and at little cost in time"
                                               : "");
        break;
    case OSC_TUNE_BEST_FAILED:
        osc_report_headline(report,
                            "%s: cannot tell whether anything beats %s; the best candidate failed",
                            name, start);
        break;
    case OSC_TUNE_TOO_BUSY:
    case OSC_TUNE_TOO_NOISY:
        osc_report_headline(report, "%s: cannot tell whether anything beats %s; %s", name, start,
                            result->outcome == OSC_TUNE_TOO_BUSY
                                ? "the machine is too busy"
                                : "the timings are too noisy for this --time");
        break;
    }
}

/* What the session's options cannot say, as sentences. Empty unless the goal is throughput. */
static osc_texts serving_sentences(osc_arena *arena, const osc_tune_result *result)
{
    const osc_serving *serving = &chosen_of(result)->serving;
    osc_texts sentences = {0};
    if (result->goal != OSC_GOAL_THROUGHPUT)
        return sentences;
    if (serving->processes > 1)
        OSC_PUSH(arena, sentences,
                 osc_arena_printf(arena,
                                  "Start %lld worker processes, each with a session of its own.",
                                  (long long)serving->processes));
    OSC_PUSH(arena, sentences,
             serving->callers > 1
                 ? osc_arena_printf(arena, "Call one session from %lld threads at once.",
                                    (long long)serving->callers)
                 : "Give a session one run at a time.");
    if (result->batch >= OSC_BATCH_UNCHECKED)
        OSC_PUSH(arena, sentences,
                 osc_arena_printf(arena, "Use a batch size of %s.",
                                  osc_show_count(serving->items).text));
    return sentences;
}

static const char *commented(osc_arena *arena, const osc_texts *sentences, const char *open,
                             const char *close, const char *code)
{
    osc_buf text = {.arena = arena};
    for (size_t i = 0; i < sentences->len; i++)
        osc_buf_printf(&text, "%s%s%s\n", open, sentences->at[i], close);
    osc_buf_text(&text, code);
    return osc_buf_string(&text);
}

static void add_record(osc_report *report, const osc_tune_result *result)
{
    static const char *const outcomes[] = {
        [OSC_TUNE_FASTER] = "faster",     [OSC_TUNE_WITHIN_LIMITS] = "within_limits",
        [OSC_TUNE_UNMET] = "unmet",       [OSC_TUNE_UNCHANGED] = "unchanged",
        [OSC_TUNE_TOO_BUSY] = "unsure",   [OSC_TUNE_TOO_NOISY] = "unsure",
        [OSC_TUNE_BEST_FAILED] = "unsure"};
    const osc_variant *chosen = chosen_of(result);
    bool serves = result->goal == OSC_GOAL_THROUGHPUT;
    osc_interval ratio =
        has_changed(result) ? osc_variant_cost(chosen, result->goal).ratio : OSC_NO_INTERVAL;
    osc_interval gain = osc_interval_inverse(ratio);
    osc_table *record = osc_report_record(report, "tune");
    osc_record_add(record, "goal", osc_text(osc_goal_name(result->goal)));
    osc_record_add(record, "concurrency",
                   osc_count(serves ? chosen->serving.callers
                                    : OSC_MAX(result->chosen->run.schedule.concurrency, 1)));
    osc_record_add(record, "outcome", osc_text(outcomes[result->outcome]));
    osc_record_add(record, "settings", osc_list(&result->settings));
    osc_record_add(record, "speedup", osc_number(gain.value));
    osc_record_add(record, "speedup_low", osc_number(gain.low));
    osc_record_add(record, "speedup_high", osc_number(gain.high));
    osc_record_add(record, "processes", osc_count(OSC_MAX(chosen->serving.processes, 1)));
    osc_record_add(record, "threads",
                   osc_count(chosen->setup.threads ? (double)chosen->setup.threads : NAN));
    osc_record_add(record, "batch", osc_number(serves ? chosen->serving.items : NAN));
    osc_record_add(record, "batch_dim", osc_text(result->batch_name));
    osc_record_add(record, "items_per_s", osc_number(serves ? chosen->costs.items_per_s : NAN));
    osc_record_add(record, "p95_us", osc_time(chosen->costs.p95_ns));
    osc_record_add(record, "load_us", osc_time(chosen->costs.load_ns.value.value));
    osc_record_add(record, "first_answer_us", osc_time(chosen->costs.first_answer_ns.value.value));
    osc_record_add(record, "peak_memory_bytes", osc_bytes(chosen->costs.peak_bytes.value.value));
    osc_record_add(record, "eventual_memory_bytes", osc_bytes(round(chosen->costs.eventual_bytes)));
    osc_add_device_fields(record, &chosen->costs.device_memory);
    osc_record_add(record, "batch_checked",
                   result->batch >= OSC_BATCH_UNCHECKED
                       ? osc_flag(result->batch == OSC_BATCH_INDEPENDENT)
                       : osc_blank());
    osc_record_add(record, "model", osc_text(result->model_path));
    osc_record_add(record, "tied_to",
                   osc_text(result->model_path ? result->storage->tied_to : NULL));
}

static const char *confirmation(osc_arena *arena, const osc_tune_result *result)
{
    osc_buf text = {.arena = arena};
    osc_interval ratio = osc_variant_cost(chosen_of(result), result->goal).ratio;
    if (!has_changed(result))
        osc_buf_text(&text, "These are the settings that the search started from.");
    else if (osc_goal_is_a_cost(result->goal))
        osc_buf_printf(&text, "Measured in a fresh race, at %s the %s.",
                       osc_ratio_text(arena, ratio),
                       result->goal == OSC_GOAL_LOAD ? "time to a first answer" : "peak memory");
    else
        osc_buf_printf(&text, "%s in a fresh race, at %s the speed.",
                       result->outcome == OSC_TUNE_FASTER ? "Confirmed" : "Measured",
                       osc_ratio_text(arena, osc_interval_inverse(ratio)));
    const osc_serving *serving = &chosen_of(result)->serving;
    if (result->batch == OSC_BATCH_UNCHECKED && serving->items > 1)
        osc_buf_text(&text,
                     " Whether an item's outputs depend on the others in its batch could not "
                     "be checked, so check that yourself.");
    if (result->settings.len && result->goal != OSC_GOAL_THROUGHPUT)
        osc_buf_printf(&text, " For ortscope: %s", as_flags(arena, &result->settings));
    return osc_buf_string(&text);
}

static void add_settings(osc_report *report, const osc_tune_result *result)
{
    osc_arena *arena = &report->arena;
    const osc_setup *setup = &result->chosen->run.setup;
    osc_measured_session session = {.setup = setup,
                                    .runtime = &result->chosen->row.variant.runtime,
                                    .version = result->chosen->row.version,
                                    .generates = result->chosen->generation != NULL};
    osc_texts serving = serving_sentences(arena, result);
    const char *python =
        commented(arena, &serving, "# ", "", osc_setup_as_python(arena, &session, result->folder));
    const char *c = osc_setup_as_c(arena, &session);
    bool replays = osc_setup_replays_graph(setup);
    if (replays && session.generates && !(result->folder && result->folder->is_genai))
        osc_report_note(report,
                        "To replay the steps, bind the cache, the mask and the other inputs once, "
                        "at their final sizes, and run the prompt with the run option "
                        "gpu_graph_id=-1. Optimum does not do that; onnxruntime-genai does.");
    if (uses_stored_model(result))
        c = osc_arena_printf(arena, "%s /* Then load the model that was written. */", c);
    if (replays && !session.generates)
        c = osc_arena_printf(arena, "%s\n%s", c,
                             osc_replay_as_c(arena, setup, &result->chosen->inputs.feeds,
                                             &result->chosen->ports.outputs));
    const char *genai = osc_setup_as_genai(arena, setup);
    osc_table *record = osc_report_record(report, "tune");
    osc_record_add(record, "python", osc_text(python));
    osc_record_add(record, "c", osc_text(commented(arena, &serving, "/* ", " */", c)));
    osc_record_add(record, "genai_config", osc_text(genai));
    if (!has_changed(result) && !serving.len)
        return;
    osc_buf fix = {.arena = arena};
    osc_buf_printf(&fix, "Use them in your program:\n# Python\n%s\n/* C */\n%s", python, c);
    if ((result->goal == OSC_GOAL_LATENCY && session.generates) ||
        (result->folder && result->folder->is_genai))
        osc_buf_printf(&fix, "\n// genai_config.json\n%s", genai);
    osc_report_callout(report, (osc_callout){.title = result->outcome == OSC_TUNE_UNMET
                                                          ? "The nearest settings"
                                                          : "Settings",
                                             .message = confirmation(arena, result),
                                             .fix = osc_buf_string(&fix)});
    if (has_changed(result) && result->comparison.other_cores >= OSC_BUSY_CORES &&
        result->goal != OSC_GOAL_MEMORY)
        osc_report_note(
            report, "These settings suit a busy machine, and may not be the best on an idle one.");
    if (setup->parallel && result->goal == OSC_GOAL_LATENCY && session.generates)
        osc_report_note(report, "genai_config.json has no entry for the execution mode.");
}

static void add_batch(osc_report *report, const osc_tune_result *result)
{
    double largest = 0;
    for (size_t i = 0; i < result->trials.len; i++)
        largest = fmax(largest, result->trials.at[i].variant.serving.items);
    if (result->batch == OSC_BATCH_FIXED)
        osc_report_line(report, "Batch",
                        "the model has no free batch axis; an export with one may serve more");
    else if (result->batch == OSC_BATCH_GIVEN)
        osc_report_line(report, "Batch",
                        "%s is held by --dim or --shape; to have it searched, give only the other "
                        "dimensions, with --dim",
                        result->batch_name);
    else if (result->batch == OSC_BATCH_MIXES_ITEMS)
        osc_report_line(report, "Batch",
                        "%s is held, since more rows along it change the outputs of the first",
                        result->batch_name);
    else
        osc_report_line(report, "Batch", "the dimension %s, tried up to %s%s", result->batch_name,
                        osc_show_count(largest).text,
                        osc_pass_runs(result->start->row.variant.mix) > 1
                            ? ", with each batch padded to its longest request"
                            : "");
}

static void add_serving(osc_report *report, const osc_tune_result *result)
{
    const osc_variant *chosen = chosen_of(result), *start = &result->start->row.variant;
    osc_report_line(
        report, "Goal",
        "throughput: %s items a second, with a p95 of %s for a run and a peak of %s in all",
        osc_show_number(chosen->costs.items_per_s).text, osc_show_time(chosen->costs.p95_ns).text,
        osc_show_bytes(chosen->costs.peak_bytes.value.value).text);
    osc_report_line(
        report, "Started at", "1 process, %s on its session and a batch of %s: %s items a second",
        osc_show_many((size_t)start->serving.callers, "caller").text,
        osc_show_count(start->serving.items).text, osc_show_number(start->costs.items_per_s).text);
    add_batch(report, result);
    osc_report_note(report,
                    "Every caller always has a batch ready here. The p95 is of the time in ONNX "
                    "Runtime alone, so add what a request waits in your queue%s. In the table of "
                    "variants, a run's time is that of all runs over their number.",
                    chosen->serving.items > 1 ? " and for its batch to fill" : "");
}

/* The start of a command that optimizes the model that was tuned. */
static const char *optimize_command(osc_arena *arena, const osc_tune_result *result)
{
    const char *input = result->start->row.path;
    return osc_arena_printf(arena, "ortscope optimize %s %s", osc_shell_word(arena, input),
                            osc_optimized_name(arena, input, result->folder != NULL, ""));
}

static void add_storage(osc_report *report, const osc_tune_result *result)
{
    const osc_optimize_result *stored = result->storage;
    if (has_changed(result))
        osc_view_cost_changes(report, &result->start->row.variant, chosen_of(result));
    if (!stored)
        return;
    osc_view_optimize_attempts(report, stored);
    if (result->model_path)
        osc_report_line(report, "Written", "%s%s%s%s", result->model_path,
                        stored->data.name ? ", with its weights in " : "",
                        stored->data.name ? stored->data.name : "",
                        uses_stored_model(result) ? ""
                        : stored->is_changed      ? "; the last race did not confirm its gain"
                                                  : "; it is an unchanged copy");
    else if (stored->is_changed)
        osc_report_line(report, "Written", "nothing, since the last race did not confirm a gain");
    if (result->model_path && stored->tied_to)
        osc_view_tie(report, result->model_path, stored->tied_to, stored->was_tied);
    if (result->goal == OSC_GOAL_MEMORY)
        osc_report_line(report, "Next",
                        "smaller weights may save more: %s --goal memory, with "
                        "--data and --quality to allow quantizing",
                        optimize_command(&report->arena, result));
}

static void add_limits(osc_report *report, const osc_tune_result *result)
{
    enum { ENOUGH_FOR_P95 = 100 };
    const osc_tune_limits *limits = &result->limits;
    const osc_variant *chosen = chosen_of(result);
    if (!limits->p95_ns && !limits->peak_bytes)
        return;
    osc_report_line(
        report, "Limit", "%s; the result has %s, over %s", limits_text(&report->arena, limits),
        reached_text(&report->arena, limits, chosen), osc_show_many(chosen->samples, "run").text);
    if (limits->p95_ns && chosen->samples < ENOUGH_FOR_P95)
        osc_report_note(
            report, "So few runs may miss a slow tail. Raise --time before you rely on the p95.");
}

/* The flags that repeat the run, but for those whose names start with `left_out`, if it is given.
 */
static const char *conditions_of(osc_arena *arena, const osc_run_request *run, const char *left_out)
{
    osc_buf text = {.arena = arena};
    for (size_t i = 0; i < run->conditions.len; i++)
        if (!left_out || !osc_starts(run->conditions.at[i] + 1, left_out))
            osc_buf_text(&text, run->conditions.at[i]);
    return osc_buf_string(&text);
}

static void add_untried(osc_report *report, const osc_tune_result *result)
{
    osc_arena *arena = &report->arena;
    const osc_run_request *run = &result->start->run;
    const osc_untried *untried = &result->untried;
    const char *model = osc_shell_word(arena, result->start->row.path);
    const char *same = conditions_of(arena, run, NULL);
    bool needs_data = !result->start->generation && !run->inputs.data;
    const char *quality = result->usual_limit ? osc_arena_printf(arena, "%s --quality %s",
                                                                 needs_data ? " --data PATH" : "",
                                                                 result->usual_limit)
                                              : "";
    osc_texts next = {0};
    if (untried->fp16_model)
        OSC_PUSH(arena, next,
                 osc_arena_printf(arena, "# float16, which changes the results\n%s%s%s",
                                  optimize_command(arena, result), quality, same));
    if (untried->tf32 || untried->tensorrt_fp16)
        OSC_PUSH(arena, next,
                 osc_arena_printf(arena, "# %s, which changes the results\nortscope tune %s%s%s",
                                  untried->tf32 ? "TF32" : "float16", model, quality, same));
    if (untried->tensorrt)
        OSC_PUSH(
            arena, next,
            osc_arena_printf(arena,
                             "# TensorRT, if it is installed; an engine can take minutes to build\n"
                             "ortscope tune %s --ep tensorrt%s",
                             model, conditions_of(arena, run, "--ep")));
    if (untried->engine_cache)
        osc_report_note(report,
                        "TensorRT builds its engines in every session, unless you keep them with "
                        "trt_engine_cache_enable and trt_timing_cache_enable.");
    osc_buf commands = {.arena = arena};
    for (size_t i = 0; i < next.len; i++) {
        osc_buf_printf(&commands, "\n%s", next.at[i]);
        next.at[i] = strchr(next.at[i], '\n') ? strchr(next.at[i], '\n') + 1 : "";
    }
    osc_record_add(osc_report_record(report, "tune"), "next", osc_list(&next));
    if (next.len)
        osc_report_callout(report,
                           (osc_callout){.title = "Not tried",
                                         .message = "These may gain more.",
                                         .fix = osc_arena_printf(arena, "Measure them:%s",
                                                                 osc_buf_string(&commands))});
}

void osc_view_tune(osc_report *report, const osc_screen *screen, const osc_tune_result *result)
{
    add_headline(report, result);
    add_record(report, result);
    add_settings(report, result);
    if (result->goal == OSC_GOAL_THROUGHPUT)
        add_serving(report, result);
    if (osc_goal_is_a_cost(result->goal))
        add_storage(report, result);
    add_limits(report, result);
    add_untried(report, result);
    if (result->quality)
        osc_view_quality(report, chosen_of(result)->label, result->quality);
    if (result->goal == OSC_GOAL_MEMORY || result->limits.peak_bytes)
        osc_note_host_memory(report, &result->start->row.variant.setup);
    osc_view_tune_trials(report, result);
    if (result->skipped)
        osc_report_note(report, "There was no time for %s; raise --time.",
                        osc_show_many(result->skipped, "more setting").text);
    osc_view_comparison(report, screen, &result->comparison);
    osc_view_mix(report, result->start->row.variant.mix);
    osc_report_notes(report, &result->notes);
}
