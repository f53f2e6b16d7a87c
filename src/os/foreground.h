/* Runs a user's program with our terminal, process group and streams, so that it behaves as if it
 * ran by itself. Signals that are sent to this process meanwhile are passed on to it. */
#ifndef OSC_OS_FOREGROUND_H
#define OSC_OS_FOREGROUND_H

#include "os/process.h"

typedef enum {
    OSC_FOREGROUND_IDLE,        /* a second has passed without a signal */
    OSC_FOREGROUND_KEPT_SIGNAL, /* `kept_signal` has arrived */
    OSC_FOREGROUND_OTHER_SIGNAL,
} osc_foreground_event;

typedef struct {
    const char *const *argv; /* ends with NULL; argv[0] is looked up on PATH */
    char *const *env;        /* the whole environment, ending with NULL */
    int kept_signal;         /* if set, it is not passed on, and is ignored afterwards */
    const osc_task *task;    /* if it has been cancelled, the program is not started */
    void (*on_start)(void *context);
    void (*on_event)(void *context, osc_foreground_event event);
    void *context;
} osc_foreground_spec;

/* Returns when the program has ended. */
osc_status osc_foreground_run(const osc_foreground_spec *spec, osc_exit *out, osc_error *err);

#endif
