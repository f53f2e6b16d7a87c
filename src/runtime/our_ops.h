/* Loads our own operators' library for the models that call them. */
#ifndef OSC_RUNTIME_OUR_OPS_H
#define OSC_RUNTIME_OUR_OPS_H

#include "base/provider.h"
#include "model/graph/graph.h"
#include "model/inputs/folder.h"
#include "runtime/protocol/protocol.h"
#include "runtime/workspace.h"

static inline bool osc_setup_is_on_cpu(const osc_setup *setup)
{
    return !setup->ep_library && (!setup->ep || osc_same_provider(setup->ep, "cpu"));
}

/* genai takes only one library, and the user's comes first. Its folder may name a device too. */
static inline bool osc_genai_takes_our_ops(const osc_model_folder *folder, const osc_setup *setup)
{
    return !folder->names_a_library && !setup->custom_ops.len &&
           (setup->ep || !folder->names_a_device);
}

/* Whether a library of the user's leaves no room for ours for CUDA. `folder` may be NULL. */
bool osc_bars_cuda_ops(const osc_model_folder *folder, const osc_setup *setup);

/* The path of our library for CUDA. NULL if this build has none, or if the setup cannot load it. */
const char *osc_cuda_ops_library(osc_workspace *workspace, const osc_setup *setup);

/* Sets `setup->our_ops` if the model, which may be NULL, has operators of ours with kernels for its
 * provider. The others run as their function bodies. Call it for each part of a pipeline. */
osc_status osc_setup_our_ops(osc_workspace *workspace, const osc_model *model, osc_setup *setup,
                             osc_error *err);

#endif
