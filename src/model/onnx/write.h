/* Writes ONNX messages. Each call appends one field to the message that `out` holds. */
#ifndef OSC_MODEL_ONNX_WRITE_H
#define OSC_MODEL_ONNX_WRITE_H

#include "base/shape.h"
#include "io/wire/encode.h"
#include "model/onnx/proto.h"

/* The fields of a TensorProto itself, as a file of test data holds them. `data` is laid out as in
 * a feed: side by side, and strings each end with a NUL. */
void osc_onnx_put_tensor_fields(osc_buf *out, const char *name, const osc_shape *shape,
                                osc_str data);
void osc_onnx_put_tensor(osc_buf *out, uint32_t number, const char *name, const osc_shape *shape,
                         osc_str data);

/* A negative size is left open. With no `shape` the type is too, and with no `has_rank` all else.
 */
void osc_onnx_put_value_info(osc_buf *out, uint32_t number, const char *name,
                             const osc_shape *shape, bool has_rank);

/* The fields of a ValueInfoProto itself, in the same way. */
void osc_onnx_put_value_info_fields(osc_buf *out, const char *name, const osc_shape *shape,
                                    bool has_rank);

/* A copy of a ValueInfoProto with another type of element. One that declares no tensor stays as it
 * is, and so does any for OSC_UNDEFINED. */
osc_str osc_onnx_value_info_with_type(osc_arena *arena, osc_str info, osc_dtype type);

void osc_onnx_put_opset(osc_buf *out, uint32_t number, const char *domain, int64_t version);

#endif
