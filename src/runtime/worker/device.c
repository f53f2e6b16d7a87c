/* Tensors in a CUDA device's memory. ORT allocates them, but its C API cannot copy to or from
 * them, so that goes through the CUDA runtime that its provider has loaded. */
#include "runtime/worker/state.h"

#include "os/library.h"
#include "os/path.h"

#include <stdlib.h>

enum { TO_DEVICE = 1, TO_HOST = 2 }; /* cudaMemcpyKind */

void osc_device_connect(osc_state *state)
{
    osc_texts paths = {0};
    osc_libraries_loaded(&state->arena, &paths);
    for (size_t i = 0; i < paths.len && !state->cuda.copy; i++) {
        osc_cuda_calls calls;
        osc_library *library = osc_starts(osc_basename(paths.at[i]), OSC_CUDA_RUNTIME_START)
                                   ? osc_library_open(paths.at[i])
                                   : NULL;
        if (library && osc_library_find(library, "cudaMemcpy", &calls.copy) &&
            osc_library_find(library, "cudaMemset", &calls.fill) &&
            osc_library_find(library, "cudaStreamSynchronize", &calls.wait) &&
            osc_library_find(library, "cudaMemGetInfo", &calls.memory) &&
            osc_library_find(library, "cudaGetErrorString", &calls.describe))
            state->cuda = calls;
    }
}

/* Each session has arenas of its own, which tell their statistics from ORT 1.23 on. Else NaN. */
static double statistic(const osc_state *state, const OrtSession *session,
                        const OrtMemoryInfo *memory, const char *key)
{
    const osc_ort *ort = &state->ort;
    osc_error ignored;
    OrtAllocator *allocator = NULL;
    OrtKeyValuePairs *all = NULL;
    if (ort->AllocatorGetStats &&
        OSC_ORT(ort, &ignored, CreateAllocator, session, memory, &allocator) == OSC_OK)
        ort->ReleaseStatus(ort->AllocatorGetStats(allocator, &all));
    const char *text = all ? ort->GetKeyValue(all, key) : NULL;
    double value = text ? strtod(text, NULL) : NAN;
    if (all)
        ort->ReleaseKeyValuePairs(all);
    if (allocator)
        ort->ReleaseAllocator(allocator);
    return value;
}

double osc_device_staged_buffers(const osc_state *state)
{
    osc_error ignored;
    OrtMemoryInfo *pinned = NULL;
    int device = 0;
    double count = NAN;
    if (OSC_ORT(&state->ort, &ignored, MemoryInfoGetId, state->output_memory, &device) == OSC_OK &&
        OSC_ORT(&state->ort, &ignored, CreateMemoryInfo, "CudaPinned", OSC_ORT_DEVICE_ALLOCATOR,
                device, OSC_ORT_MEM_CPU_OUTPUT, &pinned) == OSC_OK)
        count = statistic(state, state->session, pinned, "NumAllocs");
    state->ort.ReleaseMemoryInfo(pinned);
    return count;
}

osc_device_memory osc_device_measure(osc_state *state)
{
    osc_device_memory out = OSC_NO_DEVICE_MEMORY;
    size_t free_bytes, total_bytes;
    if (!state->cuda.memory || state->cuda.memory(&free_bytes, &total_bytes) != 0)
        return out;
    out.free_bytes = (double)free_bytes;
    out.total_bytes = (double)total_bytes;
    out.arena_bytes = out.in_use_bytes = 0;
    for (int part = 0; part < OSC_PARTS; part++) {
        const OrtSession *session = state->parts[part].session;
        if (!session)
            continue;
        out.arena_bytes += statistic(state, session, state->output_memory, "TotalAllocated");
        out.in_use_bytes += statistic(state, session, state->output_memory, "MaxInUse");
    }
    return out;
}

static osc_status check(const osc_state *state, int result, osc_error *err)
{
    return result ? OSC_FAIL(err, OSC_REFUSED, "a copy to or from the device failed: %s",
                             state->cuda.describe(result))
                  : OSC_OK;
}

static osc_status find_data(osc_state *state, OrtValue *value, void **data, osc_error *err)
{
    if (!state->cuda.copy)
        return OSC_FAIL(err, OSC_RUNTIME,
                        "this build of ONNX Runtime has not loaded libcudart, which ortscope needs "
                        "to fill the device's buffers; use an official build with --ort");
    return OSC_ORT(&state->ort, err, GetTensorMutableData, value, data);
}

osc_status osc_device_allocate(osc_state *state, const OrtMemoryInfo *memory,
                               const osc_shape *shape, OrtValue **out, osc_error *err)
{
    if (!state->device_allocator)
        OSC_CALL(state, CreateAllocator, state->session, memory, &state->device_allocator);
    return OSC_ORT(&state->ort, err, CreateTensorAsOrtValue, state->device_allocator, shape->dims,
                   shape->rank, osc_dtype_to_ort(shape->type), out);
}

osc_status osc_device_write(osc_state *state, OrtValue *to, const void *from, size_t bytes,
                            osc_error *err)
{
    void *data;
    OSC_TRY(find_data(state, to, &data, err));
    return check(state,
                 !bytes ? 0
                 : from ? state->cuda.copy(data, from, bytes, TO_DEVICE)
                        : state->cuda.fill(data, 0, bytes),
                 err);
}

/* ORT's streams do not wait for the default one, on which the writes are queued. */
osc_status osc_device_finish_writing(osc_state *state, osc_error *err)
{
    return check(state, state->cuda.wait ? state->cuda.wait(NULL) : 0, err);
}

static bool is_on_device(osc_state *state, const OrtValue *value)
{
    osc_error ignored;
    int is_tensor = 0;
    const OrtMemoryInfo *memory;
    return state->binding == OSC_BINDING_BOTH &&
           OSC_ORT(&state->ort, &ignored, IsTensor, value, &is_tensor) == OSC_OK && is_tensor &&
           OSC_ORT(&state->ort, &ignored, GetTensorMemoryInfo, value, &memory) == OSC_OK &&
           osc_memory_is_named(state, memory, "Cuda");
}

/* `from` and `to` both consist of `parts` equal parts, and each of `to` gets the end of its own. */
static osc_status copy_ends(osc_state *state, OrtValue *from, size_t from_bytes, OrtValue *to,
                            size_t to_bytes, size_t parts, osc_error *err)
{
    void *source, *target;
    OSC_TRY(find_data(state, from, &source, err));
    OSC_TRY(find_data(state, to, &target, err));
    size_t stride = from_bytes / parts, kept = to_bytes / parts;
    for (size_t i = 0; kept && i < parts; i++)
        OSC_TRY(check(state,
                      state->cuda.copy((char *)target + i * kept,
                                       (char *)source + (i + 1) * stride - kept, kept, TO_HOST),
                      err));
    return OSC_OK;
}

static osc_status read_back(osc_state *state, OrtValue *value, size_t sequences, osc_arena *scratch,
                            OrtValue **out, osc_error *err)
{
    osc_shape shape;
    OSC_TRY(osc_state_shape_of(state, value, scratch, &shape, err));
    double bytes = osc_shape_bytes(&shape);
    int64_t last_rows[] = {(int64_t)sequences, osc_shape_dim(&shape, -1)};
    bool is_cut = sequences && shape.rank > 2 && shape.dims[0] == last_rows[0] && bytes > 0;
    if (is_cut)
        shape = (osc_shape){shape.type, OSC_COUNT_OF(last_rows), last_rows};
    OSC_CALL(state, CreateTensorAsOrtValue, state->allocator, shape.dims, shape.rank,
             osc_dtype_to_ort(shape.type), out);
    size_t from_bytes = bytes > 0 ? (size_t)bytes : 0;
    size_t to_bytes = is_cut ? (size_t)osc_shape_bytes(&shape) : from_bytes;
    return copy_ends(state, value, from_bytes, *out, to_bytes,
                     to_bytes < from_bytes ? sequences : 1, err);
}

osc_status osc_device_read_back(osc_state *state, OrtValue **value, size_t sequences,
                                osc_error *err)
{
    if (!is_on_device(state, *value))
        return OSC_OK;
    osc_arena scratch = {0};
    OrtValue *copy = NULL;
    osc_status status = read_back(state, *value, sequences, &scratch, &copy, err);
    osc_arena_free(&scratch);
    state->ort.ReleaseValue(*value);
    *value = copy;
    return status;
}
