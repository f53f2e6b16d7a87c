/* An ONNX model as index-linked nodes and values. Weights stay in their files.
 * model/graph/edit.h changes one in memory. */
#ifndef OSC_MODEL_GRAPH_GRAPH_H
#define OSC_MODEL_GRAPH_GRAPH_H

#include "base/intern.h"
#include "base/shape.h"
#include "os/conventions.h"

enum { OSC_MAIN_GRAPH = 0, OSC_MAX_GRAPH_DEPTH = 64, OSC_SMALL_WEIGHT = 16 };

/* The domain of our own operators. Its version is a stored format: see docs/operators.md. */
#define OSC_OPS_DOMAIN "ai.ortscope"
#define OSC_OPS_LIBRARY OSC_LIBRARY_FILE("ortscope_ops")
#define OSC_CUDA_OPS_LIBRARY OSC_LIBRARY_FILE("ortscope_cuda_ops")
enum { OSC_OPS_VERSION = 1 };
#define OSC_GATED_OPS "Gated FirstHalfGated SecondHalfGated" /* for `osc_node_is_ours` */

/* From this IR version on, a weight need not be an input too, and one that is can be overridden. */
enum { OSC_FIRST_IR_WITH_OVERRIDES = 4 };

/* Puts `count` elements of a computed weight, from element `first` on, into `out`. */
typedef void osc_weight_computer(const void *recipe, size_t first, size_t count, void *out);

/* Its elements are in the model's file, in an external file, in memory, or computed on demand.
 * `osc_weight_data` of model/onnx/weights.h reads any of them. */
typedef struct {
    osc_shape shape;
    osc_str raw;      /* its elements, if they lie side by side in memory or in the model's file */
    const char *file; /* or the external file that holds them */
    int64_t file_offset, file_bytes;
    osc_weight_computer *compute; /* or what computes them, from `recipe` */
    const void *recipe;
    double *small;   /* its elements, if there are at most OSC_SMALL_WEIGHT */
    osc_str message; /* the TensorProto or SparseTensorProto that it was read from, if any */
    bool is_sparse;  /* then all else describes only its values, and not the whole tensor */
} osc_weight;

/* The lists of a graph that can declare a value's type and shape. */
typedef enum { OSC_AS_INPUT, OSC_AS_OUTPUT, OSC_AS_INNER, OSC_DECLARATIONS } osc_declaration;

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
    osc_str declared[OSC_DECLARATIONS]; /* each a ValueInfoProto, or empty */

    /* Editing never renumbers values. */
    uint32_t replacement; /* the value that has taken its place, or OSC_NONE */
    bool is_new;          /* it was added, and has not yet taken over another's name */
    bool is_dead;         /* it is no longer part of the model */
} osc_value;

typedef struct {
    const char *name;
    double number; /* a float or an integer */
    osc_str text;
    osc_ints ints;
    OSC_ARRAY(float) floats;
    uint32_t weight, graph; /* or OSC_NONE */
    osc_str bytes;          /* its AttributeProto */
} osc_attribute;

typedef struct {
    const char *name, *op, *domain;
    uint32_t graph;
    uint32_t input_count, output_count, attribute_count;
    uint32_t *inputs, *outputs; /* values; OSC_NONE where an optional one is left out */
    osc_attribute *attributes;
    osc_str bytes; /* the NodeProto that it was read or copied from, if any */
    const char
        *origin; /* of a new node: the label of the file's node whose work it does, or NULL */
} osc_node;

/* The main graph, or the body of a control-flow node. Its own nodes are consecutive. */
typedef struct {
    uint32_t owner; /* that node, or OSC_NONE */
    uint32_t first_node, node_count;
    osc_ids inputs, outputs;
    osc_str bytes;    /* the GraphProto that it was read from, if any */
    bool is_fallback; /* a branch that a rewrite made to hold the original nodes */
} osc_graph;

typedef struct {
    const char *domain;
    int64_t version;
    bool is_new; /* the file does not import it */
} osc_opset;

typedef struct {
    const char *domain, *name, *overload;
    osc_str bytes; /* its FunctionProto */
} osc_function;

typedef struct {
    const char *key, *value;
} osc_metadata;

typedef struct {
    osc_arena arena;
    const char *path;
    osc_str file; /* mapped for as long as the model is open */
    int64_t ir_version, opset;
    OSC_ARRAY(osc_opset) opsets; /* of every domain, and `opset` is that of ONNX's own */
    bool has_new_opset;          /* `opset` is no longer that of the file */
    OSC_ARRAY(osc_function) functions;
    bool has_graph_lists; /* an attribute holds a list of graphs, which we do not read */
    OSC_ARRAY(osc_graph) graphs;
    OSC_ARRAY(osc_node) nodes;
    OSC_ARRAY(osc_value) values;
    OSC_ARRAY(osc_weight) weights; /* with every external tensor, wherever the file names it */
    osc_ids order;                 /* every node, each after those that make its inputs */
    osc_ids uses;                  /* the consumers of all values */

    OSC_ARRAY(osc_node *) added; /* nodes that join `nodes` when the model is next settled */
    osc_intern names;            /* that are taken, once a new one has been asked for */
    size_t names_made;
    OSC_ARRAY(osc_metadata) new_metadata; /* each replaces the entries of the file with its key */
    osc_intern data_file_names;           /* of the external files that have been read from */
    OSC_ARRAY(osc_str) data_files;        /* their mappings */
} osc_model;

/* Fills the consumers and the order. Gives a node that lies on a cycle, or OSC_NONE. */
uint32_t osc_model_link(osc_model *model);

/* The value that is this input or output of the main graph, or OSC_NONE. */
uint32_t osc_model_port(const osc_model *model, const char *name);

/* The version of an operator domain that the model imports, or 0. */
int64_t osc_model_opset(const osc_model *model, const char *domain);

/* `ops` is a list such as "Mul Div", of ONNX's own domain; others are as "com.microsoft:Gelu".
 * Accepts NULL. */
bool osc_node_is(const osc_node *node, const char *ops);

/* Whether it is one of our operators, with a name that starts with one of `stems`. Accepts NULL. */
bool osc_node_is_ours(const osc_node *node, const char *stems);

/* Whether a domain is ONNX's own, which has two names. */
static inline bool osc_is_onnx_domain(const char *domain)
{
    return !*domain || osc_same(domain, "ai.onnx");
}

/* Whether it is a domain whose operators ONNX Runtime or our library defines. */
static inline bool osc_is_known_domain(const char *domain)
{
    return osc_is_onnx_domain(domain) ||
           osc_among(domain, "ai.onnx.ml com.microsoft " OSC_OPS_DOMAIN);
}

/* Whether a node takes its KV cache at inputs 3 and 4 and gives it at outputs 1 and 2, as
 * GroupQueryAttention and our own operators of attention do. */
static inline bool osc_node_continues_cache(const osc_node *node)
{
    return osc_ends(node->op, "GroupQueryAttention") ||
           (osc_same(node->domain, OSC_OPS_DOMAIN) && strstr(node->op, "CachedAttention"));
}

static inline uint32_t osc_node_index(const osc_model *model, const osc_node *node)
{
    return (uint32_t)(node - model->nodes.at);
}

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

/* The weight that a value holds in every run: not a default that a caller may replace, and not a
 * sparse tensor. */
const osc_weight *osc_value_constant(const osc_model *model, uint32_t value);

/* The weight that `value` is, or is a cast or dequantized copy of. */
const osc_weight *osc_value_stored_weight(const osc_model *model, uint32_t value);

/* Whether `value` is no output, and has no readers but these nodes. */
bool osc_value_is_only_for(const osc_model *model, uint32_t value, const osc_node *const *nodes,
                           size_t count);

/* Its name, or for an unnamed node its operator and first output. */
const char *osc_node_label(osc_arena *arena, const osc_model *model, const osc_node *node);

const osc_attribute *osc_node_attribute(const osc_node *node, const char *name);
int64_t osc_node_int(const osc_node *node, const char *name, int64_t otherwise);
double osc_node_float(const osc_node *node, const char *name, double otherwise);

/* Whether a text attribute is one of `words`. An absent one is `otherwise`. */
bool osc_node_text_is(const osc_node *node, const char *name, const char *otherwise,
                      const char *words);

int64_t osc_node_int_at(const osc_node *node, const char *name, size_t index, int64_t otherwise);

#endif
