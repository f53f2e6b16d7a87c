/* Runs the program, merges what its processes captured, and diagnoses that. */
#include "workflows/record/record.h"

#include "base/units.h"
#include "capture/supervisor/unseen.h"
#include "io/file.h"
#include "io/packed.h"
#include "os/signal.h"
#include "trace/import/profile.h"
#include "trace/import/spool.h"

/* With no window given, these keep a long-lived program from filling the disk. */
enum { DEFAULT_RUNS = 10000, DEFAULT_SAVE_LIMIT_MB = 1000, MB = 1000 * 1000 };
#define DEFAULT_BYTES (INT64_C(1) << 30)

static bool has_window(const osc_record_request *request)
{
    return request->window.first || request->for_ns || request->window_signal;
}

static osc_recording plan(const osc_record_request *request, const char *const *argv)
{
    return (osc_recording){.argv = argv,
                           .first = request->window.first ? request->window.first : 1,
                           .last = request->window.first ? request->window.last : UINT64_MAX,
                           .most_runs = has_window(request) ? UINT64_MAX : DEFAULT_RUNS,
                           .after_ns = request->after_ns,
                           .for_ns = request->for_ns,
                           .signal = request->window_signal,
                           .most_bytes = has_window(request) ? 0 : DEFAULT_BYTES};
}

/* Why there is no run to show, or NULL. */
static const char *why_no_runs(osc_arena *arena, const osc_recording *asked,
                               const osc_recorded *got)
{
    if (got->admitted)
        return NULL;
    if (!got->processes && !OSC_CAN_PRELOAD)
        return "could not be watched";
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

static osc_texts notes_on(osc_arena *arena, const osc_record_request *request,
                          const osc_recording *asked, const osc_recorded *got)
{
    osc_texts notes = {0};
    const char *name = osc_basename(asked->argv[0]), *why = why_no_runs(arena, asked, got);
#define NOTE(...) OSC_PUSH(arena, notes, osc_arena_printf(arena, __VA_ARGS__))
    if (why)
        NOTE("%s %s.%s%s", name, why, got->sessions ? "" : " ",
             got->sessions ? "" : osc_unseen_advice);
    if (got->fatal_signal)
        NOTE("%s was ended by a signal (%s).", name, osc_signal_describe(got->fatal_signal));
    if (!why && request->window.first && got->runs < asked->last)
        NOTE("%s ended after %s, before the window did.", name,
             osc_show_many(got->runs, "run").text);
    if (!has_window(request) && (got->filled || got->admitted >= DEFAULT_RUNS))
        NOTE(
            "Capturing stopped after %s, at the limit for a recording with no end; choose one with "
            "--window or --for.",
            osc_show_many(got->admitted, "run").text);
#undef NOTE
    return notes;
}

/* Beside the trace, where it is found again if this process is killed too. */
static osc_status make_spool(const osc_record_request *request, osc_workspace *workspace,
                             const char **out, osc_error *err)
{
    const char *path = request->save_trace;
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

static osc_status diagnose(osc_workspace *workspace, const osc_record_request *request,
                           const char *path, osc_report_result *result, osc_error *err)
{
    osc_report_request wanted = {
        .trace = osc_trace_create(), .model = request->model, .selection = request->selection};
    if (!wanted.trace)
        return OSC_FAIL_MEMORY(err);
    osc_import_options how = {.max_events = workspace->max_events,
                              .task = workspace->task,
                              .name = osc_basename(request->command.at[0])};
    osc_status status = osc_import_profile(wanted.trace, path, &how, err);
    if (status == OSC_OK)
        status = osc_report_traces(workspace, &wanted, result, err);
    /* Nothing else holds the trace, so the result takes it over. */
    result->analysis.trace = wanted.trace;
    result->borrows_trace = false;
    return status;
}

osc_status osc_record(osc_workspace *workspace, const osc_record_request *request,
                      osc_record_result *result, osc_error *err)
{
    *result = (osc_record_result){.command = request->command};
    OSC_TRY(osc_unseen_check(&workspace->arena, request->command.at[0], err));
    osc_texts argv = {0};
    for (size_t i = 0; i <= request->command.len; i++)
        OSC_PUSH(&workspace->arena, argv, i < request->command.len ? request->command.at[i] : NULL);
    const char *path;
    OSC_TRY(osc_workspace_path(workspace, ".json", &path, err));
    osc_recording asked = plan(request, argv.at);
    osc_recorded got;
    if (request->save_requests) {
        OSC_TRY(osc_requests_folder_prepare(&workspace->arena, request->save_requests,
                                            &asked.requests_folder, err));
        int64_t limit_mb = request->save_limit_mb ? request->save_limit_mb : DEFAULT_SAVE_LIMIT_MB;
        result->save_limit_bytes = OSC_MIN(limit_mb, INT64_MAX / MB) * MB;
        asked.most_request_bytes = (uint64_t)result->save_limit_bytes;
    }
    OSC_TRY(make_spool(request, workspace, &asked.spool, err));
    osc_status status = osc_supervise(workspace, &asked, &got, err);
    bool ran = status == OSC_OK;
    if (ran && request->save_requests)
        result->saved =
            osc_saved_requests_find(&workspace->arena, request->save_requests, asked.spool);
    if (ran) {
        osc_merge_options merge = {.numbers = NULL,
                                   .notes = notes_on(&workspace->arena, request, &asked, &got),
                                   .admitted = got.admitted,
                                   .task = workspace->task};
        status = osc_spool_merge(asked.spool, &merge, path, err);
    }
    if (status == OSC_OK && request->save_trace)
        status = osc_packed_copy(&path, 1, request->save_trace, err);
    if (status == OSC_OK || !ran)
        osc_folder_remove(asked.spool);
    OSC_TRY(status);

    result->program = got;
    return diagnose(workspace, request, path, &result->captured, err);
}

void osc_record_result_close(osc_record_result *result)
{
    osc_report_result_close(&result->captured);
}
