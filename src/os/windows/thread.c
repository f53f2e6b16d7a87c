/* Windows' threads. Nothing tells which thread has created another, so a search finds all that
 * the process has gained meanwhile. */
#include "os/thread.h"

#include "os/windows/cpu_time.h"

#include <process.h>
#include <stdlib.h>
#include <tlhelp32.h>

typedef struct {
    osc_thread_main *run;
    void *context;
} thread_start;

static unsigned __stdcall run_thread(void *argument)
{
    thread_start start = *(thread_start *)argument;
    free(argument);
    start.run(start.context);
    return 0;
}

bool osc_thread_start(osc_thread *thread, osc_thread_main *run, void *context)
{
    enum { STACK_BYTES = 8 << 20 }; /* as on Linux, whatever program we are part of */
    thread_start *start = malloc(sizeof *start);
    if (!start)
        return false;
    *start = (thread_start){run, context};
    thread->opaque = _beginthreadex(NULL, STACK_BYTES, run_thread, start,
                                    STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
    if (!thread->opaque)
        free(start);
    return thread->opaque != 0;
}

/* Windows handles Ctrl-C on a new thread, and so never interrupts one of ours. */
bool osc_thread_start_background(osc_thread *thread, osc_thread_main *run, void *context)
{
    return osc_thread_start(thread, run, context);
}

void osc_thread_join(osc_thread thread)
{
    WaitForSingleObject((HANDLE)thread.opaque, INFINITE);
    CloseHandle((HANDLE)thread.opaque);
}

int32_t osc_thread_id(void)
{
    return (int32_t)GetCurrentThreadId();
}

typedef struct {
    int64_t created_steps, cpu_ns;
} thread_times;

/* All zeros unless it is a running thread of this process. */
static thread_times times_of(DWORD thread_id)
{
    HANDLE thread = OpenThread(THREAD_QUERY_LIMITED_INFORMATION | SYNCHRONIZE, FALSE, thread_id);
    thread_times times = {0};
    FILETIME created, ended, kernel, user;
    if (thread && GetProcessIdOfThread(thread) == GetCurrentProcessId() &&
        WaitForSingleObject(thread, 0) == WAIT_TIMEOUT &&
        GetThreadTimes(thread, &created, &ended, &kernel, &user)) {
        ULONG64 cycles = 0;
        QueryThreadCycleTime(thread, &cycles);
        times = (thread_times){osc_filetime_steps(created), osc_cpu_time_ns(cycles, kernel, user)};
    }
    osc_handle_close(thread);
    return times;
}

int64_t osc_thread_cpu_ns(int32_t thread_id)
{
    return times_of((DWORD)thread_id).cpu_ns;
}

void osc_thread_search_begin(osc_thread_search *search)
{
    FILETIME now;
    GetSystemTimeAsFileTime(&now);
    search->start = osc_filetime_steps(now);
}

void osc_thread_search_end(const osc_thread_search *search, osc_arena *arena, osc_ints *thread_ids)
{
    HANDLE snapshot = CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0);
    if (snapshot == INVALID_HANDLE_VALUE)
        return;
    THREADENTRY32 entry = {.dwSize = sizeof entry};
    for (BOOL more = Thread32First(snapshot, &entry); more; more = Thread32Next(snapshot, &entry))
        if (entry.th32OwnerProcessID == GetCurrentProcessId() &&
            entry.th32ThreadID != GetCurrentThreadId() &&
            times_of(entry.th32ThreadID).created_steps >= search->start)
            OSC_PUSH(arena, *thread_ids, entry.th32ThreadID);
    CloseHandle(snapshot);
}

/* A process cannot fork here. */
void osc_fork_handlers_install(const osc_fork_handlers *handlers)
{
    (void)handlers;
}
