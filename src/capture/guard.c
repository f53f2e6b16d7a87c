/* ORT keeps a session's profile in memory until it is ended. Under `record`, a thread therefore
 * ends the recorders when the window closes on an idle application, or a signal is about to kill
 * it. Signals that the application handles itself are left alone. */
#include "capture/state.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

enum { POLL_MS = 20, MOST_POLLS_WHILE_DYING = 1000 };

static pthread_t thread;
static atomic_bool running, stopping, written;
static atomic_int fatal_signal;

static bool is_request(int number)
{
    return number == SIGTERM || number == SIGINT || number == SIGHUP;
}

static void die_of(int number)
{
    signal(number, SIG_DFL);
    kill(getpid(), number);
}

static void wait_until_written(void)
{
    for (int i = 0; running && !written && i < MOST_POLLS_WHILE_DYING; i++)
        poll(NULL, 0, POLL_MS);
}

/* A request returns, since this thread may hold a lock that writing needs. A fault cannot. */
static void on_signal(int number)
{
    bool first = !atomic_exchange(&fatal_signal, number);
    if (running && first && is_request(number))
        return;
    if (!is_request(number))
        wait_until_written();
    die_of(number);
}

void osc_guard_before_raise(int number)
{
    struct sigaction action;
    if (!running || !is_request(number) || sigaction(number, NULL, &action) != 0 ||
        action.sa_handler != SIG_DFL)
        return;
    fatal_signal = number;
    wait_until_written();
}

static void *keep_watch(void *unused)
{
    while (!stopping && !fatal_signal) {
        poll(NULL, 0, POLL_MS);
        osc_capture_lock();
        if (!osc_capture_is_open() && !osc_capture.closed)
            osc_recorders_retire(false);
        osc_capture_unlock();
    }
    running = fatal_signal != 0;
    if (fatal_signal) {
        osc_capture_lock();
        osc_capture.closed = true;
        osc_recorders_retire(true);
        while (osc_capture.writing)
            osc_capture_wait();
        osc_capture_unlock();
        written = true;
        if (is_request(fatal_signal))
            die_of(fatal_signal);
    }
    return unused;
}

void osc_guard_start(void)
{
    static const int numbers[] = {SIGTERM, SIGINT, SIGHUP, SIGSEGV,
                                  SIGABRT, SIGBUS, SIGFPE, SIGILL};
    if (running || !osc_capture.recorded || osc_capture.closed)
        return;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    running = pthread_create(&thread, NULL, keep_watch, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    /* Registered after ORT's own destructors, and so run before them. */
    atexit(ortscope_door_close);
    for (size_t i = 0; running && i < OSC_COUNT_OF(numbers); i++) {
        struct sigaction old;
        if (sigaction(numbers[i], NULL, &old) == 0 && old.sa_handler == SIG_DFL)
            sigaction(numbers[i],
                      &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_RESTART}, NULL);
    }
}

void osc_guard_stop(void)
{
    if (!running || atomic_exchange(&stopping, true))
        return;
    osc_capture_unlock();
    pthread_join(thread, NULL);
    osc_capture_lock();
}

void osc_guard_forked(void)
{
    running = stopping = written = false;
    fatal_signal = 0;
}
