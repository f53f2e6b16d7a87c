/* Runs an operator's task as one launch on the stream of ONNX Runtime's CUDA provider. */
#include "ops/provider.h"
#include "ops/kernels/cuda/driver.h"

const char osc_op_provider_name[] = "CUDAExecutionProvider";

#define WAY_OUT "the model also runs without this library"

OrtStatus *osc_op_prepare_node(osc_op_node *node)
{
    const char *failure = osc_cuda_load();
    return failure ? osc_op_fail(node, "cannot load its CUDA kernel: %s; " WAY_OUT, failure) : NULL;
}

/* The kernels stay loaded for the life of the process. */
void osc_op_release_node(void)
{
}

static OrtStatus *start(osc_op_call *call, const osc_cuda_launch *launch)
{
    void *stream;
    OSC_OP_TRY(call->node->ort->KernelContext_GetGPUComputeStream(call->context, &stream));
    const char *failure = osc_cuda_start(launch, stream);
    if (failure)
        return osc_op_fail(call->node, "cannot launch its CUDA kernel: %s; " WAY_OUT, failure);
    return NULL;
}

OrtStatus *osc_op_run_gated(osc_op_call *call, const osc_gated_task *task)
{
    osc_cuda_launch launch;
    if (!osc_cuda_plan_gated(task, &launch))
        return osc_op_fail(
            call->node,
            "gate is %s and up is %s, and the CUDA kernel broadcasts over at most %d "
            "axes; " WAY_OUT,
            osc_op_dims_text(call, &call->inputs[0]), osc_op_dims_text(call, &call->inputs[1]),
            OSC_CUDA_GATED_MOST_AXES);
    return start(call, &launch);
}

OrtStatus *osc_op_run_deformable(osc_op_call *call, const osc_deformable_task *task)
{
    osc_cuda_launch launch;
    osc_cuda_plan_deformable(task, &launch);
    return start(call, &launch);
}
