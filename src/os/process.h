/* Child processes that never outlive their parent. */
#ifndef OSC_OS_PROCESS_H
#define OSC_OS_PROCESS_H

#include "base/task.h"
#include "base/text.h"

#include <sys/types.h>

/* The descriptor on which a child finds its channel. */
enum { OSC_CHANNEL_FD = 3 };

typedef struct {
    const char *const *argv; /* ends with NULL; argv[0] is looked up on PATH */
    const char *const *env;  /* NAME=VALUE entries to add, ending with NULL; optional */
    const char *output_path; /* takes stdout and stderr */
    bool with_channel;
} osc_process_spec;

typedef struct {
    pid_t pid;   /* 0 once it has been reaped */
    int channel; /* a socket to the child, or -1 */
    int wait_status;
} osc_process;

/* Starts a child in a process group of its own, so that Ctrl-C reaches only the parent. */
osc_status osc_process_start(const osc_process_spec *spec, osc_process *out, osc_error *err);

/* Closes the channel, gives the child `grace_ns` to exit, then kills what is left of its group.
 * Returns whether it ended by itself. A cancelled task ends the grace. */
bool osc_process_stop(osc_process *process, int64_t grace_ns, const osc_task *task);

/* Suspends all its threads, or lets them go on. */
void osc_process_freeze(const osc_process *process, bool frozen);

/* Starts a child and waits for it. True if it exited with 0. */
bool osc_process_run(const osc_process_spec *spec, int64_t timeout_ns, const osc_task *task);

bool osc_program_exists(const char *name);

/* This process's environment with NAME=VALUE entries added. Both lists end with NULL. */
char *const *osc_environment_with(osc_arena *arena, const char *const *added);

typedef enum {
    OSC_CHANNEL_OK,
    OSC_CHANNEL_CLOSED,
    OSC_CHANNEL_TIMED_OUT,
    OSC_CHANNEL_CANCELLED,
    OSC_CHANNEL_NO_MEMORY,
} osc_channel_result;

/* Whole messages over a channel. `deadline_ns` is on the clock of `osc_now_ns`. */
osc_channel_result osc_channel_send(int channel, osc_str message, int64_t deadline_ns,
                                    const osc_task *task);
osc_channel_result osc_channel_receive(int channel, osc_buf *message, int64_t deadline_ns,
                                       const osc_task *task);

#endif
