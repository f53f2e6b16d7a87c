/* Finds the float32 activations of a model, be they one node or many, and writes them anew. */
#ifndef OSC_REWRITE_ACTIVATION_ACTIVATION_H
#define OSC_REWRITE_ACTIVATION_ACTIVATION_H

#include "rewrite/activation/gate.h"

/* No value inside it is needed elsewhere. */
typedef struct {
    const char *function; /* its name in our operators: see docs/operators.md */
    double parameters[2];
    size_t parameter_count;
    uint32_t x, out;
    size_t node_count;
    const osc_node *nodes[OSC_GATE_MAX_NODES]; /* the last makes `out` */
} osc_activation_match;

/* Each has an entry for every value that inference knows, which may be NULL. */
typedef struct {
    const osc_activation_match **making; /* the value */
    const osc_activation_match **after;  /* it, if nothing else needs the value */
} osc_activations;

/* False if memory ran out. */
bool osc_find_activations(osc_rewrite_context *c, osc_activations *out);

/* The activation of another input, in the stock operators that ORT runs fastest. NULL gives `x`. */
uint32_t osc_emit_activation(osc_rewrite_context *c, const osc_activation_match *a, uint32_t x);

/* Gives the latest node, one of ours, the attributes that name an activation. NULL is none. */
void osc_set_activation(osc_rewrite_context *c, const osc_activation_match *a);
#define OSC_ACTIVATION_ATTRIBUTE_NAMES "activation", "alpha", "beta"

/* The reverse: fills and gives `out`, or gives NULL if the node names none. */
const osc_activation_match *osc_activation_of_node(osc_rewrite_context *c, const osc_node *node,
                                                   osc_activation_match *out);

#endif
