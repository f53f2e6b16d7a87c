/* ORT fuses one spelling of a layer norm, and none of an instance norm. Any other takes seven
 * passes over memory, and on CUDA as many launches, so there an RMS norm becomes one node too. */
#include "rewrite/norm/norm.h"

#include "rewrite/match/emit.h"
#include "rewrite/match/flow.h"
#include "rewrite/match/query.h"
#include "rewrite/weights/floats.h"

/* ORT would not fuse the nodes that `fp32-to-fp16` keeps in float32 into a norm in float16. */
static bool is_left_to_ort(const osc_rewrite_context *c, const osc_node *node, const osc_norm *norm)
{
    return norm->is_fused_by_ort &&
           (!c->target.converts_to_fp16 || osc_node_is(node, "LayerNormalization"));
}

/* ORT's own operator has had a CUDA kernel for far longer than ONNX's RMSNormalization. */
static void compact_rms_norm(osc_rewrite_context *c, const osc_node *node)
{
    osc_norm norm;
    if (!osc_rms_norm_at(c, node, &norm) || is_left_to_ort(c, node, &norm) ||
        osc_is_folded(c, norm.x) || !osc_may_round(c, norm.out))
        return;
    uint32_t scale = osc_emit_float_list(c, norm.scale, osc_fixed_dim_of(c, norm.x, -1), 1);
    const char *op = c->model->opset >= 23 ? "RMSNormalization" : "SimplifiedLayerNormalization";
    uint32_t y = OSC_EMIT(c, op, norm.x, scale);
    osc_set_int(c, "axis", -1);
    osc_set_float(c, "epsilon", norm.epsilon);
    osc_replace(c, norm.out, y);
}

static void compact_centered_norm(osc_rewrite_context *c, const osc_node *node)
{
    osc_norm norm;
    bool is_layer = osc_layer_norm_at(c, node, &norm);
    if (is_layer ? is_left_to_ort(c, node, &norm)
                 : !osc_plain_norm_at(c, node, &norm) || !osc_is_instance_norm(c, &norm))
        return;
    int64_t size = osc_fixed_dim_of(c, norm.x, is_layer ? -1 : 1);
    if (size <= 0 || osc_is_folded(c, norm.x) || !osc_may_round(c, norm.out))
        return;
    uint32_t scale = osc_emit_float_list(c, norm.scale, size, 1);
    uint32_t shift = osc_emit_float_list(c, norm.shift, size, 0), y;
    if (is_layer) {
        y = osc_emit_layer_norm(c, norm.x, scale, shift, norm.epsilon);
    } else {
        y = OSC_EMIT(c, "InstanceNormalization", norm.x, scale, shift);
        osc_set_float(c, "epsilon", norm.epsilon);
    }
    osc_replace(c, norm.out, y);
}

static void rewrite_model(osc_rewrite_context *c)
{
    OSC_EACH_ANCHOR (c, node) {
        osc_norm norm;
        if (osc_layer_norm_at(c, node, &norm) || osc_plain_norm_at(c, node, &norm))
            compact_centered_norm(c, node);
        else if (c->target.provider == OSC_FOR_CUDA)
            compact_rms_norm(c, node);
    }
}

const osc_rewrite osc_rewrite_compact_norms = {
    .name = "compact-norms",
    .family = OSC_FAMILY_ACTIVATIONS_NORMS,
    .summary = "Turns a norm that is spelled out into one node, such as LayerNormalization.",
    .least_opset = 11,
    .rounds_differently = true,
    .rewrite_model = rewrite_model,
};
