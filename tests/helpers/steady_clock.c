/* Clocks that the machine's load does not move. tests/harness.py preloads this into the program.
 *
 * As a rule they stand still while the main thread waits for a core, so that they show what an idle
 * machine would. With SCRIPTED_CLOCK=1, those of a worker ignore the machine altogether: they move
 * by a fixed step with each reading, by each usleep, and by what the CUDA stand-in charges. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { SECOND_NS = 1000000000, READING_NS = 10000 };

static enum { REAL, STEADY, SCRIPTED } mode;
static _Thread_local bool is_main;
static int64_t calendar_offset_ns;

static int real_clock_gettime(clockid_t clock, struct timespec *out)
{
    static int (*real)(clockid_t, struct timespec *);
    if (!real)
        real = (int (*)(clockid_t, struct timespec *))dlsym(RTLD_NEXT, "clock_gettime");
    return real(clock, out);
}

static int64_t real_ns(clockid_t clock)
{
    struct timespec now;
    real_clock_gettime(clock, &now);
    return now.tv_sec * SECOND_NS + now.tv_nsec;
}

static int statistics = -1;

/* The second of the scheduler's figures is the time that the main thread has waited for a core. */
static int64_t waited_ns(void)
{
    char text[80] = "";
    const char *figure = pread(statistics, text, sizeof text - 1, 0) > 0 ? strchr(text, ' ') : NULL;
    return figure ? strtoll(figure, NULL, 10) : 0;
}

static int64_t steady_ns(void)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static int64_t counted_ns, behind_ns, latest_ns;
    pthread_mutex_lock(&lock);
    int64_t now_ns = real_ns(CLOCK_MONOTONIC);
    for (int64_t total_ns; is_main && (total_ns = waited_ns()) > counted_ns;) {
        behind_ns += total_ns - counted_ns;
        counted_ns = total_ns;
        now_ns = real_ns(CLOCK_MONOTONIC);
    }
    /* What another thread has seen of the wait cannot be taken back. */
    if (now_ns - behind_ns <= latest_ns)
        behind_ns = now_ns - latest_ns - 1;
    now_ns = latest_ns = now_ns - behind_ns;
    pthread_mutex_unlock(&lock);
    return now_ns;
}

/* Each thread has a time of its own, which starts at the main thread's. */
static int64_t scripted_ns(int64_t step_ns)
{
    static _Atomic int64_t main_ns;
    static _Thread_local int64_t own_ns;
    if (!own_ns)
        own_ns = main_ns ? main_ns : real_ns(CLOCK_MONOTONIC);
    own_ns += step_ns;
    if (is_main)
        main_ns = own_ns;
    return own_ns;
}

void scripted_clock_charge(int64_t ns)
{
    scripted_ns(ns);
}

int usleep(useconds_t useconds)
{
    if (mode != SCRIPTED)
        return nanosleep(&(struct timespec){useconds / 1000000, useconds % 1000000 * 1000L}, NULL);
    scripted_ns(1000L * useconds);
    return 0;
}

/* ONNX Runtime's profiler reads the calendar's clock. */
int clock_gettime(clockid_t clock_id, struct timespec *tp)
{
    if (mode == REAL || (clock_id != CLOCK_MONOTONIC && clock_id != CLOCK_REALTIME))
        return real_clock_gettime(clock_id, tp);
    int64_t ns = mode == STEADY ? steady_ns() : scripted_ns(READING_NS);
    ns += clock_id == CLOCK_REALTIME ? calendar_offset_ns : 0;
    *tp = (struct timespec){ns / SECOND_NS, ns % SECOND_NS};
    return 0;
}

/* On an idle machine, no core is busy with other programs. */
FILE *fopen(const char *filename, const char *modes)
{
    bool is_load = mode != REAL && strcmp(filename, "/proc/stat") == 0;
    return fopen64(is_load ? "/dev/null" : filename, modes);
}

/* Other programs that it starts, such as pip, keep the real clocks. */
__attribute__((constructor)) static void choose_mode(int argc, char **argv)
{
    bool is_worker = argc == 2 && strcmp(argv[1], "--worker") == 0;
    if (!is_worker && strcmp(program_invocation_short_name, "ortscope") != 0)
        return;
    is_main = true;
    calendar_offset_ns = real_ns(CLOCK_REALTIME) - real_ns(CLOCK_MONOTONIC);
    statistics = open("/proc/self/schedstat", O_RDONLY | O_CLOEXEC);
    const char *scripted = getenv("SCRIPTED_CLOCK");
    mode = is_worker && scripted && *scripted == '1' ? SCRIPTED : STEADY;
}
