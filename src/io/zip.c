/* The central directory of a zip file, with the Zip64 records that NumPy writes. */
#include "io/zip.h"

#include "base/units.h"

#include <limits.h>
#define ZLIB_CONST
#include <zlib.h>

enum { END_BYTES = 22, LOCATOR_BYTES = 20, ENTRY_BYTES = 46, LOCAL_BYTES = 30 };
enum { STORED = 0, DEFLATED = 8, ZIP64_EXTRA = 1 };
enum { BEST_COMPRESSION = 1032 }; /* that deflate can reach, by zlib's "Technical Details" */

typedef struct {
    osc_str archive;
    bool damaged;
} zip;

typedef struct {
    osc_str name;
    uint64_t method, crc, packed_bytes, bytes, local_at;
} entry;

static bool within(zip *z, uint64_t at, uint64_t size)
{
    z->damaged |= at > z->archive.len || size > z->archive.len - at;
    return !z->damaged;
}

static uint64_t number(zip *z, uint64_t at, size_t size)
{
    uint64_t value = 0;
    if (within(z, at, size))
        while (size--)
            value = value << 8 | (unsigned char)z->archive.at[at + size];
    return value;
}

static void find_directory(zip *z, uint64_t *at, uint64_t *count)
{
    uint64_t end = z->archive.len - END_BYTES;
    while (!z->damaged && number(z, end, 4) != 0x06054b50)
        end--;
    *count = number(z, end + 10, 2);
    *at = number(z, end + 16, 4);
    if (end >= LOCATOR_BYTES && number(z, end - LOCATOR_BYTES, 4) == 0x07064b50) {
        uint64_t end64 = number(z, end - LOCATOR_BYTES + 8, 8);
        *count = number(z, end64 + 32, 8);
        *at = number(z, end64 + 48, 8);
    }
}

static entry read_entry(zip *z, uint64_t *at)
{
    z->damaged |= number(z, *at, 4) != 0x02014b50;
    entry e = {.method = number(z, *at + 10, 2),
               .crc = number(z, *at + 16, 4),
               .packed_bytes = number(z, *at + 20, 4),
               .bytes = number(z, *at + 24, 4),
               .local_at = number(z, *at + 42, 4)};
    uint64_t name_bytes = number(z, *at + 28, 2);
    uint64_t extra = *at + ENTRY_BYTES + name_bytes;
    uint64_t extra_end = extra + number(z, *at + 30, 2);
    if (within(z, *at + ENTRY_BYTES, name_bytes))
        e.name = (osc_str){z->archive.at + *at + ENTRY_BYTES, name_bytes};
    for (; extra + 4 <= extra_end && !z->damaged; extra += 4 + number(z, extra + 2, 2)) {
        if (number(z, extra, 2) != ZIP64_EXTRA)
            continue;
        uint64_t *fields[] = {&e.bytes, &e.packed_bytes, &e.local_at};
        for (uint64_t i = 0, wide = extra + 4; i < OSC_COUNT_OF(fields); i++) {
            if (*fields[i] == UINT32_MAX) {
                *fields[i] = number(z, wide, 8);
                wide += 8;
            }
        }
    }
    *at = extra_end + number(z, *at + 32, 2);
    return e;
}

static bool inflate_all(osc_str packed, char *out, uint64_t out_bytes)
{
    z_stream z = {.next_in = (const Bytef *)packed.at};
    z.next_out = (Bytef *)out;
    if (inflateInit2(&z, -MAX_WBITS) != Z_OK)
        return false;
    int result = Z_OK;
    /* zlib's own totals have only 32 bits on Windows. */
    const Bytef *in_end = z.next_in + packed.len, *out_end = z.next_out + out_bytes;
    while (result == Z_OK) {
        z.avail_in = (uInt)OSC_MIN((size_t)(in_end - z.next_in), UINT_MAX);
        z.avail_out = (uInt)OSC_MIN((size_t)(out_end - z.next_out), UINT_MAX);
        result = inflate(&z, Z_NO_FLUSH);
    }
    inflateEnd(&z);
    return result == Z_STREAM_END && z.next_out == out_end;
}

static void unpack(zip *z, const entry *e, char *out)
{
    uint64_t at =
        e->local_at + LOCAL_BYTES + number(z, e->local_at + 26, 2) + number(z, e->local_at + 28, 2);
    if (!within(z, at, e->packed_bytes))
        return;
    osc_str packed = {z->archive.at + at, e->packed_bytes};
    if (e->method == STORED && packed.len == e->bytes)
        memcpy(out, packed.at, packed.len);
    else
        z->damaged = e->method != DEFLATED || !inflate_all(packed, out, e->bytes);
    z->damaged = z->damaged || crc32_z(0, (const Bytef *)out, e->bytes) != e->crc;
}

osc_status osc_zip_read(osc_arena *arena, const char *path, osc_str archive, uint64_t max_bytes,
                        osc_zip_members *out, osc_error *err)
{
    zip z = {archive, archive.len < END_BYTES};
    uint64_t at, count, room = max_bytes;
    find_directory(&z, &at, &count);
    for (uint64_t i = 0; i < count && !z.damaged; i++) {
        entry e = read_entry(&z, &at);
        if (z.damaged)
            break;
        if (e.bytes > room)
            return OSC_FAIL(err, OSC_BAD_INPUT,
                            "%s: unpacks to more than the limit of %s; use smaller inputs", path,
                            osc_show_bytes((double)max_bytes).text);
        z.damaged = e.bytes / BEST_COMPRESSION > archive.len;
        if (z.damaged)
            break;
        room -= e.bytes;
        char *bytes = osc_arena_alloc(arena, e.bytes, 1);
        if (!bytes)
            return OSC_FAIL_MEMORY(err);
        unpack(&z, &e, bytes);
        OSC_PUSH(arena, *out, (osc_zip_member){osc_str_copy(arena, e.name), {bytes, e.bytes}});
    }
    if (z.damaged)
        return OSC_FAIL(err, OSC_BAD_INPUT, "%s: the archive is damaged or cut off; save it again",
                        path);
    return osc_arena_status(arena, err);
}
