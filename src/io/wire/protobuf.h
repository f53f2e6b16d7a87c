/* A zero-copy cursor over the fields of one protobuf message. */
#ifndef OSC_IO_WIRE_PROTOBUF_H
#define OSC_IO_WIRE_PROTOBUF_H

#include "base/text.h"

typedef enum {
    OSC_PB_VARINT = 0,
    OSC_PB_FIXED64 = 1,
    OSC_PB_BYTES = 2,
    OSC_PB_FIXED32 = 5,
} osc_pb_type;

typedef enum { OSC_PB_FINE, OSC_PB_CUT, OSC_PB_MALFORMED } osc_pb_problem;

typedef struct {
    osc_str rest; /* after a problem, it starts at the field at fault */
    osc_pb_problem problem;
} osc_pb;

typedef struct {
    uint32_t number;
    osc_pb_type type;
    uint64_t value; /* of a varint or a fixed-size field */
    osc_str bytes;  /* the payload of any field; for a number, its encoding */
} osc_pb_field;

/* Steps to the next field. False at the end of the message, or at a problem. */
bool osc_pb_next(osc_pb *message, osc_pb_field *field);

/* Takes one varint off the front of `bytes`. This reads a repeated field, packed or not. */
bool osc_pb_take_varint(osc_str *bytes, uint64_t *value);

/* The payload of the last field with this number; `at` is NULL if there is none. */
osc_str osc_pb_member(osc_str bytes, uint32_t number);
int64_t osc_pb_int_member(osc_str bytes, uint32_t number, int64_t otherwise);

#endif
