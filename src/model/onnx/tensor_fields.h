/* The fields of onnx.proto that lead to a tensor, so that every tensor of a file can be found. */
#ifndef OSC_MODEL_ONNX_TENSOR_FIELDS_H
#define OSC_MODEL_ONNX_TENSOR_FIELDS_H

#include "io/wire/protobuf.h"

typedef enum {
    OSC_MESSAGE_WITHOUT_TENSORS,
    OSC_MESSAGE_MODEL,
    OSC_MESSAGE_TRAINING,
    OSC_MESSAGE_FUNCTION,
    OSC_MESSAGE_GRAPH,
    OSC_MESSAGE_NODE,
    OSC_MESSAGE_ATTRIBUTE,
    OSC_MESSAGE_SPARSE_TENSOR,
    OSC_MESSAGE_TENSOR,
} osc_onnx_message;

/* The kind of message that `field` of a message of the kind `outer` holds. */
osc_onnx_message osc_onnx_message_in(osc_onnx_message outer, const osc_pb_field *field);

#endif
