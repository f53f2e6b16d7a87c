/* Writes a file piece by piece, so that it appears whole or not at all. It never replaces an input
 * (see io/protection.h). An existing file keeps its permissions, and a symbolic link stays one. */
#ifndef OSC_IO_WRITER_H
#define OSC_IO_WRITER_H

#include "base/text.h"

#include <stdio.h>

/* It remembers its first failure, so a caller only adds, and asks at the end. */
typedef struct osc_writer {
    osc_arena arena;
    const char *path;
    const char *draft, *target; /* NULL for a device or a pipe, which is written directly */
    FILE *file;
    uint64_t bytes;
    int problem; /* an errno value */
    /* Optional: turns the bytes into those that it puts in the file. */
    void (*encode)(struct osc_writer *writer, osc_str bytes, bool last);
    void *encoder;
} osc_writer;

/* A NULL `path` is stdout. Finish it only if this succeeds. */
osc_status osc_writer_open(osc_writer *writer, const char *path, osc_error *err);

void osc_writer_add(osc_writer *writer, osc_str bytes);
osc_status osc_writer_add_file(osc_writer *writer, const char *path, osc_error *err);

/* For `encode`. */
void osc_writer_put(osc_writer *writer, osc_str bytes);

/* Puts the file in place if `status` is OSC_OK, and otherwise discards it and returns `status`. */
osc_status osc_writer_finish(osc_writer *writer, osc_status status, osc_error *err);

/* Moves a finished temporary file to `path`, with the same guarantees. If this fails, `finished`
 * is still there. */
osc_status osc_writer_put_in_place(const char *finished, const char *path, osc_error *err);

#endif
