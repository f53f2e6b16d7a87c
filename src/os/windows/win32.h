/* What all files of this folder need: Windows' header, its text and its errors. */
#ifndef OSC_OS_WINDOWS_WIN32_H
#define OSC_OS_WINDOWS_WIN32_H

#include "base/text.h"
#include "os/file.h"

#include <windows.h>

/* Converts between UTF-8 and UTF-16. Neither gives NULL: on failure the text is empty. */
wchar_t *osc_wide(osc_arena *arena, const char *text);
char *osc_narrow(osc_arena *arena, const wchar_t *text);

/* Returned by value, so that `osc_wide_path_of(path).text` can be an argument of a call. */
typedef struct {
    wchar_t text[OSC_PATH_BYTES];
} osc_wide_path;

/* A full path that Windows accepts even beyond 260 characters. If there is no room for it, it is
 * empty, which every call refuses. */
osc_wide_path osc_wide_path_of(const char *path);

/* A path from Windows as the rest of the product spells it: "C:/models/a.onnx". */
const char *osc_narrow_path(osc_arena *arena, const wchar_t *path);

/* Opens a file that no child inherits, and that others may still read, write, rename and remove.
 * Gives NULL on failure, and sets errno. */
HANDLE osc_handle_open(const char *path, DWORD access, DWORD disposition, DWORD flags);

/* Accepts NULL. */
void osc_handle_close(HANDLE handle);

/* The errno value that is nearest to a code from GetLastError. */
int osc_errno_of(DWORD code);

/* 0 if a call has succeeded, or else the errno value for its failure. */
int osc_errno_unless(BOOL succeeded);

/* Windows' own words for a code from GetLastError, without a full stop. */
typedef struct {
    char text[512];
} osc_error_words;

osc_error_words osc_error_words_of(DWORD code);

/* A FILETIME counts in steps of 100 ns. */
static inline int64_t osc_filetime_steps(FILETIME time)
{
    return (int64_t)((uint64_t)time.dwHighDateTime << 32 | time.dwLowDateTime);
}

/* The nanoseconds since the Unix epoch of a FILETIME that holds a date. */
static inline int64_t osc_filetime_date_ns(FILETIME time)
{
    const uint64_t steps_from_1601_to_1970 = 116444736000000000;
    return (int64_t)(((uint64_t)osc_filetime_steps(time) - steps_from_1601_to_1970) * 100);
}

#endif
