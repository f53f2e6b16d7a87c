/* Signals that this process receives. */
#ifndef OSC_OS_SIGNAL_H
#define OSC_OS_SIGNAL_H

#include <signal.h>
#include <stdbool.h>

/* For the main program. From now on Ctrl-C, a request to terminate or a hang-up only stores its
 * number in the variable returned, and interrupts a blocked read. A file that grows past its limit
 * becomes an ordinary write error. */
const volatile sig_atomic_t *osc_signals_catch_interrupts(void);

/* How a library hears that its process is ending. The application's own handlers keep working. */
typedef struct {
    /* In `exit`, while the other threads still run. */
    void (*on_exit)(void);
    /* On a signal that would end the process. After a crash, the process ends when this returns.
     * After an interrupt, the library must end it with `osc_signal_die_of`. */
    void (*on_fatal)(int number);
    /* For an interrupt instead, on a system that does not tell whether the application handles it.
     * It runs on a thread of its own, and the application hears of the interrupt afterwards. */
    void (*on_possible_end)(void);
} osc_end_handlers;

void osc_end_handlers_install(const osc_end_handlers *handlers);

/* Whether it asks the process to end, as opposed to reporting a crash. */
bool osc_signal_is_interrupt(int number);

/* Whether the process neither handles nor ignores it. */
bool osc_signal_has_default_action(int number);

/* Ends the process as if the signal had not been caught. Safe in a signal handler. */
void osc_signal_die_of(int number);

/* What the C library's raise does, for a library that replaces it. */
int osc_signal_this_thread(int number);

/* Such as "Segmentation fault". */
const char *osc_signal_describe(int number);

/* The signals that are left to users: "USR1" and "USR2". Any other name gives 0, as do
 * these on a system that has none. */
int osc_user_signal_number(const char *name);
const char *osc_user_signal_name(int number);

#endif
