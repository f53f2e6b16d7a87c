/* Computes a model's products and attention in float16. */
#include "rewrite/match/emit.h"
#include "rewrite/match/query.h"

static void rewrite_model(osc_rewrite_context *c)
{
    OSC_EACH_ANCHOR (c, node) {
        if (!osc_node_is(node, "MatMul Gemm Conv Attention com.microsoft:GroupQueryAttention "
                               "com.microsoft:MultiHeadAttention") ||
            !osc_is_float32(c, node->outputs[0]))
            continue;
        uint32_t *inputs = OSC_NEW(c->arena, uint32_t, node->input_count);
        for (uint32_t i = 0; inputs && i < node->input_count; i++)
            inputs[i] = osc_is_float32(c, node->inputs[i])
                            ? osc_emit_cast(c, node->inputs[i], OSC_FLOAT16)
                            : node->inputs[i];
        osc_emit_copy_with(c, node, inputs);
        const osc_node *copy = c->latest;
        for (uint32_t o = 0; copy && o < node->output_count; o++)
            if (node->outputs[o] != OSC_NONE)
                osc_replace(c, node->outputs[o], osc_emit_cast(c, copy->outputs[o], OSC_FLOAT32));
    }
}

const osc_rewrite osc_rewrite_fp32_to_fp16 = {
    .name = "fp32-to-fp16",
    .family = OSC_FAMILY_WEIGHTS_TYPES,
    .summary = "Computes in float16 on CUDA, apart from the nodes that need float32.",
    .changes = "it rounds weights and results to 16 bits",
    .least_opset = 11,
    .cuda_only = true,
    .shrinks_weights = true,
    .rewrite_model = rewrite_model,
};
