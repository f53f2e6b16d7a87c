/* Windows' clocks. */
#include "os/clock.h"

#include "os/windows/cpu_time.h"

#include <stdatomic.h>

int64_t osc_now_ns(void)
{
    LARGE_INTEGER now, per_second;
    QueryPerformanceCounter(&now);
    QueryPerformanceFrequency(&per_second);
    return now.QuadPart / per_second.QuadPart * OSC_SECOND +
           now.QuadPart % per_second.QuadPart * OSC_SECOND / per_second.QuadPart;
}

int64_t osc_profiler_clock_ns(void)
{
    return osc_now_ns();
}

/* Windows counts a thread's cycles exactly, but its time only in steps of 15.6 ms. On x86-64 those
 * cycles are ticks of the time stamp counter, whose rate is fixed. Gives 0 where it is unknown. */
static double ns_per_cycle(void)
{
#if defined(__x86_64__)
    static _Atomic double known;
    for (int64_t span_ns = OSC_MS; known == 0; span_ns *= 2) {
        /* Each reading of the clock lies between two of the counter, to reveal an interruption. */
        uint64_t before_start = __builtin_ia32_rdtsc(), before_end;
        int64_t start_ns = osc_now_ns(), end_ns;
        uint64_t after_start = __builtin_ia32_rdtsc();
        do {
            before_end = __builtin_ia32_rdtsc();
            end_ns = osc_now_ns();
        } while (end_ns - start_ns < span_ns);
        double most = (double)(__builtin_ia32_rdtsc() - before_start), unset = 0;
        double least = (double)(before_end - after_start);
        if (least > 0.98 * most)
            atomic_compare_exchange_strong(&known, &unset,
                                           2 * (double)(end_ns - start_ns) / (least + most));
    }
    return known;
#else
    return 0;
#endif
}

int64_t osc_cpu_time_ns(ULONG64 cycles, FILETIME kernel, FILETIME user)
{
    if (cycles && ns_per_cycle() > 0)
        return (int64_t)((double)cycles * ns_per_cycle());
    return 100 * (osc_filetime_steps(kernel) + osc_filetime_steps(user));
}

int64_t osc_process_cpu_ns(void)
{
    ULONG64 cycles = 0;
    FILETIME created, ended, kernel = {0}, user = {0};
    QueryProcessCycleTime(GetCurrentProcess(), &cycles);
    GetProcessTimes(GetCurrentProcess(), &created, &ended, &kernel, &user);
    return osc_cpu_time_ns(cycles, kernel, user);
}

void osc_sleep_ms(int milliseconds)
{
    /* Sleep would round up to the next 15.6 ms. Windows has this timer since its release 1803. */
    enum { HIGH_RESOLUTION = 0x2 };
    HANDLE timer = CreateWaitableTimerExW(NULL, NULL, HIGH_RESOLUTION, TIMER_ALL_ACCESS);
    LARGE_INTEGER from_now = {.QuadPart = -milliseconds * OSC_MS / 100};
    if (timer && SetWaitableTimer(timer, &from_now, 0, NULL, NULL, FALSE))
        WaitForSingleObject(timer, INFINITE);
    else
        Sleep((DWORD)milliseconds);
    osc_handle_close(timer);
}
