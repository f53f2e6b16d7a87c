/* Each child runs in a job of its own, which Windows ends when our handle of it closes, as it does
 * however we end. The channel is a named pipe, since only those can be waited on with a timeout. */
#include "os/process.h"

#include "os/clock.h"
#include "os/environment.h"
#include "os/windows/launch.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

/* Tells a child the number of its handle of the channel. */
static const char channel_variable[] = "ORTSCOPE_CHANNEL";

enum { PROCESS, MAIN_THREAD, JOB };        /* the handles of an osc_process */
enum { NO_INPUT, OUTPUT, CHANNEL, GIVEN }; /* the handles that a child inherits */
enum { CANCEL_POLL_MS = 50, CPUS_PER_GROUP = 64 };

/* The pipe takes one connection. If anyone else made it first, ours would fail. */
static bool open_channel(HANDLE *ours, HANDLE *theirs)
{
    enum { BUFFER_BYTES = 1 << 16 };
    static atomic_uint opened;
    char name[96];
    snprintf(name, sizeof name, "\\\\.\\pipe\\ortscope-%lu-%u-%lld", GetCurrentProcessId(),
             opened++, (long long)osc_now_ns());
    HANDLE pipe = CreateNamedPipeA(
        name, PIPE_ACCESS_DUPLEX | FILE_FLAG_OVERLAPPED | FILE_FLAG_FIRST_PIPE_INSTANCE,
        PIPE_TYPE_BYTE | PIPE_REJECT_REMOTE_CLIENTS, 1, BUFFER_BYTES, BUFFER_BYTES, 0, NULL);
    if (pipe == INVALID_HANDLE_VALUE)
        return false;
    *ours = pipe;
    *theirs =
        osc_handle_open(name, GENERIC_READ | GENERIC_WRITE, OPEN_EXISTING, FILE_FLAG_OVERLAPPED);
    return *theirs != NULL;
}

/* The child is in the job from its first moment, and inherits only what it is given. */
static bool create(const osc_launch *launch, HANDLE job, HANDLE *given, osc_arena *arena,
                   PROCESS_INFORMATION *out)
{
    enum { JOB_LIST = 0x2000D }; /* PROC_THREAD_ATTRIBUTE_JOB_LIST, which MinGW's headers lack */
    size_t count = given[CHANNEL] ? GIVEN : GIVEN - 1;
    for (size_t i = 0; i < count; i++)
        SetHandleInformation(given[i], HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT);
    SIZE_T bytes = 0;
    InitializeProcThreadAttributeList(NULL, 2, 0, &bytes);
    STARTUPINFOEXW start = {.StartupInfo = {.cb = sizeof start,
                                            .dwFlags = STARTF_USESTDHANDLES,
                                            .hStdInput = given[NO_INPUT],
                                            .hStdOutput = given[OUTPUT],
                                            .hStdError = given[OUTPUT]},
                            .lpAttributeList = osc_arena_alloc(arena, 1, bytes)};
    if (!start.lpAttributeList ||
        !InitializeProcThreadAttributeList(start.lpAttributeList, 2, 0, &bytes))
        return false;
    /* Away from our console, no Ctrl-C or Ctrl-Break reaches it. A tool gets a hidden console, or
     * else each program that it starts would open a window. */
    DWORD flags = EXTENDED_STARTUPINFO_PRESENT | CREATE_UNICODE_ENVIRONMENT |
                  (given[CHANNEL] ? DETACHED_PROCESS : CREATE_NO_WINDOW);
    bool created =
        UpdateProcThreadAttribute(start.lpAttributeList, 0, PROC_THREAD_ATTRIBUTE_HANDLE_LIST,
                                  given, count * sizeof *given, NULL, NULL) &&
        UpdateProcThreadAttribute(start.lpAttributeList, 0, JOB_LIST, &job, sizeof job, NULL,
                                  NULL) &&
        CreateProcessW(launch->program, launch->command_line, NULL, NULL, TRUE, flags,
                       launch->environment, NULL, &start.StartupInfo, out);
    DWORD code = GetLastError();
    DeleteProcThreadAttributeList(start.lpAttributeList);
    SetLastError(code);
    return created;
}

static osc_status cannot_start(const osc_process_spec *spec, const char *reason, osc_error *err)
{
    return OSC_FAIL(err, OSC_RUNTIME, "cannot start %s: %s; check that it runs by itself",
                    spec->argv[0], reason);
}

/* Leaves what it has opened in `given` and `out`, even on failure. */
static osc_status start(const osc_process_spec *spec, osc_arena *arena, HANDLE *given,
                        osc_process *out, osc_error *err)
{
    HANDLE job = osc_job_create(), channel = NULL;
    bool is_ready =
        job && (!spec->with_channel || open_channel(&channel, &given[CHANNEL])) &&
        (given[NO_INPUT] = osc_handle_open(osc_null_device, GENERIC_READ, OPEN_EXISTING, 0)) &&
        (given[OUTPUT] = osc_handle_open(spec->output_path, GENERIC_WRITE, CREATE_ALWAYS, 0));
    out->handles[JOB] = job;
    out->channel = channel ? (osc_channel)channel : OSC_NO_CHANNEL;
    if (!is_ready)
        return cannot_start(spec, osc_error_words_of(GetLastError()).text, err);

    osc_texts added = {0};
    for (const char *const *entry = spec->env; entry && *entry; entry++)
        OSC_PUSH(arena, added, *entry);
    OSC_PUSH(arena, added,
             osc_arena_printf(arena, "%s=%lld", channel_variable, (long long)given[CHANNEL]));
    /* Or else npm.cmd would take a node.exe or a node.bat from the current folder. */
    OSC_PUSH(arena, added, "NoDefaultCurrentDirectoryInExePath=1");
    OSC_PUSH(arena, added, NULL);
    OSC_TRY(osc_arena_status(arena, err));
    osc_launch launch;
    int problem =
        osc_launch_prepare(arena, spec->argv, osc_environment_with(arena, added.at), &launch);
    if (problem)
        return cannot_start(spec, strerror(problem), err);
    PROCESS_INFORMATION child;
    if (!create(&launch, job, given, arena, &child))
        return cannot_start(spec, osc_error_words_of(GetLastError()).text, err);
    out->pid = (int32_t)child.dwProcessId;
    out->handles[PROCESS] = child.hProcess;
    out->handles[MAIN_THREAD] = child.hThread;
    return OSC_OK;
}

static void close_channel(osc_process *process)
{
    if (process->channel != OSC_NO_CHANNEL)
        osc_handle_close((HANDLE)process->channel);
    process->channel = OSC_NO_CHANNEL;
}

static void close_handles(osc_process *process)
{
    close_channel(process);
    for (size_t i = 0; i < OSC_COUNT_OF(process->handles); i++)
        osc_handle_close(process->handles[i]);
    *process = (osc_process){.channel = OSC_NO_CHANNEL, .exit = process->exit};
}

osc_status osc_process_start(const osc_process_spec *spec, osc_process *out, osc_error *err)
{
    *out = (osc_process){.channel = OSC_NO_CHANNEL};
    osc_arena arena = {0};
    HANDLE given[GIVEN] = {0};
    osc_status status = start(spec, &arena, given, out, err);
    for (size_t i = 0; i < GIVEN; i++)
        osc_handle_close(given[i]);
    osc_arena_free(&arena);
    if (status != OSC_OK)
        close_handles(out);
    return status;
}

bool osc_process_stop(osc_process *process, int64_t grace_ns, const osc_task *task)
{
    enum { KILLED = 137 }; /* as a POSIX shell gives it */
    close_channel(process);
    if (!process->pid)
        return true;
    HANDLE child = process->handles[PROCESS];
    int64_t deadline_ns = osc_now_ns() + grace_ns;
    bool exited = WaitForSingleObject(child, 0) == WAIT_OBJECT_0;
    while (!exited && osc_now_ns() < deadline_ns && !osc_task_is_cancelled(task))
        exited = WaitForSingleObject(child, CANCEL_POLL_MS) == WAIT_OBJECT_0;
    TerminateJobObject(process->handles[JOB], KILLED);
    /* Until it is gone, the files that it has open cannot be removed. */
    WaitForSingleObject(child, INFINITE);
    process->exit = osc_exit_of(child);
    close_handles(process);
    return exited;
}

bool osc_process_exists(int32_t pid)
{
    HANDLE process = pid > 0 ? OpenProcess(SYNCHRONIZE, FALSE, (DWORD)pid) : NULL;
    if (!process)
        return pid > 0 && GetLastError() == ERROR_ACCESS_DENIED;
    bool is_running = WaitForSingleObject(process, 0) == WAIT_TIMEOUT;
    CloseHandle(process);
    return is_running;
}

/* These are in ntdll.dll, and in no header. They count: each of the first needs one of the second.
 * The documented way, thread by thread, would list all threads of the machine in every turn. */
LONG NTAPI NtSuspendProcess(HANDLE process);
LONG NTAPI NtResumeProcess(HANDLE process);

void osc_process_freeze(osc_process *process, bool frozen)
{
    if (process->pid && frozen != process->is_frozen &&
        (frozen ? NtSuspendProcess : NtResumeProcess)(process->handles[PROCESS]) >= 0)
        process->is_frozen = frozen;
}

int osc_current_cpu(void)
{
    PROCESSOR_NUMBER cpu;
    GetCurrentProcessorNumberEx(&cpu);
    return cpu.Group * CPUS_PER_GROUP + cpu.Number;
}

void osc_process_pin(const osc_process *process, int cpu)
{
    if (!process->pid || cpu < 0)
        return;
    GROUP_AFFINITY one = {.Mask = (KAFFINITY)1 << cpu % CPUS_PER_GROUP,
                          .Group = (WORD)(cpu / CPUS_PER_GROUP)};
    SetThreadGroupAffinity(process->handles[MAIN_THREAD], &one, NULL);
}

/* Windows would show a dialog for a crash. It would also move a process without a window to its
 * slow cores, where an application of the user's would not run. */
static void become_worker(void)
{
    SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX | SEM_NOOPENFILEERRORBOX);
    /* MinGW's headers lack ProcessPowerThrottling and its PROCESS_POWER_THROTTLING_STATE. */
    enum { POWER_THROTTLING = 4, EXECUTION_SPEED = 0x1 };
    struct {
        ULONG version, chosen, throttled;
    } never = {.version = 1, .chosen = EXECUTION_SPEED};
    SetProcessInformation(GetCurrentProcess(), (PROCESS_INFORMATION_CLASS)POWER_THROTTLING, &never,
                          sizeof never);
}

osc_channel osc_process_channel_to_parent(void)
{
    const char *number = osc_environment_get(channel_variable);
    osc_channel channel = number ? (osc_channel)strtoll(number, NULL, 10) : 0;
    /* Nothing that this process starts may keep the channel open after a crash. */
    if (GetFileType((HANDLE)channel) != FILE_TYPE_PIPE ||
        !SetHandleInformation((HANDLE)channel, HANDLE_FLAG_INHERIT, 0))
        return OSC_NO_CHANNEL;
    become_worker();
    return channel;
}
