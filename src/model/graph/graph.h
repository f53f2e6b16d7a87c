/* An ONNX model as index-linked nodes and values. Weights stay in their files. */
#ifndef OSC_MODEL_GRAPH_GRAPH_H
#define OSC_MODEL_GRAPH_GRAPH_H

#include "base/intern.h"
#include "base/shape.h"

enum { OSC_MAIN_GRAPH = 0, OSC_MAX_GRAPH_DEPTH = 64, OSC_SMALL_WEIGHT = 16 };

typedef struct {
    osc_shape shape;
    osc_str raw;      /* its elements, if they lie side by side in the model's own file */
    const char *file; /* or the external file that holds them */
    int64_t file_offset, file_bytes;
    double *small; /* its elements, if there are at most OSC_SMALL_WEIGHT */
} osc_weight;

typedef struct {
    const char *name;
    uint32_t graph;
    uint32_t producer; /* a node, or OSC_NONE */
    uint32_t weight;   /* of an initializer or a Constant's output, or OSC_NONE */
    bool is_input, is_output;
    bool has_shape; /* declared: the rank is known, though sizes may not be */
    osc_shape shape;
    uint32_t *consumers; /* nodes, of subgraphs too; one entry for each use */
    uint32_t consumer_count;
} osc_value;

typedef struct {
    const char *name;
    double number; /* a float or an integer */
    osc_str text;
    osc_ints ints;
    uint32_t weight, graph; /* or OSC_NONE */
} osc_attribute;

typedef struct {
    const char *name, *op, *domain;
    uint32_t graph;
    uint32_t input_count, output_count, attribute_count;
    uint32_t *inputs, *outputs; /* values; OSC_NONE where an optional one is left out */
    osc_attribute *attributes;
    osc_str bytes; /* in the file */
} osc_node;

/* The main graph, or the body of a control-flow node. Its own nodes are consecutive. */
typedef struct {
    uint32_t owner; /* that node, or OSC_NONE */
    uint32_t first_node, node_count;
    osc_ids inputs, outputs;
} osc_graph;

typedef struct {
    osc_arena arena;
    const char *path;
    osc_str file; /* mapped for as long as the model is open */
    int64_t ir_version, opset;
    size_t function_count;
    OSC_ARRAY(osc_graph) graphs;
    OSC_ARRAY(osc_node) nodes;
    OSC_ARRAY(osc_value) values;
    OSC_ARRAY(osc_weight) weights;
    osc_ids order; /* every node, each after those that make its inputs */
} osc_model;

/* Fills the consumers and the order. Gives a node that lies on a cycle, or OSC_NONE. */
uint32_t osc_model_link(osc_model *model);

/* The value that is this input or output of the main graph, or OSC_NONE. */
uint32_t osc_model_port(const osc_model *model, const char *name);

/* The value at an input, or OSC_NONE. */
static inline uint32_t osc_node_input(const osc_node *node, uint32_t position)
{
    return position < node->input_count ? node->inputs[position] : OSC_NONE;
}

static inline uint32_t osc_node_output(const osc_node *node, uint32_t position)
{
    return position < node->output_count ? node->outputs[position] : OSC_NONE;
}

/* Each accepts OSC_NONE, and gives NULL if there is none. */
const osc_node *osc_value_producer(const osc_model *model, uint32_t value);
const osc_weight *osc_value_weight(const osc_model *model, uint32_t value);

/* The weight that `value` is, or is a cast or dequantized copy of. */
const osc_weight *osc_value_stored_weight(const osc_model *model, uint32_t value);

/* Its name, or for an unnamed node its operator and first output. */
const char *osc_node_label(osc_arena *arena, const osc_model *model, const osc_node *node);

const osc_attribute *osc_node_attribute(const osc_node *node, const char *name);
int64_t osc_node_int(const osc_node *node, const char *name, int64_t otherwise);
int64_t osc_node_int_at(const osc_node *node, const char *name, size_t index, int64_t otherwise);

#endif
