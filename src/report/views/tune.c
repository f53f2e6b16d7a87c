/* The report of `tune`: what was tried, and the settings to use. */
#include "report/views/commands.h"

#include "base/units.h"
#include "report/views/comparison.h"
#include "report/views/snippets.h"

static const char *as_flags(osc_arena *arena, const osc_texts *settings)
{
    osc_buf flags = {.arena = arena};
    for (size_t i = 0; i < settings->len; i++) {
        int name_len = (int)strcspn(settings->at[i], ".=");
        osc_buf_printf(&flags, "%s--%.*s %s", i ? " " : "", name_len, settings->at[i],
                       settings->at[i] + name_len + 1);
    }
    return osc_buf_string(&flags);
}

static void add_trials(osc_report *report, const osc_tune_result *result)
{
    osc_table *data = osc_report_data(
        report, "trials", "setting,against,ratio,ratio_low,ratio_high,outputs_match,error", false);
    osc_table *screen = osc_report_screen(report, "Tried,Against,Time ratio while screening");
    for (size_t i = 0; i < result->trials.len; i++) {
        const osc_tune_trial *trial = &result->trials.at[i];
        bool differs = trial->outputs == OSC_OUTPUTS_DIFFER;
        OSC_CELLS(data, osc_text(trial->setting), osc_text(trial->against),
                  osc_number(trial->ratio.value), osc_number(trial->ratio.low),
                  osc_number(trial->ratio.high),
                  trial->outputs == OSC_NOT_COMPARED ? osc_blank() : osc_flag(!differs),
                  osc_text(trial->failure));
        OSC_CELLS(screen, osc_text(trial->setting), osc_text(trial->against),
                  osc_text(trial->failure ? "failed"
                           : differs      ? "changes the outputs"
                                          : osc_ratio_text(&report->arena, trial->ratio)));
    }
}

static void add_headline(osc_report *report, const osc_tune_result *result)
{
    const osc_variant *chosen = &result->chosen->row.variant;
    const char *name =
        osc_basename(result->folder ? result->folder->path : result->chosen->run.setup.model);
    const char *start = result->started_from_defaults ? "the defaults" : "your settings";
    if (result->outcome == OSC_TUNE_FASTER)
        osc_report_headline(
            report, "%s is %s with %s than with %s", name,
            osc_difference_text(&report->arena, chosen->results[OSC_WHOLE].ratio.value),
            chosen->label, start);
    else if (result->outcome == OSC_TUNE_UNCHANGED)
        osc_report_headline(report,
                            "%s: %s are best%s; none of %zu others gains %s with the same outputs",
                            name, start, result->skipped ? " so far" : "", result->trials.len,
                            osc_show_share(result->comparison.margin).text);
    else
        osc_report_headline(report, "%s: cannot tell whether anything beats %s; %s", name, start,
                            result->outcome == OSC_TUNE_TOO_BUSY
                                ? "the machine is too busy"
                                : "the timings are too noisy for this --time");
}

static void add_settings(osc_report *report, const osc_tune_result *result)
{
    static const char *const outcomes[] = {[OSC_TUNE_FASTER] = "faster",
                                           [OSC_TUNE_UNCHANGED] = "unchanged",
                                           [OSC_TUNE_TOO_BUSY] = "unsure",
                                           [OSC_TUNE_TOO_NOISY] = "unsure"};
    osc_arena *arena = &report->arena;
    const osc_setup *setup = &result->chosen->run.setup;
    const char *python = osc_setup_as_python(arena, setup, result->folder),
               *c = osc_setup_as_c(arena, setup), *genai = osc_setup_as_genai(arena, setup);
    bool is_faster = result->outcome == OSC_TUNE_FASTER;
    osc_interval gain =
        is_faster ? osc_interval_inverse(result->chosen->row.variant.results[OSC_WHOLE].ratio)
                  : OSC_NO_INTERVAL;
    osc_table *record = osc_report_record(report, "tune");
    osc_record_add(record, "goal",
                   osc_text(result->goal == OSC_GOAL_THROUGHPUT ? "throughput" : "latency"));
    osc_record_add(record, "concurrency", osc_count(result->concurrency));
    osc_record_add(record, "outcome", osc_text(outcomes[result->outcome]));
    osc_record_add(record, "settings", osc_list(&result->settings));
    osc_record_add(record, "speedup", osc_number(gain.value));
    osc_record_add(record, "speedup_low", osc_number(gain.low));
    osc_record_add(record, "speedup_high", osc_number(gain.high));
    osc_record_add(record, "python", osc_text(python));
    osc_record_add(record, "c", osc_text(c));
    osc_record_add(record, "genai_config", osc_text(genai));
    if (!is_faster)
        return;
    const char *message =
        osc_arena_printf(arena, "Confirmed in a fresh race, at %s the speed. For ortscope: %s",
                         osc_ratio_text(arena, gain), as_flags(arena, &result->settings));
    const char *fix = osc_arena_printf(
        arena, "Use them in your program:\n# Python\n%s\n/* C */\n%s\n// genai_config.json\n%s",
        python, c, genai);
    osc_report_callout(report, (osc_callout){.title = "Settings", .message = message, .fix = fix});
    if (result->comparison.other_cores >= OSC_BUSY_CORES)
        osc_report_note(
            report, "These settings suit a busy machine, and may not be the best on an idle one.");
    if (setup->parallel)
        osc_report_note(report, "genai_config.json has no entry for the execution mode.");
}

void osc_view_tune(osc_report *report, const osc_screen *screen, const osc_tune_result *result)
{
    add_headline(report, result);
    add_trials(report, result);
    add_settings(report, result);
    double run_ns = result->chosen->row.variant.results[OSC_WHOLE].time_ns.value;
    if (result->goal == OSC_GOAL_THROUGHPUT)
        osc_report_line(
            report, "Goal",
            "throughput of %s: %s runs a second; a time is that of all runs over their number",
            osc_show_many((size_t)result->concurrency, "caller").text,
            osc_show_number(OSC_SECOND / run_ns).text);
    if (result->skipped)
        osc_report_note(report, "There was no time for %s; raise --time.",
                        osc_show_many(result->skipped, "more setting").text);
    osc_view_comparison(report, screen, &result->comparison);
    osc_view_mix(report, result->chosen->row.variant.mix);
    osc_report_notes(report, &result->notes);
}
