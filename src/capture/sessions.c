/* Sessions as they come and go. */
#include "capture/state.h"

#include "base/text.h"

#include <stdlib.h>

void ortscope_door_expect(osc_birth *birth, int flags)
{
    *birth = (osc_birth){0};
    osc_capture_lock();
    if (osc_capture.recorded && !(flags & (OSC_DOOR_BY_RUN | OSC_DOOR_PROFILED)) &&
        (flags & OSC_DOOR_NO_TWIN || osc_capture_is_open())) {
        birth->recorder = ++osc_capture.gate->serials;
        birth->prefix = osc_spool_prefix(true, birth->recorder);
    }
    osc_capture_unlock();
    osc_pool_mark(birth);
}

static const char *copy(osc_watched *session, const char *text)
{
    return text ? osc_str_copy(&session->arena, osc_str_of(text)) : NULL;
}

osc_watched *ortscope_door_watch(osc_birth *birth, const osc_driver *driver, void *session,
                                 int flags, const char *runtime, const char *model,
                                 const char *label)
{
    osc_watched made = {
        .driver = driver, .handle = session, .flags = flags, .seen_from_birth = birth != NULL};
    uint64_t ours = birth && birth->prefix ? birth->recorder : 0;
    if (birth) {
        osc_pool_collect(birth, &made.arena, &made.pool);
        free((char *)birth->prefix);
        birth->prefix = NULL;
    }
    made.runtime = copy(&made, runtime);
    made.model = copy(&made, model);
    made.label = copy(&made, label);
    if (model && stat(model, &made.model_file) != 0)
        made.flags |= OSC_DOOR_NO_TWIN;
    osc_watched *watched = session ? malloc(sizeof *watched) : NULL;
    if (!watched) {
        osc_arena_free(&made.arena);
        return NULL;
    }
    int64_t origin_ns = flags & OSC_DOOR_CALLS ? 0 : driver->origin_ns(session, NULL);
    made.serial = ++osc_capture.gate->serials;
    if (origin_ns && (made.recorder = malloc(sizeof *made.recorder)))
        *made.recorder = (osc_recorder){
            .serial = ours ? ours : made.serial, .origin_ns = origin_ns, .own = !ours};

    osc_capture_lock();
    *watched = made;
    watched->next = osc_capture.sessions;
    osc_capture.sessions = watched;
    osc_capture.changes++;
    osc_capture.gate->sessions++;
    if (watched->recorder)
        osc_guard_start();
    osc_capture_unlock();
    return watched;
}

void ortscope_door_label(osc_watched *session, const char *label)
{
    osc_capture_lock();
    if (session && label && !(session->label && osc_same(session->label, label)))
        session->label = copy(session, label);
    osc_capture_unlock();
}

void ortscope_door_forget(osc_watched *session)
{
    if (!session)
        return;
    osc_capture_lock();
    while (session->in_flight && !osc_capture.closed)
        osc_capture_wait();
    osc_recorder_retire(session);
    while (session->busy)
        osc_capture_wait();
    osc_watched **link = &osc_capture.sessions;
    while (*link != session)
        link = &(*link)->next;
    *link = session->next;
    osc_capture.changes++;
    bool abandoned = session->in_flight > 0;
    bool releases = session->spent_twin && !osc_capture.closed;
    osc_capture_unlock();
    if (releases)
        session->driver->release_twin(session->spent_twin);
    if (!abandoned) {
        osc_arena_free(&session->arena);
        free(session);
    }
}
