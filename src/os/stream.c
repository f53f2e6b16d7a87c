/* What streams need on every system. */
#include "os/stream.h"

/* Microsoft's C library counts the bytes of one call in 32 bits, and hangs on 4 GB or more. */
enum { LARGEST_WRITE = 1 << 26 };

bool osc_stream_write(FILE *stream, const char *bytes, size_t size)
{
    for (size_t piece; size; bytes += piece, size -= piece) {
        piece = size < LARGEST_WRITE ? size : LARGEST_WRITE;
        if (fwrite(bytes, piece, 1, stream) != 1)
            return false;
    }
    return true;
}
