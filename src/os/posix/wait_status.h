/* Decodes the status that waitpid gives. */
#ifndef OSC_OS_POSIX_WAIT_STATUS_H
#define OSC_OS_POSIX_WAIT_STATUS_H

#include "os/process.h"

#include <sys/wait.h>

static inline osc_exit osc_exit_of(int wait_status)
{
    int number = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : 0;
    return (osc_exit){.status = number ? 128 + number : WEXITSTATUS(wait_status),
                      .signal = number,
                      .was_killed = number == SIGKILL};
}

#endif
