/* Open files, as streams of the C library that no child process inherits. Close them with fclose.
 * After a failure, errno holds the reason. */
#ifndef OSC_OS_STREAM_H
#define OSC_OS_STREAM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

typedef enum {
    OSC_STREAM_READ,
    OSC_STREAM_READ_NO_WAIT, /* opening a pipe that has no writer does not block */
    OSC_STREAM_WRITE,        /* to what exists, such as a device or a pipe */
    OSC_STREAM_CREATE,       /* fails with EEXIST if the name is taken */
} osc_stream_mode;

/* Both give NULL on failure. The second makes a stream of its own for stdin or stdout. */
FILE *osc_stream_open(const char *path, osc_stream_mode mode);
FILE *osc_stream_duplicate(FILE *standard);

/* Both bypass the stream's buffer, and return the number of bytes read, or -1. The first returns as
 * soon as there are any, and fails with EINTR if a signal arrives first. */
int64_t osc_stream_read_some(FILE *stream, void *buffer, size_t capacity);
int64_t osc_stream_read_at(FILE *stream, void *buffer, size_t capacity, int64_t offset);

/* As fwrite, for any size, 0 included. */
bool osc_stream_write(FILE *stream, const char *bytes, size_t size);

/* Waits until all that was written is on the disk, if there is one behind the stream. */
bool osc_stream_sync(FILE *stream);

bool osc_stream_is_terminal(FILE *stream);

/* The width of the terminal, or 0 if it is unknown. */
size_t osc_stream_columns(FILE *stream);

#endif
