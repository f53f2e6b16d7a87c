/* ortscope tune: screens thread counts, then each other setting by itself, and lets the best of
 * them prove themselves in a fresh race. Only that race's figure is reported as a gain. */
#include "experiment/candidate.h"
#include "experiment/settings.h"
#include "os/machine.h"

#include "workflows/commands.h"
#include "workflows/tune/tune_space.h"

#define USUAL_NS (60 * OSC_SECOND)

/* The share of the budget that has gone by the end of each stage. */
#define AFTER_THREADS 0.2
#define AFTER_SETTINGS 0.6
#define AFTER_PRUNING 0.75

/* However short the time. On a busy machine one process keeps a lucky setting, and three leave a
 * gain of seven times unsure. */
enum { PRUNING_ROUNDS = 3, CONFIRMING_ROUNDS = 5 };

typedef struct {
    osc_options options;
    osc_workspace *workspace;
    osc_candidates all;
    osc_candidate *start, *best;
    osc_texts kept; /* the settings that make `best` */
    osc_texts notes;
    osc_table *trials, *screen;
    int64_t start_ns, budget_ns;
    double other_cores;
    size_t tried, skipped, doubtful;
} tuning;

static int64_t left_ns(const tuning *t, double share)
{
    return t->start_ns + (int64_t)(share * (double)t->budget_ns) - osc_now_ns();
}

static osc_status add(tuning *t, const osc_candidate *from, const osc_texts *settings,
                      osc_candidate **out, osc_error *err)
{
    osc_arena *arena = &t->workspace->arena;
    osc_run_request run = from->run;
    osc_buf label = {.arena = arena};
    for (size_t i = 0; i < settings->len; i++) {
        OSC_TRY(osc_setting_apply(arena, settings->at[i], &run, err));
        osc_buf_join(&label, " ", settings->at[i]);
    }
    OSC_TRY(osc_candidates_add(t->workspace, &t->all, &run, osc_buf_string(&label), out, err));
    return osc_candidate_record_failure(
        *out, osc_candidate_prepare(t->workspace, *out, t->start, &t->notes, err), err);
}

static osc_status race(tuning *t, osc_candidates list, double until, bool screening,
                       size_t least_rounds, osc_error *err)
{
    osc_race_rules rules = {t->options.run.schedule, t->options.margin,
                            .throughput = t->options.throughput, .screening = screening,
                            .least_rounds = least_rounds};
    rules.schedule.time_ns = OSC_MAX(left_ns(t, until), t->budget_ns / 10);
    /* While screening, it is enough to know which side of a gain a setting is on. */
    rules.threshold = screening ? 1 - t->options.margin : 0;
    rules.threshold_only = screening;
    double other_cores;
    OSC_TRY(osc_candidates_race(t->workspace, list, &rules, &other_cores, err));
    t->other_cores = fmax(t->other_cores, other_cores);
    return OSC_OK;
}

static double ratio_of(const osc_candidate *v)
{
    bool counts = !v->row.variant.failure && v->row.agreement.verdict != OSC_OUTPUTS_DIFFER;
    return counts ? v->row.variant.results->ratio.value : NAN;
}

static void add_trial(tuning *t, const osc_candidate *against, const osc_candidate *v)
{
    const osc_comparison_row *r = &v->row;
    const osc_race_result *s = r->variant.results;
    bool differs = r->agreement.verdict == OSC_OUTPUTS_DIFFER;
    OSC_CELLS(t->trials, osc_text(r->variant.label), osc_text(against->row.variant.label),
              osc_number(s->ratio.value), osc_number(s->ratio.low), osc_number(s->ratio.high),
              r->agreement.verdict ? osc_flag(!differs) : osc_blank(),
              osc_text(r->variant.failure));
    OSC_CELLS(t->screen, osc_text(r->variant.label), osc_text(against->row.variant.label),
              osc_text(r->variant.failure ? "failed"
                       : differs          ? "changes the outputs"
                                          : osc_ratio_text(&t->workspace->arena, s->ratio)));
    t->tried++;
    t->doubtful += !isnan(ratio_of(v)) && !(s->ratio.low > 1 - 3 * t->options.margin);
}

static bool same_key(const char *a, const char *b)
{
    return strncmp(a, b, strcspn(a, "=") + 1) == 0;
}

/* Races each setting by itself on top of the best so far, and keeps those that seem to gain. */
static osc_status screen(tuning *t, osc_texts settings, double until, osc_error *err)
{
    osc_arena *arena = &t->workspace->arena;
    osc_candidates list = {0};
    OSC_PUSH(arena, list, t->best);
    /* Each is loaded once to be checked, and at least once more to be timed. */
    int64_t loading_ends_ns = osc_now_ns() + left_ns(t, until) / 3;
    for (size_t i = 0; i < settings.len; i++) {
        osc_candidate *v;
        if (i > 1 && osc_now_ns() > loading_ends_ns) {
            t->skipped++;
            continue;
        }
        OSC_TRY(add(t, t->best, &(osc_texts){&settings.at[i], 1, 1}, &v, err));
        OSC_PUSH(arena, list, v);
    }
    if (list.len < 2)
        return osc_arena_status(arena, err);
    OSC_TRY(race(t, list, until, true, 0, err));
    size_t before = t->kept.len;
    for (size_t i = 1; i < list.len; i++) {
        const char *setting = list.at[i]->row.variant.label;
        bool wins = ratio_of(list.at[i]) < 1 - t->options.margin;
        for (size_t k = 1; k < list.len; k++)
            wins &= !same_key(setting, list.at[k]->row.variant.label) ||
                    !(ratio_of(list.at[k]) < ratio_of(list.at[i]));
        add_trial(t, list.at[0], list.at[i]);
        if (wins)
            OSC_PUSH(arena, t->kept, setting);
    }
    return t->kept.len > before ? add(t, t->start, &t->kept, &t->best, err) : OSC_OK;
}

/* A setting that won by luck would ride along with a real gain, so each must be missed. */
static osc_status prune(tuning *t, osc_error *err)
{
    osc_arena *arena = &t->workspace->arena;
    osc_candidates list = {0};
    OSC_PUSH(arena, list, t->best);
    for (size_t out = 0; out < t->kept.len; out++) {
        osc_texts rest = {0};
        osc_candidate *v;
        for (size_t i = 0; i < t->kept.len; i++)
            if (i != out)
                OSC_PUSH(arena, rest, t->kept.at[i]);
        OSC_TRY(add(t, t->start, &rest, &v, err));
        OSC_PUSH(arena, list, v);
    }
    OSC_TRY(osc_arena_status(arena, err));
    OSC_TRY(race(t, list, AFTER_PRUNING, true, PRUNING_ROUNDS, err));
    osc_texts needed = {0};
    for (size_t i = 0; i < t->kept.len; i++)
        if (!(ratio_of(list.at[i + 1]) < 1 + t->options.margin))
            OSC_PUSH(arena, needed, t->kept.at[i]);
    /* Two cures for one fault each make the other needless. The first to be found stays. */
    needed = needed.len ? needed : (osc_texts){t->kept.at, 1, 1};
    osc_candidate *pair[] = {t->best, NULL};
    OSC_TRY(add(t, t->start, &needed, &pair[1], err));
    /* Those that are not missed one by one may be missed together. */
    if (needed.len + 1 < t->kept.len) {
        OSC_TRY(race(t, (osc_candidates){pair, 2, 2}, AFTER_PRUNING, true, PRUNING_ROUNDS, err));
        if (!(ratio_of(pair[1]) < 1 + t->options.margin))
            return OSC_OK;
    }
    t->kept = needed;
    t->best = pair[1];
    return OSC_OK;
}

static osc_status search(tuning *t, osc_candidates *finalists, osc_error *err)
{
    osc_arena *arena = &t->workspace->arena;
    osc_machine machine = osc_machine_detect("");
    int cores = (int)fmin(machine.allowed_cpus, ceil(machine.quota_cpus));
    const osc_setup *setup = &t->options.run.setup;
    if (t->options.throughput && !t->options.run.schedule.concurrency)
        t->options.run.schedule.concurrency = cores;
    bool has_own = setup->threads || setup->opt_level >= 0 || setup->config.len ||
                   setup->ep_options.len || setup->parallel || setup->no_arena ||
                   setup->no_memory_pattern;
    OSC_TRY(osc_candidates_add(t->workspace, &t->all, &t->options.run,
                               has_own ? "your settings" : "defaults", &t->start, err));
    OSC_TRY(osc_candidate_prepare(t->workspace, t->best = t->start, NULL, &t->notes, err));
    t->start_ns = osc_now_ns();
    OSC_TRY(screen(t, osc_tune_threads(arena, setup, cores), AFTER_THREADS, err));
    OSC_TRY(screen(t, osc_tune_settings(arena, &t->best->run.setup, t->start->row.version, cores),
                   AFTER_SETTINGS, err));
    if (t->kept.len > 1 && !t->best->row.variant.failure)
        OSC_TRY(prune(t, err));
    OSC_PUSH(arena, *finalists, t->start);
    if (t->best != t->start)
        OSC_PUSH(arena, *finalists, t->best);
    OSC_TRY(osc_arena_status(arena, err));
    return t->best == t->start ? race(t, *finalists, 0, false, 0, err)
                               : race(t, *finalists, 1, false, CONFIRMING_ROUNDS, err);
}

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

static void describe(const tuning *t, bool won, osc_report *report)
{
    osc_arena *arena = &t->workspace->arena;
    const osc_race_result *s = t->best->row.variant.results;
    const osc_setup *setup = &(won ? t->best : t->start)->run.setup;
    const osc_texts *kept = won ? &t->kept : &(osc_texts){0};
    const char *code[] = {osc_setup_as_python(arena, setup), osc_setup_as_c(arena, setup),
                          osc_setup_as_genai(arena, setup)};
    bool busy = t->other_cores >= OSC_BUSY_CORES;
    bool doubtful = t->doubtful > t->tried / 2 || s->verdict == OSC_UNSURE;
    const char *outcome = won ? "faster" : busy || doubtful ? "unsure" : "unchanged";
    osc_interval gain = won ? osc_interval_inverse(s->ratio) : OSC_NO_INTERVAL;
    osc_table *record = osc_report_record(report, "tune");
    osc_record_add(record, "goal", osc_text(t->options.throughput ? "throughput" : "latency"));
    osc_record_add(record, "concurrency",
                   osc_count(OSC_MAX(t->options.run.schedule.concurrency, 1)));
    osc_record_add(record, "outcome", osc_text(outcome));
    osc_record_add(record, "settings", osc_list(kept));
    osc_record_add(record, "speedup", osc_number(gain.value));
    osc_record_add(record, "speedup_low", osc_number(gain.low));
    osc_record_add(record, "speedup_high", osc_number(gain.high));
    osc_record_add(record, "python", osc_text(code[0]));
    osc_record_add(record, "c", osc_text(code[1]));
    osc_record_add(record, "genai_config", osc_text(code[2]));

    const char *name = osc_basename(setup->model), *start = t->start->row.variant.label;
    const char *whose = osc_same(start, "defaults") ? "the defaults" : start;
    if (won)
        osc_report_headline(report, "%s is %s with %s than with %s", name,
                            osc_difference_text(arena, s->ratio.value), t->best->row.variant.label,
                            whose);
    else if (busy || doubtful)
        osc_report_headline(report, "%s: cannot tell whether anything beats %s; %s", name, whose,
                            busy ? "the machine is too busy"
                                 : "the timings are too noisy for this --time");
    else
        osc_report_headline(
            report, "%s: %s are best%s; none of %zu others gains %s with the same outputs", name,
            whose, t->skipped ? " so far" : "", t->tried, osc_show_share(t->options.margin).text);
    if (won)
        osc_report_callout(
            report,
            (osc_callout){"Settings",
                          osc_arena_printf(
                              arena, "Confirmed in a fresh race, at %s the speed. For ortscope: %s",
                              osc_ratio_text(arena, gain), as_flags(arena, kept)),
                          osc_arena_printf(arena,
                                           "Use them in your program:\n# Python\n%s\n/* C */\n%s\n"
                                           "// genai_config.json\n%s",
                                           code[0], code[1], code[2])});
    if (t->options.throughput)
        osc_report_line(
            report, "Goal",
            "throughput of %s: %s runs a second; a time is that of all runs over their number",
            osc_show_many((size_t)t->options.run.schedule.concurrency, "caller").text,
            osc_show_number(OSC_SECOND / (won ? s : t->start->row.variant.results)->time_ns.value)
                .text);
    if (won && busy)
        osc_report_note(
            report, "These settings suit a busy machine, and may not be the best on an idle one.");
    if (won && setup->parallel)
        osc_report_note(report, "genai_config.json has no entry for the execution mode.");
    if (t->skipped)
        osc_report_note(report, "There was no time for %s; raise --time.",
                        osc_show_many(t->skipped, "more setting").text);
}

osc_status osc_command_tune(const osc_options *options, osc_workspace *workspace,
                            osc_report *report, osc_error *err)
{
    tuning t = {*options, workspace, .other_cores = NAN,
                .budget_ns =
                    options->run.schedule.time_ns ? options->run.schedule.time_ns : USUAL_NS};
    t.trials = osc_report_data(
        report, "trials", "setting,against,ratio,ratio_low,ratio_high,outputs_match,error", false);
    t.screen = osc_report_screen(report, "Tried,Against,Time ratio while screening");
    osc_candidates finalists = {0};
    osc_status status = search(&t, &finalists, err);
    if (status == OSC_OK) {
        osc_comparison results = osc_candidates_comparison(workspace, finalists, options->margin);
        results.other_cores = t.other_cores;
        describe(&t, t.best->row.variant.results->verdict == OSC_FASTER && !isnan(ratio_of(t.best)),
                 report);
        osc_view_comparison(report, &options->screen, &results);
        osc_report_notes(report, &t.notes);
    }
    osc_candidates_close(&t.all);
    return status == OSC_OK ? osc_arena_status(&workspace->arena, err) : status;
}
