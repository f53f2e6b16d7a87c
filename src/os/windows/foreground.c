/* The program shares our console, so Ctrl-C reaches it by itself. */
#include "os/foreground.h"

#include "os/windows/launch.h"

osc_status osc_foreground_run(const osc_foreground_spec *spec, osc_exit *out, osc_error *err)
{
    *out = (osc_exit){0};
    OSC_TRY(osc_task_check(spec->task, err));
    osc_arena arena = {0};
    osc_launch launch;
    PROCESS_INFORMATION child;
    int problem = osc_launch_prepare(&arena, spec->argv, spec->env, &launch);
    if (!problem)
        problem = osc_errno_unless(CreateProcessW(
            launch.program, launch.command_line, NULL, NULL, TRUE, CREATE_UNICODE_ENVIRONMENT,
            launch.environment, NULL, &(STARTUPINFOW){.cb = sizeof(STARTUPINFOW)}, &child));
    osc_arena_free(&arena);
    if (problem)
        return OSC_FAIL(err, OSC_BAD_INPUT, "cannot run %s: %s; check its name", spec->argv[0],
                        strerror(problem));
    spec->on_start(spec->context);
    while (WaitForSingleObject(child.hProcess, 1000) == WAIT_TIMEOUT)
        spec->on_event(spec->context, OSC_FOREGROUND_IDLE);
    *out = osc_exit_of(child.hProcess);
    CloseHandle(child.hThread);
    CloseHandle(child.hProcess);
    return OSC_OK;
}
