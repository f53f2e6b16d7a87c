/* Reads graphs and the bodies of functions into a model: what opening and inlining share. */
#ifndef OSC_MODEL_ONNX_READER_H
#define OSC_MODEL_ONNX_READER_H

#include "model/graph/graph.h"
#include "model/onnx/tensor_fields.h"

typedef struct {
    osc_model *model;
    osc_error *err;
    osc_arena scratch; /* the caller frees it */
    osc_intern names;  /* each a scope's number and a name */
    osc_ids values;    /* what each of those stands for */
    osc_buf key;
    uint32_t scope_count;
} osc_onnx_reader;

/* One call of a function, while its body is read. */
typedef struct {
    osc_node node;
    osc_str function;
} osc_onnx_call;

/* The names of one graph, or of one copy of a function's body. */
typedef struct osc_onnx_scope {
    const struct osc_onnx_scope *outer; /* whose names are visible here, or NULL */
    uint32_t number;
    uint32_t graph;            /* that gets the nodes */
    const osc_onnx_call *call; /* or NULL */
} osc_onnx_scope;

void osc_onnx_reader_open(osc_onnx_reader *reader, osc_model *model, osc_error *err);

/* Fails if `message` ended at a problem, or memory has run out. */
osc_status osc_onnx_reader_status(const osc_onnx_reader *reader, const osc_pb *message);

/* Appends a graph and its subgraphs to the model. `owner` is the node that holds it. */
osc_status osc_onnx_read_graph(osc_onnx_reader *reader, const osc_onnx_scope *outer, osc_str bytes,
                               uint32_t owner);

/* Appends a copy of a function's nodes to the caller's graph, under new names, and gives the values
 * of the function's outputs in the reader's scratch arena. */
osc_status osc_onnx_read_call(osc_onnx_reader *reader, const osc_onnx_call *call, osc_ids *outputs);

/* Lists among the model's weights the external tensors inside a field that is not read otherwise.
 */
osc_status osc_onnx_list_external(osc_onnx_reader *reader, osc_onnx_message outer,
                                  const osc_pb_field *field);

#endif
