/* The operators of the CPU's library. */
#include "ops/entry.h"

extern const osc_op osc_ops_gated[], osc_ops_deformable[], osc_ops_attention[],
    osc_ops_group_query[], osc_ops_elementwise[], osc_ops_moments[], osc_ops_linear[],
    osc_ops_convolution[], osc_ops_scatter[], osc_ops_quantized_linear[], osc_ops_quantized_conv[];

const osc_op *const osc_op_families[] = {
    osc_ops_gated,       osc_ops_deformable,       osc_ops_attention,      osc_ops_group_query,
    osc_ops_elementwise, osc_ops_moments,          osc_ops_linear,         osc_ops_convolution,
    osc_ops_scatter,     osc_ops_quantized_linear, osc_ops_quantized_conv, NULL};
