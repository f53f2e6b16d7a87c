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
        len = strnlen(data.at + at, data.len - at);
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
            osc_pb_put_int(&dim, 1, shape->dims[axis]);
        osc_pb_put_message(&dims, 1, &dim);
    }
    osc_pb_put_int(&tensor, 1, shape->type);
    if (has_rank)
        osc_pb_put_message(&tensor, 2, &dims);
    osc_pb_put_message(&type, 1, &tensor);
    return type;
}

void osc_onnx_put_value_info(osc_buf *out, uint32_t number, const char *name,
                             const osc_shape *shape, bool has_rank)
{
    osc_buf info = {.arena = out->arena};
    osc_pb_put_text(&info, 1, name);
    if (shape) {
        osc_buf type = type_of(out->arena, shape, has_rank);
        osc_pb_put_message(&info, 2, &type);
    }
    osc_pb_put_message(out, number, &info);
}

static osc_buf attribute(osc_arena *arena, const char *name, int type)
{
    osc_buf message = {.arena = arena};
    osc_pb_put_text(&message, OSC_ONNX_ATTR_NAME, name);
    osc_pb_put_int(&message, OSC_ONNX_ATTR_TYPE, type);
    return message;
}

void osc_onnx_put_int(osc_buf *out, const char *name, int64_t value)
{
    osc_buf message = attribute(out->arena, name, OSC_ATTRIBUTE_INT);
    osc_pb_put_int(&message, OSC_ONNX_ATTR_INT, value);
    osc_pb_put_message(out, OSC_ONNX_NODE_ATTRIBUTE, &message);
}

void osc_onnx_put_float(osc_buf *out, const char *name, float value)
{
    osc_buf message = attribute(out->arena, name, OSC_ATTRIBUTE_FLOAT);
    osc_pb_put_float(&message, OSC_ONNX_ATTR_FLOAT, value);
    osc_pb_put_message(out, OSC_ONNX_NODE_ATTRIBUTE, &message);
}

void osc_onnx_put_text(osc_buf *out, const char *name, const char *value)
{
    osc_buf message = attribute(out->arena, name, OSC_ATTRIBUTE_TEXT);
    osc_pb_put_text(&message, OSC_ONNX_ATTR_TEXT, value);
    osc_pb_put_message(out, OSC_ONNX_NODE_ATTRIBUTE, &message);
}

void osc_onnx_put_ints(osc_buf *out, const char *name, const int64_t *values, size_t count)
{
    osc_buf message = attribute(out->arena, name, OSC_ATTRIBUTE_INTS);
    for (size_t i = 0; i < count; i++)
        osc_pb_put_int(&message, OSC_ONNX_ATTR_INTS, values[i]);
    osc_pb_put_message(out, OSC_ONNX_NODE_ATTRIBUTE, &message);
}

void osc_onnx_put_tensor_attribute(osc_buf *out, const char *name, const osc_shape *shape,
                                   osc_str data)
{
    osc_buf message = attribute(out->arena, name, OSC_ATTRIBUTE_TENSOR);
    osc_onnx_put_tensor(&message, OSC_ONNX_ATTR_TENSOR, "", shape, data);
    osc_pb_put_message(out, OSC_ONNX_NODE_ATTRIBUTE, &message);
}

void osc_onnx_put_node(osc_buf *graph, const osc_new_node *node)
{
    osc_buf message = {.arena = graph->arena};
    for (size_t i = 0; i < node->inputs.len; i++)
        osc_pb_put_text(&message, OSC_ONNX_NODE_INPUT, node->inputs.at[i]);
    for (size_t i = 0; i < node->outputs.len; i++)
        osc_pb_put_text(&message, OSC_ONNX_NODE_OUTPUT, node->outputs.at[i]);
    if (node->name)
        osc_pb_put_text(&message, OSC_ONNX_NODE_NAME, node->name);
    osc_pb_put_text(&message, OSC_ONNX_NODE_OP, node->op);
    osc_buf_add(&message, node->attributes.at, node->attributes.len);
    if (node->domain)
        osc_pb_put_text(&message, OSC_ONNX_NODE_DOMAIN, node->domain);
    osc_pb_put_message(graph, OSC_ONNX_GRAPH_NODE, &message);
}

void osc_onnx_put_opset(osc_buf *model, const char *domain, int64_t version)
{
    osc_buf message = {.arena = model->arena};
    osc_pb_put_text(&message, 1, domain);
    osc_pb_put_int(&message, 2, version);
    osc_pb_put_message(model, OSC_ONNX_MODEL_OPSET, &message);
}
