/* A zip archive (PKWARE's APPNOTE, section 4.3) of .npy files of version 1. */
#include "capture/npz.h"

enum { ZIP_VERSION = 20, NAMES_ARE_UTF8 = 0x800, FIRST_OF_1980 = 0x21, NPY_ALIGNMENT = 64 };

static void make_crc_table(uint32_t table[256])
{
    for (uint32_t byte = 0; byte < 256; byte++) {
        table[byte] = byte;
        for (int bit = 0; bit < 8; bit++)
            table[byte] = table[byte] >> 1 ^ (table[byte] & 1 ? 0xedb88320 : 0);
    }
}

static uint32_t extend_crc(const uint32_t table[256], uint32_t crc, osc_str bytes)
{
    crc = ~crc;
    for (size_t i = 0; i < bytes.len; i++)
        crc = crc >> 8 ^ table[(crc ^ (unsigned char)bytes.at[i]) & 0xff];
    return ~crc;
}

static void put(osc_buf *out, uint64_t value, size_t bytes)
{
    for (size_t i = 0; i < bytes; i++)
        osc_buf_add(out, &(unsigned char){(unsigned char)(value >> 8 * i)}, 1);
}

static osc_str npy_header(osc_arena *arena, const osc_npz_array *array)
{
    osc_buf text = {.arena = arena}, header = {.arena = arena};
    osc_buf_printf(&text, "{'descr': '%s', 'fortran_order': False, 'shape': (", array->type);
    for (size_t axis = 0; axis < array->rank; axis++)
        osc_buf_printf(&text, "%lld,", (long long)array->dims[axis]);
    osc_buf_text(&text, "), }");
    osc_buf_add(&header, "\x93NUMPY\x01\x00", 8);
    osc_buf_repeat(&text, ' ', NPY_ALIGNMENT - 1 - (header.len + 2 + text.len) % NPY_ALIGNMENT);
    osc_buf_text(&text, "\n");
    put(&header, text.len, 2);
    osc_buf_add(&header, text.at, text.len);
    return (osc_str){header.at, header.len};
}

/* The fields that a member's own header and its entry in the directory share. */
static void put_member(osc_buf *out, uint32_t crc, size_t bytes, const char *name)
{
    put(out, ZIP_VERSION, 2);
    put(out, NAMES_ARE_UTF8, 2);
    put(out, 0, 4); /* stored, at midnight */
    put(out, FIRST_OF_1980, 2);
    put(out, crc, 4);
    put(out, bytes, 4);
    put(out, bytes, 4);
    put(out, strlen(name), 2);
    put(out, 0, 2); /* no extra field */
}

bool osc_npz_lay_out(osc_arena *arena, const osc_npz_array *arrays, size_t count,
                     osc_npz_pieces *out)
{
    uint32_t table[256];
    make_crc_table(table);
    osc_buf directory = {.arena = arena};
    uint64_t offset = 0;
    bool fits = count < UINT16_MAX;
    *out = (osc_npz_pieces){0};
    for (const osc_npz_array *array = arrays; array < arrays + count; array++) {
        const char *name = osc_arena_printf(arena, "%s.npy", array->name);
        osc_str header = npy_header(arena, array), data = {array->data, array->bytes};
        uint32_t crc = extend_crc(table, extend_crc(table, 0, header), data);
        osc_buf head = {.arena = arena};
        osc_buf_text(&head, "PK\x03\x04");
        put_member(&head, crc, header.len + data.len, name);
        osc_buf_text(&head, name);
        osc_buf_add(&head, header.at, header.len);
        OSC_PUSH(arena, *out, (osc_str){head.at, head.len});
        OSC_PUSH(arena, *out, data);

        osc_buf_text(&directory, "PK\x01\x02");
        put(&directory, ZIP_VERSION, 2);
        put_member(&directory, crc, header.len + data.len, name);
        osc_buf_repeat(&directory, '\0', 10); /* no comment, first disk, no attributes */
        put(&directory, offset, 4);
        osc_buf_text(&directory, name);
        offset += head.len + data.len;
        fits &= strlen(name) < UINT16_MAX && header.len < UINT16_MAX;
    }
    size_t directory_bytes = directory.len;
    osc_buf_text(&directory, "PK\x05\x06");
    put(&directory, 0, 4); /* one disk */
    put(&directory, count, 2);
    put(&directory, count, 2);
    put(&directory, directory_bytes, 4);
    put(&directory, offset, 4);
    put(&directory, 0, 2); /* no comment */
    OSC_PUSH(arena, *out, (osc_str){directory.at, directory.len});
    return fits && offset + directory.len < UINT32_MAX && !arena->failed;
}
