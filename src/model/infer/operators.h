/* The table of operators, and the functions that its rows name, by the file that defines them. */
#ifndef OSC_MODEL_INFER_OPERATORS_H
#define OSC_MODEL_INFER_OPERATORS_H

#include "model/infer/facts.h"

/* Computes one element. One that takes a single operand ignores `b`. False if it cannot. */
typedef bool osc_element_function(const osc_rule_context *c, osc_element a, osc_element b,
                                  osc_element *out);

/* An output's type is an osc_dtype or one of these. 0 is the type of the first input. */
enum {
    OSC_SET_BY_RULE = 64,
    OSC_LIKE_INPUT,         /* plus the position of an input */
    OSC_LISTED_OUTPUTS = 4, /* later outputs have the type of the first input */
};

typedef struct osc_operator {
    const char *name;
    osc_inference_rule *rule;      /* gives the shapes, or NULL */
    osc_inference_rule *evaluate;  /* gives the elements if the first output is small, or NULL */
    osc_element_function *compute; /* for an evaluator that many operators share */
    uint8_t types[OSC_LISTED_OUTPUTS];
    bool commutes, is_random;
    bool runs_subgraphs; /* its rule infers them */
} osc_operator;

/* NULL if the operator is not in the table. */
const osc_operator *osc_operator_of(const osc_node *node);

/* arithmetic.c */
osc_element_function osc_compute_abs, osc_compute_add, osc_compute_cast, osc_compute_ceil,
    osc_compute_divide, osc_compute_equal, osc_compute_floor, osc_compute_greater,
    osc_compute_greater_or_equal, osc_compute_less, osc_compute_less_or_equal, osc_compute_max,
    osc_compute_min, osc_compute_multiply, osc_compute_negate, osc_compute_not, osc_compute_power,
    osc_compute_reciprocal, osc_compute_relu, osc_compute_remainder, osc_compute_round,
    osc_compute_sign, osc_compute_sqrt, osc_compute_subtract, osc_compute_xor;

/* Writes two elements as sizes over one denominator. False unless both are exactly that. */
bool osc_common_denominator(const osc_rule_context *c, osc_element *a, osc_element *b);

/* attention.c */
osc_inference_rule osc_infer_attention, osc_infer_deformable_attention,
    osc_infer_group_query_attention, osc_infer_linear_attention, osc_infer_multi_head_attention,
    osc_infer_packed_attention, osc_infer_our_attention, osc_infer_our_cached_attention;

/* control_flow.c */
osc_inference_rule osc_infer_if, osc_infer_loop, osc_infer_scan, osc_infer_search,
    osc_infer_subgraphs_by_type;

/* elementwise.c */
osc_inference_rule osc_evaluate_binary, osc_evaluate_clip, osc_evaluate_unary, osc_evaluate_where,
    osc_infer_broadcast, osc_infer_cast, osc_infer_dequantize, osc_infer_dequantize_packed,
    osc_infer_dynamic_quantize, osc_infer_halved, osc_infer_identity, osc_infer_pack,
    osc_infer_quantize, osc_infer_quantized_broadcast, osc_infer_same_shape, osc_infer_dropout;

/* generators.c */
osc_inference_rule osc_evaluate_constant_of_shape, osc_evaluate_range, osc_evaluate_shape,
    osc_evaluate_size, osc_infer_constant, osc_infer_constant_of_shape, osc_infer_generated_like,
    osc_infer_multinomial, osc_infer_one_hot, osc_infer_random, osc_infer_range, osc_infer_scalar,
    osc_infer_shape;

/* images.c */
osc_inference_rule osc_infer_affine_grid, osc_infer_depth_to_space, osc_infer_grid_sample,
    osc_infer_resize, osc_infer_roi_align, osc_infer_space_to_depth;

/* indexing.c */
osc_inference_rule osc_evaluate_gather, osc_infer_compress, osc_infer_gather,
    osc_infer_gather_elements, osc_infer_gather_nd, osc_infer_gather_quantized,
    osc_infer_non_max_suppression, osc_infer_non_zero, osc_infer_top_k, osc_infer_unique;

/* normalization.c */
osc_inference_rule osc_infer_batch_normalization, osc_infer_embedding_normalization,
    osc_infer_channel_moments, osc_infer_layer_normalization, osc_infer_our_layer_norm,
    osc_infer_skip_normalization;

/* products.c */
osc_inference_rule osc_infer_narrow_gather, osc_infer_narrow_matmul, osc_infer_quantized_gather,
    osc_infer_determinant, osc_infer_einsum, osc_infer_fused_matmul, osc_infer_gemm,
    osc_infer_matmul, osc_infer_packed_matmul, osc_infer_quantized_gemm, osc_infer_quantized_matmul,
    osc_infer_recurrent;

/* reductions.c */
osc_inference_rule osc_evaluate_reduction, osc_infer_arg_reduction, osc_infer_loss,
    osc_infer_reduction;

/* reshaping.c */
osc_inference_rule osc_evaluate_repeated, osc_evaluate_same_order, osc_evaluate_transpose,
    osc_infer_expand, osc_infer_flatten, osc_infer_reshape, osc_infer_squeeze, osc_infer_tile,
    osc_infer_transpose, osc_infer_unsqueeze;

/* sequences.c */
osc_inference_rule osc_evaluate_sequence_length, osc_infer_concat_from_sequence,
    osc_infer_sequence_at, osc_infer_sequence_construct, osc_infer_sequence_empty,
    osc_infer_sequence_erase, osc_infer_sequence_insert, osc_infer_split_to_sequence;

/* signals.c */
osc_inference_rule osc_infer_dft, osc_infer_mel_weights, osc_infer_stft, osc_infer_window_function;

/* slicing.c */
osc_inference_rule osc_evaluate_concat, osc_evaluate_slice, osc_evaluate_split, osc_infer_concat,
    osc_infer_pad, osc_infer_slice, osc_infer_split;

/* The shape of `count` tensors joined along an axis. */
osc_dim_list osc_concatenated_dims(const osc_rule_context *c, const osc_inferred *tensors,
                                   size_t count, int64_t axis);

/* windows.c */
osc_inference_rule osc_infer_channels_last_conv, osc_infer_our_quantized_conv, osc_infer_conv,
    osc_infer_conv_transpose, osc_infer_global_pool, osc_infer_pool, osc_infer_quantized_conv;

#endif
