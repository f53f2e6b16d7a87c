/* Emits a node of a layer at one of its quantized levels. */
#ifndef OSC_REWRITE_QUANTIZE_NODES_H
#define OSC_REWRITE_QUANTIZE_NODES_H

#include "rewrite/quantize/plan.h"

/* The new weights of a level in the model at hand, which its nodes share. All zeros is none yet. */
typedef struct {
    bool is_emitted;
    uint32_t panels, scales, input_scales, input_zeros;
} osc_level_values;

typedef struct {
    const osc_node *old;
    const osc_layer *layer;
    const osc_level *level;
    osc_level_values *values;
} osc_quantized_node;

/* Each gives the value that takes the place of the old node's. It is OSC_NONE if the rewrite has
 * declined. */
uint32_t osc_emit_our_quantized(osc_rewrite_context *c, const osc_quantized_node *node);
uint32_t osc_emit_stock_quantized(osc_rewrite_context *c, const osc_quantized_node *node);

/* A weight in the main graph, whose elements `compute` makes of a copy of `node`. */
uint32_t osc_emit_level_weight(osc_rewrite_context *c, const osc_quantized_node *node,
                               osc_dtype type, const int64_t *dims, uint32_t rank,
                               osc_weight_computer *compute);

/* The float32 [inputs] of the level. */
uint32_t osc_emit_input_scales(osc_rewrite_context *c, const osc_quantized_node *node);

/* What the old node adds to its product, or OSC_NONE. */
uint32_t osc_addend_of(const osc_node *old);

#endif
