/* Writes to the spool. A failure here must not disturb the application: the report counts the runs
 * that are missing. No descriptor is kept, because applications close those they do not know. */
#include "capture/state.h"

#include "base/units.h"
#include "io/file.h"
#include "os/environment.h"

#include <stdio.h>

char *osc_spool_prefix(bool of_whole_session, uint64_t number)
{
    char prefix[OSC_PATH_BYTES];
    if (!osc_capture.folder)
        return NULL;
    snprintf(prefix, sizeof prefix,
             of_whole_session ? OSC_SPOOL_SESSION_PREFIX : OSC_SPOOL_RUN_PREFIX, osc_capture.folder,
             (unsigned long long)number);
    return osc_text_duplicate(prefix);
}

void osc_spool_write(osc_spool_entry *entry)
{
    if (!osc_capture.folder)
        return;
    osc_arena arena = {0};
    osc_buf bytes = {.arena = &arena};
    entry->is.process = osc_process_id();
    osc_code_spool_entry(&(osc_codec){.out = &bytes}, entry);
    const char *path = osc_arena_printf(&arena, "%s/" OSC_SPOOL_JOURNAL, osc_capture.folder);
    if (!arena.failed)
        osc_file_append(path, (osc_str){bytes.at, bytes.len});
    osc_arena_free(&arena);
}

void osc_spool_write_span(osc_spooled what, int64_t from_ns, int64_t until_ns)
{
    /* Shorter ones are not worth a write of their own. */
    if (until_ns - from_ns >= 100 * OSC_US)
        osc_spool_write(&(osc_spool_entry){
            .is = {.where = what, .start_ns = from_ns, .wall_ns = until_ns - from_ns}});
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
