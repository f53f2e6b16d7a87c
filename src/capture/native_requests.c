/* Reads the inputs of a native run, to have them saved. */
#include "capture/native.h"

#include "base/shape.h"

/* Pinned memory is the host's too. */
static bool is_in_host_memory(const OrtValue *value)
{
    const OrtMemoryInfo *memory;
    const char *name;
    return osc_real_succeeds(osc_real.GetTensorMemoryInfo(value, &memory)) &&
           osc_real_succeeds(osc_real.MemoryInfoGetName(memory, &name)) &&
           osc_mentions(name, "cpu pinned");
}

static bool read_shape(osc_arena *arena, const OrtValue *value, osc_shape *out)
{
    OrtTensorTypeAndShapeInfo *info;
    unsigned type = 0;
    size_t rank = 0;
    if (!osc_real_succeeds(osc_real.GetTensorTypeAndShape(value, &info)))
        return false;
    bool is_read = osc_real_succeeds(osc_real.GetTensorElementType(info, &type)) &&
                   osc_real_succeeds(osc_real.GetDimensionsCount(info, &rank));
    *out = (osc_shape){osc_dtype_from_ort(type), (uint32_t)rank, OSC_NEW(arena, int64_t, rank)};
    is_read =
        is_read && out->dims && osc_real_succeeds(osc_real.GetDimensions(info, out->dims, rank));
    osc_real.ReleaseTensorTypeAndShapeInfo(info);
    return is_read;
}

/* NumPy gives each string the same number of code points. */
static bool read_strings(osc_arena *arena, const OrtValue *value, size_t count, osc_npz_array *out)
{
    size_t bytes = 0, width = 1;
    bool has_length = osc_real_succeeds(osc_real.GetStringTensorDataLength(value, &bytes));
    char *text = osc_arena_alloc(arena, bytes, 1);
    size_t *starts = OSC_NEW(arena, size_t, count + 1);
    if (!has_length || !text || !starts ||
        !osc_real_succeeds(osc_real.GetStringTensorContent(value, text, bytes, starts, count)))
        return false;
    starts[count] = bytes;
    for (size_t i = 0; i < count; i++)
        width = OSC_MAX(width, starts[i + 1] - starts[i]);
    uint32_t *codes = osc_arena_alloc(arena, count, width * sizeof *codes);
    for (size_t i = 0; codes && i < count; i++) {
        for (size_t at = starts[i], k = 0, used; at < starts[i + 1]; at += used) {
            uint32_t code = osc_utf8_decode((osc_str){text + at, starts[i + 1] - at}, &used);
            codes[i * width + k++] = code == OSC_NOT_UTF8 ? 0xfffd : code;
        }
    }
    out->type = osc_arena_printf(arena, "<U%zu", width);
    out->data = (const char *)codes;
    out->bytes = count * width * sizeof *codes;
    return codes != NULL;
}

static const char *numpy_type(osc_dtype type)
{
    static const char *const types[] = {
        [OSC_FLOAT16] = "<f2", [OSC_FLOAT32] = "<f4", [OSC_FLOAT64] = "<f8", [OSC_BOOL] = "|b1",
        [OSC_INT8] = "|i1",    [OSC_INT16] = "<i2",   [OSC_INT32] = "<i4",   [OSC_INT64] = "<i8",
        [OSC_UINT8] = "|u1",   [OSC_UINT16] = "<u2",  [OSC_UINT32] = "<u4",  [OSC_UINT64] = "<u8"};
    return (size_t)type < OSC_COUNT_OF(types) ? types[type] : NULL;
}

static bool read_input(osc_arena *arena, const char *name, const OrtValue *value,
                       osc_npz_array *out)
{
    int is_tensor = 0;
    osc_shape shape;
    if (!name || !value || !osc_real_succeeds(osc_real.IsTensor(value, &is_tensor)) || !is_tensor ||
        !is_in_host_memory(value) || !read_shape(arena, value, &shape))
        return false;
    *out = (osc_npz_array){
        .name = name, .type = numpy_type(shape.type), .dims = shape.dims, .rank = shape.rank};
    if (shape.type == OSC_STRING)
        return read_strings(arena, value, (size_t)osc_shape_elements(&shape), out);
    void *data;
    if (!out->type || !osc_real_succeeds(osc_real.GetTensorMutableData((OrtValue *)value, &data)))
        return false;
    out->data = data;
    out->bytes = (size_t)osc_shape_bytes(&shape);
    return true;
}

void osc_native_save_request(osc_watched_run *run, osc_ort_names names,
                             const OrtValue *const *values, size_t count)
{
    if (!ortscope_hook_wants_request(run))
        return;
    osc_arena arena = {0};
    osc_npz_array *arrays = names && values ? OSC_NEW(&arena, osc_npz_array, count) : NULL;
    size_t read = 0;
    while (arrays && read < count && read_input(&arena, names[read], values[read], &arrays[read]))
        read++;
    ortscope_hook_save_request(run, arrays, read == count && !arena.failed ? count : 0);
    osc_arena_free(&arena);
}
