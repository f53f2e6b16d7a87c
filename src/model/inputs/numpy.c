/* The .npy format, versions 1 to 3: a Python dictionary, then the elements. */
#include "model/inputs/numpy.h"

#include "io/zip.h"

#include <stdlib.h>

typedef struct {
    char kind; /* NumPy's letter */
    size_t item_bytes;
    bool big_endian, column_major;
} layout;

bool osc_is_npy(osc_str bytes)
{
    return osc_str_starts(bytes, OSC_STR("\x93NUMPY"));
}

bool osc_is_npz(osc_str bytes)
{
    return osc_str_starts(bytes, OSC_STR("PK"));
}

static const char *value_of(const char *header, const char *key)
{
    const char *at = strstr(header, key);
    return at ? at + strlen(key) + strspn(at + strlen(key), "'\": ") : "";
}

static osc_dtype element_type(const layout *form)
{
    static const struct {
        char kind;
        osc_dtype type;
    } known[] = {{'f', OSC_FLOAT16}, {'f', OSC_FLOAT32}, {'f', OSC_FLOAT64}, {'i', OSC_INT8},
                 {'i', OSC_INT16},   {'i', OSC_INT32},   {'i', OSC_INT64},   {'u', OSC_UINT8},
                 {'u', OSC_UINT16},  {'u', OSC_UINT32},  {'u', OSC_UINT64},  {'b', OSC_BOOL}};
    for (size_t i = 0; i < OSC_COUNT_OF(known); i++)
        if (known[i].kind == form->kind && osc_dtype_bits(known[i].type) / 8 == form->item_bytes)
            return known[i].type;
    return (form->kind == 'U' || form->kind == 'S') && form->item_bytes ? OSC_STRING
                                                                        : OSC_UNDEFINED;
}

static bool read_header(osc_arena *arena, const char *header, layout *form, osc_shape *shape)
{
    const char *descr = value_of(header, "descr"), *at = value_of(header, "shape");
    if (!descr[0] || !descr[1] || *at != '(')
        return false;
    *form = (layout){descr[1], (uint32_t)strtoul(descr + 2, NULL, 10), descr[0] == '>',
                     *value_of(header, "fortran_order") == 'T'};
    form->item_bytes *= form->kind == 'U' ? 4 : 1;
    osc_ints dims = {0};
    for (at++; osc_is_digit(*(at += strspn(at, ", L")));) {
        char *end;
        int64_t size = strtoll(at, &end, 10);
        OSC_PUSH(arena, dims, size);
        at = end;
    }
    *shape = (osc_shape){element_type(form), (uint32_t)dims.len, dims.at};
    return *at == ')';
}

static size_t stored_index(const osc_shape *shape, size_t row_major)
{
    size_t index = 0;
    for (uint32_t axis = shape->rank; axis-- > 0;) {
        size_t size = (size_t)shape->dims[axis];
        index = index * size + row_major % size;
        row_major /= size;
    }
    return index;
}

static void copy_elements(const layout *form, const osc_shape *shape, const char *from, char *to)
{
    size_t count = (size_t)osc_shape_elements(shape), size = form->item_bytes;
    size_t flip = !form->big_endian || form->kind == 'S' ? 0 : form->kind == 'U' ? 3 : size - 1;
    if (!flip && !form->column_major) {
        memcpy(to, from, count * size);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        const char *item = from + size * (form->column_major ? stored_index(shape, i) : i);
        for (size_t byte = 0; byte < size; byte++)
            to[i * size + byte] = item[byte ^ flip];
    }
}

static osc_str pack_strings(osc_arena *arena, const layout *form, osc_str items)
{
    osc_buf packed = {.arena = arena};
    size_t step = form->kind == 'U' ? 4 : 1;
    for (size_t start = 0; start < items.len; start += form->item_bytes) {
        for (size_t at = start; at < start + form->item_bytes; at += step) {
            uint32_t code = 0;
            char bytes[4];
            memcpy(&code, items.at + at, step);
            if (!code)
                break;
            if (step == 1)
                osc_buf_add(&packed, items.at + at, 1);
            else
                osc_buf_add(&packed, bytes, osc_utf8_encode(code, bytes));
        }
        osc_buf_add(&packed, "", 1);
    }
    return (osc_str){packed.at, packed.len};
}

/* What is no tensor gets no type and no data. */
static osc_status read_array(osc_arena *arena, const char *path, osc_str bytes, osc_feed *out,
                             osc_error *err)
{
    size_t start = bytes.len > 6 && bytes.at[6] == 1 ? 10 : 12;
    uint32_t header_bytes = 0;
    if (bytes.len >= start)
        memcpy(&header_bytes, bytes.at + 8, start - 8);
    layout form;
    *out = (osc_feed){.fill = OSC_FILL_DATA, .source = path};
    if (!osc_is_npy(bytes) || bytes.len < start || header_bytes > bytes.len - start ||
        !read_header(arena, osc_str_copy(arena, (osc_str){bytes.at + start, header_bytes}), &form,
                     &out->shape))
        return OSC_FAIL(err, OSC_BAD_INPUT,
                        "%s: has no readable .npy header; save it again with numpy.save", path);
    if (out->shape.type == OSC_UNDEFINED)
        return OSC_OK;
    start += header_bytes;
    double needed = osc_shape_elements(&out->shape) * (double)form.item_bytes;
    if (!(needed <= (double)(bytes.len - start)))
        return OSC_FAIL(err, OSC_BAD_INPUT,
                        "%s: is cut off: %s needs %.0f bytes and %zu are there; save it again",
                        path, osc_shape_text(arena, &out->shape), needed, bytes.len - start);
    char *data = osc_arena_alloc(arena, (size_t)needed, 1);
    if (!data)
        return OSC_FAIL_MEMORY(err);
    copy_elements(&form, &out->shape, bytes.at + start, data);
    out->data = (osc_str){data, (size_t)needed};
    if (out->shape.type == OSC_STRING)
        out->data = pack_strings(arena, &form, out->data);
    return osc_arena_status(arena, err);
}

osc_status osc_import_npy(osc_arena *arena, const char *path, osc_str bytes, osc_feed *out,
                          osc_error *err)
{
    OSC_TRY(read_array(arena, path, bytes, out, err));
    if (out->shape.type == OSC_UNDEFINED)
        return OSC_FAIL(err, OSC_BAD_INPUT, "%s: " OSC_NO_TENSOR, path);
    return OSC_OK;
}

osc_status osc_import_npz(osc_arena *arena, const char *path, osc_str bytes, uint64_t max_bytes,
                          osc_feeds *out, osc_error *err)
{
    osc_arena scratch = {0};
    osc_zip_members members = {0};
    osc_status status = osc_zip_read(&scratch, path, bytes, max_bytes, &members, err);
    for (size_t i = 0; i < members.len && status == OSC_OK; i++) {
        osc_str key = osc_str_of(members.at[i].name);
        key.len -= osc_str_ends(key, OSC_STR(".npy")) ? 4 : 0;
        osc_feed feed;
        status = read_array(arena, osc_arena_printf(arena, "%s (%s)", path, members.at[i].name),
                            members.at[i].bytes, &feed, err);
        feed.name = osc_str_copy(arena, key);
        feed.source = path;
        OSC_PUSH(arena, *out, feed);
    }
    osc_arena_free(&scratch);
    return status == OSC_OK ? osc_arena_status(arena, err) : status;
}
