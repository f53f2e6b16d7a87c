/* Recognises (x - mean) / sqrt(variance + epsilon) * scale + shift in float32, however it is
 * spelled.
 */
#ifndef OSC_REWRITE_NORM_NORM_H
#define OSC_REWRITE_NORM_NORM_H

#include "rewrite/match/rewrite.h"

typedef struct {
    uint32_t x, out;
    uint32_t axes; /* that the mean runs over, one bit each */
    double epsilon;
    const float *scale, *shift; /* of a layer norm, each optional: one for each element of a row */
    bool is_fused_by_ort;       /* it is one node, or is spelled as ORT expects */
} osc_norm;

/* Whether the node ends a norm that is spelled out, without its scale and shift. */
bool osc_plain_norm_at(osc_rewrite_context *c, const osc_node *node, osc_norm *out);

/* Whether the node is, or ends, a norm over a last axis of a fixed size. It takes in a constant
 * scale and shift, so `out->out` may be made by a later node. */
bool osc_layer_norm_at(osc_rewrite_context *c, const osc_node *node, osc_norm *out);

/* The same for x / sqrt(mean(x^2) + epsilon) * scale, which has no shift. */
bool osc_rms_norm_at(osc_rewrite_context *c, const osc_node *node, osc_norm *out);

/* Whether a norm runs over all axes after the second, as InstanceNormalization does. */
bool osc_is_instance_norm(const osc_rewrite_context *c, const osc_norm *norm);

/* A LayerNormalization, or before opset 17 the nodes that ORT fuses into one. A model that
 * goes to float16 gets the one node in any opset, as ORT allows, since the squares would overflow.
 */
uint32_t osc_emit_layer_norm(osc_rewrite_context *c, uint32_t x, uint32_t scale, uint32_t shift,
                             double epsilon);

#endif
