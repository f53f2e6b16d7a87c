/* Appends an execution provider by whichever of ORT's three mechanisms it needs. */
#include "runtime/worker/state.h"

#include "base/provider.h"
#include "base/version.h"
#include "os/library.h"
#include "os/places.h"

#include <stdlib.h>

#define DML_NAMED_SINCE "1.19"

/* Providers whose options are an object of their own: create, update, append, release. */
#define DEFINE_APPEND(function, Name, type, append_call)                                      \
    static osc_status function(osc_state *state, const osc_pairs *options, osc_error *err)    \
    {                                                                                         \
        const osc_ort *ort = &state->ort;                                                     \
        if (!ort->Create##Name##ProviderOptions)                                              \
            return OSC_FAIL(err, OSC_REFUSED, "this release has no C call for its options");  \
        struct type *object;                                                                  \
        OSC_CALL(state, Create##Name##ProviderOptions, &object);                              \
        osc_status status = OSC_ORT(ort, err, Update##Name##ProviderOptions, object,          \
                                    options->keys.at, options->values.at, options->keys.len); \
        if (status == OSC_OK)                                                                 \
            status = OSC_ORT(ort, err, append_call, state->options, object);                  \
        ort->Release##Name##ProviderOptions(object);                                          \
        return status;                                                                        \
    }

DEFINE_APPEND(append_cuda, CUDA, OrtCUDAProviderOptionsV2,
              SessionOptionsAppendExecutionProvider_CUDA_V2)
DEFINE_APPEND(append_tensorrt, TensorRT, OrtTensorRTProviderOptionsV2,
              SessionOptionsAppendExecutionProvider_TensorRT_V2)
DEFINE_APPEND(append_rocm, ROCM, OrtROCMProviderOptions, SessionOptionsAppendExecutionProvider_ROCM)
DEFINE_APPEND(append_dnnl, Dnnl, OrtDnnlProviderOptions, SessionOptionsAppendExecutionProvider_Dnnl)

static const char *device_id(const osc_pairs *options)
{
    const char *id = "0";
    for (size_t i = 0; i < options->keys.len; i++)
        if (osc_same(options->keys.at[i], "device_id"))
            id = options->values.at[i];
    return id;
}

/* What TensorRT declines goes to CUDA on the same device, as ORT's documentation advises. */
static osc_status append_tensorrt_over_cuda(osc_state *state, const osc_pairs *options,
                                            osc_error *err)
{
    OSC_TRY(append_tensorrt(state, options, err));
    const char *key = "device_id", *value = device_id(options);
    return append_cuda(state, &(osc_pairs){{&key, 1, 1}, {&value, 1, 1}}, err);
}

/* An older release does not know these providers by name, but each of its builds that has one
 * exports a function for it. */
static osc_status append_by_export(osc_state *state, const char *name, const char *named_since,
                                   const osc_pairs *options, osc_error *err)
{
    for (size_t i = 0; i < options->keys.len; i++)
        if (!osc_same(options->keys.at[i], "device_id"))
            return OSC_FAIL(
                err, OSC_USAGE,
                "--ep-option %s: before ONNX Runtime %s, only device_id can be passed to %s; %s",
                options->keys.at[i], named_since, name,
                osc_same(name, "MIGraphX") ? "use its variables, such as ORT_MIGRAPHX_FP16_ENABLE=1"
                                           : "use a newer release");
    OrtStatus *(*append)(OrtSessionOptions *, int);
    osc_library *library = osc_library_open(state->library);
    const char *function =
        osc_arena_printf(&state->arena, "OrtSessionOptionsAppendExecutionProvider_%s", name);
    if (!library || !osc_library_find(library, function, &append))
        return OSC_FAIL(err, OSC_REFUSED, "%s is not in this build", name);
    return osc_ort_check(&state->ort,
                         append(state->options, (int)strtol(device_id(options), NULL, 10)), err);
}

static bool is_listed(const OrtEpDevice *device, const OrtEpDevice *const *list, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (list[i] == device)
            return true;
    return false;
}

static osc_status append_plugin(osc_state *state, const osc_setup *setup, const osc_pairs *options,
                                osc_opened *opened, osc_error *err)
{
    if (!state->ort.RegisterExecutionProviderLibrary)
        return OSC_FAIL(err, OSC_REFUSED, "plugin providers need ONNX Runtime 1.22 or later");
    const OrtEpDevice *const *devices;
    size_t built_in_count, count;
    OSC_CALL(state, GetEpDevices, state->env, &devices, &built_in_count);
    const OrtEpDevice *const *built_in =
        osc_arena_copy(&state->arena, devices, built_in_count * sizeof(void *));
    if (!built_in)
        return OSC_FAIL_MEMORY(err);
    OSC_CALL(state, RegisterExecutionProviderLibrary, state->env, "ortscope_plugin",
             osc_path_for_system(&state->arena, setup->ep_library));
    OSC_CALL(state, GetEpDevices, state->env, &devices, &count);
    osc_buf offered = {.arena = &state->arena};
    for (size_t i = 0; i < count; i++) {
        if (is_listed(devices[i], built_in, built_in_count))
            continue;
        opened->provider = state->ort.EpDevice_EpName(devices[i]);
        if (!setup->ep || osc_same_provider(setup->ep, opened->provider))
            return OSC_ORT(&state->ort, err, SessionOptionsAppendExecutionProvider_V2,
                           state->options, state->env, &devices[i], 1, options->keys.at,
                           options->values.at, options->keys.len);
        osc_buf_join(&offered, ", ", opened->provider);
    }
    if (offered.len)
        return OSC_FAIL(err, OSC_REFUSED, "%s offers only %s", setup->ep_library,
                        osc_buf_string(&offered));
    return OSC_FAIL(err, OSC_REFUSED, "%s finds no device on this machine", setup->ep_library);
}

static osc_status append(osc_state *state, const osc_setup *setup, const osc_pairs *options,
                         osc_opened *opened, osc_error *err)
{
    if (setup->ep_library)
        return append_plugin(state, setup, options, opened, err);
    const char *name = osc_provider_append_name(setup->ep);
    opened->provider = name;
    if (osc_same(name, "CUDA"))
        return append_cuda(state, options, err);
    if (osc_same(name, "TensorRT"))
        return append_tensorrt_over_cuda(state, options, err);
    if (osc_same(name, "ROCM"))
        return append_rocm(state, options, err);
    if (osc_same(name, "MIGraphX") &&
        !osc_version_at_least(state->ort.version, OSC_MIGRAPHX_NAMED_SINCE))
        return append_by_export(state, name, OSC_MIGRAPHX_NAMED_SINCE, options, err);
    /* ORT itself turns off the memory pattern and parallel execution, as DirectML requires. */
    if (osc_same(name, "DML") && !osc_version_at_least(state->ort.version, DML_NAMED_SINCE))
        return append_by_export(state, name, DML_NAMED_SINCE, options, err);
    if (osc_same(name, "DNNL"))
        return append_dnnl(state, options, err);
    return OSC_ORT(&state->ort, err, SessionOptionsAppendExecutionProvider, state->options, name,
                   options->keys.at, options->values.at, options->keys.len);
}

osc_status osc_state_add_provider(osc_state *state, const osc_setup *setup, osc_opened *opened,
                                  osc_error *err)
{
    opened->provider = "CPU";
    if ((!setup->ep || osc_same_provider(setup->ep, "CPU")) && !setup->ep_library)
        return OSC_OK;
    osc_pairs options = osc_split_pairs(&state->arena, &setup->ep_options);
    OSC_TRY(append(state, setup, &options, opened, err));

    /* CUDA's Run waits for the device. WebGPU's only submits work, so with its outputs left on the
     * device we would time the submission; reading them back is the wait that every provider has.
     */
    bool waits = !setup->ep_library && osc_among(opened->provider, "CUDA TensorRT");
    opened->binding = state->binding = waits ? OSC_BINDING_BOTH : OSC_BINDING_INPUTS;
    return OSC_ORT(&state->ort, err, CreateMemoryInfo, waits ? "Cuda" : "Cpu",
                   OSC_ORT_DEVICE_ALLOCATOR, waits ? (int)strtol(device_id(&options), NULL, 10) : 0,
                   OSC_ORT_MEM_DEFAULT, &state->output_memory);
}
