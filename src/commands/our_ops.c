/* The library is installed with the program. */
#include "commands/our_ops.h"

#include "onnx/edit.h"

osc_status osc_setup_our_ops(osc_lab *lab, const osc_model *model, osc_setup *setup, osc_error *err)
{
    int64_t version = model ? osc_model_opset(model, OSC_OPS_DOMAIN) : 0;
    setup->our_ops = NULL;
    if (!version || version > OSC_OPS_VERSION || setup->no_kernels || !osc_setup_is_on_cpu(setup))
        return OSC_OK;
    return osc_lab_private_file(lab, "libortscope_ops.so", &setup->our_ops, err);
}
