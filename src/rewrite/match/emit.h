/* Adds nodes and weights to the graph at hand. They stay only if a replacement comes to need them.
 * Each is named after the rewrite, in the module of the match's anchor. */
#ifndef OSC_REWRITE_MATCH_EMIT_H
#define OSC_REWRITE_MATCH_EMIT_H

#include "rewrite/match/rewrite.h"

/* ---- Nodes. Each function gives the new node's first output. ---- */

/* `op` may have a domain, as "com.microsoft:Gelu". An input that is left out is OSC_NONE. */
uint32_t osc_emit(osc_rewrite_context *c, const char *op, const uint32_t *inputs, size_t count);
#define OSC_EMIT(c, op, ...)                       \
    osc_emit((c), (op), (uint32_t[]){__VA_ARGS__}, \
             sizeof((uint32_t[]){__VA_ARGS__}) / sizeof(uint32_t))

/* A node like an old one, but with new outputs. Its inputs can be changed through `c->latest`. */
uint32_t osc_emit_copy(osc_rewrite_context *c, const osc_node *node);

/* The same with these inputs, which are as many as the old node has. Accepts NULL for them. */
uint32_t osc_emit_copy_with(osc_rewrite_context *c, const osc_node *node, const uint32_t *inputs);

uint32_t osc_emit_cast(osc_rewrite_context *c, uint32_t input, osc_dtype type);
uint32_t osc_emit_transpose(osc_rewrite_context *c, uint32_t input, const int64_t *order,
                            size_t rank);
uint32_t osc_emit_concat(osc_rewrite_context *c, int64_t axis, const uint32_t *parts, size_t count);
#define OSC_CONCAT(c, axis, ...)                            \
    osc_emit_concat((c), (axis), (uint32_t[]){__VA_ARGS__}, \
                    sizeof((uint32_t[]){__VA_ARGS__}) / sizeof(uint32_t))

/* Squeeze, Unsqueeze or a Reduce operator along one axis, as the model's opset spells it. */
uint32_t osc_emit_on_axis(osc_rewrite_context *c, const char *op, uint32_t input, int64_t axis);
uint32_t osc_emit_on_axes(osc_rewrite_context *c, const char *op, uint32_t input,
                          const int64_t *axes, size_t count);

/* Puts axes of size 1 in front of an input of `rank` axes, until it has `wanted`. */
uint32_t osc_emit_with_rank(osc_rewrite_context *c, uint32_t input, int64_t rank, int64_t wanted);

/* From opset 10. */
uint32_t osc_emit_slice(osc_rewrite_context *c, uint32_t input, int64_t axis, int64_t first,
                        int64_t end);

/* The size of an axis, as a scalar. */
uint32_t osc_emit_dim(osc_rewrite_context *c, uint32_t input, int64_t axis);

/* ---- The latest node ---- */

/* Gives it one more output. */
uint32_t osc_emit_output(osc_rewrite_context *c);

/* Its output or input at a position, which it may lack. */
uint32_t osc_latest_output(const osc_rewrite_context *c, uint32_t position);
void osc_set_input(osc_rewrite_context *c, uint32_t position, uint32_t value);

/* Says that it does the work of an old node, as a copy does. A later rewrite that replaces it then
 * answers for the time of that node. */
void osc_stand_for(osc_rewrite_context *c, const osc_node *node);

void osc_set_int(osc_rewrite_context *c, const char *name, int64_t value);
void osc_set_ints(osc_rewrite_context *c, const char *name, const int64_t *values, size_t count);
void osc_set_float(osc_rewrite_context *c, const char *name, double value);
void osc_set_text(osc_rewrite_context *c, const char *name, const char *value);
void osc_set_graph(osc_rewrite_context *c, const char *name, uint32_t graph);

/* ---- Constants. The elements are copied. ---- */

uint32_t osc_emit_tensor(osc_rewrite_context *c, const osc_shape *shape, const void *elements);
uint32_t osc_emit_scalar(osc_rewrite_context *c, osc_dtype type, double value);
uint32_t osc_emit_float(osc_rewrite_context *c, double value); /* which may be infinite */
uint32_t osc_emit_ints(osc_rewrite_context *c, const int64_t *values, size_t count);
#define OSC_INTS(c, ...) \
    osc_emit_ints((c), (int64_t[]){__VA_ARGS__}, sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t))

/* A weight whose elements are computed only when they are read or written. The sizes and the recipe
 * must be in the model's arena. */
uint32_t osc_emit_computed(osc_rewrite_context *c, osc_shape shape, osc_weight_computer *compute,
                           const void *recipe);

void osc_declare(osc_rewrite_context *c, uint32_t value, osc_declaration list,
                 const osc_shape *shape, bool has_rank);

/* Declares the type and the fixed sizes that were inferred for `like` as those of `value`. ONNX
 * Runtime needs that for a subgraph's outputs, and to fuse the nodes after one of our operators. */
void osc_declare_like(osc_rewrite_context *c, uint32_t value, osc_declaration list, uint32_t like);

#endif
