/* Gathers neighbouring elementwise nodes into one program for our operators. */
#ifndef OSC_REWRITE_ELEMENTWISE_PROGRAM_H
#define OSC_REWRITE_ELEMENTWISE_PROGRAM_H

#include "rewrite/activation/activation.h"
#include "rewrite/match/function.h"

/* With these, a program stays within the limits of docs/operators.md. */
enum {
    OSC_MOST_TERMS = 16,
    OSC_MOST_TERM_INPUTS = 4,
    OSC_MOST_PROGRAM_OPERANDS = 32,
    OSC_MOST_PROGRAM_RANK = 8
};

/* An activation, a Where with its comparison, or another node. It takes at most three steps. */
typedef struct {
    const osc_activation_match *activation;
    const osc_node *node, *comparison; /* `node` makes `out` */
    uint32_t out, inputs[OSC_MOST_TERM_INPUTS];
    size_t input_count;
} osc_term;

/* Without terms, its result is its only operand. */
typedef struct {
    osc_term terms[OSC_MOST_TERMS]; /* in an order in which they can run */
    size_t term_count;
    uint32_t operands[OSC_MOST_PROGRAM_OPERANDS]; /* what they read from outside */
    size_t operand_count;
} osc_program_match;

typedef struct {
    osc_activations activations;
    uint8_t *is_left_to_ort; /* for each node */
    uint32_t *taken_for;     /* for each node, the result of the program that has it, or OSC_NONE */
} osc_program_finder;

/* False if memory ran out. */
bool osc_program_finder_open(osc_rewrite_context *c, osc_program_finder *out);

/* Takes the nodes that make `result`, as far back as no others need what they make and nothing
 * would be computed more often. */
void osc_find_program(osc_rewrite_context *c, osc_program_finder *finder, uint32_t result,
                      osc_program_match *out);

/* Gives a function its operands and the program's nodes. Gives the result. */
uint32_t osc_emit_program_body(osc_rewrite_context *c, osc_function_body *body,
                               const osc_program_match *program);

/* Adds the inputs for a call of that function to `inputs`, and gives its attribute `program`. */
const char *osc_emit_program_operands(osc_rewrite_context *c, const osc_program_match *program,
                                      osc_ids *inputs);

#endif
