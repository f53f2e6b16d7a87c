/* Whole files: mapping them, and writing them atomically. */
#ifndef OSC_IO_FILE_H
#define OSC_IO_FILE_H

#include "os/file.h"

/* Maps a regular file read-only. A file above `max_bytes` is not mapped: `out->at` is then NULL
 * and `out->len` its size, for the caller to refuse in its own words. */
osc_status osc_file_map(const char *path, size_t max_bytes, osc_str *out, osc_error *err);
void osc_file_unmap(osc_str mapping);

/* Announces an output before the work starts, so that no measurement is made in vain. Fails if it
 * cannot be created, or is an input. A later clash fails the next request to a worker. */
osc_status osc_file_check_writable(const char *path, osc_error *err);

/* Replaces `path` with `bytes`, or leaves it as it was. A device or a pipe is written directly. */
osc_status osc_file_write(const char *path, osc_str bytes, osc_error *err);
osc_status osc_file_copy(const char *from, const char *to, osc_error *err);

#endif
