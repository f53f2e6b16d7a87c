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

int64_t osc_thread_cpu_ns(int32_t thread_id)
{
    HANDLE thread =
        OpenThread(THREAD_QUERY_LIMITED_INFORMATION | SYNCHRONIZE, FALSE, (DWORD)thread_id);
    int64_t cpu_ns = 0;
    FILETIME created, ended, kernel, user;
    if (thread && GetProcessIdOfThread(thread) == GetCurrentProcessId() &&
        WaitForSingleObject(thread, 0) == WAIT_TIMEOUT &&
        GetThreadTimes(thread, &created, &ended, &kernel, &user)) {
        ULONG64 cycles = 0;
        QueryThreadCycleTime(thread, &cycles);
        cpu_ns = osc_cpu_time_ns(cycles, kernel, user);
    }
    osc_handle_close(thread);
    return cpu_ns;
}

static bool is_among(DWORD thread_id, osc_ints ids)
{
    for (size_t i = 0; i < ids.len; i++)
        if (ids.at[i] == thread_id)
            return true;
    return false;
}

static void add_threads(osc_arena *arena, osc_ints except, osc_ints *thread_ids)
{
    HANDLE snapshot = CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0);
    if (snapshot == INVALID_HANDLE_VALUE)
        return;
    THREADENTRY32 entry = {.dwSize = sizeof entry};
    for (BOOL more = Thread32First(snapshot, &entry); more; more = Thread32Next(snapshot, &entry))
        if (entry.th32OwnerProcessID == GetCurrentProcessId() &&
            !is_among(entry.th32ThreadID, except))
            OSC_PUSH(arena, *thread_ids, entry.th32ThreadID);
    CloseHandle(snapshot);
}

/* The threads' times of creation are too coarse to tell two quick searches apart. */
void osc_thread_search_begin(osc_thread_search *search)
{
    *search = (osc_thread_search){0};
    add_threads(&search->arena, (osc_ints){0}, &search->earlier_ids);
}

void osc_thread_search_end(osc_thread_search *search, osc_arena *arena, osc_ints *thread_ids)
{
    if (search->earlier_ids.len)
        add_threads(arena, search->earlier_ids, thread_ids);
    osc_arena_free(&search->arena);
}

/* A process cannot fork here. */
void osc_fork_handlers_install(const osc_fork_handlers *handlers)
{
    (void)handlers;
}
