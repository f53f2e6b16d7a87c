/* A window is the list of the runs that started while it was open. */
#include "capture/windows.h"

#include "capture/state.h"
#include "io/file.h"
#include "os/environment.h"

#include <stdlib.h>

uint64_t osc_capture_new_model(void)
{
    return ++osc_capture.shared_window->serials;
}

osc_status osc_capture_add_to_model(osc_watched_session *session, uint64_t model, const char *label,
                                    osc_error *err)
{
    osc_capture_lock();
    bool taken = session->model_number && session->model_number != model;
    if (!taken) {
        session->model_number = model;
        session->label = label ? osc_str_copy(&session->arena, osc_str_of(label)) : session->label;
    }
    osc_capture_unlock();
    if (taken)
        return OSC_FAIL(err, OSC_USAGE, "this session belongs to another model; close that first");
    return OSC_OK;
}

void osc_capture_close_model(uint64_t model)
{
    osc_capture_lock();
    for (osc_watched_session *session = osc_capture.sessions; session; session = session->next) {
        if (session->model_number != model)
            continue;
        session->model_number = 0;
        for (ortscope_window *window = osc_capture.windows; window; window = window->next)
            if (window->model_number == model)
                OSC_PUSH(&window->arena, window->sessions, (int64_t)session->serial);
    }
    osc_capture_unlock();
}

static bool holds(const osc_ints *list, uint64_t value)
{
    for (size_t i = list->len; i-- > 0;)
        if (list->at[i] == (int64_t)value)
            return true;
    return false;
}

static bool covers(const ortscope_window *window, const osc_watched_session *session)
{
    return (window->model_number && window->model_number == session->model_number) ||
           holds(&window->sessions, session->serial);
}

bool osc_windows_admit(const osc_watched_session *session, uint64_t number)
{
    bool admitted = false;
    for (ortscope_window *window = osc_capture.windows; window; window = window->next)
        if (!window->ending && covers(window, session))
            admitted |= OSC_PUSH(&window->arena, window->numbers, (int64_t)number);
    return admitted;
}

static osc_status make_spool(osc_arena *arena, osc_error *err)
{
    const char *folder;
    OSC_TRY(osc_folder_make_temporary(arena, NULL, &folder, err));
    osc_status status =
        osc_file_write(osc_arena_printf(arena, "%s/" OSC_SPOOL_JOURNAL, folder), OSC_STR(""), err);
    if (status == OSC_OK && !(osc_capture.folder = osc_text_duplicate(folder)))
        status = OSC_FAIL_MEMORY(err);
    if (status != OSC_OK)
        osc_folder_remove(folder);
    return status;
}

osc_status osc_capture_start(uint64_t model, osc_watched_session *const *sessions, size_t count,
                             ortscope_window **out, osc_error *err)
{
    *out = NULL;
    ortscope_window *window = calloc(1, sizeof *window);
    if (!window)
        return OSC_FAIL_MEMORY(err);
    window->model_number = model;
    window->process = osc_process_id();
    for (size_t i = 0; i < count; i++)
        OSC_PUSH(&window->arena, window->sessions, (int64_t)sessions[i]->serial);
    osc_status status = osc_arena_status(&window->arena, err);
    osc_capture_lock();
    if (status == OSC_OK && !osc_capture.folder)
        status = make_spool(&window->arena, err);
    if (status == OSC_OK) {
        window->next = osc_capture.windows;
        *out = osc_capture.windows = window;
    }
    osc_capture_unlock();
    if (status != OSC_OK) {
        osc_arena_free(&window->arena);
        free(window);
    }
    return status;
}

static bool has_runs_in_flight(const ortscope_window *window)
{
    for (const osc_watched_run *run = osc_capture.runs_in_flight; run; run = run->next)
        if (run->admitted && holds(&window->numbers, run->number))
            return true;
    return false;
}

/* Another window that is still open gets a new profiling session. A profile that was started since
 * holds none of our runs. */
static void finish_profiles_of(const ortscope_window *window)
{
    uint64_t newest = osc_capture.shared_window->serials;
    for (osc_watched_session *session = osc_capture.sessions; session;) {
        const osc_session_profile *profile = session->profile;
        if (profile && !profile->own && profile->serial <= newest && covers(window, session)) {
            osc_session_profile_finish(session);
            session = osc_capture.sessions;
        } else {
            session = session->next;
        }
    }
    while (osc_capture.writing)
        osc_capture_wait();
}

/* Overlapping windows may keep the spool for ever, so the runs that none of them holds go. */
static void prune(osc_arena *arena)
{
    int64_t oldest = (int64_t)osc_capture.shared_window->runs + 1;
    for (const ortscope_window *window = osc_capture.windows; window; window = window->next)
        oldest = window->numbers.len ? OSC_MIN(oldest, window->numbers.at[0]) : oldest;
    osc_texts files = {0};
    osc_find_files(arena, osc_capture.folder, "r*.json", &files);
    for (size_t i = 0; i < files.len; i++)
        if (strtoll(osc_basename(files.at[i]) + 1, NULL, 10) < oldest)
            osc_file_remove(files.at[i]);
}

static osc_status close_window(ortscope_window *window, osc_collector *collect, void *context,
                               osc_error *err)
{
    osc_capture_lock();
    window->ending = true;
    while (has_runs_in_flight(window))
        osc_capture_wait();
    finish_profiles_of(window);
    const char *folder = osc_capture.folder;
    osc_status status = osc_arena_status(&window->arena, err);
    osc_capture_unlock();
    if (status == OSC_OK && collect)
        status = collect(folder, &window->numbers, context, err);

    osc_capture_lock();
    ortscope_window **link = &osc_capture.windows;
    while (*link != window)
        link = &(*link)->next;
    *link = window->next;
    char *unneeded = osc_capture.windows ? NULL : osc_capture.folder;
    if (unneeded)
        osc_capture.folder = NULL;
    else
        prune(&window->arena);
    osc_capture_unlock();
    osc_folder_remove(unneeded);
    free(unneeded);
    return status;
}

osc_status osc_capture_end(ortscope_window *window, osc_collector *collect, void *context,
                           osc_error *err)
{
    osc_status status =
        window->process == osc_process_id()
            ? close_window(window, collect, context, err)
            : OSC_FAIL(err, OSC_USAGE,
                       "this window was started before a fork; end it in the parent process");
    osc_arena_free(&window->arena);
    free(window);
    return status;
}
