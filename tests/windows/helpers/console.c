/* usage: console ctrl-c|ctrl-break|ctrl-break-both|close|kill FILE PROGRAM ARGUMENT...
 * Plays the user at a console. Starts the program there, waits until its worker has written its
 * process number to FILE, and then presses the key, closes the window, or kills the program.
 * Prints the program's exit status, and whether the worker has ended. With `-both`, the worker
 * shares the console, and so gets the key too. */
#include "os/environment.h"
#include "os/program.h"
#include "os/stream.h"
#include "os/windows/launch.h"

#include <stdlib.h>

enum { PATIENCE_MS = 60000, POLL_MS = 50 };

static BOOL WINAPI ignore(DWORD event)
{
    (void)event;
    return TRUE;
}

static HANDLE await_worker(const char *path, HANDLE program)
{
    for (int waited = 0; waited < PATIENCE_MS; waited += POLL_MS) {
        char line[32] = "";
        FILE *file = osc_stream_open(path, OSC_STREAM_READ);
        bool is_whole = file && fgets(line, sizeof line, file) && strchr(line, '\n');
        if (file)
            fclose(file);
        if (is_whole)
            return OpenProcess(PROCESS_ALL_ACCESS, FALSE, strtoul(line, NULL, 10));
        if (WaitForSingleObject(program, POLL_MS) == WAIT_OBJECT_0)
            break;
    }
    return NULL;
}

static PROCESS_INFORMATION start(char **argv, DWORD flags)
{
    osc_arena arena = {0};
    osc_launch launch;
    PROCESS_INFORMATION child;
    STARTUPINFOW streams = {.cb = sizeof streams,
                            .dwFlags = STARTF_USESTDHANDLES,
                            .hStdOutput = GetStdHandle(STD_OUTPUT_HANDLE),
                            .hStdError = GetStdHandle(STD_ERROR_HANDLE)};
    if (osc_launch_prepare(&arena, (const char *const *)argv, NULL, &launch) ||
        !CreateProcessW(launch.program, launch.command_line, NULL, NULL, TRUE, flags, NULL, NULL,
                        &streams, &child))
        exit(2);
    osc_arena_free(&arena);
    return child;
}

/* Wine sends no event but Ctrl-C. This delivers one as Windows does, on a new thread. */
static void deliver(HANDLE program, uintptr_t event)
{
    FARPROC routine = GetProcAddress(GetModuleHandleA("kernel32.dll"), "CtrlRoutine");
    CreateRemoteThread(program, NULL, 0, (LPTHREAD_START_ROUTINE)(void (*)(void))routine,
                       (void *)event, 0, NULL);
}

int main(int argc, char **argv)
{
    argv = osc_program_begin(&argc, argv);
    /* A key reaches every process of a console, so all of this happens in a new one. */
    if (!osc_environment_get("IN_OWN_CONSOLE")) {
        osc_environment_set("IN_OWN_CONSOLE", "1");
        HANDLE again = start(argv, CREATE_NO_WINDOW).hProcess;
        WaitForSingleObject(again, INFINITE);
        return osc_exit_of(again).status;
    }
    SetConsoleCtrlHandler(NULL, FALSE);
    SetConsoleCtrlHandler(ignore, TRUE);
    HANDLE program = start(argv + 3, 0).hProcess, worker = await_worker(argv[2], program);
    if (osc_same(argv[1], "kill") || !worker)
        TerminateProcess(program, 1);
    else if (osc_same(argv[1], "ctrl-c"))
        GenerateConsoleCtrlEvent(CTRL_C_EVENT, 0);
    else
        deliver(program, osc_same(argv[1], "close") ? CTRL_CLOSE_EVENT : CTRL_BREAK_EVENT);
    if (osc_same(argv[1], "ctrl-break-both"))
        deliver(worker, CTRL_BREAK_EVENT);
    WaitForSingleObject(program, PATIENCE_MS);
    bool has_ended = WaitForSingleObject(worker, PATIENCE_MS) == WAIT_OBJECT_0;
    printf("status %d, worker %s\n", osc_exit_of(program).status, has_ended ? "ended" : "left");
    TerminateProcess(program, 1);
    TerminateProcess(worker, 1);
    return 0;
}
