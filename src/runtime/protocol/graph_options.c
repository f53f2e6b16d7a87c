/* Recognises the provider options that ask for a CUDA graph. */
#include "runtime/protocol/protocol.h"

#include "base/provider.h"

/* Its value if the entry is such an option, or else NULL. TensorRT for RTX has one of the same name
 * as CUDA's, but captures inside its own node, and so takes any buffers. */
static const char *graph_value(const osc_setup *setup, const char *entry)
{
    bool is_graph_option =
        osc_starts(entry, "enable_cuda_graph=") || osc_starts(entry, "trt_cuda_graph_enable=");
    bool replays = setup->ep ? osc_among(osc_provider_append_name(setup->ep), "CUDA TensorRT")
                             : setup->ep_library != NULL;
    return is_graph_option && replays ? strchr(entry, '=') + 1 : NULL;
}

bool osc_setup_replays_graph(const osc_setup *setup)
{
    bool replays = false;
    for (size_t i = 0; i < setup->ep_options.len; i++) {
        const char *value = graph_value(setup, setup->ep_options.at[i]);
        replays = value ? osc_among(value, "1 true True") : replays;
    }
    return replays;
}

void osc_setup_drop_graph(osc_arena *arena, osc_setup *setup)
{
    osc_texts kept = {0};
    for (size_t i = 0; i < setup->ep_options.len; i++)
        if (!graph_value(setup, setup->ep_options.at[i]))
            OSC_PUSH(arena, kept, setup->ep_options.at[i]);
    setup->ep_options = kept;
}
