/* What the rewrites that fuse attention have in common: fused operators take their queries, keys
 * and values with all heads side by side, give their output so, and take one bias for all masks. */
#ifndef OSC_REWRITE_ATTENTION_OPERANDS_H
#define OSC_REWRITE_ATTENTION_OPERANDS_H

#include "rewrite/attention/attention.h"

/* Whether the graph at hand holds the original nodes of a layer that was fused before. */
bool osc_is_beside_fused_layer(const osc_rewrite_context *c);

/* Why the keys and values are not two caches with one new token for each query, or NULL. */
const char *osc_why_not_cached(const osc_rewrite_context *c, const osc_attention *a);

/* A score that is added to a number this low is lost in rounding, as if that had replaced it. */
double osc_swallowing_floor(const osc_attention *a);

/* Why adding `osc_emit_attention_bias` to the scores would not do what the masks do, or NULL. */
const char *osc_why_masks_cannot_be_added(const osc_rewrite_context *c, const osc_attention *a);

/* [batch, heads, tokens, size] to [batch, tokens, heads, size], or back. */
uint32_t osc_emit_swapped_heads(osc_rewrite_context *c, uint32_t value);

/* Gives `count` heads of the new tokens as [batch, tokens, count * size]. The model may have them
 * so already, in `graph`. */
uint32_t osc_emit_merged_heads(osc_rewrite_context *c, uint32_t graph, const osc_attention *a,
                               uint32_t heads, int64_t count);

/* Whether the model has the keys or the values as [batch, tokens, heads, size] before it uses them.
 */
bool osc_is_by_token(osc_rewrite_context *c, const osc_attention_operand *operand);

/* Gives the queries, all keys and all values with their heads side by side. A constant factor that
 * the model applies in that form goes into the attention's scale. */
void osc_emit_merged_operands(osc_rewrite_context *c, osc_attention *a, uint32_t out[3]);

/* Gives all masks and the clamp as one tensor of four axes to add. */
uint32_t osc_emit_attention_bias(osc_rewrite_context *c, const osc_attention *a);

/* The last form in which the model has the attention's output. */
typedef enum { OSC_BY_HEAD, OSC_BY_TOKEN, OSC_HEADS_MERGED } osc_output_form;

/* `rows` is a size that the fused operator's output is sure to have, besides the attention's own.
 */
osc_output_form osc_find_attention_output(osc_rewrite_context *c, const osc_attention *a,
                                          osc_size rows, uint32_t *output);

/* Gives a fused operator's output that form. */
uint32_t osc_emit_attention_output(osc_rewrite_context *c, const osc_attention *a, uint32_t merged,
                                   osc_output_form form);

/* Gives all masks as one to add. `is_replaced`, which starts as OSC_NONE, gets where the model puts
 * a floor in the place of the score. */
uint32_t osc_emit_sum_of_masks(osc_rewrite_context *c, const osc_attention *a,
                               uint32_t *is_replaced);

#endif
