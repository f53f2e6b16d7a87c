/* Starts and joins POSIX threads. */
#include "os/thread.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>

_Static_assert(sizeof(pthread_t) <= sizeof(osc_thread), "a thread's handle must fit");

bool osc_thread_start(osc_thread *thread, osc_thread_main *run, void *context)
{
    return pthread_create((pthread_t *)thread, NULL, run, context) == 0;
}

bool osc_thread_start_background(osc_thread *thread, osc_thread_main *run, void *context)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool started = osc_thread_start(thread, run, context);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started;
}

void osc_thread_join(osc_thread thread)
{
    pthread_t handle;
    memcpy(&handle, &thread, sizeof handle);
    pthread_join(handle, NULL);
}

static const osc_fork_handlers *_Atomic fork_handlers;

static void install_fork_handlers(void)
{
    const osc_fork_handlers *handlers = fork_handlers;
    pthread_atfork(handlers->before, handlers->in_parent, handlers->in_child);
}

void osc_fork_handlers_install(const osc_fork_handlers *handlers)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!fork_handlers)
        fork_handlers = handlers;
    pthread_once(&once, install_fork_handlers);
}
