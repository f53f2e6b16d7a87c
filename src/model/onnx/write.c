/* ONNX messages from protobuf fields. */
#include "model/onnx/write.h"

static void put_tensor_head(osc_buf *out, const char *name, const osc_shape *shape, osc_str data)
{
    for (uint32_t axis = 0; axis < shape->rank; axis++)
        osc_pb_put_int(out, OSC_ONNX_TENSOR_DIMS, shape->dims[axis]);
    osc_pb_put_int(out, OSC_ONNX_TENSOR_TYPE, shape->type);
    osc_pb_put_text(out, OSC_ONNX_TENSOR_NAME, name);
    if (shape->type != OSC_STRING)
        osc_pb_put_header(out, OSC_ONNX_TENSOR_RAW, data.len);
    for (size_t at = 0, len; shape->type == OSC_STRING && at < data.len; at += len + 1) {
        len = osc_length_at_most(data.at + at, data.len - at);
        osc_pb_put_bytes(out, OSC_ONNX_TENSOR_STRING, (osc_str){data.at + at, len});
    }
}

void osc_onnx_put_tensor_fields(osc_buf *out, const char *name, const osc_shape *shape,
                                osc_str data)
{
    put_tensor_head(out, name, shape, data);
    osc_buf_add(out, data.at, shape->type == OSC_STRING ? 0 : data.len);
}

/* The elements are copied only once. */
void osc_onnx_put_tensor(osc_buf *out, uint32_t number, const char *name, const osc_shape *shape,
                         osc_str data)
{
    osc_buf head = {.arena = out->arena};
    put_tensor_head(&head, name, shape, data);
    size_t raw_bytes = shape->type == OSC_STRING ? 0 : data.len;
    osc_pb_put_header(out, number, head.len + raw_bytes);
    osc_buf_add(out, head.at, head.len);
    osc_buf_add(out, data.at, raw_bytes);
}

static osc_buf type_of(osc_arena *arena, const osc_shape *shape, bool has_rank)
{
    osc_buf dims = {.arena = arena}, tensor = dims, type = dims, dim = dims;
    for (uint32_t axis = 0; has_rank && axis < shape->rank; axis++) {
        dim.len = 0;
        if (shape->dims[axis] >= 0)
            osc_pb_put_int(&dim, OSC_ONNX_DIM_VALUE, shape->dims[axis]);
        osc_pb_put_message(&dims, OSC_ONNX_SHAPE_DIM, &dim);
    }
    osc_pb_put_int(&tensor, OSC_ONNX_TYPE_ELEMENT, shape->type);
    if (has_rank)
        osc_pb_put_message(&tensor, OSC_ONNX_TYPE_SHAPE, &dims);
    osc_pb_put_message(&type, OSC_ONNX_TYPE_TENSOR, &tensor);
    return type;
}

void osc_onnx_put_value_info_fields(osc_buf *out, const char *name, const osc_shape *shape,
                                    bool has_rank)
{
    osc_pb_put_text(out, OSC_ONNX_INFO_NAME, name);
    if (shape) {
        osc_buf type = type_of(out->arena, shape, has_rank);
        osc_pb_put_message(out, OSC_ONNX_INFO_TYPE, &type);
    }
}

void osc_onnx_put_value_info(osc_buf *out, uint32_t number, const char *name,
                             const osc_shape *shape, bool has_rank)
{
    osc_buf info = {.arena = out->arena};
    osc_onnx_put_value_info_fields(&info, name, shape, has_rank);
    osc_pb_put_message(out, number, &info);
}

static osc_buf without_field(osc_arena *arena, osc_str message, uint32_t number)
{
    osc_buf rest = {.arena = arena};
    osc_pb fields = {.rest = message};
    for (osc_pb_field field; osc_pb_next(&fields, &field);)
        if (field.number != number)
            osc_pb_put_field(&rest, &field);
    return rest;
}

osc_str osc_onnx_value_info_with_type(osc_arena *arena, osc_str info, osc_dtype type)
{
    osc_str old_type = osc_pb_member(info, OSC_ONNX_INFO_TYPE);
    osc_str old_tensor = osc_pb_member(old_type, OSC_ONNX_TYPE_TENSOR);
    if (!old_tensor.at || type == OSC_UNDEFINED)
        return info;
    osc_buf tensor = without_field(arena, old_tensor, OSC_ONNX_TYPE_ELEMENT);
    osc_buf new_type = without_field(arena, old_type, OSC_ONNX_TYPE_TENSOR);
    osc_buf all = without_field(arena, info, OSC_ONNX_INFO_TYPE);
    osc_pb_put_int(&tensor, OSC_ONNX_TYPE_ELEMENT, type);
    osc_pb_put_message(&new_type, OSC_ONNX_TYPE_TENSOR, &tensor);
    osc_pb_put_message(&all, OSC_ONNX_INFO_TYPE, &new_type);
    return (osc_str){all.at, all.len};
}

void osc_onnx_put_opset(osc_buf *out, uint32_t number, const char *domain, int64_t version)
{
    osc_buf message = {.arena = out->arena};
    osc_pb_put_text(&message, OSC_ONNX_OPSET_DOMAIN, domain);
    osc_pb_put_int(&message, OSC_ONNX_OPSET_VERSION, version);
    osc_pb_put_message(out, number, &message);
}
