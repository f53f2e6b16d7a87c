/* Starts the program with the capture library preloaded, and opens and closes its window. */
#include "capture/supervisor/supervisor.h"

#include "capture/supervisor/unseen.h"
#include "io/file.h"
#include "os/clock.h"
#include "os/environment.h"
#include "os/foreground.h"
#include "os/mapping.h"
#include "os/signal.h"
#include "trace/spool.h"

#include <errno.h>
#include <stdio.h>

#define CAPTURE_LIBRARY OSC_LIBRARY_FILE("ortscope_capture")

/* After this long, the user hears that no process of the program has loaded our library. */
enum { SECONDS_TO_JOIN = 5 };

static osc_status create_shared_window(osc_workspace *workspace, const osc_recording *r,
                                       osc_shared_window **out, osc_error *err)
{
    const char *path = osc_arena_printf(&workspace->arena, "%s/" OSC_SPOOL_WINDOW, r->spool);
    int64_t from_ns = osc_now_ns() + r->after_ns;
    osc_shared_window window = {.first = r->first,
                                .last = r->last,
                                .most_runs = r->most_runs,
                                .from_ns = from_ns,
                                .until_ns = r->for_ns ? from_ns + r->for_ns : INT64_MAX,
                                .open = !r->signal,
                                .requests.most_bytes = r->most_request_bytes};
    if (r->requests_folder)
        snprintf(window.requests.folder, sizeof window.requests.folder, "%s", r->requests_folder);
    OSC_TRY(osc_file_write(osc_arena_printf(&workspace->arena, "%s/" OSC_SPOOL_JOURNAL, r->spool),
                           OSC_STR(""), err));
    OSC_TRY(osc_file_write(path, (osc_str){(const char *)&window, sizeof window}, err));
    *out = osc_mapping_open_shared(path, sizeof window);
    return *out ? OSC_OK : osc_file_cannot_write(path, errno, err);
}

static const char *prepended(osc_arena *arena, const char *name, const char *value)
{
    const char *old = osc_environment_setting(name);
    return old ? osc_arena_printf(arena, "%s=%s%c%s", name, value, *OSC_LIST_SEPARATORS, old)
               : osc_arena_printf(arena, "%s=%s", name, value);
}

/* LD_PRELOAD has no way to quote a space or a colon, so `*folder` may become a link to it. */
static osc_status add_preloading(osc_workspace *workspace, const char **folder, osc_texts *added,
                                 osc_error *err)
{
    osc_arena *arena = &workspace->arena;
    if (strpbrk(*folder, " :")) {
        const char *link;
        OSC_TRY(osc_workspace_path(workspace, "", &link, err));
        if (strpbrk(link, " :") || osc_link_make(*folder, link) != 0)
            return OSC_FAIL(err, OSC_RUNTIME,
                            "%s/" CAPTURE_LIBRARY ": a path with a space or a colon cannot be "
                            "preloaded; set TMPDIR to a folder with neither",
                            *folder);
        *folder = link;
    }
    OSC_PUSH(arena, *added,
             prepended(arena, "LD_PRELOAD", osc_path_join(arena, *folder, CAPTURE_LIBRARY)));
    /* A sanitized program refuses to start unless its own library comes first. */
    OSC_PUSH(arena, *added, prepended(arena, "ASAN_OPTIONS", "verify_asan_link_order=0"));
    return OSC_OK;
}

static osc_status prepare_environment(osc_workspace *workspace, const char *spool,
                                      char *const **out, osc_error *err)
{
    osc_arena *arena = &workspace->arena;
    const char *library;
    OSC_TRY(osc_workspace_private_file(workspace, CAPTURE_LIBRARY, &library, err));
    const char *folder = osc_folder_of(arena, library);
    osc_texts added = {0};
    if (OSC_CAN_PRELOAD)
        OSC_TRY(add_preloading(workspace, &folder, &added, err));
    else
        OSC_PUSH(arena, added,
                 osc_arena_printf(arena, OSC_CAPTURE_LIBRARY_VARIABLE "=%s", library));
    OSC_PUSH(arena, added, prepended(arena, "PYTHONPATH", osc_path_join(arena, folder, "python")));
    OSC_PUSH(arena, added, osc_arena_printf(arena, OSC_SPOOL_VARIABLE "=%s", spool));
    if (!osc_environment_get("ORT_DISABLE_TELEMETRY"))
        OSC_PUSH(arena, added, "ORT_DISABLE_TELEMETRY=1");
    OSC_PUSH(arena, added, NULL);
    OSC_TRY(osc_arena_status(arena, err));
    *out = osc_environment_with(arena, added.at);
    return osc_arena_status(arena, err);
}

static int64_t spool_bytes(const char *spool)
{
    osc_arena arena = {0};
    osc_texts files = {0};
    int64_t bytes = 0;
    osc_find_files(&arena, spool, "*", &files);
    for (size_t i = 0; i < files.len; i++)
        bytes += osc_file_info_of(files.at[i]).bytes;
    osc_arena_free(&arena);
    return bytes;
}

typedef struct {
    const osc_recording *recording;
    const osc_task *task;
    osc_shared_window *window;
    int idle_seconds;
    bool filled, told_of_closing;
} supervision;

static void on_start(void *context)
{
    const supervision *s = context;
    if (s->recording->signal)
        osc_task_tell(s->task, "`kill -%s %d` opens the window, and closes it",
                      osc_user_signal_name(s->recording->signal), osc_process_id());
}

static void on_event(void *context, osc_foreground_event event)
{
    supervision *s = context;
    const osc_recording *r = s->recording;
    osc_shared_window *window = s->window;
    if (event == OSC_FOREGROUND_KEPT_SIGNAL) {
        window->open = !window->open;
        osc_task_tell(s->task, "the window is %s", window->open ? "open" : "closed");
    }
    if (!OSC_CAN_PRELOAD && !window->processes && ++s->idle_seconds == SECONDS_TO_JOIN)
        osc_task_tell(s->task, "nothing of %s is being recorded so far. %s", r->argv[0],
                      osc_unseen_advice);
    bool takes_runs = window->open && window->admitted < window->most_runs;
    if (takes_runs && r->most_bytes && spool_bytes(r->spool) > r->most_bytes) {
        window->open = false;
        s->filled = true;
    }
    bool is_over = s->filled || window->admitted >= window->most_runs ||
                   window->runs >= window->last || osc_now_ns() >= window->until_ns;
    bool shows_progress = s->task && s->task->progress;
    if (is_over && shows_progress && event == OSC_FOREGROUND_IDLE && !s->told_of_closing) {
        osc_task_tell(s->task, "the window has closed; the report follows when %s ends",
                      r->argv[0]);
        s->told_of_closing = true;
    }
}

osc_status osc_supervise(osc_workspace *workspace, const osc_recording *recording,
                         osc_recorded *out, osc_error *err)
{
    *out = (osc_recorded){0};
    supervision s = {.recording = recording, .task = workspace->task};
    osc_foreground_spec spec = {.argv = recording->argv,
                                .kept_signal = recording->signal,
                                .task = workspace->task,
                                .on_start = on_start,
                                .on_event = on_event,
                                .context = &s};
    OSC_TRY(prepare_environment(workspace, recording->spool, &spec.env, err));
    OSC_TRY(create_shared_window(workspace, recording, &s.window, err));
    int64_t start_ns = osc_now_ns();
    osc_exit end;
    osc_status status = osc_foreground_run(&spec, &end, err);
    s.window->open = false;
    *out = (osc_recorded){.exit_status = end.status,
                          .fatal_signal = end.signal,
                          .runs = s.window->runs,
                          .admitted = s.window->admitted,
                          .processes = s.window->processes,
                          .sessions = s.window->sessions,
                          .wall_ns = osc_now_ns() - start_ns,
                          .filled = s.filled,
                          .requests_filled = s.window->requests.is_full,
                          .unreadable_requests = s.window->requests.unreadable,
                          .unwritten_requests = s.window->requests.unwritten,
                          .request_problem = s.window->requests.problem};
    osc_mapping_close((osc_str){(const char *)s.window, sizeof *s.window});
    return status;
}
