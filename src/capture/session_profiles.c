/* Sessions that are profiled as a whole: profiling sessions, and those whose profiler is on from
 * the start. */
#include "capture/state.h"
#include "os/clock.h"
#include "os/file.h"

#include <stdlib.h>

osc_session_profile *osc_session_profile_ensure(osc_watched_session *session)
{
    while (session->creating_profiling_session)
        osc_capture_wait();
    if (session->profile || session->flags & OSC_HOOK_NO_PROFILING_SESSION)
        return session->profile;
    uint64_t serial = ++osc_capture.shared_window->serials;
    char *prefix = osc_spool_prefix(true, serial);
    osc_session_profile *made = calloc(1, sizeof *made);
    osc_arena scratch = {0};
    osc_ints pool = {0};
    session->creating_profiling_session = true;
    osc_capture_unlock();
    if (prefix && made && osc_snapshot_is_current(session->snapshot)) {
        osc_thread_search search;
        osc_thread_search_begin(&search);
        made->profiling_session = session->callbacks->create_profiling_session(
            session->handle, prefix, osc_snapshot_has_custom_operators(session->snapshot));
        osc_thread_search_end(&search, &scratch, &pool);
        /* A file may also have been replaced while it was being loaded. */
        if (made->profiling_session && !osc_snapshot_is_current(session->snapshot)) {
            session->callbacks->release_profiling_session(made->profiling_session);
            made->profiling_session = NULL;
        }
        made->origin_ns =
            made->profiling_session
                ? session->callbacks->origin_ns(session->handle, made->profiling_session)
                : 0;
        made->serial = serial;
    }
    free(prefix);
    osc_capture_lock();
    for (size_t i = 0; i < pool.len; i++)
        OSC_PUSH(&session->arena, session->pool, pool.at[i]);
    osc_arena_free(&scratch);
    session->creating_profiling_session = false;
    osc_condition_wake_all(&osc_capture.changed);
    if (made && made->profiling_session) {
        session->profile = made;
    } else {
        session->flags |= OSC_HOOK_NO_PROFILING_SESSION;
        free(made);
    }
    return session->profile;
}

/* Once the process is ending, no run is waited for: it may be the one that crashed. */
static osc_session_profile *detach(osc_watched_session *session)
{
    osc_session_profile *profile = session->profile;
    session->profile = NULL;
    session->busy++;
    osc_capture.writing++;
    while (profile->users && !osc_capture.closed)
        osc_capture_wait();
    return profile;
}

static void save_and_free(osc_watched_session *session, osc_session_profile *profile,
                          const char *path)
{
    if (profile->own && profile->used) {
        char *prefix = osc_spool_prefix(true, profile->serial);
        osc_capture_unlock();
        osc_spool_copy(path, prefix);
        free(prefix);
        osc_capture_lock();
    }
    session->busy--;
    osc_capture.writing--;
    osc_condition_wake_all(&osc_capture.changed);
    if (!profile->users)
        free(profile);
}

void osc_session_profile_finish(osc_watched_session *session)
{
    if (!session->profile)
        return;
    osc_session_profile *profile = detach(session);
    bool wanted = profile->used || !profile->own, releases = !osc_capture.closed;
    char path[OSC_PATH_BYTES] = "";
    int64_t start_ns = osc_profiler_clock_ns();
    osc_capture_unlock();
    if (wanted)
        session->callbacks->end_profiling(session->handle, profile->profiling_session, path,
                                          sizeof path);
    void *unneeded = profile->profiling_session;
    if (unneeded && profile->calls_back)
        unneeded = atomic_exchange(&session->finished_profiling_session, unneeded);
    if (unneeded && releases)
        session->callbacks->release_profiling_session(unneeded);
    osc_capture_lock();
    if (profile->used)
        osc_spool_write_span(OSC_SPOOLED_PAUSE, start_ns, osc_profiler_clock_ns());
    save_and_free(session, profile, path);
}

void osc_session_profiles_finish(bool at_end)
{
    /* The list may change whenever the lock is let go, so each search starts afresh. */
    for (osc_watched_session *session = osc_capture.sessions; session;) {
        const osc_session_profile *profile = session->profile;
        if (profile && profile->used &&
            (at_end || !(profile->own || (profile->calls_back && profile->users)))) {
            osc_session_profile_finish(session);
            session = osc_capture.sessions;
        } else {
            session = session->next;
        }
    }
}

void ortscope_hook_before_end_profiling(osc_watched_session *session)
{
    osc_capture_lock();
    /* The application did not start this one, and expects to be told that there is no profile. */
    if (session && session->profile && !session->profile->own &&
        !session->profile->profiling_session)
        osc_session_profile_finish(session);
    osc_capture_unlock();
}

void ortscope_hook_after_end_profiling(osc_watched_session *session, const char *path)
{
    osc_capture_lock();
    if (session && session->profile && session->profile->own)
        save_and_free(session, detach(session), path);
    osc_capture_unlock();
}
