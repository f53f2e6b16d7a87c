/* What differs between our two libraries. They share the code that meets ONNX Runtime, and the
 * operators that both have, which check their inputs and hand over a task. The files named *cpu.c
 * define this for the CPU's library, and cuda/provider.c for the other. */
#ifndef OSC_OPS_PROVIDER_H
#define OSC_OPS_PROVIDER_H

#include "ops/op.h"

extern const char osc_op_provider_name[];

/* Called once for each node, when the model is loaded. Unless that fails, `osc_op_release_node`
 * follows when the node goes. */
OrtStatus *osc_op_prepare_node(osc_op_node *node);
void osc_op_release_node(void);

OrtStatus *osc_op_run_gated(osc_op_call *call, const osc_gated_task *task);
OrtStatus *osc_op_run_deformable(osc_op_call *call, const osc_deformable_task *task);

#endif
