/* Changes to a model's main graph. Nothing is removed by name: a new node takes over an old
 * node's output, and whatever is then no longer needed goes. */
#ifndef OSC_MODEL_ONNX_EDIT_H
#define OSC_MODEL_ONNX_EDIT_H

#include "model/graph/graph.h"
#include "model/onnx/write.h"

/* New nodes that stand or fall together. */
typedef struct {
    OSC_ARRAY(osc_new_node *) nodes;
    osc_ids absorbed; /* old nodes that must go; if anything else needs one, the patch is dropped */
    osc_buf infos;    /* value_info fields of the graph */
    osc_buf outputs;  /* output fields, which are added or replace those of their names */
    osc_texts reshaped;  /* values whose old value_info no longer holds */
    osc_ids not_inputs;  /* weights to take off the list of inputs */
    const char *dropped; /* why, once `osc_edit_settle` has dropped it; else NULL */
} osc_patch;

typedef struct {
    const char *name;
    osc_str message; /* a FunctionProto in our domain */
} osc_new_function;

/* Set the first two members. */
typedef struct {
    osc_arena *arena;
    const osc_model *model;
    OSC_ARRAY(osc_patch *) patches;
    OSC_ARRAY(osc_new_function) functions;

    /* From `osc_edit_settle`. */
    osc_intern names; /* of the main graph's values, old and new */
    bool *is_needed;  /* for each name */
    OSC_ARRAY(const osc_new_node *) fresh;
    osc_ids
        order; /* the nodes that stay: old ones by number, then `fresh` ones from nodes.len on */
} osc_edit;

/* Drops each patch that is not legal: one that takes over what an earlier one did, or only part of
 * a node's outputs, or whose absorbed nodes are still needed by another node, a graph output or a
 * subgraph. False if the patches would make a cycle, or memory runs out. */
bool osc_edit_settle(osc_edit *edit);

/* Streams the settled result to `path`, atomically. Every other field is copied as it is. */
osc_status osc_edit_save(const osc_edit *edit, const char *path, osc_error *err);

#endif
