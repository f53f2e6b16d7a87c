/* The offsets and sizes are those of Microsoft's "PE Format". */
#include "os/dll.h"

enum { PE_HEADER_AT = 0x3c, PE32_PLUS = 0x20b, LONGEST_NAME = 260 };

/* From the start of the PE header. */
enum {
    SECTION_COUNT = 6,
    OPTIONAL_HEADER_BYTES = 20,
    OPTIONAL_HEADER = 24,
    IMPORTS = OPTIONAL_HEADER + 120,
    DELAYED_IMPORTS = OPTIONAL_HEADER + 216,
};

enum { SECTION_ADDRESS = 12, SECTION_BYTES = 16, SECTION_OFFSET = 20, SECTION_ROW_BYTES = 40 };
enum { IMPORT_NAME = 12, IMPORT_ROW_BYTES = 20, DELAYED_NAME = 4, DELAYED_ROW_BYTES = 32 };

typedef struct {
    osc_str file, sections;
} dll_file;

static osc_str from(osc_str bytes, size_t offset)
{
    return offset < bytes.len ? (osc_str){bytes.at + offset, bytes.len - offset} : OSC_STR("");
}

/* A little-endian number of `size` bytes, or 0 past the end. */
static uint32_t number_at(osc_str bytes, size_t offset, size_t size)
{
    uint32_t number = 0;
    bytes = from(bytes, offset);
    for (size_t i = 0; size <= bytes.len && i < size; i++)
        number |= (uint32_t)(unsigned char)bytes.at[i] << 8 * i;
    return number;
}

/* The file's bytes from what is loaded at `address` to its end. Empty if no section has that. */
static osc_str bytes_loaded_at(const dll_file *dll, uint32_t address)
{
    for (osc_str row = dll->sections; address && row.len; row = from(row, SECTION_ROW_BYTES)) {
        uint32_t inside = address - number_at(row, SECTION_ADDRESS, 4);
        if (inside < number_at(row, SECTION_BYTES, 4))
            return from(dll->file, (size_t)number_at(row, SECTION_OFFSET, 4) + inside);
    }
    return OSC_STR("");
}

/* Each row of a table of imports holds the address of a name, at `name_offset`. */
static void add_imports(osc_arena *arena, const dll_file *dll, uint32_t table_address,
                        size_t row_bytes, size_t name_offset, osc_texts *names)
{
    for (osc_str row = bytes_loaded_at(dll, table_address);; row = from(row, row_bytes)) {
        osc_str name = bytes_loaded_at(dll, number_at(row, name_offset, 4));
        if (!name.len)
            return;
        name.len = osc_length_at_most(name.at, OSC_MIN(name.len, LONGEST_NAME));
        OSC_PUSH(arena, *names, osc_str_copy(arena, name));
    }
}

void osc_dll_imports(osc_arena *arena, osc_str file, osc_texts *names)
{
    osc_str header = from(file, number_at(file, PE_HEADER_AT, 4));
    if (!osc_str_starts(file, OSC_STR("MZ")) || !osc_str_starts(header, OSC_STR("PE\0\0")) ||
        number_at(header, OPTIONAL_HEADER, 2) != PE32_PLUS)
        return;
    osc_str sections = from(header, OPTIONAL_HEADER + number_at(header, OPTIONAL_HEADER_BYTES, 2));
    sections.len =
        OSC_MIN(sections.len, (size_t)number_at(header, SECTION_COUNT, 2) * SECTION_ROW_BYTES);
    dll_file dll = {.file = file, .sections = sections};
    add_imports(arena, &dll, number_at(header, IMPORTS, 4), IMPORT_ROW_BYTES, IMPORT_NAME, names);
    add_imports(arena, &dll, number_at(header, DELAYED_IMPORTS, 4), DELAYED_ROW_BYTES, DELAYED_NAME,
                names);
}
