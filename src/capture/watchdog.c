/* ORT keeps a session's profile in memory until it is ended. Under `record`, a thread therefore
 * ends such profiles when the window closes on an idle application, or when a signal is about to
 * kill it. Signals that the application handles itself are left alone. */
#include "capture/state.h"

#include "os/clock.h"
#include "os/signal.h"

enum { POLL_MS = 20, MOST_POLLS_WHILE_DYING = 1000 };

static osc_watchdog_state *const watchdog = &osc_capture.watchdog;

static void wait_until_written(void)
{
    for (int i = 0; watchdog->running && !watchdog->written && i < MOST_POLLS_WHILE_DYING; i++)
        osc_sleep_ms(POLL_MS);
}

/* After an interrupt the handler returns, since this thread may hold a lock that writing needs.
 * After a crash it cannot. */
static void on_signal(int number)
{
    bool first = !atomic_exchange(&watchdog->fatal_signal, number);
    if (!osc_signal_is_interrupt(number))
        wait_until_written();
    else if (!watchdog->running || !first)
        osc_signal_die_of(number);
}

/* The application may go on, so its runs are waited for and its own profiles are left alone. The
 * first round that ends may have begun while the window was open. */
static void close_window(void)
{
    osc_capture.shared_window->open = false;
    unsigned before = watchdog->rounds;
    for (int i = 0;
         watchdog->running && watchdog->rounds - before < 2 && i < MOST_POLLS_WHILE_DYING; i++)
        osc_sleep_ms(POLL_MS);
}

void osc_watchdog_before_raise(int number)
{
    bool ends_process = osc_signal_is_interrupt(number) && osc_signal_has_default_action(number);
    if (!watchdog->running || !ends_process)
        return;
    watchdog->fatal_signal = number;
    wait_until_written();
}

static void *keep_watch(void *unused)
{
    while (!watchdog->stopping && !watchdog->fatal_signal) {
        osc_sleep_ms(POLL_MS);
        osc_capture_lock();
        if (!osc_capture_is_open() && !osc_capture.closed)
            osc_session_profiles_finish(false);
        osc_capture_unlock();
        watchdog->rounds++;
    }
    watchdog->running = watchdog->fatal_signal != 0;
    if (watchdog->fatal_signal) {
        osc_capture_lock();
        osc_capture.closed = true;
        osc_session_profiles_finish(true);
        while (osc_capture.writing)
            osc_capture_wait();
        osc_capture_unlock();
        watchdog->written = true;
        if (osc_signal_is_interrupt(watchdog->fatal_signal))
            osc_signal_die_of(watchdog->fatal_signal);
    }
    return unused;
}

void osc_watchdog_start(void)
{
    if (watchdog->running || !osc_capture.recorded || osc_capture.closed)
        return;
    watchdog->running = osc_thread_start_background(&watchdog->thread, keep_watch, NULL);
    /* Installed after ORT's own destructors, and so run before them. */
    static const osc_end_handlers handlers = {
        .on_exit = ortscope_hook_close, .on_fatal = on_signal, .on_possible_end = close_window};
    osc_end_handlers_install(&handlers);
}

static void stop(void)
{
    if (!watchdog->running || atomic_exchange(&watchdog->stopping, true))
        return;
    osc_capture_unlock();
    osc_thread_join(watchdog->thread);
    osc_capture_lock();
}

void ortscope_hook_close(void)
{
    osc_capture_lock();
    osc_capture.closed = true;
    stop();
    if (osc_capture.recorded)
        osc_session_profiles_finish(true);
    osc_capture_unlock();
}
