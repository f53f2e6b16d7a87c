/* POSIX clocks. */
#include "os/clock.h"

#include <poll.h>
#include <time.h>

static int64_t read_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * OSC_SECOND + now.tv_nsec;
}

int64_t osc_now_ns(void)
{
    return read_ns(CLOCK_MONOTONIC);
}

int64_t osc_profiler_clock_ns(void)
{
    return read_ns(CLOCK_REALTIME);
}

int64_t osc_process_cpu_ns(void)
{
    return read_ns(CLOCK_PROCESS_CPUTIME_ID);
}

void osc_sleep_ms(int milliseconds)
{
    poll(NULL, 0, milliseconds);
}
