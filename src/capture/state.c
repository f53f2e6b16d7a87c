/* The lock, forks, and joining `record`. */
#include "capture/state.h"

#include "os/machine.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

static osc_gate private_gate;

osc_capture_state osc_capture = {
    .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER, .gate = &private_gate};

static void before_fork(void)
{
    pthread_mutex_lock(&osc_capture.lock);
}

static void in_parent(void)
{
    pthread_mutex_unlock(&osc_capture.lock);
}

/* The child has none of the other threads, and the recorders and windows stay the parent's. */
static void in_child(void)
{
    osc_capture_state *c = &osc_capture;
    for (osc_watched *session = c->sessions; session; session = session->next) {
        if (session->recorder && !session->recorder->twin)
            session->flags &= ~OSC_DOOR_BY_RUN;
        session->recorder = NULL;
        session->in_flight = session->busy = session->pool.len = 0;
        session->making_twin = false;
    }
    c->tickets = NULL;
    c->windows = NULL;
    c->writing = 0;
    c->folder = c->recorded ? c->folder : NULL;
    osc_guard_forked();
    pthread_cond_init(&c->changed, NULL);
    pthread_mutex_unlock(&c->lock);
}

static void handle_forks(void)
{
    pthread_atfork(before_fork, in_parent, in_child);
}

void osc_capture_lock(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, handle_forks);
    pthread_mutex_lock(&osc_capture.lock);
}

void osc_capture_unlock(void)
{
    pthread_cond_broadcast(&osc_capture.changed);
    pthread_mutex_unlock(&osc_capture.lock);
}

void osc_capture_wait(void)
{
    pthread_cond_wait(&osc_capture.changed, &osc_capture.lock);
}

bool osc_capture_is_open(void)
{
    return osc_gate_admits(osc_capture.gate, osc_capture.gate->runs + 1, osc_now_ns());
}

void osc_capture_attach(const char *folder)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/" OSC_SPOOL_GATE, folder);
    int fd = open(path, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return;
    osc_gate *gate = lseek(fd, 0, SEEK_END) == sizeof *gate
                         ? mmap(NULL, sizeof *gate, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)
                         : MAP_FAILED;
    close(fd);
    if (gate == MAP_FAILED || !(osc_capture.folder = strdup(folder)))
        return;
    gate->processes++;
    osc_capture.gate = gate;
    osc_capture.recorded = true;
}

size_t ortscope_door_size(void)
{
    return OSC_MAX(sizeof(osc_birth), sizeof(osc_ticket));
}
