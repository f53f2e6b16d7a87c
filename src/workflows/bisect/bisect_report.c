/* The report of `bisect`. The bug report is the same in Markdown, with the steps to reproduce. */
#include "workflows/bisect/bisecting.h"

#include "experiment/settings.h"
#include "io/file.h"
#include "report/render/render.h"

#include <sys/utsname.h>

static bool reproduces(const osc_bisecting *b)
{
    return b->minimal.verdict == OSC_SLOWER;
}

/* A busy machine can blame any kernel, so one that was timed by itself must be slower there. */
static const char *guilty_op(const osc_bisecting *b)
{
    const osc_changes *changes = &b->pair[1].changes;
    bool doubtful = changes->kind == OSC_CHANGE_SPREAD ||
                    (changes->kind == OSC_CHANGE_KERNEL && b->minimal.ratio.value > 0);
    return !doubtful || reproduces(b) ? changes->op : NULL;
}

static void add_headline(const osc_bisecting *b, osc_report *report)
{
    osc_arena *arena = &report->arena;
    const osc_race_result *s = b->pair[1].variant.results;
    const char *model = osc_basename(b->options->run.setup.model), *good = b->good->name,
               *bad = b->bad->name;
    const char *op = guilty_op(b);
    if (osc_bisect_found(b))
        osc_report_headline(report, "%s is %s on %s than on %s%s%s", model,
                            osc_difference_text(arena, s->ratio.value), bad, good,
                            op ? ", in " : "", op ? op : "");
    else if (b->narrowed)
        osc_report_headline(
            report,
            "%s is %s at the bad end, but no one step was confirmed: from %s to %s it is %s", model,
            osc_difference_text(arena, b->whole.value), good, bad, osc_ratio_text(arena, s->ratio));
    else if (s->verdict == OSC_FASTER)
        osc_report_headline(
            report,
            "%s is %s on %s than on %s; to find the build that gained, swap --good and --bad",
            model, osc_difference_text(arena, s->ratio.value), bad, good);
    else if (s->verdict == OSC_SAME)
        osc_report_headline(
            report,
            "%s does not differ between %s and %s, within %s, so there is nothing to bisect", model,
            good, bad, osc_show_share(b->options->margin).text);
    else
        osc_report_headline(report,
                            "Cannot tell whether %s differs between %s and %s, so nothing was "
                            "bisected: it takes %s the time",
                            model, good, bad, osc_ratio_text(arena, s->ratio));
}

static void add_record(const osc_bisecting *b, const char *report_path, osc_report *report)
{
    bool found = osc_bisect_found(b);
    osc_interval ratio = found ? b->pair[1].variant.results->ratio : OSC_NO_INTERVAL;
    osc_texts skipped = {0};
    for (size_t i = 0; i < b->builds.len; i++)
        if (b->builds.at[i].error)
            OSC_PUSH(&report->arena, skipped, b->builds.at[i].name);
    osc_table *record = osc_report_record(report, "bisect");
    osc_record_add(record, "last_good", osc_text(found ? b->good->name : NULL));
    osc_record_add(record, "first_bad", osc_text(found ? b->bad->name : NULL));
    osc_record_add(record, "op", osc_text(guilty_op(b)));
    osc_record_add(record, "cause", osc_text(b->cause));
    osc_record_add(record, "workaround", osc_text(b->workaround_setting));
    osc_record_add(
        record, "workaround_python",
        osc_text(b->workaround ? osc_setup_as_python(&report->arena, b->workaround) : NULL));
    osc_record_add(record, "workaround_ratio", osc_number(b->cured.value));
    osc_record_add(record, "ratio", osc_number(ratio.value));
    osc_record_add(record, "ratio_low", osc_number(ratio.low));
    osc_record_add(record, "ratio_high", osc_number(ratio.high));
    osc_record_add(record, "skipped", osc_list(&skipped));
    osc_record_add(record, "report", osc_text(report_path));
    osc_record_add(record, "minimal_model", osc_text(b->minimal_path));
    osc_record_add(record, "minimal_ratio", osc_number(b->minimal.ratio.value));
    osc_record_add(record, "reproduces", b->minimal_path ? osc_flag(reproduces(b)) : osc_blank());
}

static void add_builds(const osc_bisecting *b, osc_report *report)
{
    osc_table *data =
        osc_report_data(report, "releases",
                        "label,version,status,median_us,ratio,ratio_low,ratio_high,error", false);
    osc_table *screen = b->builds.len > 2
                            ? osc_report_screen(report, "Build,Time against the good end,Status")
                            : NULL;
    const char *first = b->builds.at[0].name, *last = b->builds.at[b->builds.len - 1].name;
    bool backward = osc_is_release(first) && osc_is_release(last) && strverscmp(first, last) > 0;
    for (size_t i = 0; i < b->builds.len; i++) {
        const osc_build *build = &b->builds.at[backward ? b->builds.len - 1 - i : i];
        const osc_race_result *s = &build->result;
        if (!build->status)
            continue;
        OSC_CELLS(data, osc_text(build->name),
                  osc_text(build->candidate ? build->candidate->row.version : NULL),
                  osc_text(build->status), osc_time(s->time_ns.value), osc_number(s->ratio.value),
                  osc_number(s->ratio.low), osc_number(s->ratio.high), osc_text(build->error));
        OSC_CELLS(screen, osc_text(build->name),
                  build->error || build->candidate == b->origin
                      ? osc_blank()
                      : osc_text(osc_ratio_text(&report->arena, s->ratio)),
                  osc_text(build->status));
        bool hides = b->narrowed && build > b->good && build < b->bad;
        if (build->error)
            osc_report_note(report, "Skipped %s%s: %s", build->name,
                            hides ? ", which may be the first slow one" : "", build->error);
    }
}

static void add_experiments(const osc_bisecting *b, osc_report *report)
{
    osc_table *data = osc_report_data(
        report, "experiments",
        "setting,build,hypothesis,outcome,ratio,ratio_low,ratio_high,outputs_match,error", false);
    osc_table *screen =
        osc_report_screen(report, "Experiment,On,Time ratio while screening,Outcome");
    for (size_t i = 0; i < b->experiments.len; i++) {
        const osc_experiment *e = &b->experiments.at[i];
        if (!e->outcome)
            continue;
        const osc_comparison_row *r = &e->candidate->row;
        const char *build = (e->on_good ? b->good : b->bad)->name;
        OSC_CELLS(data, osc_text(e->setting), osc_text(build), osc_text(e->reason),
                  osc_text(e->outcome), osc_number(e->ratio.value), osc_number(e->ratio.low),
                  osc_number(e->ratio.high),
                  r->agreement.verdict ? osc_flag(r->agreement.verdict == OSC_OUTPUTS_MATCH)
                                       : osc_blank(),
                  osc_text(r->variant.failure));
        OSC_CELLS(screen, osc_text(e->setting), osc_text(build),
                  osc_text(osc_ratio_text(&report->arena, e->ratio)), osc_text(e->outcome));
    }
}

static void add_findings(const osc_bisecting *b, osc_report *report)
{
    osc_arena *arena = &report->arena;
    osc_report_line(report, "Cause", "%s",
                    b->cause ? b->cause
                             : "no option or graph optimizer that was tried explains it");
    if (b->workaround)
        osc_report_callout(
            report,
            (osc_callout){
                "Workaround",
                osc_arena_printf(
                    arena, "With %s, %s takes %s the time of %s, and the outputs match.%s",
                    b->workaround_setting, b->bad->name, osc_ratio_text(arena, b->cured),
                    b->good->name, b->cause ? "" : " It speeds up both, so it is not the cause."),
                osc_arena_printf(arena, "Use it in your program:\n%s",
                                 osc_setup_as_python(arena, b->workaround))});
    else
        osc_report_line(report, "Workaround",
                        "none was found among the settings; use %s, or try `ortscope optimize`",
                        b->good->name);
    if (b->minimal_path)
        osc_report_line(report, "Minimal model", "%s %s the slowdown: it takes %s the time",
                        b->minimal_path, reproduces(b) ? "reproduces" : "was not seen to reproduce",
                        osc_ratio_text(arena, b->minimal.ratio));
    if (b->pair[1].variant.results->ratio.high < pow(b->whole.low, OSC_MOST_OF_A_LOSS))
        osc_report_note(report,
                        "The ends differ by %s, so other builds lost time too; bisect on each side "
                        "of this step.",
                        osc_ratio_text(arena, b->whole));
}

static void add_word(osc_buf *out, const char *flag, const char *word)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,/:";
    bool quoted = word[strspn(word, plain)] != '\0';
    osc_buf_printf(out, " %s%s%s", flag, *flag ? " " : "", quoted ? "'" : "");
    for (const char *at = word; *at; at++)
        osc_buf_text(out, *at == '\'' ? "'\\''" : (char[]){*at, '\0'});
    osc_buf_text(out, quoted ? "'" : "");
}

static void add_words(osc_buf *out, const char *flag, const osc_texts *words)
{
    for (size_t i = 0; i < words->len; i++)
        add_word(out, flag, words->at[i]);
}

static void add_input_flags(osc_buf *out, const osc_options *o)
{
    add_words(out, "--inputs", &o->run.inputs.files);
    for (size_t i = 0; i < o->run.inputs.dims.len; i++)
        add_word(out, "--dim",
                 osc_arena_printf(out->arena, "%s=%lld", o->run.inputs.dims.at[i].name,
                                  (long long)o->run.inputs.dims.at[i].size));
    for (size_t i = 0; i < o->run.inputs.shapes.len; i++) {
        const osc_shape *shape = &o->run.inputs.shapes.at[i].shape;
        osc_buf text = {.arena = out->arena};
        osc_buf_printf(&text, "%s=", o->run.inputs.shapes.at[i].name);
        for (uint32_t axis = 0; axis < shape->rank; axis++)
            osc_buf_printf(&text, "%s%lld", axis ? "x" : "", (long long)shape->dims[axis]);
        add_word(out, "--shape", osc_buf_string(&text));
    }
    if (o->run.inputs.seed)
        osc_buf_printf(out, " --seed %lld", (long long)o->run.inputs.seed);
}

static const char *command_line(const osc_bisecting *b, osc_arena *arena)
{
    static const char *const levels[] = {"none", "basic", "extended", "layout", "all"};
    const osc_setup *setup = &b->options->run.setup;
    osc_buf out = {.arena = arena};
    osc_buf_text(&out, "ortscope bisect");
    add_word(&out, "", reproduces(b) ? OSC_REPRO_MODEL : setup->model);
    add_word(&out, "--good", b->good->name);
    add_word(&out, "--bad", b->bad->name);
    if (reproduces(b))
        add_word(&out, "--inputs", OSC_REPRO_INPUTS);
    else
        add_input_flags(&out, b->options);
    if (setup->ep)
        add_word(&out, "--ep", setup->ep);
    if (setup->ep_library)
        add_word(&out, "--ep-library", setup->ep_library);
    add_words(&out, "--ep-option", &setup->ep_options);
    add_words(&out, "--config", &setup->config);
    add_words(&out, "--custom-ops", &setup->custom_ops);
    add_words(&out, "--try", &b->options->tries);
    if (setup->threads)
        osc_buf_printf(&out, " --threads %d", setup->threads);
    if (b->options->run.schedule.concurrency > 1)
        osc_buf_printf(&out, " --concurrency %lld",
                       (long long)b->options->run.schedule.concurrency);
    if (setup->opt_level >= 0)
        add_word(&out, "--opt-level", levels[OSC_MIN(setup->opt_level, 4)]);
    osc_buf_printf(&out, "%s%s%s", setup->parallel ? " --execution-mode parallel" : "",
                   setup->no_arena ? " --arena off" : "",
                   setup->no_memory_pattern ? " --memory-pattern off" : "");
    return osc_buf_string(&out);
}

static osc_status write_bug_report(const osc_bisecting *b, const osc_report *report,
                                   const char *path, osc_error *err)
{
    osc_arena *arena = &b->workspace->arena;
    osc_buf out = {.arena = arena};
    osc_format_markdown.render(report, &(osc_style){.width = OSC_USUAL_WIDTH}, &out);
    osc_buf_printf(&out, "\n### To reproduce\n\n%s\n\n    %s\n",
                   reproduces(b) ? "`" OSC_REPRO_MODEL
                                   "` holds the slow node with its weights, and `" OSC_REPRO_INPUTS
                                   "` the values that it got in the whole model. In their folder:"
                                 : "With the whole model:",
                   osc_printable(arena, command_line(b, arena), false));
    OSC_TRY(osc_arena_status(arena, err));
    return osc_file_write(path, (osc_str){out.at, out.len}, err);
}

static void add_machine(const osc_bisecting *b, osc_report *report)
{
    osc_machine machine = osc_machine_detect("");
    struct utsname system = {0};
    uname(&system);
    const osc_setup *setup = &b->options->run.setup;
    osc_report_line(
        report, "Machine", "%s, %s, %s %s; provider %s; %s",
        *machine.cpu_name ? machine.cpu_name : "unknown",
        osc_show_many((size_t)machine.allowed_cpus, "CPU").text, system.sysname, system.machine,
        setup->ep           ? setup->ep
        : setup->ep_library ? setup->ep_library
                            : "cpu",
        setup->threads ? osc_show_many((size_t)setup->threads, "thread").text : "default threads");
}

osc_status osc_bisect_report(osc_bisecting *b, osc_report *report, osc_error *err)
{
    const char *path =
        b->folder ? osc_arena_printf(&report->arena, "%s/" OSC_REPRO_REPORT, b->folder) : NULL;
    osc_comparison results = {.margin = b->options->margin, .other_cores = b->other_cores};
    OSC_PUSH(&b->workspace->arena, results.rows, &b->pair[0]);
    OSC_PUSH(&b->workspace->arena, results.rows, &b->pair[1]);
    OSC_TRY(osc_arena_status(&b->workspace->arena, err));
    add_headline(b, report);
    add_record(b, path, report);
    if (osc_bisect_found(b))
        add_findings(b, report);
    add_builds(b, report);
    osc_view_comparison(report, &b->options->screen, &results);
    add_machine(b, report);
    add_experiments(b, report);
    osc_report_notes(report, &b->notes);
    if (!path)
        return OSC_OK;
    OSC_TRY(osc_arena_status(&report->arena, err));
    OSC_TRY(write_bug_report(b, report, path, err));
    osc_report_line(report, "Bug report", "%s", path);
    return OSC_OK;
}
