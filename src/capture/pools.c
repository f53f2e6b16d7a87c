/* Finds each session's threads, and reads the CPU time that they burn. */
#include "capture/state.h"

#include "io/file.h"
#include "os/machine.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

void osc_pool_mark(osc_birth *birth)
{
    static atomic_uint marks;
    prctl(PR_GET_NAME, birth->own_name);
    snprintf(birth->pool_name, sizeof birth->pool_name, "ort-%x-%x", (unsigned)gettid() & 0xffffffU,
             marks++ & 0xfffU);
    prctl(PR_SET_NAME, birth->pool_name);
}

/* If the thread has the mark, gives it the name that it would have had. */
static bool unmark(const char *path, const osc_birth *birth)
{
    char name[sizeof birth->pool_name + 1] = {0};
    int fd = open(path, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return false;
    ssize_t len = read(fd, name, sizeof name - 1);
    bool marked =
        len > 1 && osc_str_equal((osc_str){name, (size_t)len - 1}, osc_str_of(birth->pool_name));
    marked = marked && write(fd, birth->own_name, strlen(birth->own_name)) >= 0;
    close(fd);
    return marked;
}

void osc_pool_collect(const osc_birth *birth, osc_arena *arena, osc_ints *pool)
{
    prctl(PR_SET_NAME, birth->own_name);
    osc_arena scratch = {0};
    osc_texts threads = {0};
    osc_find_files(&scratch, "/proc/self/task", "*", &threads);
    for (size_t i = 0; i < threads.len; i++)
        if (unmark(osc_arena_printf(&scratch, "%s/comm", threads.at[i]), birth))
            OSC_PUSH(arena, *pool, strtol(osc_basename(threads.at[i]), NULL, 10));
    osc_arena_free(&scratch);
}

int64_t osc_pools_rival_ns(const osc_watched *session)
{
    /* Linux's number for the scheduler's clock of one thread, as pthread_getcpuclockid makes it. */
    enum { THREAD_CLOCK = 6, CLOCK_STEP = 8 };
    int64_t sum_ns = 0;
    for (const osc_watched *other = osc_capture.sessions; other; other = other->next) {
        if (other == session)
            continue;
        if (other->in_flight)
            return -1;
        for (size_t i = 0; i < other->pool.len; i++) {
            struct timespec used;
            if (clock_gettime((clockid_t)(~other->pool.at[i] * CLOCK_STEP + THREAD_CLOCK), &used) ==
                0)
                sum_ns += used.tv_sec * OSC_SECOND + used.tv_nsec;
        }
    }
    return sum_ns;
}
