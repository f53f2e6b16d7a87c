/* ortscope record: profiles a window of an unmodified program's runs. */
#include "workflows/commands.h"

#include "base/units.h"
#include "capture/supervisor/supervisor.h"
#include "io/file.h"
#include "io/packed.h"
#include "trace/import/profile.h"
#include "trace/import/spool.h"

/* With no window given, these keep a long-lived program from filling the disk. */
enum { DEFAULT_RUNS = 10000 };
#define DEFAULT_BYTES (INT64_C(1) << 30)

static bool has_window(const osc_options *options)
{
    return options->window.first || options->for_ns || options->window_signal;
}

static osc_recording plan(const osc_options *options, const char *const *argv)
{
    return (osc_recording){.argv = argv,
                           .first = options->window.first ? options->window.first : 1,
                           .last = options->window.first ? options->window.last : UINT64_MAX,
                           .most_runs = has_window(options) ? UINT64_MAX : DEFAULT_RUNS,
                           .after_ns = options->after_ns,
                           .for_ns = options->for_ns,
                           .signal = options->window_signal,
                           .most_bytes = has_window(options) ? 0 : DEFAULT_BYTES};
}

/* Why there is no run to show, or NULL. */
static const char *absence(osc_arena *arena, const osc_recording *asked, const osc_recorded *got)
{
    if (got->admitted)
        return NULL;
    if (!got->processes)
        return "could not be watched: it is statically linked, set-user-ID, or of another "
               "architecture";
    if (!got->sessions)
        return "never used ONNX Runtime in a way that can be seen";
    if (!got->runs)
        return osc_arena_printf(arena, "created %s, but made no run",
                                osc_show_many(got->sessions, "session").text);
    return osc_arena_printf(arena, "made %s in %s, but none %s",
                            osc_show_many(got->runs, "run").text,
                            osc_show_time((double)got->wall_ns).text,
                            asked->signal ? "while a signal had the window open" : "in the window");
}

static osc_texts notes_on(osc_arena *arena, const osc_options *options, const osc_recording *asked,
                          const osc_recorded *got)
{
    osc_texts notes = {0};
    const char *name = osc_basename(asked->argv[0]), *why = absence(arena, asked, got);
#define NOTE(...) OSC_PUSH(arena, notes, osc_arena_printf(arena, __VA_ARGS__))
    if (why)
        NOTE("%s %s.%s", name, why,
             got->sessions ? ""
                           : " A runtime that is linked into the program, or in a process that "
                             "drops LD_PRELOAD, is out of sight: use the C API there.");
    if (got->fatal_signal)
        NOTE("%s was ended by a signal (%s).", name, strsignal(got->fatal_signal));
    if (!why && options->window.first && got->runs < asked->last)
        NOTE("%s ended after %s, before the window did.", name,
             osc_show_many(got->runs, "run").text);
    if (!has_window(options) && (got->filled || got->admitted >= DEFAULT_RUNS))
        NOTE(
            "Capturing stopped after %s, at the limit for a recording with no end; choose one with "
            "--window or --for.",
            osc_show_many(got->admitted, "run").text);
#undef NOTE
    return notes;
}

static void describe(osc_report *report, const osc_options *options, const osc_recorded *got)
{
    osc_table *record = osc_report_record(report, "record");
    osc_record_add(record, "command", osc_list(&options->operands));
    osc_record_add(record, "exit_status", osc_count(got->exit_status));
    osc_record_add(record, "wall_us", osc_time(got->wall_ns));
    osc_record_add(record, "runs", osc_count(got->runs));
    osc_record_add(record, "window_runs", osc_count(got->admitted));
    osc_record_add(record, "sessions", osc_count(got->sessions));
    if (got->admitted)
        osc_report_line(report, "Program", "%s in %s; exit status %d",
                        osc_show_many(got->runs, "run").text,
                        osc_show_time((double)got->wall_ns).text, got->exit_status);
    report->exit_status = got->exit_status;
}

/* Beside the trace, where it is found again if this process is killed too. */
static osc_status make_spool(const osc_options *options, osc_workspace *workspace, const char **out,
                             osc_error *err)
{
    const char *path = options->save_trace;
    if (path)
        OSC_TRY(osc_file_check_writable(path, err));
    if (path && !osc_is_special(path))
        path = osc_arena_printf(&workspace->arena, "%s.partial", path);
    else
        OSC_TRY(osc_workspace_path(workspace, ".partial", &path, err));
    if (osc_is_folder(path))
        return OSC_FAIL(err, OSC_BAD_INPUT,
                        "%s: is left from another recording; read it with `ortscope report`, then "
                        "remove it",
                        path);
    OSC_TRY(osc_folder_make(path, err));
    *out = osc_real_path(&workspace->arena, path);
    return *out ? OSC_OK : OSC_FAIL_MEMORY(err);
}

static osc_status explain(const char *path, const char *name, const osc_options *options,
                          osc_workspace *workspace, osc_report *report, osc_error *err)
{
    osc_analysis analysis = {.trace = osc_trace_create()};
    osc_options of_trace = *options;
    of_trace.operands.len = 0;
    osc_import_options how = {workspace->max_events, workspace->task, name};
    osc_status status =
        analysis.trace ? osc_import_profile(analysis.trace, path, &how, err) : OSC_FAIL_MEMORY(err);
    if (status == OSC_OK)
        status = osc_analysis_report(&analysis, &of_trace, workspace, report, err);
    osc_analysis_close(&analysis);
    return status;
}

osc_status osc_command_record(const osc_options *options, osc_workspace *workspace,
                              osc_report *report, osc_error *err)
{
    osc_texts argv = {0};
    for (size_t i = 0; i <= options->operands.len; i++)
        OSC_PUSH(&workspace->arena, argv,
                 i < options->operands.len ? options->operands.at[i] : NULL);
    const char *name = osc_basename(options->operands.at[0]), *path;
    OSC_TRY(osc_workspace_path(workspace, ".json", &path, err));
    osc_recording asked = plan(options, argv.at);
    osc_recorded got;
    OSC_TRY(make_spool(options, workspace, &asked.spool, err));
    osc_status status = osc_supervise(workspace, &asked, &got, err);
    bool ran = status == OSC_OK;
    if (ran) {
        osc_merge_options merge = {NULL, notes_on(&workspace->arena, options, &asked, &got),
                                   got.admitted, workspace->task};
        status = osc_spool_merge(asked.spool, &merge, path, err);
    }
    if (status == OSC_OK && options->save_trace)
        status = osc_packed_copy(&path, 1, options->save_trace, err);
    if (status == OSC_OK || !ran)
        osc_folder_remove(asked.spool);
    OSC_TRY(status);

    OSC_TRY(explain(path, name, options, workspace, report, err));
    if (!got.admitted)
        osc_report_headline(report, "%s: no run was captured", name);
    describe(report, options, &got);
    return OSC_OK;
}
