/* An attribute is made by encoding it and reading that back, so it is like one from a file. */
#include "model/onnx/attribute.h"

#include "model/onnx/write.h"

osc_attribute osc_attribute_read(osc_arena *arena, osc_str bytes)
{
    osc_attribute out = {.name = "", .weight = OSC_NONE, .graph = OSC_NONE, .bytes = bytes};
    osc_pb message = {.rest = bytes};
    for (osc_pb_field field; osc_pb_next(&message, &field);) {
        if (field.number == OSC_ONNX_ATTR_NAME) {
            out.name = osc_str_copy(arena, field.bytes);
        } else if (field.number == OSC_ONNX_ATTR_FLOAT) {
            out.number = osc_element_get(OSC_FLOAT32, &field.value, 0);
        } else if (field.number == OSC_ONNX_ATTR_INT) {
            out.number = (double)(int64_t)field.value;
        } else if (field.number == OSC_ONNX_ATTR_TEXT) {
            out.text = field.bytes;
        } else if (field.number == OSC_ONNX_ATTR_FLOATS) {
            for (size_t i = 0; i < field.bytes.len / sizeof(float); i++)
                OSC_PUSH(arena, out.floats, (float)osc_element_get(OSC_FLOAT32, field.bytes.at, i));
        } else if (field.number == OSC_ONNX_ATTR_INTS) {
            for (uint64_t value; osc_pb_take_varint(&field.bytes, &value);)
                OSC_PUSH(arena, out.ints, (int64_t)value);
        }
    }
    return out;
}

static osc_buf begin(osc_arena *arena, const char *name)
{
    osc_buf message = {.arena = arena};
    osc_pb_put_text(&message, OSC_ONNX_ATTR_NAME, name);
    return message;
}

static osc_attribute finish(osc_buf *message, int type)
{
    osc_pb_put_int(message, OSC_ONNX_ATTR_TYPE, type);
    return osc_attribute_read(message->arena, (osc_str){message->at, message->len});
}

osc_attribute osc_attribute_int(osc_arena *arena, const char *name, int64_t value)
{
    osc_buf message = begin(arena, name);
    osc_pb_put_int(&message, OSC_ONNX_ATTR_INT, value);
    return finish(&message, OSC_ATTRIBUTE_INT);
}

osc_attribute osc_attribute_float(osc_arena *arena, const char *name, float value)
{
    osc_buf message = begin(arena, name);
    osc_pb_put_float(&message, OSC_ONNX_ATTR_FLOAT, value);
    return finish(&message, OSC_ATTRIBUTE_FLOAT);
}

osc_attribute osc_attribute_text(osc_arena *arena, const char *name, const char *value)
{
    osc_buf message = begin(arena, name);
    osc_pb_put_text(&message, OSC_ONNX_ATTR_TEXT, value);
    return finish(&message, OSC_ATTRIBUTE_TEXT);
}

osc_attribute osc_attribute_ints(osc_arena *arena, const char *name, const int64_t *values,
                                 size_t count)
{
    osc_buf message = begin(arena, name);
    for (size_t i = 0; i < count; i++)
        osc_pb_put_int(&message, OSC_ONNX_ATTR_INTS, values[i]);
    return finish(&message, OSC_ATTRIBUTE_INTS);
}

osc_attribute osc_attribute_tensor(osc_arena *arena, const char *name, const osc_shape *shape,
                                   osc_str data)
{
    osc_buf message = begin(arena, name);
    osc_onnx_put_tensor(&message, OSC_ONNX_ATTR_TENSOR, "", shape, data);
    return finish(&message, OSC_ATTRIBUTE_TENSOR);
}

osc_attribute osc_attribute_graph(osc_arena *arena, const char *name, uint32_t graph)
{
    osc_buf message = begin(arena, name);
    osc_pb_put_text(&message, OSC_ONNX_ATTR_GRAPH, ""); /* saving the model fills it in */
    osc_attribute attribute = finish(&message, OSC_ATTRIBUTE_GRAPH);
    attribute.graph = graph;
    return attribute;
}

osc_attribute osc_attribute_reference(osc_arena *arena, const char *name, const char *callers,
                                      int type)
{
    osc_buf message = begin(arena, name);
    osc_pb_put_text(&message, OSC_ONNX_ATTR_REFERENCE, callers);
    return finish(&message, type);
}
