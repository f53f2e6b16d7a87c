/* The operators of the CUDA library. ONNX Runtime runs any other of ours by its function. */
#include "ops/entry.h"

extern const osc_op osc_ops_gated[], osc_ops_deformable[];

const osc_op *const osc_op_families[] = {osc_ops_gated, osc_ops_deformable, NULL};
