/* This system's paths, as text. Nothing here looks at a disk. The names of nodes, and of the
 * members of archives, are no paths: they have slashes on every system. */
#ifndef OSC_OS_PATH_H
#define OSC_OS_PATH_H

#include "base/text.h"
#include "os/conventions.h"

static inline bool osc_is_separator(char c)
{
    return c == '/' || (OSC_HAS_WINDOWS_PATHS && c == '\\');
}

/* The part of `path` after its last separator, or after its drive. */
const char *osc_basename(const char *path);

/* The folder that holds `path`: "." for a bare name. */
const char *osc_folder_of(osc_arena *arena, const char *path);

/* `name` in `folder`, with one separator between them. */
const char *osc_path_join(osc_arena *arena, const char *folder, const char *name);

/* `name` in the folder that holds `file`. */
const char *osc_path_beside(osc_arena *arena, const char *file, const char *name);

/* `path` without the separators at its end, unless it is a root. */
const char *osc_path_trim(osc_arena *arena, const char *path);

/* Whether `path` is more than a name. */
bool osc_path_has_folder(const char *path);

/* Whether its meaning is the same from every current folder and drive. */
bool osc_path_is_absolute(const char *path);

/* For paths in a trace, which may come from another system. Whether it starts with a drive and a
 * separator, or with the two backslashes of a server's name. */
bool osc_path_is_from_windows(const char *path);

/* These three compare as the system does. On Windows both separators are equal, and so are both
 * cases of an ASCII letter. The last gives what follows `folder` in `path`, which is empty for the
 * folder itself, or NULL if `path` does not lie in it. */
bool osc_path_same(const char *a, const char *b);
bool osc_path_ends(const char *path, const char *ending);
const char *osc_path_below(const char *path, const char *folder);

/* Whether `name`, when it is joined to a folder, could mean anything but a file below that folder:
 * it has a root or a "..", or on Windows a drive, a stream or the name of a device. */
bool osc_path_escapes(const char *name);

/* The folders of a list such as PATH's value, which may be NULL. */
osc_texts osc_path_list_split(osc_arena *arena, const char *list);

#endif
