/* The report of `bisect`. */
#include "report/views/commands.h"

#include "base/units.h"
#include "base/version.h"
#include "os/path.h"
#include "report/views/comparison.h"
#include "report/views/snippets.h"

static const char *const build_statuses[] = {
    [OSC_BUILD_GOOD] = "good",
    [OSC_BUILD_BAD] = "bad",
    [OSC_BUILD_UNSURE] = "unsure",
    [OSC_BUILD_SKIPPED] = "skipped",
};

static const char *const experiment_outcomes[] = {
    [OSC_EXPERIMENT_FAILED] = "failed",           [OSC_EXPERIMENT_NO_EFFECT] = "not it",
    [OSC_EXPERIMENT_UNCONFIRMED] = "unconfirmed", [OSC_EXPERIMENT_CAUSE] = "cause",
    [OSC_EXPERIMENT_WORKAROUND] = "workaround",   [OSC_EXPERIMENT_OTHER_OUTPUTS] = "other outputs",
};

static void add_headline(const osc_bisect_result *b, osc_report *report)
{
    osc_arena *arena = &report->arena;
    const osc_race_result *s = b->pair[1].variant.results;
    const char *model = osc_basename(b->request->run.setup.model), *good = b->good->name,
               *bad = b->bad->name;
    const char *op = b->slow_op;
    if (b->outcome == OSC_BISECT_FOUND)
        osc_report_headline(report, "%s is %s on %s than on %s%s%s", model,
                            osc_difference_text(arena, s->ratio.value), bad, good,
                            op ? ", in " : "", op ? op : "");
    else if (b->outcome == OSC_BISECT_NO_SINGLE_STEP)
        osc_report_headline(
            report,
            "%s is %s at the bad end, but no one step was confirmed: from %s to %s it is %s", model,
            osc_difference_text(arena, b->ends_ratio.value), good, bad,
            osc_ratio_text(arena, s->ratio));
    else if (b->outcome == OSC_BISECT_BAD_IS_FASTER)
        osc_report_headline(
            report,
            "%s is %s on %s than on %s; to find the build that gained, swap --good and --bad",
            model, osc_difference_text(arena, s->ratio.value), bad, good);
    else if (b->outcome == OSC_BISECT_NO_DIFFERENCE)
        osc_report_headline(
            report,
            "%s does not differ between %s and %s, within %s, so there is nothing to bisect", model,
            good, bad, osc_show_share(b->request->margin).text);
    else
        osc_report_headline(report,
                            "Cannot tell whether %s differs between %s and %s, so nothing was "
                            "bisected: it takes %s the time",
                            model, good, bad, osc_ratio_text(arena, s->ratio));
}

static const char *workaround_code(osc_arena *arena, const osc_bisect_result *b)
{
    const osc_candidate *bad = b->bad->candidate;
    osc_measured_session session = {
        .setup = b->workaround, .runtime = &bad->row.variant.runtime, .version = bad->row.version};
    return osc_setup_as_python(arena, &session, NULL);
}

static void add_record(const osc_bisect_result *b, const char *report_path, osc_report *report)
{
    bool found = b->outcome == OSC_BISECT_FOUND;
    osc_interval ratio = found ? b->pair[1].variant.results->ratio : OSC_NO_INTERVAL;
    osc_texts skipped = {0};
    for (size_t i = 0; i < b->builds.len; i++)
        if (b->builds.at[i].error)
            OSC_PUSH(&report->arena, skipped, b->builds.at[i].name);
    osc_table *record = osc_report_record(report, "bisect");
    osc_record_add(record, "last_good", osc_text(found ? b->good->name : NULL));
    osc_record_add(record, "first_bad", osc_text(found ? b->bad->name : NULL));
    osc_record_add(record, "op", osc_text(b->slow_op));
    osc_record_add(record, "cause", osc_text(b->cause));
    osc_record_add(record, "workaround", osc_text(b->workaround_setting));
    osc_record_add(record, "workaround_python",
                   osc_text(b->workaround ? workaround_code(&report->arena, b) : NULL));
    osc_record_add(record, "workaround_ratio", osc_number(b->workaround_ratio.value));
    osc_record_add(record, "ratio", osc_number(ratio.value));
    osc_record_add(record, "ratio_low", osc_number(ratio.low));
    osc_record_add(record, "ratio_high", osc_number(ratio.high));
    osc_record_add(record, "skipped", osc_list(&skipped));
    osc_record_add(record, "report", osc_text(report_path));
    osc_record_add(record, "minimal_model", osc_text(b->minimal_path));
    osc_record_add(record, "minimal_ratio", osc_number(b->minimal.ratio.value));
    osc_record_add(record, "reproduces", b->minimal_path ? osc_flag(b->reproduces) : osc_blank());
}

static void add_builds(const osc_bisect_result *b, osc_report *report)
{
    osc_table *data =
        osc_report_data(report, "releases",
                        "label,version,status,median_us,ratio,ratio_low,ratio_high,error", false);
    osc_table *screen = b->builds.len > 2
                            ? osc_report_screen(report, "Build,Time against the good end,Status")
                            : NULL;
    const char *first = b->builds.at[0].name, *last = b->builds.at[b->builds.len - 1].name;
    bool backward =
        osc_is_release(first) && osc_is_release(last) && osc_version_compare(first, last) > 0;
    for (size_t i = 0; i < b->builds.len; i++) {
        const osc_build *build = &b->builds.at[backward ? b->builds.len - 1 - i : i];
        const osc_race_result *s = &build->result;
        if (build->status == OSC_BUILD_UNTRIED)
            continue;
        OSC_CELLS(data, osc_text(build->name),
                  osc_text(build->candidate ? build->candidate->row.version : NULL),
                  osc_text(build_statuses[build->status]), osc_time(s->time_ns.value),
                  osc_number(s->ratio.value), osc_number(s->ratio.low), osc_number(s->ratio.high),
                  osc_text(build->error));
        OSC_CELLS(screen, osc_text(build->name),
                  build->error || build->candidate == b->origin
                      ? osc_blank()
                      : osc_text(osc_ratio_text(&report->arena, s->ratio)),
                  osc_text(build_statuses[build->status]));
        bool hides = b->ends_differ && build > b->good && build < b->bad;
        if (build->error)
            osc_report_note(report, "Skipped %s%s: %s", build->name,
                            hides ? ", which may be the first slow one" : "", build->error);
    }
}

static void add_experiments(const osc_bisect_result *b, osc_report *report)
{
    osc_table *data = osc_report_data(
        report, "experiments",
        "setting,build,hypothesis,outcome,ratio,ratio_low,ratio_high,outputs_match,error", false);
    osc_table *screen =
        osc_report_screen(report, "Experiment,On,Time ratio while screening,Outcome");
    for (size_t i = 0; i < b->experiments.len; i++) {
        const osc_experiment *e = &b->experiments.at[i];
        if (e->outcome == OSC_EXPERIMENT_NOT_MADE)
            continue;
        const osc_comparison_row *r = &e->candidate->row;
        const char *build = (e->on_good ? b->good : b->bad)->name;
        OSC_CELLS(data, osc_text(e->setting), osc_text(build), osc_text(e->reason),
                  osc_text(experiment_outcomes[e->outcome]), osc_number(e->ratio.value),
                  osc_number(e->ratio.low), osc_number(e->ratio.high),
                  r->agreement.verdict ? osc_flag(r->agreement.verdict == OSC_OUTPUTS_MATCH)
                                       : osc_blank(),
                  osc_text(r->variant.failure));
        OSC_CELLS(screen, osc_text(e->setting), osc_text(build),
                  osc_text(osc_screened_ratio_text(&report->arena, e->ratio)),
                  osc_text(experiment_outcomes[e->outcome]));
    }
}

static void add_findings(const osc_bisect_result *b, osc_report *report)
{
    osc_arena *arena = &report->arena;
    osc_report_line(report, "Cause", "%s",
                    b->cause ? b->cause
                             : "no option or graph optimizer that was tried explains it");
    if (b->workaround)
        osc_report_callout(
            report,
            (osc_callout){
                .title = "Workaround",
                .message = osc_arena_printf(
                    arena, "With %s, %s takes %s the time of %s, and the outputs match.%s",
                    b->workaround_setting, b->bad->name, osc_ratio_text(arena, b->workaround_ratio),
                    b->good->name, b->cause ? "" : " It speeds up both, so it is not the cause."),
                .fix = osc_arena_printf(arena, "Use it in your program:\n%s",
                                        workaround_code(arena, b))});
    else
        osc_report_line(report, "Workaround",
                        "none was found among the settings; use %s, or try `ortscope optimize`",
                        b->good->name);
    if (b->minimal_path)
        osc_report_line(report, "Minimal model", "%s %s the slowdown: it takes %s the time",
                        b->minimal_path, b->reproduces ? "reproduces" : "was not seen to reproduce",
                        osc_ratio_text(arena, b->minimal.ratio));
    if (b->other_builds_lost_time)
        osc_report_note(report,
                        "The ends differ by %s, so other builds lost time too; bisect on each side "
                        "of this step.",
                        osc_ratio_text(arena, b->ends_ratio));
}

static void add_machine(const osc_bisect_result *b, osc_report *report)
{
    osc_machine machine = osc_machine_detect("");

    const osc_setup *setup = &b->request->run.setup;
    osc_report_line(report, "Machine", "%s, %s, %s %s; provider %s; %s",
                    *machine.cpu_name ? machine.cpu_name : "unknown",
                    osc_show_many((size_t)machine.allowed_cpus, "CPU").text, machine.system,
                    machine.architecture,
                    setup->ep           ? setup->ep
                    : setup->ep_library ? setup->ep_library
                                        : "cpu",
                    setup->threads ? osc_show_many((size_t)setup->threads, "thread").text
                                   : "default threads");
}

void osc_view_bisect(osc_report *report, const osc_screen *screen, const osc_bisect_result *b,
                     const char *bug_report_path)
{
    const osc_comparison_row *rows[] = {&b->pair[0], &b->pair[1]};
    osc_comparison comparison = {.rows = {.at = rows, .len = OSC_COUNT_OF(rows)},
                                 .margin = b->request->margin,
                                 .other_cores = b->other_cores};
    add_headline(b, report);
    add_record(b, bug_report_path, report);
    if (b->outcome == OSC_BISECT_FOUND)
        add_findings(b, report);
    add_builds(b, report);
    osc_view_comparison(report, screen, &comparison);
    osc_view_mix(report, b->pair[0].variant.mix);
    add_machine(b, report);
    add_experiments(b, report);
    osc_report_notes(report, &b->notes);
}
