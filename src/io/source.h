/* A file or stdin as a stream of UTF-8, whatever its compression and encoding. */
#ifndef OSC_IO_SOURCE_H
#define OSC_IO_SOURCE_H

#include "base/task.h"

#include <stdbool.h>
#include <stddef.h>

typedef struct osc_source osc_source;

/* Opens `path`, or stdin for "-". gzip, zstd, UTF-16 and byte-order marks are recognised by
 * content and undone. `path` and `task` must outlive the source. */
osc_status osc_source_open(const char *path, const osc_task *task, osc_source **out,
                           osc_error *err);

/* Reads up to `capacity` bytes. `*got` is 0 only at the end. */
osc_status osc_source_read(osc_source *source, char *buffer, size_t capacity, size_t *got,
                           osc_error *err);

/* The name to use in messages. */
const char *osc_source_name(const osc_source *source);

/* Whether its bytes pass through a decompressor or a change of encoding. */
bool osc_source_is_decoded(const osc_source *source);

/* Whether a compressed stream stopped before its own end mark. Known once the end is read. */
bool osc_source_was_cut(const osc_source *source);

void osc_source_close(osc_source *source);

#endif
