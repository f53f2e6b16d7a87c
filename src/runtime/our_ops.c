/* The libraries are installed with the program. The one for CUDA is built only with nvcc. */
#include "runtime/our_ops.h"

#include "os/path.h"

bool osc_bars_cuda_ops(const osc_model_folder *folder, const osc_setup *setup)
{
    /* ORT refuses a domain that is registered twice. */
    for (size_t i = 0; i < setup->custom_ops.len; i++)
        if (osc_path_same(osc_basename(setup->custom_ops.at[i]), OSC_OPS_LIBRARY))
            return true;
    return folder && folder->is_genai && !osc_genai_takes_our_ops(folder, setup);
}

const char *osc_cuda_ops_library(osc_workspace *workspace, const osc_setup *setup)
{
    bool is_on_cuda = !setup->ep_library && setup->ep && osc_same_provider(setup->ep, "cuda");
    if (!is_on_cuda || osc_bars_cuda_ops(NULL, setup))
        return NULL;
    const char *path;
    osc_error absent;
    osc_status status = osc_workspace_private_file(workspace, OSC_CUDA_OPS_LIBRARY, &path, &absent);
    return status == OSC_OK ? path : NULL;
}

static bool has_use_for_cuda_kernels(const osc_model *model)
{
    for (size_t i = 0; i < model->nodes.len; i++)
        if (osc_node_is_ours(&model->nodes.at[i], OSC_GATED_OPS " DeformableAttention"))
            return true;
    return false;
}

osc_status osc_setup_our_ops(osc_workspace *workspace, const osc_model *model, osc_setup *setup,
                             osc_error *err)
{
    int64_t version = model ? osc_model_opset(model, OSC_OPS_DOMAIN) : 0;
    if (!version || version > OSC_OPS_VERSION || setup->no_kernels)
        return OSC_OK;
    if (osc_setup_is_on_cpu(setup))
        return osc_workspace_private_file(workspace, OSC_OPS_LIBRARY, &setup->our_ops, err);
    if (has_use_for_cuda_kernels(model))
        setup->our_ops = osc_cuda_ops_library(workspace, setup);
    return OSC_OK;
}
