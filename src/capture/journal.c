/* Writes to the spool. A failure here must not disturb the application: the report counts the runs
 * that are missing. No descriptor is kept, because applications close those they do not know. */
#include "capture/state.h"

#include "io/file.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

char *osc_spool_prefix(bool of_recorder, uint64_t number)
{
    char *prefix;
    return osc_capture.folder &&
                   asprintf(&prefix, of_recorder ? OSC_SPOOL_RECORDER_PREFIX : OSC_SPOOL_RUN_PREFIX,
                            osc_capture.folder, (unsigned long long)number) >= 0
               ? prefix
               : NULL;
}

void osc_spool_write(osc_spool_entry *entry)
{
    if (!osc_capture.folder)
        return;
    osc_arena arena = {0};
    osc_buf bytes = {.arena = &arena};
    entry->is.process = getpid();
    osc_code_spool_entry(&(osc_codec){.out = &bytes}, entry);
    const char *path = osc_arena_printf(&arena, "%s/" OSC_SPOOL_JOURNAL, osc_capture.folder);
    int fd = arena.failed ? -1 : open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
    /* One append is whole, whatever other processes write meanwhile. */
    if (fd >= 0) {
        ssize_t ignored = write(fd, bytes.at, bytes.len);
        (void)ignored;
        close(fd);
    }
    osc_arena_free(&arena);
}

void osc_spool_copy(const char *path, const char *prefix)
{
    osc_arena arena = {0};
    osc_error ignored;
    if (prefix)
        osc_file_copy(path, osc_arena_printf(&arena, "%s_copy.json", prefix), &ignored);
    osc_arena_free(&arena);
}

void osc_capture_note(const char *format, ...)
{
    osc_arena arena = {0};
    va_list args;
    va_start(args, format);
    osc_spool_entry entry = {.label = osc_arena_vprintf(&arena, format, args)};
    va_end(args);
    if (osc_capture.recorded)
        osc_spool_write(&entry);
    osc_arena_free(&arena);
}
