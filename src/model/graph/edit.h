/* Changes a model in memory.
 *
 * Nothing is removed by name. New nodes compute a new value, which replaces an old one, and
 * `osc_model_settle` then drops whatever is no longer needed. Until then the old nodes stay where
 * they are, so pointers to them stay valid; pointers to values and weights do not.
 *
 * Nothing here fails: the model's arena remembers that memory ran out. A function then gives
 * OSC_NONE or NULL, and each function accepts those. */
#ifndef OSC_MODEL_GRAPH_EDIT_H
#define OSC_MODEL_GRAPH_EDIT_H

#include "model/graph/graph.h"

/* `stem` and a number: a name that no node or value of the model has. */
const char *osc_model_new_name(osc_model *model, const char *stem);

/* A value that nothing makes yet. `name` must last as long as the model. */
uint32_t osc_model_add_value(osc_model *model, uint32_t graph, const char *name);

/* A weight with its own copy of the sizes and the elements, which must be of a plain type. */
osc_weight osc_weight_copy_of(osc_arena *arena, const osc_shape *shape, const void *elements);

/* A value that holds `weight`, whose sizes and elements must last as long as the model. */
uint32_t osc_model_add_weight(osc_model *model, uint32_t graph, const char *name,
                              osc_weight weight);

/* A node with these inputs and no output yet. `op` may have a domain, as "com.microsoft:Gelu". */
osc_node *osc_model_add_node(osc_model *model, uint32_t graph, const char *op, const char *name,
                             const uint32_t *inputs, size_t input_count);

/* Imports an operator domain, unless the model has some version of it. */
void osc_model_import(osc_model *model, const char *domain, int64_t version);

/* Changes the version of ONNX's own operators. Every node must mean the same in both. */
void osc_model_set_opset(osc_model *model, int64_t version);

/* Appends an output to a node that was added. OSC_NONE leaves an optional one out. */
void osc_node_add_output(osc_model *model, osc_node *node, uint32_t value);

/* Gives any node an attribute, in place of one of the same name. model/onnx/attribute.h makes them.
 */
void osc_node_set_attribute(osc_model *model, osc_node *node, osc_attribute attribute);

/* An empty graph, for an attribute of a node that was added. */
uint32_t osc_model_add_graph(osc_model *model);
void osc_graph_add_output(osc_model *model, uint32_t graph, uint32_t value);

/* Makes a new value the graph's output in place of `old`, whose other uses stay as they are. */
void osc_graph_move_output(osc_model *model, uint32_t graph, uint32_t old, uint32_t value);

/* Makes a weight that is also an input of its graph an ordinary weight. */
void osc_model_unlist_weight(osc_model *model, uint32_t value);

/* Every use of `old` becomes one of `replacement`, which must be visible there and must not depend
 * on `old`. A graph's outputs keep their names. */
void osc_model_replace(osc_model *model, uint32_t old, uint32_t replacement);

/* The value that stands for this one after all replacements: perhaps itself. */
uint32_t osc_model_resolve(const osc_model *model, uint32_t value);

/* Carries out the replacements, takes in the added nodes, drops what no output needs, and links the
 * model again. Nodes are renumbered, so that each graph's are in an order in which they can run.
 * It fails on a cycle, or if memory ran out; the model can then only be closed. */
osc_status osc_model_settle(osc_model *model, osc_error *err);

#endif
