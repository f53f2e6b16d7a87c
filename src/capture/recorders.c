/* Sessions that are profiled as a whole: twins, and those whose profiler is on from the start. */
#include "capture/state.h"

#include <limits.h>
#include <stdlib.h>

/* A twin of a file that was replaced would give the application another model's answers. */
static bool model_has_changed(const osc_watched *session)
{
    const struct stat *then = &session->model_file;
    struct stat now;
    return session->model &&
           (stat(session->model, &now) != 0 || now.st_ino != then->st_ino ||
            now.st_size != then->st_size || now.st_mtim.tv_sec != then->st_mtim.tv_sec ||
            now.st_mtim.tv_nsec != then->st_mtim.tv_nsec);
}

osc_recorder *osc_recorder_need(osc_watched *session)
{
    while (session->making_twin)
        osc_capture_wait();
    if (session->recorder || session->flags & OSC_DOOR_NO_TWIN)
        return session->recorder;
    uint64_t serial = ++osc_capture.gate->serials;
    char *prefix = osc_spool_prefix(true, serial);
    osc_recorder *made = calloc(1, sizeof *made);
    osc_arena scratch = {0};
    osc_ints pool = {0};
    session->making_twin = true;
    osc_capture_unlock();
    if (prefix && made && !model_has_changed(session)) {
        osc_birth birth;
        osc_pool_mark(&birth);
        made->twin = session->driver->make_twin(session->handle, prefix);
        osc_pool_collect(&birth, &scratch, &pool);
        made->origin_ns = made->twin ? session->driver->origin_ns(session->handle, made->twin) : 0;
        made->serial = serial;
    }
    free(prefix);
    osc_capture_lock();
    for (size_t i = 0; i < pool.len; i++)
        OSC_PUSH(&session->arena, session->pool, pool.at[i]);
    osc_arena_free(&scratch);
    session->making_twin = false;
    pthread_cond_broadcast(&osc_capture.changed);
    if (made && made->twin) {
        session->recorder = made;
        osc_guard_start();
    } else {
        session->flags |= OSC_DOOR_NO_TWIN;
        free(made);
    }
    return session->recorder;
}

/* Once the process is ending, no run is waited for: it may be the one that crashed. */
static osc_recorder *detach(osc_watched *session)
{
    osc_recorder *recorder = session->recorder;
    session->recorder = NULL;
    session->busy++;
    osc_capture.writing++;
    while (recorder->users && !osc_capture.closed)
        osc_capture_wait();
    return recorder;
}

static void finish(osc_watched *session, osc_recorder *recorder, const char *path)
{
    if (recorder->own && recorder->used) {
        char *prefix = osc_spool_prefix(true, recorder->serial);
        osc_capture_unlock();
        osc_spool_copy(path, prefix);
        free(prefix);
        osc_capture_lock();
    }
    session->busy--;
    osc_capture.writing--;
    pthread_cond_broadcast(&osc_capture.changed);
    if (!recorder->users)
        free(recorder);
}

void osc_recorder_retire(osc_watched *session)
{
    if (!session->recorder)
        return;
    osc_recorder *recorder = detach(session);
    bool wanted = recorder->used || !recorder->own, releases = !osc_capture.closed;
    char path[PATH_MAX] = "";
    osc_capture_unlock();
    if (wanted)
        session->driver->end_profiling(session->handle, recorder->twin, path, sizeof path);
    void *unneeded = recorder->twin;
    if (unneeded && recorder->calls_back)
        unneeded = atomic_exchange(&session->spent_twin, unneeded);
    if (unneeded && releases)
        session->driver->release_twin(unneeded);
    osc_capture_lock();
    finish(session, recorder, path);
}

void osc_recorders_retire(bool at_end)
{
    /* The list may change whenever the lock is let go, so each search starts afresh. */
    for (osc_watched *session = osc_capture.sessions; session;) {
        const osc_recorder *recorder = session->recorder;
        if (recorder && recorder->used &&
            (at_end || !(recorder->own || (recorder->calls_back && recorder->users)))) {
            osc_recorder_retire(session);
            session = osc_capture.sessions;
        } else {
            session = session->next;
        }
    }
}

void ortscope_door_ending(osc_watched *session)
{
    osc_capture_lock();
    /* The application did not start this one, and expects to be told that there is no profile. */
    if (session && session->recorder && !session->recorder->own && !session->recorder->twin)
        osc_recorder_retire(session);
    osc_capture_unlock();
}

void ortscope_door_ended(osc_watched *session, const char *path)
{
    osc_capture_lock();
    if (session && session->recorder && session->recorder->own)
        finish(session, detach(session), path);
    osc_capture_unlock();
}

void ortscope_door_close(void)
{
    osc_capture_lock();
    osc_capture.closed = true;
    osc_guard_stop();
    if (osc_capture.recorded)
        osc_recorders_retire(true);
    osc_capture_unlock();
}
