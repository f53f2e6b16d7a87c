/* The program shares our console, so Ctrl-C reaches it by itself. */
#include "os/foreground.h"

#include "os/clock.h"
#include "os/windows/console.h"
#include "os/windows/launch.h"

#include <errno.h>
#include <stdatomic.h>

static _Atomic int64_t keys_are_the_programs_until_ns;

/* The latest handler is called first, and TRUE keeps the event from the one that cancels us. */
static BOOL WINAPI leave_keys_to_program(DWORD event)
{
    bool is_key = event == CTRL_C_EVENT || event == CTRL_BREAK_EVENT;
    return is_key && osc_now_ns() < keys_are_the_programs_until_ns;
}

static HANDLE inheritable(DWORD standard_stream)
{
    HANDLE handle = GetStdHandle(standard_stream);
    SetHandleInformation(handle, HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT);
    return handle;
}

static osc_status start(const osc_foreground_spec *spec, osc_arena *arena, HANDLE *out,
                        osc_error *err)
{
    const char *name = spec->argv[0];
    osc_launch launch;
    int problem = osc_launch_prepare(arena, spec->argv, spec->env, &launch);
    if (problem == ENOMEM)
        return OSC_FAIL_MEMORY(err);
    if (problem)
        return OSC_FAIL(err, OSC_BAD_INPUT, "cannot run %s: %s", name,
                        problem == ENOENT
                            ? "there is no such program; check its name, put .\\ before one in "
                              "this folder, and put a script's interpreter before the script"
                            : "a batch file cannot be given a quote, a % or a line break; run the "
                              "program that it starts instead");
    STARTUPINFOW streams = {.cb = sizeof streams,
                            .dwFlags = STARTF_USESTDHANDLES,
                            .hStdInput = inheritable(STD_INPUT_HANDLE),
                            .hStdOutput = inheritable(STD_OUTPUT_HANDLE),
                            .hStdError = inheritable(STD_ERROR_HANDLE)};
    PROCESS_INFORMATION child;
    if (!CreateProcessW(launch.program, launch.command_line, NULL, NULL, TRUE,
                        CREATE_UNICODE_ENVIRONMENT, launch.environment, NULL, &streams, &child))
        return OSC_FAIL(err, OSC_BAD_INPUT, "cannot run %s: %s; check that it runs by itself", name,
                        osc_error_words_of(GetLastError()).text);
    CloseHandle(child.hThread);
    *out = child.hProcess;
    return OSC_OK;
}

static osc_exit wait_for(const osc_foreground_spec *spec, HANDLE child)
{
    while (WaitForSingleObject(child, 1000) == WAIT_TIMEOUT)
        spec->on_event(spec->context, OSC_FOREGROUND_IDLE);
    return osc_exit_of(child);
}

osc_status osc_foreground_run(const osc_foreground_spec *spec, osc_exit *out, osc_error *err)
{
    *out = (osc_exit){0};
    keys_are_the_programs_until_ns = INT64_MAX;
    SetConsoleCtrlHandler(leave_keys_to_program, TRUE);
    osc_console_restore();
    osc_arena arena = {0};
    HANDLE child = NULL;
    osc_status status = osc_task_check(spec->task, err);
    if (status == OSC_OK)
        status = start(spec, &arena, &child, err);
    osc_arena_free(&arena);
    if (status == OSC_OK) {
        spec->on_start(spec->context);
        *out = wait_for(spec, child);
    }
    osc_handle_close(child);
    osc_console_prepare();
    /* The Ctrl-C that ended the program may reach us only after it has. */
    keys_are_the_programs_until_ns = osc_now_ns() + OSC_SECOND / 2;
    return status;
}
