/* The protobuf wire format, written. */
#include "io/wire/encode.h"

static void put_varint(osc_buf *out, uint64_t value)
{
    uint8_t bytes[10];
    size_t count = 0;
    for (; value > 0x7f; value >>= 7)
        bytes[count++] = (uint8_t)(value | 0x80);
    bytes[count++] = (uint8_t)value;
    osc_buf_add(out, bytes, count);
}

static void put_tag(osc_buf *out, uint32_t number, osc_pb_type type)
{
    put_varint(out, (uint64_t)number << 3 | (uint64_t)type);
}

void osc_pb_put_int(osc_buf *out, uint32_t number, int64_t value)
{
    put_tag(out, number, OSC_PB_VARINT);
    put_varint(out, (uint64_t)value);
}

void osc_pb_put_float(osc_buf *out, uint32_t number, float value)
{
    put_tag(out, number, OSC_PB_FIXED32);
    osc_buf_add(out, &value, sizeof value);
}

void osc_pb_put_header(osc_buf *out, uint32_t number, size_t payload_bytes)
{
    put_tag(out, number, OSC_PB_BYTES);
    put_varint(out, payload_bytes);
}

void osc_pb_put_bytes(osc_buf *out, uint32_t number, osc_str bytes)
{
    osc_pb_put_header(out, number, bytes.len);
    osc_buf_add(out, bytes.at, bytes.len);
}

void osc_pb_put_text(osc_buf *out, uint32_t number, const char *text)
{
    osc_pb_put_bytes(out, number, osc_str_of(text));
}

void osc_pb_put_message(osc_buf *out, uint32_t number, const osc_buf *message)
{
    osc_pb_put_bytes(out, number, (osc_str){message->at, message->len});
}

void osc_pb_put_field(osc_buf *out, const osc_pb_field *field)
{
    put_tag(out, field->number, field->type);
    if (field->type == OSC_PB_BYTES)
        put_varint(out, field->bytes.len);
    osc_buf_add(out, field->bytes.at, field->bytes.len);
}
