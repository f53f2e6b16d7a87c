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

/* Sets `setup->our_ops` if the model, which may be NULL, has our operators and runs on the CPU. On
 * a device their function bodies are the better choice. Call it for each part of a pipeline. */
osc_status osc_setup_our_ops(osc_workspace *workspace, const osc_model *model, osc_setup *setup,
                             osc_error *err);

#endif
