/* POSIX signals. */
#include "os/signal.h"

#include "base/text.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

static volatile sig_atomic_t caught_interrupt;

static void remember_interrupt(int number)
{
    caught_interrupt = number;
}

static bool has_handler(int number, void (*handler)(int))
{
    struct sigaction action;
    return sigaction(number, NULL, &action) == 0 && action.sa_handler == handler;
}

const volatile sig_atomic_t *osc_signals_catch_interrupts(void)
{
    /* Without SA_RESTART, so that a blocked read returns and the work can clean up after itself. */
    const struct sigaction action = {.sa_handler = remember_interrupt};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    bool under_nohup = has_handler(SIGHUP, SIG_IGN);
    if (!under_nohup)
        sigaction(SIGHUP, &action, NULL);
    signal(SIGCHLD, SIG_DFL);
    signal(SIGXFSZ, SIG_IGN);
    return &caught_interrupt;
}

static const osc_end_handlers *end_handlers;

static void on_fatal(int number)
{
    end_handlers->on_fatal(number);
    if (!osc_signal_is_interrupt(number))
        osc_signal_die_of(number);
}

void osc_end_handlers_install(const osc_end_handlers *handlers)
{
    end_handlers = handlers;
    atexit(handlers->on_exit);
    static const int numbers[] = {SIGTERM, SIGINT, SIGHUP, SIGSEGV,
                                  SIGABRT, SIGBUS, SIGFPE, SIGILL};
    const struct sigaction action = {.sa_handler = on_fatal, .sa_flags = SA_RESTART};
    for (size_t i = 0; i < OSC_COUNT_OF(numbers); i++)
        if (osc_signal_has_default_action(numbers[i]))
            sigaction(numbers[i], &action, NULL);
}

bool osc_signal_is_interrupt(int number)
{
    return number == SIGTERM || number == SIGINT || number == SIGHUP;
}

bool osc_signal_has_default_action(int number)
{
    return has_handler(number, SIG_DFL);
}

void osc_signal_die_of(int number)
{
    signal(number, SIG_DFL);
    kill(getpid(), number);
}

int osc_signal_this_thread(int number)
{
    int problem = pthread_kill(pthread_self(), number);
    if (problem)
        errno = problem;
    return problem ? -1 : 0;
}

const char *osc_signal_describe(int number)
{
    return strsignal(number);
}

int osc_user_signal_number(const char *name)
{
    return osc_same(name, "USR1") ? SIGUSR1 : osc_same(name, "USR2") ? SIGUSR2 : 0;
}

const char *osc_user_signal_name(int number)
{
    return number == SIGUSR1 ? "USR1" : "USR2";
}
