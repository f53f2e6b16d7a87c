/* The system's zstd decompressor. It is loaded only when a file needs it, so that neither a build
 * nor a wheel depends on it. Its interface is stable, so the few calls used are declared here. */
#ifndef OSC_IO_ZSTD_H
#define OSC_IO_ZSTD_H

#include "base/text.h"

/* Both ZSTD_inBuffer and ZSTD_outBuffer. */
typedef struct {
    void *bytes;
    size_t size, position;
} osc_zstd_buffer;

typedef struct {
    void *stream;
    size_t (*decompress)(void *stream, osc_zstd_buffer *out, osc_zstd_buffer *in);
    unsigned (*is_error)(size_t result);
    const char *(*error_name)(size_t result);
    size_t (*free_stream)(void *stream);
} osc_zstd;

/* Starts a stream for the file `name`, which only the error mentions. */
osc_status osc_zstd_open(const char *name, osc_zstd *out, osc_error *err);

/* Accepts one that is all zeros, or that failed to open. */
void osc_zstd_close(const osc_zstd *zstd);

#endif
