/* Whole files: mapping them, writing them atomically, and temporary folders. */
#ifndef OSC_IO_FILE_H
#define OSC_IO_FILE_H

#include "base/text.h"

/* Each fails with the advice that fits `errno_value`. */
osc_status osc_file_cannot_read(const char *path, int errno_value, osc_error *err);
osc_status osc_file_cannot_write(const char *path, int errno_value, osc_error *err);

/* Maps a regular file read-only. A file above `max_bytes` is not mapped: `out->at` is then NULL
 * and `out->len` its size, for the caller to refuse in its own words. */
osc_status osc_file_map(const char *path, size_t max_bytes, osc_str *out, osc_error *err);
void osc_file_unmap(osc_str mapping);

bool osc_is_file(const char *path);
bool osc_is_folder(const char *path);
bool osc_is_special(const char *path); /* a device or a pipe */
bool osc_is_same_file(const char *a, const char *b);

/* The folder that holds `path`: "." for a bare name. */
const char *osc_folder_of(osc_arena *arena, const char *path);

/* `path` with every link resolved, or NULL if it does not exist. */
const char *osc_real_path(osc_arena *arena, const char *path);

/* Adds the paths that match `pattern` below the literal `folder`, sorted by name. */
void osc_find_files(osc_arena *arena, const char *folder, const char *pattern, osc_texts *found);

/* The same, for paths that start with the literal `prefix`. */
void osc_find_prefixed(osc_arena *arena, const char *prefix, const char *pattern, osc_texts *found);

/* Fails if `osc_file_write` could not create `path`, so that no measurement is made in vain. */
osc_status osc_file_check_writable(const char *path, osc_error *err);

/* Replaces `path` with `bytes`, or leaves it as it was. A device or a pipe is written directly. */
osc_status osc_file_write(const char *path, osc_str bytes, osc_error *err);
osc_status osc_file_copy(const char *from, const char *to, osc_error *err);

/* Creates `path` and its parents. */
osc_status osc_folder_make(const char *path, osc_error *err);

/* Creates a private folder in `parent`, or in the system's temporary folder if that is NULL. */
osc_status osc_folder_make_temporary(osc_arena *arena, const char *parent, const char **out,
                                     osc_error *err);

/* Removes a folder and all in it, following no link. Accepts NULL. */
void osc_folder_remove(const char *path);

#endif
