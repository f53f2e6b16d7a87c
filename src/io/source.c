/* Stacks decoders on a file until the bytes on top look like plain text. */
#include "io/source.h"

#include "base/text.h"
#include "io/file.h"
#include "io/protection.h"
#include "io/zstd.h"
#include "os/stream.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#define ZLIB_CONST
#include <zlib.h>

enum { HELD_BYTES = 64 * 1024, MAGIC_BYTES = 4, MAX_DECODERS = 4 };

typedef osc_status reader(osc_source *source, char *buffer, size_t capacity, size_t *got,
                          osc_error *err);

struct osc_source {
    reader *read;
    osc_source *inner; /* NULL at the file itself */
    const char *name;
    const osc_task *task;
    FILE *file;
    bool mid_stream; /* a decompressor has started a stream and not seen its end */
    bool big_endian;
    z_stream *gzip;
    osc_zstd zstd;
    /* Bytes this source has produced that its reader has not yet consumed. */
    size_t held_at, held_end;
    char held[HELD_BYTES];
};

static size_t held_len(const osc_source *source)
{
    return source->held_end - source->held_at;
}

/* Holds at least `wanted` bytes, unless the source ends first. */
static osc_status hold(osc_source *source, size_t wanted, osc_error *err)
{
    for (size_t got = 1; got && held_len(source) < wanted;) {
        memmove(source->held, source->held + source->held_at, held_len(source));
        source->held_end = held_len(source);
        source->held_at = 0;
        OSC_TRY(source->read(source, source->held + source->held_end, HELD_BYTES - source->held_end,
                             &got, err));
        source->held_end += got;
    }
    return OSC_OK;
}

static bool holds(const osc_source *source, osc_str magic)
{
    return osc_str_starts((osc_str){source->held + source->held_at, held_len(source)}, magic);
}

static osc_status read_file(osc_source *source, char *buffer, size_t capacity, size_t *got,
                            osc_error *err)
{
    for (;;) {
        OSC_TRY(osc_task_check(source->task, err));
        int64_t count = osc_stream_read_some(source->file, buffer, capacity);
        if (count >= 0) {
            *got = (size_t)count;
            return OSC_OK;
        }
        if (errno != EINTR)
            return osc_file_cannot_read(source->name, errno, err);
    }
}

static osc_status damaged(const osc_source *source, const char *format, const char *detail,
                          osc_error *err)
{
    return OSC_FAIL(err, OSC_BAD_INPUT, "%s: its %s data is damaged (%s); copy the file again",
                    source->name, format, detail ? detail : "no detail");
}

static osc_status read_gzip(osc_source *source, char *buffer, size_t capacity, size_t *got,
                            osc_error *err)
{
    osc_source *inner = source->inner;
    z_stream *z = source->gzip;
    for (*got = 0; !*got;) {
        OSC_TRY(hold(inner, 2, err));
        /* What follows the last member is padding, as gzip itself has it. */
        if (!source->mid_stream && !holds(inner, OSC_STR("\x1f\x8b")))
            break;
        source->mid_stream = true;
        z->next_in = (const Bytef *)inner->held + inner->held_at;
        z->avail_in = (uInt)held_len(inner);
        z->next_out = (Bytef *)buffer;
        z->avail_out = (uInt)OSC_MIN(capacity, UINT_MAX);
        int result = inflate(z, Z_NO_FLUSH);
        inner->held_at = inner->held_end - z->avail_in;
        *got = (size_t)((char *)z->next_out - buffer);
        if (result == Z_BUF_ERROR)
            break;
        if (result == Z_MEM_ERROR)
            return OSC_FAIL_MEMORY(err);
        if (result != Z_OK && result != Z_STREAM_END)
            return damaged(source, "gzip", z->msg, err);
        if (result == Z_STREAM_END) {
            source->mid_stream = false;
            inflateReset(z);
        }
    }
    return OSC_OK;
}

static osc_status start_gzip(osc_source *source, osc_error *err)
{
    source->read = read_gzip;
    source->gzip = calloc(1, sizeof *source->gzip);
    if (!source->gzip || inflateInit2(source->gzip, 16 + MAX_WBITS) != Z_OK)
        return OSC_FAIL_MEMORY(err);
    return OSC_OK;
}

static osc_status read_zstd(osc_source *source, char *buffer, size_t capacity, size_t *got,
                            osc_error *err)
{
    osc_source *inner = source->inner;
    const osc_zstd *zstd = &source->zstd;
    osc_zstd_buffer out = {.size = capacity};
    out.bytes = buffer;
    for (bool more = true; more && !out.position;) {
        OSC_TRY(hold(inner, 1, err));
        more = held_len(inner) > 0;
        if (!more && !source->mid_stream)
            break;
        osc_zstd_buffer in = {inner->held, inner->held_end, inner->held_at};
        size_t result = zstd->decompress(zstd->stream, &out, &in);
        if (zstd->is_error(result))
            return damaged(source, "zstd", zstd->error_name(result), err);
        inner->held_at = in.position;
        source->mid_stream = result != 0;
    }
    *got = out.position;
    return OSC_OK;
}

static osc_status start_zstd(osc_source *source, osc_error *err)
{
    source->read = read_zstd;
    return osc_zstd_open(source->name, &source->zstd, err);
}

static uint32_t utf16_unit(const osc_source *source, size_t index)
{
    const unsigned char *at =
        (const unsigned char *)source->inner->held + source->inner->held_at + 2 * index;
    return (uint32_t)at[!source->big_endian] << 8 | at[source->big_endian];
}

/* Fills whole characters only, which is why UTF-16 is always read through `held`. */
static osc_status read_utf16(osc_source *source, char *buffer, size_t capacity, size_t *got,
                             osc_error *err)
{
    osc_source *inner = source->inner;
    for (*got = 0; *got + 4 <= capacity;) {
        OSC_TRY(hold(inner, 4, err));
        if (held_len(inner) < 2)
            break;
        uint32_t code = utf16_unit(source, 0);
        uint32_t low = held_len(inner) >= 4 ? utf16_unit(source, 1) : 0;
        bool pair = code >> 10 == 0x36 && low >> 10 == 0x37;
        if (pair)
            code = 0x10000 + ((code & 0x3ff) << 10 | (low & 0x3ff));
        else if (code >> 11 == 0x1b)
            code = 0xfffd;
        inner->held_at += pair ? 4 : 2;
        *got += osc_utf8_encode(code, buffer + *got);
    }
    return OSC_OK;
}

static osc_status start_utf16(osc_source *source, osc_error *err)
{
    (void)err;
    const char *first = source->inner->held + source->inner->held_at;
    source->read = read_utf16;
    source->big_endian = first[0] == '\0' || first[0] == '\xfe';
    return OSC_OK;
}

static bool holds_utf16(const osc_source *source)
{
    const char *at = source->held + source->held_at;
    bool unmarked = held_len(source) >= 4 &&
                    ((at[0] && !at[1] && at[2] && !at[3]) || (!at[0] && at[1] && !at[2] && at[3]));
    return unmarked || holds(source, OSC_STR("\xff\xfe")) || holds(source, OSC_STR("\xfe\xff"));
}

static osc_status stack_decoders(osc_source **top, osc_error *err)
{
    for (int depth = 0;; depth++) {
        osc_source *inner = *top;
        OSC_TRY(hold(inner, MAGIC_BYTES, err));
        osc_status (*start)(osc_source *, osc_error *) = NULL;
        if (holds(inner, OSC_STR("\x1f\x8b")))
            start = start_gzip;
        else if (holds(inner, OSC_STR("\x28\xb5\x2f\xfd")) || holds(inner, OSC_STR("P*M\x18")))
            start = start_zstd;
        else if (holds_utf16(inner))
            start = start_utf16;
        if (!start || depth == MAX_DECODERS)
            break;
        osc_source *outer = calloc(1, sizeof *outer);
        if (!outer)
            return OSC_FAIL_MEMORY(err);
        outer->inner = inner;
        outer->name = inner->name;
        outer->task = inner->task;
        *top = outer;
        OSC_TRY(start(outer, err));
    }
    if (holds(*top, OSC_STR("\xef\xbb\xbf")))
        (*top)->held_at += 3;
    return OSC_OK;
}

osc_status osc_source_open(const char *path, const osc_task *task, osc_source **out, osc_error *err)
{
    *out = NULL;
    bool is_stdin = osc_same(path, "-");
    osc_source *source = calloc(1, sizeof *source);
    if (!source)
        return OSC_FAIL_MEMORY(err);
    source->read = read_file;
    source->name = is_stdin ? "stdin" : path;
    source->task = task;
    osc_protect_input(is_stdin ? osc_stdin_path : path);
    source->file = is_stdin ? osc_stream_duplicate(stdin) : osc_stream_open(path, OSC_STREAM_READ);
    osc_status status = !source->file ? osc_file_cannot_read(source->name, errno, err)
                                      : stack_decoders(&source, err);
    if (status == OSC_OK)
        *out = source;
    else
        osc_source_close(source);
    return status;
}

osc_status osc_source_read(osc_source *source, char *buffer, size_t capacity, size_t *got,
                           osc_error *err)
{
    OSC_TRY(osc_task_check(source->task, err));
    if (source->read == read_utf16)
        OSC_TRY(hold(source, 1, err));
    else if (!held_len(source))
        return source->read(source, buffer, capacity, got, err);
    *got = OSC_MIN(capacity, held_len(source));
    memcpy(buffer, source->held + source->held_at, *got);
    source->held_at += *got;
    return OSC_OK;
}

const char *osc_source_name(const osc_source *source)
{
    return source->name;
}

bool osc_source_is_decoded(const osc_source *source)
{
    return source->inner != NULL;
}

bool osc_source_was_cut(const osc_source *source)
{
    return source && (source->mid_stream || osc_source_was_cut(source->inner));
}

void osc_source_close(osc_source *source)
{
    if (!source)
        return;
    if (source->file)
        fclose(source->file);
    if (source->gzip)
        inflateEnd(source->gzip);
    free(source->gzip);
    osc_zstd_close(&source->zstd);
    osc_source_close(source->inner);
    free(source);
}
