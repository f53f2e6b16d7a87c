/* Adds up this process's mappings, and asks malloc what it keeps. */
#include "os/memory.h"

#include "base/text.h"
#include "os/library.h"
#include "os/machine.h"

#include <limits.h>
#include <malloc.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* Neighbouring mappings of one file, or of none. A library has several, of which one is code. */
typedef struct {
    unsigned long long inode;
    bool is_code;
    double bytes, resident_bytes;
} mappings;

static void add_mappings(osc_memory_use *use, const mappings *group)
{
    if (!group->inode) {
        use->heap_bytes += group->resident_bytes;
    } else if (group->is_code) {
        use->code_bytes += group->resident_bytes;
    } else {
        use->mapped_bytes += group->resident_bytes;
        use->mappable_bytes += group->bytes;
    }
}

static const char *next_field(const char *at)
{
    at += strcspn(at, " ");
    return at + strspn(at, " ");
}

/* A mapping's first line has its addresses, permissions, offset, device, inode and path. */
static void start_mapping(osc_memory_use *use, mappings *group, const char *line)
{
    const char *permissions = next_field(line);
    const char *inode_at = next_field(next_field(next_field(permissions)));
    unsigned long long inode = strtoull(inode_at, NULL, 10);
    if (inode != group->inode) {
        add_mappings(use, group);
        *group = (mappings){.inode = inode};
    }
    const char *path = next_field(inode_at);
    group->is_code |= memchr(permissions, 'x', strcspn(permissions, " ")) ||
                      (osc_starts(path, "/dev/") && !osc_starts(path, "/dev/shm/"));
}

static double freed_bytes(void)
{
#ifdef __GLIBC__
    /* The count of mallinfo wraps at 4 GB. Its successor came with glibc 2.33, which is newer than
     * the one that wheels are built against, so it is looked up by name. */
    struct wide_mallinfo {
        size_t earlier[8], fordblks, keepcost;
    } (*wide)(void);
    osc_library *libc = osc_library_open("libc.so.6");
    if (libc && osc_library_find(libc, "mallinfo2", (void *)&wide))
        return (double)wide().fordblks;
#endif
#if defined(__GLIBC__) && __GLIBC_MINOR__ < 33
    return (unsigned)mallinfo().fordblks;
#else
    return NAN;
#endif
}

osc_memory_use osc_memory_use_now(void)
{
    FILE *file = fopen("/proc/self/smaps", "re");
    if (!file)
        return (osc_memory_use){NAN, NAN, NAN, NAN, NAN, NAN};
    osc_memory_use use = {0};
    mappings group = {0};
    for (char line[2 * PATH_MAX]; fgets(line, sizeof line, file);) {
        if (osc_starts(line, "Size:"))
            group.bytes += 1024 * (double)strtoll(next_field(line), NULL, 10);
        else if (osc_starts(line, "Rss:"))
            group.resident_bytes += 1024 * (double)strtoll(next_field(line), NULL, 10);
        else if (line[strspn(line, "0123456789abcdef")] == '-')
            start_mapping(&use, &group, line);
    }
    fclose(file);
    add_mappings(&use, &group);
    use.freed_bytes = freed_bytes();
    int64_t peak_bytes = osc_peak_memory_bytes();
    use.peak_bytes = peak_bytes < 0 ? NAN : (double)peak_bytes;
    return use;
}

bool osc_memory_reset_peak(void)
{
    FILE *file = fopen("/proc/self/clear_refs", "we");
    if (!file)
        return false;
    bool written = fputs("5", file) >= 0;
    return fclose(file) == 0 && written;
}
