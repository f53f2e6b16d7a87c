/* Every rewrite, in the order in which they are applied. */
#include "rewrite/bundle.h"

extern const osc_rewrite osc_rewrite_listed_weights;
extern const osc_rewrite osc_rewrite_fp16_to_fp32;
extern const osc_rewrite osc_rewrite_constant_work;
extern const osc_rewrite osc_rewrite_zero_subnormals;
extern const osc_rewrite osc_rewrite_float_conv;
extern const osc_rewrite osc_rewrite_float_matmul;
extern const osc_rewrite osc_rewrite_close_qdq;
extern const osc_rewrite osc_rewrite_drop_zipmap;
extern const osc_rewrite osc_rewrite_nms_threshold;
extern const osc_rewrite osc_rewrite_loop_outputs;
extern const osc_rewrite osc_rewrite_vectorize_loop;
extern const osc_rewrite osc_rewrite_stay_on_device;
extern const osc_rewrite osc_rewrite_older_opset;
extern const osc_rewrite osc_rewrite_integer_matmul;
extern const osc_rewrite osc_rewrite_scatter_rows;
extern const osc_rewrite osc_rewrite_stft_as_conv;
extern const osc_rewrite osc_rewrite_constant_resize;
extern const osc_rewrite osc_rewrite_split_skip_norms;
extern const osc_rewrite osc_rewrite_average_pool;
extern const osc_rewrite osc_rewrite_prelu;
extern const osc_rewrite osc_rewrite_fold_scales;
extern const osc_rewrite osc_rewrite_conv_transpose;
extern const osc_rewrite osc_rewrite_fused_attention;
extern const osc_rewrite osc_rewrite_decoder_attention;
extern const osc_rewrite osc_rewrite_kv_repeat;
extern const osc_rewrite osc_rewrite_deformable_attention;
extern const osc_rewrite osc_rewrite_fused_conv;
extern const osc_rewrite osc_rewrite_gated_activation;
extern const osc_rewrite osc_rewrite_nbits_accuracy;
extern const osc_rewrite osc_rewrite_last_token_logits;
extern const osc_rewrite osc_rewrite_narrow_weights;
extern const osc_rewrite osc_rewrite_fused_linear;
extern const osc_rewrite osc_rewrite_fused_norm;
extern const osc_rewrite osc_rewrite_fused_elementwise;
extern const osc_rewrite osc_rewrite_stock_attention;
extern const osc_rewrite osc_rewrite_compact_activations;
extern const osc_rewrite osc_rewrite_compact_norms;
extern const osc_rewrite osc_rewrite_plain_residuals;
extern const osc_rewrite osc_rewrite_conv_as_2d;
extern const osc_rewrite osc_rewrite_blocked_layout;
extern const osc_rewrite osc_rewrite_needed_rows;
extern const osc_rewrite osc_rewrite_skip_padding;
extern const osc_rewrite osc_rewrite_fp32_to_fp16;
extern const osc_rewrite osc_rewrite_quantize;
extern const osc_rewrite osc_rewrite_fewer_nodes;
extern const osc_rewrite osc_rewrite_map_weights;
extern const osc_rewrite osc_rewrite_preoptimize;
extern const osc_rewrite osc_rewrite_prepack;

/* clang-format off */
const osc_rewrite *const osc_rewrites[OSC_REWRITE_COUNT] = {
    /* These make constants, types and operators plain, for the sake of the others. */
    &osc_rewrite_listed_weights,
    &osc_rewrite_fp16_to_fp32,
    &osc_rewrite_constant_work,
    &osc_rewrite_zero_subnormals,
    &osc_rewrite_float_conv,
    &osc_rewrite_float_matmul,
    &osc_rewrite_close_qdq,
    &osc_rewrite_drop_zipmap,
    &osc_rewrite_nms_threshold,
    &osc_rewrite_loop_outputs,
    &osc_rewrite_vectorize_loop,
    &osc_rewrite_stay_on_device,
    &osc_rewrite_older_opset,
    &osc_rewrite_integer_matmul,
    &osc_rewrite_scatter_rows,
    &osc_rewrite_stft_as_conv,
    &osc_rewrite_constant_resize,
    &osc_rewrite_split_skip_norms,
    &osc_rewrite_average_pool,
    &osc_rewrite_prelu,
    &osc_rewrite_fold_scales,
    &osc_rewrite_conv_transpose,
    /* Large patterns come before the products and the elementwise nodes that they hold. */
    &osc_rewrite_fused_attention,
    &osc_rewrite_decoder_attention,
    &osc_rewrite_kv_repeat,
    &osc_rewrite_deformable_attention,
    &osc_rewrite_fused_conv,
    &osc_rewrite_gated_activation,
    &osc_rewrite_nbits_accuracy,
    &osc_rewrite_last_token_logits,
    &osc_rewrite_narrow_weights,
    &osc_rewrite_fused_linear,
    &osc_rewrite_fused_norm,
    &osc_rewrite_fused_elementwise,
    /* These get what our kernels have left. */
    &osc_rewrite_stock_attention,
    &osc_rewrite_compact_activations,
    &osc_rewrite_compact_norms,
    &osc_rewrite_plain_residuals,
    &osc_rewrite_conv_as_2d,
    &osc_rewrite_blocked_layout,
    /* These work on the result, be it our operators or stock ones. */
    &osc_rewrite_needed_rows,
    &osc_rewrite_skip_padding,
    [OSC_FP32_TO_FP16] = &osc_rewrite_fp32_to_fp16,
    [OSC_QUANTIZE] = &osc_rewrite_quantize,
    /* These store the finished model. */
    &osc_rewrite_fewer_nodes,
    &osc_rewrite_map_weights,
    &osc_rewrite_preoptimize,
    &osc_rewrite_prepack,
};
/* clang-format on */
