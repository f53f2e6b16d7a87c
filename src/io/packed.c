/* Apart from the writer, because what `record` preloads does not link zlib. */
#include "io/packed.h"

#define ZLIB_CONST
#include <zlib.h>

static void compress_more(osc_writer *writer, osc_str bytes, bool last)
{
    char piece[1 << 14];
    z_stream *gzip = writer->encoder;
    gzip->next_in = (const unsigned char *)bytes.at;
    do {
        if (!gzip->avail_in) {
            gzip->avail_in = (unsigned)OSC_MIN(bytes.len, sizeof piece);
            bytes.len -= gzip->avail_in;
        }
        gzip->next_out = (unsigned char *)piece;
        gzip->avail_out = sizeof piece;
        deflate(gzip, last ? Z_FINISH : Z_NO_FLUSH);
        osc_writer_put(writer, (osc_str){piece, sizeof piece - gzip->avail_out});
    } while (bytes.len || !gzip->avail_out);
    if (last)
        deflateEnd(gzip);
}

osc_status osc_packed_open(osc_writer *writer, const char *path, osc_error *err)
{
    enum { GZIP_WINDOW = 16 + MAX_WBITS, USUAL_MEMORY = 8 };
    OSC_TRY(osc_writer_open(writer, path, err));
    if (!path || !osc_ends(path, ".gz"))
        return OSC_OK;
    writer->encoder = OSC_NEW(&writer->arena, z_stream, 1);
    if (!writer->encoder || deflateInit2(writer->encoder, Z_DEFAULT_COMPRESSION, Z_DEFLATED,
                                         GZIP_WINDOW, USUAL_MEMORY, Z_DEFAULT_STRATEGY) != Z_OK)
        return osc_writer_finish(writer, OSC_FAIL_MEMORY(err), err);
    writer->encode = compress_more;
    return OSC_OK;
}

osc_status osc_packed_copy(const char *const *from, size_t count, const char *to, osc_error *err)
{
    osc_writer writer;
    OSC_TRY(osc_packed_open(&writer, to, err));
    osc_status status = OSC_OK;
    for (size_t i = 0; i < count && status == OSC_OK; i++)
        status = osc_writer_add_file(&writer, from[i], err);
    return osc_writer_finish(&writer, status, err);
}
