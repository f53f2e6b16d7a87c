/* What it takes to start a program on Windows, and to tell how it ended. */
#ifndef OSC_OS_WINDOWS_LAUNCH_H
#define OSC_OS_WINDOWS_LAUNCH_H

#include "os/process.h"
#include "os/windows/win32.h"

/* The arguments for CreateProcessW, which also needs the flag CREATE_UNICODE_ENVIRONMENT. */
typedef struct {
    wchar_t *program, *command_line, *environment;
} osc_launch;

/* Both lists end with NULL. Returns 0, ENOENT if there is no such program, ENOMEM, or EINVAL for
 * an argument that a batch file cannot be given safely. */
int osc_launch_prepare(osc_arena *arena, const char *const *argv, char *const *env,
                       osc_launch *out);

/* A job that kills its processes when its last handle is closed, or NULL. */
HANDLE osc_job_create(void);

/* Of a process that has ended. For a crash, `signal` is the code of the exception. */
osc_exit osc_exit_of(HANDLE process);

#endif
