/* Matches provider names. */
#include "base/provider.h"

static const char *const known[] = {
    "CPU",      "CUDA",     "TensorRT",      "ROCM",  "DNNL",   "WebGPU", "XNNPACK",
    "OpenVINO", "QNN",      "SNPE",          "DML",   "CoreML", "AZURE",  "JS",
    "VitisAI",  "MIGraphX", "NvTensorRtRtx", "WEBNN", "ACL",    "ArmNN",
};

osc_str osc_provider_stem(const char *name)
{
    osc_str stem = osc_str_of(name), suffix = OSC_STR("ExecutionProvider");
    if (stem.len > suffix.len && osc_same_ignoring_case(name + stem.len - suffix.len, suffix.at))
        stem.len -= suffix.len;
    return stem;
}

bool osc_same_provider(const char *a, const char *b)
{
    osc_str first = osc_provider_stem(a), second = osc_provider_stem(b);
    return first.len == second.len && osc_starts_ignoring_case(a, second);
}

const char *osc_provider_append_name(const char *name)
{
    if (osc_same_provider(name, "trt"))
        return "TensorRT";
    if (osc_same_provider(name, "directml"))
        return "DML";
    for (size_t i = 0; i < OSC_COUNT_OF(known); i++)
        if (osc_same_provider(name, known[i]))
            return known[i];
    return name;
}

const char *osc_provider_genai_name(const char *name)
{
    return osc_same_provider(name, "CUDA") ? "cuda" : osc_provider_append_name(name);
}

const char *osc_provider_label(osc_arena *arena, const char *name)
{
    return osc_str_copy(arena, osc_provider_stem(osc_provider_append_name(name)));
}

bool osc_provider_is_asynchronous(const char *name)
{
    return osc_among(osc_provider_append_name(name),
                     "CUDA TensorRT ROCM MIGraphX NvTensorRtRtx DML WebGPU JS");
}

bool osc_provider_uses_host_memory(const char *name)
{
    return !*name || osc_among(osc_provider_append_name(name), "CPU XNNPACK DNNL AZURE ACL ArmNN");
}

/* ORT names such a node <provider>_<operator>_<n>, and its operator is a name that the provider
 * made up. That has a number or a hash after a separator, which no real operator's has. */
bool osc_names_partition(const char *name, const char *op, const char *provider)
{
    if (osc_starts(op, "DmlFusedNode") || osc_same(op, "EPContext"))
        return true;
    const char *separator = strpbrk(op, "_-");
    return *provider && osc_starts(name, provider) && name[strlen(provider)] == '_' && separator &&
           strpbrk(separator, "0123456789") && strstr(name, op);
}
