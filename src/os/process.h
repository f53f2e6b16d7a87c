/* Child processes that never outlive their parent. */
#ifndef OSC_OS_PROCESS_H
#define OSC_OS_PROCESS_H

#include "os/channel.h"

typedef struct {
    const char *const *argv; /* ends with NULL; argv[0] is looked up on PATH */
    const char *const *env;  /* NAME=VALUE entries to add, ending with NULL; optional */
    const char *output_path; /* takes stdout and stderr */
    bool with_channel;
} osc_process_spec;

/* How a process ended. */
typedef struct {
    int status;      /* as a shell gives it */
    int signal;      /* that ended it, or 0 */
    bool was_killed; /* from outside and without warning, as when memory runs out */
} osc_exit;

typedef struct {
    int32_t pid; /* 0 once it has been stopped */
    osc_channel channel;
    osc_exit exit; /* once it has been stopped */
    bool is_frozen;
    void *handles[3]; /* on a system where its number is not enough */
} osc_process;

/* Starts a child in a process group of its own, so that Ctrl-C reaches only the parent. */
osc_status osc_process_start(const osc_process_spec *spec, osc_process *out, osc_error *err);

/* Closes the channel, gives the child `grace_ns` to exit, then kills what is left of its group.
 * Returns whether it ended by itself. A cancelled task ends the grace. */
bool osc_process_stop(osc_process *process, int64_t grace_ns, const osc_task *task);

/* Whether any process has this number, whoever owns it. */
bool osc_process_exists(int32_t pid);

/* Suspends all its threads, or lets them go on. */
void osc_process_freeze(osc_process *process, bool frozen);

/* The CPU that the caller is running on, or -1. */
int osc_current_cpu(void);

/* Keeps the process's main thread on one CPU, if the system lets it. */
void osc_process_pin(const osc_process *process, int cpu);

/* Starts a child and waits for it. True if it exited with 0. */
bool osc_process_run(const osc_process_spec *spec, int64_t timeout_ns, const osc_task *task);

/* In a child that was started `with_channel`, its end of it. Otherwise OSC_NO_CHANNEL. */
osc_channel osc_process_channel_to_parent(void);

#endif
