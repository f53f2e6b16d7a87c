/* The lock, forks, and joining `record`. */
#include "capture/state.h"

#include "os/clock.h"
#include "os/file.h"
#include "os/mapping.h"

#include <stdio.h>

static osc_shared_window unopened_window;

osc_capture_state osc_capture = {.shared_window = &unopened_window};

static void before_fork(void)
{
    osc_mutex_lock(&osc_capture.lock);
}

static void in_parent(void)
{
    osc_mutex_unlock(&osc_capture.lock);
}

/* The child has none of the other threads, and the session profiles and windows stay the parent's.
 */
static void in_child(void)
{
    osc_capture_state *c = &osc_capture;
    for (osc_watched_session *session = c->sessions; session; session = session->next) {
        if (session->profile && !session->profile->profiling_session)
            session->flags &= ~OSC_HOOK_BY_RUN;
        session->profile = NULL;
        session->in_flight = session->busy = session->pool.len = 0;
        session->creating_profiling_session = false;
    }
    c->runs_in_flight = NULL;
    c->windows = NULL;
    c->writing = 0;
    c->folder = c->recorded ? c->folder : NULL;
    c->watchdog = (osc_watchdog_state){0};
    c->changed = (osc_condition){0};
    osc_mutex_unlock(&c->lock);
}

void osc_capture_lock(void)
{
    static const osc_fork_handlers handlers = {
        .before = before_fork, .in_parent = in_parent, .in_child = in_child};
    osc_fork_handlers_install(&handlers);
    osc_mutex_lock(&osc_capture.lock);
}

void osc_capture_unlock(void)
{
    osc_condition_wake_all(&osc_capture.changed);
    osc_mutex_unlock(&osc_capture.lock);
}

void osc_capture_wait(void)
{
    osc_condition_wait(&osc_capture.changed, &osc_capture.lock);
}

bool osc_capture_is_open(void)
{
    return osc_shared_window_admits(osc_capture.shared_window, osc_capture.shared_window->runs + 1,
                                    osc_now_ns());
}

void osc_capture_attach(const char *folder)
{
    char path[OSC_PATH_BYTES];
    snprintf(path, sizeof path, "%s/" OSC_SPOOL_WINDOW, folder);
    osc_shared_window *shared_window = osc_mapping_open_shared(path, sizeof *shared_window);
    if (!shared_window || !(osc_capture.folder = osc_text_duplicate(folder)))
        return;
    shared_window->processes++;
    osc_capture.shared_window = shared_window;
    osc_capture.recorded = true;
}

size_t ortscope_hook_size(void)
{
    return OSC_MAX(sizeof(osc_session_creation), sizeof(osc_watched_run));
}
