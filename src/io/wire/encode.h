/* Appends protobuf fields to a buffer. A nested message is built in a buffer of its own. */
#ifndef OSC_IO_WIRE_ENCODE_H
#define OSC_IO_WIRE_ENCODE_H

#include "io/wire/protobuf.h"

void osc_pb_put_int(osc_buf *out, uint32_t number, int64_t value);
void osc_pb_put_float(osc_buf *out, uint32_t number, float value);
void osc_pb_put_bytes(osc_buf *out, uint32_t number, osc_str bytes);
void osc_pb_put_text(osc_buf *out, uint32_t number, const char *text);
void osc_pb_put_message(osc_buf *out, uint32_t number, const osc_buf *message);

/* The tag and length alone, for a payload that the caller adds or streams. */
void osc_pb_put_header(osc_buf *out, uint32_t number, size_t payload_bytes);

/* Copies a field that `osc_pb_next` read. */
void osc_pb_put_field(osc_buf *out, const osc_pb_field *field);

#endif
