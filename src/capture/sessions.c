/* Sessions as they come and go. */
#include "capture/state.h"

#include "base/text.h"
#include "os/clock.h"

#include <stdlib.h>

void ortscope_hook_before_creation(osc_session_creation *creation, int flags)
{
    *creation = (osc_session_creation){.start_ns = osc_profiler_clock_ns()};
    osc_capture_lock();
    if (osc_capture.recorded && !(flags & (OSC_HOOK_BY_RUN | OSC_HOOK_PROFILED)) &&
        (flags & OSC_HOOK_NO_PROFILING_SESSION || osc_capture_is_open())) {
        creation->profile = ++osc_capture.shared_window->serials;
        creation->prefix = osc_spool_prefix(true, creation->profile);
    }
    osc_capture_unlock();
    osc_thread_search_begin(&creation->pool_search);
}

static const char *copy(osc_watched_session *session, const char *text)
{
    return text ? osc_str_copy(&session->arena, osc_str_of(text)) : NULL;
}

osc_watched_session *ortscope_hook_watch(osc_session_creation *creation,
                                         const osc_hook_callbacks *callbacks, void *session,
                                         int flags, const char *runtime, const char *model,
                                         const char *label, osc_snapshot *snapshot)
{
    osc_watched_session made = {.snapshot = snapshot,
                                .callbacks = callbacks,
                                .handle = session,
                                .flags = flags,
                                .seen_from_creation = creation != NULL};
    uint64_t ours = creation && creation->prefix ? creation->profile : 0;
    if (creation) {
        osc_thread_search_end(&creation->pool_search, &made.arena, &made.pool);
        free((char *)creation->prefix);
        creation->prefix = NULL;
    }
    made.runtime = copy(&made, runtime);
    made.model = copy(&made, model);
    made.label = copy(&made, label);
    osc_watched_session *watched = session ? malloc(sizeof *watched) : NULL;
    if (!watched) {
        osc_snapshot_close(snapshot);
        osc_arena_free(&made.arena);
        return NULL;
    }
    int64_t origin_ns = flags & OSC_HOOK_CALLS ? 0 : callbacks->origin_ns(session, NULL);
    made.serial = ++osc_capture.shared_window->serials;
    if (origin_ns && (made.profile = malloc(sizeof *made.profile)))
        *made.profile = (osc_session_profile){
            .serial = ours ? ours : made.serial, .origin_ns = origin_ns, .own = !ours};

    osc_capture_lock();
    *watched = made;
    watched->next = osc_capture.sessions;
    osc_capture.sessions = watched;
    osc_capture.changes++;
    osc_capture.shared_window->sessions++;
    if (creation && (osc_capture.recorded ? osc_capture_is_open() : osc_capture.windows != NULL))
        osc_spool_write_span(OSC_SPOOLED_LOAD, creation->start_ns, osc_profiler_clock_ns());
    if (watched->profile)
        osc_watchdog_start();
    osc_capture_unlock();
    return watched;
}

void ortscope_hook_label(osc_watched_session *session, const char *label)
{
    osc_capture_lock();
    if (session && label && !(session->label && osc_same(session->label, label)))
        session->label = copy(session, label);
    osc_capture_unlock();
}

void ortscope_hook_forget(osc_watched_session *session)
{
    if (!session)
        return;
    osc_capture_lock();
    while (session->in_flight && !osc_capture.closed)
        osc_capture_wait();
    osc_session_profile_finish(session);
    while (session->busy)
        osc_capture_wait();
    osc_watched_session **link = &osc_capture.sessions;
    while (*link != session)
        link = &(*link)->next;
    *link = session->next;
    osc_capture.changes++;
    bool abandoned = session->in_flight > 0;
    bool releases = session->finished_profiling_session && !osc_capture.closed;
    osc_capture_unlock();
    if (releases)
        session->callbacks->release_profiling_session(session->finished_profiling_session);
    if (!abandoned) {
        osc_snapshot_close(session->snapshot);
        osc_arena_free(&session->arena);
        free(session);
    }
}
