/* TensorProto keeps its elements in one of six fields, or in another file. */
#include "model/onnx/tensor.h"

#include "io/wire/protobuf.h"
#include "model/onnx/proto.h"

#include <math.h>
#include <stdlib.h>

static void read_external(osc_arena *arena, osc_str entry, osc_weight *out)
{
    osc_pb message = {.rest = entry};
    osc_str key = {0}, value = {0};
    for (osc_pb_field field; osc_pb_next(&message, &field);)
        *(field.number == 1 ? &key : &value) = field.bytes;
    const char *text = osc_str_copy(arena, value);
    if (osc_str_equal(key, OSC_STR("location")))
        out->file = text;
    else if (osc_str_equal(key, OSC_STR("offset")))
        out->file_offset = strtoll(text, NULL, 10);
    else if (osc_str_equal(key, OSC_STR("length")))
        out->file_bytes = strtoll(text, NULL, 10);
}

osc_str osc_onnx_gather_elements(osc_arena *arena, osc_str message, osc_dtype type)
{
    osc_buf data = {.arena = arena};
    size_t item_bytes = OSC_MIN(OSC_MAX(osc_dtype_bits(type) / 8, 1), sizeof(uint64_t));
    osc_pb fields = {.rest = message};
    for (osc_pb_field field; osc_pb_next(&fields, &field);) {
        uint32_t n = field.number;
        if (n == OSC_ONNX_TENSOR_RAW || n == OSC_ONNX_TENSOR_FLOATS ||
            n == OSC_ONNX_TENSOR_DOUBLES || n == OSC_ONNX_TENSOR_STRING)
            osc_buf_add(&data, field.bytes.at, field.bytes.len);
        if (n == OSC_ONNX_TENSOR_STRING)
            osc_buf_add(&data, "", 1);
        if (n == OSC_ONNX_TENSOR_INT32S || n == OSC_ONNX_TENSOR_INT64S ||
            n == OSC_ONNX_TENSOR_UINT64S)
            for (uint64_t value; osc_pb_take_varint(&field.bytes, &value);)
                osc_buf_add(&data, &value, item_bytes);
    }
    return (osc_str){data.at, data.len};
}

static void read_small(osc_arena *arena, osc_str message, osc_weight *out)
{
    double count = osc_shape_elements(&out->shape);
    if (!(count <= OSC_SMALL_WEIGHT) || out->file || !osc_dtype_is_plain(out->shape.type))
        return;
    osc_str data =
        out->raw.at ? out->raw : osc_onnx_gather_elements(arena, message, out->shape.type);
    if ((double)data.len != osc_shape_bytes(&out->shape))
        return;
    out->small = OSC_NEW(arena, double, (size_t)count);
    for (size_t i = 0; out->small && i < (size_t)count; i++)
        out->small[i] = osc_element_get(out->shape.type, data.at, i);
}

bool osc_onnx_read_weight(osc_arena *arena, osc_str bytes, osc_str *name, osc_weight *out)
{
    *out = (osc_weight){.file_bytes = -1, .message = bytes};
    *name = OSC_STR("");
    bool external = false;
    osc_pb message = {.rest = bytes};
    osc_pb_field field;
    while (osc_pb_next(&message, &field)) {
        if (field.number == OSC_ONNX_TENSOR_DIMS)
            for (uint64_t size; osc_pb_take_varint(&field.bytes, &size);)
                out->shape.rank++;
        else if (field.number == OSC_ONNX_TENSOR_TYPE)
            out->shape.type = (osc_dtype)(field.value & 0xff);
        else if (field.number == OSC_ONNX_TENSOR_NAME)
            *name = field.bytes;
        else if (field.number == OSC_ONNX_TENSOR_RAW || field.number == OSC_ONNX_TENSOR_FLOATS)
            out->raw = field.bytes;
        else if (field.number == OSC_ONNX_TENSOR_EXTERNAL)
            read_external(arena, field.bytes, out);
        else if (field.number == OSC_ONNX_TENSOR_LOCATION)
            external = field.value == 1;
    }
    out->shape.dims = OSC_NEW(arena, int64_t, out->shape.rank);
    if (message.problem || !out->shape.dims)
        return false;
    message.rest = bytes;
    for (uint32_t axis = 0; axis < out->shape.rank && osc_pb_next(&message, &field);)
        for (uint64_t size;
             field.number == OSC_ONNX_TENSOR_DIMS && osc_pb_take_varint(&field.bytes, &size);)
            out->shape.dims[axis++] = (int64_t)size;

    out->file = !external ? NULL : out->file ? out->file : "";
    if (external || (double)out->raw.len != osc_shape_bytes(&out->shape))
        out->raw = (osc_str){0};
    read_small(arena, bytes, out);
    return !isnan(osc_shape_elements(&out->shape));
}
