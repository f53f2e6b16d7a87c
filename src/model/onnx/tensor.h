/* Reads an ONNX TensorProto: a weight of a model, or a file of test data. */
#ifndef OSC_MODEL_ONNX_TENSOR_H
#define OSC_MODEL_ONNX_TENSOR_H

#include "model/graph/graph.h"

/* Describes the tensor without touching its elements, unless it is small. False if the message
 * is malformed. `out` borrows from `message`. */
bool osc_onnx_read_weight(osc_arena *arena, osc_str message, osc_str *name, osc_weight *out);

/* A copy of the elements that a message holds, side by side and little-endian. Strings each end
 * with a NUL. */
osc_str osc_onnx_gather_elements(osc_arena *arena, osc_str message, osc_dtype type);

#endif
