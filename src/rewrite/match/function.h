/* Writes the standard-ONNX body of one of our operators, which runs where our library is absent. */
#ifndef OSC_REWRITE_MATCH_FUNCTION_H
#define OSC_REWRITE_MATCH_FUNCTION_H

#include "rewrite/match/rewrite.h"

typedef struct {
    const char *name;
    uint32_t outer_graph;
    size_t first_node;
    osc_ids inputs;
    osc_texts attributes;
} osc_function_body;

/* False if the model has the function already. Otherwise new nodes go into the body until its end.
 */
bool osc_function_begin(osc_rewrite_context *c, osc_function_body *body, const char *name);

/* Adds an input to the function. */
uint32_t osc_function_input(osc_rewrite_context *c, osc_function_body *body, const char *name);

/* Gives the latest node, as its `attribute`, the caller's attribute `callers`. `type` is an
 * AttributeProto's. */
void osc_function_refer(osc_rewrite_context *c, osc_function_body *body, const char *attribute,
                        const char *callers, int type);

/* An attribute of the caller as a tensor: a list of one integer, or a float scalar. From opset 12.
 */
uint32_t osc_function_integer(osc_rewrite_context *c, osc_function_body *body, const char *callers);
uint32_t osc_function_float(osc_rewrite_context *c, osc_function_body *body, const char *callers);

/* Between these, new nodes go into a graph for an If of the body, whose outputs are float32. The
 * first gives the outer graph, and the second the new one. */
uint32_t osc_function_branch_begin(osc_rewrite_context *c);
uint32_t osc_function_branch_end(osc_rewrite_context *c, uint32_t outer, const uint32_t *outputs,
                                 size_t count);

void osc_function_end(osc_rewrite_context *c, osc_function_body *body, const uint32_t *outputs,
                      size_t count);

/* Some operators have many names, "stem_0", "stem_1" and so on, which all mean one kernel. A model
 * can then hold a body for each form of the operator, with its attributes written into it.
 * `attributes` are those that callers have, and end with NULL. */
void osc_numbered_function_begin(osc_rewrite_context *c, osc_function_body *body, const char *stem,
                                 const char *const *attributes);

/* Gives the operator for `osc_emit`. If all of its `names` have other bodies, the rewrite declines
 * and this gives NULL. */
const char *osc_numbered_function_end(osc_rewrite_context *c, osc_function_body *body,
                                      const uint32_t *outputs, size_t count, unsigned names);

#endif
