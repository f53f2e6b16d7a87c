/* tests/cuda/test_half.py holds this table to the provider's own registry of kernels. Operators
 * that round to whole numbers, or that add up without bound, are left out on purpose. */
#include "rewrite/half/half_kernels.h"

#define AT(position) (1U << (position))

static const osc_half_kernel kernels[] = {
    {.ops = "Compress Concat DepthToSpace Expand Flatten Gather GatherElements GatherND Identity "
            "Pad Reshape ReverseSequence Shape Size Slice SpaceToDepth Split Squeeze Tile TopK "
            "Transpose Unsqueeze",
     .role = OSC_HALF_MOVES},
    {.ops = "Trilu", .role = OSC_HALF_MOVES, .first_opset = 14},

    {.ops = "Abs Add ArgMax ArgMin AveragePool BatchNormalization Cast Div Equal Erf "
            "GlobalAveragePool GlobalMaxPool Greater IsNaN LRN LeakyRelu Less Log Max Min Mul Neg "
            "NonZero PRelu Pow Reciprocal ReduceMax ReduceMean ReduceMin ReduceSum Relu "
            "ScatterElements ScatterND Softplus Sqrt Sub Sum Where",
     .role = OSC_HALF_COMPUTES},
    {.ops = "Clip GreaterOrEqual LessOrEqual", .role = OSC_HALF_COMPUTES, .first_opset = 12},
    {.ops = "Sign", .role = OSC_HALF_COMPUTES, .first_opset = 13},
    {.ops = "HardSwish", .role = OSC_HALF_COMPUTES, .first_opset = 14},
    {.ops = "Gelu IsInf", .role = OSC_HALF_COMPUTES, .first_opset = 20},
    {.ops = "RotaryEmbedding", .role = OSC_HALF_COMPUTES, .first_opset = 23},
    {.ops = "Elu MaxPool Selu ThresholdedRelu", .role = OSC_HALF_COMPUTES, .last_opset = 21},
    {.ops = "Resize", .role = OSC_HALF_COMPUTES, .float_inputs = AT(1) | AT(2)},
    {.ops = "com.microsoft:BiasAdd com.microsoft:BiasGelu com.microsoft:BiasSplitGelu "
            "com.microsoft:FastGelu com.microsoft:Gelu com.microsoft:QuickGelu "
            "com.microsoft:RotaryEmbedding",
     .role = OSC_HALF_COMPUTES},

    {.ops = "HardSigmoid LogSoftmax Sigmoid Softmax Softsign Tanh", .role = OSC_HALF_NORMALIZES},
    {.ops = "InstanceNormalization", .role = OSC_HALF_NORMALIZES, .last_opset = 21},
    {.ops = "RMSNormalization", .role = OSC_HALF_NORMALIZES, .first_opset = 23},
    {.ops = "LayerNormalization SimplifiedLayerNormalization com.microsoft:SkipLayerNormalization "
            "com.microsoft:SkipSimplifiedLayerNormalization",
     .role = OSC_HALF_NORMALIZES,
     .float_outputs = AT(1) | AT(2)},
    {.ops = "com.microsoft:GroupNorm", .role = OSC_HALF_NORMALIZES, .float_inputs = AT(1) | AT(2)},
    {.ops = "com.microsoft:BiasSoftmax", .role = OSC_HALF_NORMALIZES, .mask_inputs = AT(1)},

    {.ops = "Conv ConvTranspose GRU Gemm LSTM MatMul RNN com.microsoft:EmbedLayerNormalization "
            "com.microsoft:FusedMatMul com.microsoft:GatherBlockQuantized "
            "com.microsoft:MatMulNBits com.microsoft:MoE",
     .role = OSC_HALF_LAYER},
    {.ops = "Einsum", .role = OSC_HALF_LAYER, .first_opset = 12},
    {.ops = "Attention",
     .role = OSC_HALF_LAYER,
     .first_opset = 23,
     .last_opset = 24,
     .mask_inputs = AT(3)},
    {.ops = "com.microsoft:Attention com.microsoft:MultiHeadAttention",
     .role = OSC_HALF_LAYER,
     .mask_inputs = AT(5)},
    {.ops = "com.microsoft:GroupQueryAttention",
     .role = OSC_HALF_REQUIRED,
     .float_inputs = AT(12) | AT(13),
     .mask_inputs = AT(10)},
};

const osc_half_kernel *osc_half_kernel_of(const osc_model *model, const osc_node *node)
{
    static const osc_half_kernel ours = {.role = OSC_HALF_COMPUTES};
    if (osc_node_is_ours(node, "Gated FirstHalfGated SecondHalfGated DeformableAttention"))
        return &ours;
    for (const osc_half_kernel *k = kernels; k < kernels + OSC_COUNT_OF(kernels); k++)
        if (osc_node_is(node, k->ops))
            return model->opset >= k->first_opset &&
                           (!k->last_opset || model->opset <= k->last_opset)
                       ? k
                       : NULL;
    return NULL;
}
