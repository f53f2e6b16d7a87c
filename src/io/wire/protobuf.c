/* The protobuf wire format. Groups, which ONNX never uses, count as malformed. */
#include "io/wire/protobuf.h"

enum { MAX_VARINT_BYTES = 10 };

bool osc_pb_take_varint(osc_str *bytes, uint64_t *value)
{
    *value = 0;
    for (size_t i = 0; i < bytes->len && i < MAX_VARINT_BYTES; i++) {
        *value |= (uint64_t)(bytes->at[i] & 0x7f) << 7 * i;
        if (!(bytes->at[i] & 0x80)) {
            *bytes = (osc_str){bytes->at + i + 1, bytes->len - i - 1};
            return true;
        }
    }
    return false;
}

static osc_pb_problem bad_varint(osc_str rest)
{
    return rest.len < MAX_VARINT_BYTES ? OSC_PB_CUT : OSC_PB_MALFORMED;
}

static osc_pb_problem take_field(osc_str *rest, osc_pb_field *field)
{
    uint64_t tag, size;
    if (!osc_pb_take_varint(rest, &tag))
        return bad_varint(*rest);
    if (tag >> 3 == 0 || tag >> 32)
        return OSC_PB_MALFORMED;
    *field = (osc_pb_field){.number = (uint32_t)(tag >> 3), .type = (osc_pb_type)(tag & 7)};
    const char *start = rest->at;
    switch (field->type) {
    case OSC_PB_VARINT:
        if (!osc_pb_take_varint(rest, &field->value))
            return bad_varint(*rest);
        field->bytes = osc_str_span(start, rest->at);
        return OSC_PB_FINE;
    case OSC_PB_BYTES:
        if (!osc_pb_take_varint(rest, &size))
            return bad_varint(*rest);
        break;
    case OSC_PB_FIXED64:
    case OSC_PB_FIXED32:
        size = field->type == OSC_PB_FIXED64 ? 8 : 4;
        break;
    default:
        return OSC_PB_MALFORMED;
    }
    if (size > rest->len)
        return OSC_PB_CUT;
    field->bytes = (osc_str){rest->at, size};
    if (field->type != OSC_PB_BYTES)
        for (size_t i = 0; i < size; i++)
            field->value |= (uint64_t)(unsigned char)rest->at[i] << 8 * i;
    *rest = (osc_str){rest->at + size, rest->len - size};
    return OSC_PB_FINE;
}

bool osc_pb_next(osc_pb *message, osc_pb_field *field)
{
    if (!message->rest.len || message->problem)
        return false;
    osc_str rest = message->rest;
    message->problem = take_field(&rest, field);
    if (!message->problem)
        message->rest = rest;
    return !message->problem;
}

osc_str osc_pb_member(osc_str bytes, uint32_t number)
{
    osc_pb message = {.rest = bytes};
    osc_str found = {0};
    for (osc_pb_field field; osc_pb_next(&message, &field);)
        if (field.number == number)
            found = field.bytes;
    return found;
}

int64_t osc_pb_int_member(osc_str bytes, uint32_t number, int64_t otherwise)
{
    osc_str encoded = osc_pb_member(bytes, number);
    uint64_t value;
    return osc_pb_take_varint(&encoded, &value) ? (int64_t)value : otherwise;
}
