/* What the files of this folder need and each system does in its own way. */
#ifndef OSC_OS_POSIX_BEYOND_POSIX_H
#define OSC_OS_POSIX_BEYOND_POSIX_H

#include <signal.h>
#include <stdbool.h>

/* For a child, between fork and exec. It is to end when its parent does, and before its parent if
 * memory runs out. */
void osc_child_tie_to_parent(void);

typedef struct {
    int number; /* 0 if none has arrived */
    bool is_from_terminal;
} osc_taken_signal;

/* Takes one of these blocked signals, and waits at most `seconds` for it. */
osc_taken_signal osc_signal_take(const sigset_t *signals, int seconds);

#endif
