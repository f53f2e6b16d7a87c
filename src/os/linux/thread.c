/* Identifies threads, and reads their CPU time. A new thread inherits the name of its creator, so
 * a search gives the calling thread a unique name for a while, and then looks for that name. */
#include "os/thread.h"

#include "base/units.h"
#include "os/file.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int32_t osc_thread_id(void)
{
    return (int32_t)syscall(SYS_gettid); /* glibc has had a function for this only since 2.30 */
}

int64_t osc_thread_cpu_ns(int32_t thread_id)
{
    /* Linux's number for the scheduler's clock of one thread, as pthread_getcpuclockid makes it. */
    enum { THREAD_CLOCK = 6, CLOCK_STEP = 8 };
    struct timespec used;
    if (clock_gettime((clockid_t)(~(int64_t)thread_id * CLOCK_STEP + THREAD_CLOCK), &used) != 0)
        return 0;
    return used.tv_sec * OSC_SECOND + used.tv_nsec;
}

void osc_thread_search_begin(osc_thread_search *search)
{
    static atomic_uint searches;
    prctl(PR_GET_NAME, search->usual_name);
    snprintf(search->marker, sizeof search->marker, "ort-%x-%x",
             (unsigned)osc_thread_id() & 0xffffffU, searches++ & 0xfffU);
    prctl(PR_SET_NAME, search->marker);
}

/* If the thread has the marker as its name, gives it the name that it would have had. */
static bool restore_name(const char *name_path, const osc_thread_search *search)
{
    char name[sizeof search->marker + 1] = {0};
    int fd = open(name_path, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return false;
    ssize_t len = read(fd, name, sizeof name - 1);
    bool marked =
        len > 1 && osc_str_equal((osc_str){name, (size_t)len - 1}, osc_str_of(search->marker));
    marked = marked && write(fd, search->usual_name, strlen(search->usual_name)) >= 0;
    close(fd);
    return marked;
}

void osc_thread_search_end(osc_thread_search *search, osc_arena *arena, osc_ints *thread_ids)
{
    prctl(PR_SET_NAME, search->usual_name);
    osc_arena scratch = {0};
    osc_texts threads = {0};
    osc_find_files(&scratch, "/proc/self/task", "*", &threads);
    for (size_t i = 0; i < threads.len; i++)
        if (restore_name(osc_arena_printf(&scratch, "%s/comm", threads.at[i]), search))
            OSC_PUSH(arena, *thread_ids, strtol(osc_basename(threads.at[i]), NULL, 10));
    osc_arena_free(&scratch);
}
