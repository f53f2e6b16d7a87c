/* The library is installed with the program. */
#include "runtime/our_ops.h"

osc_status osc_setup_our_ops(osc_workspace *workspace, const osc_model *model, osc_setup *setup,
                             osc_error *err)
{
    int64_t version = model ? osc_model_opset(model, OSC_OPS_DOMAIN) : 0;
    if (!version || version > OSC_OPS_VERSION || setup->no_kernels || !osc_setup_is_on_cpu(setup))
        return OSC_OK;
    return osc_workspace_private_file(workspace, OSC_OPS_LIBRARY, &setup->our_ops, err);
}
