/* Makes ORT's values, and describes them. */
#include "runtime/worker/state.h"

static osc_status fill_value(osc_state *state, const osc_feed *feed, OrtValue *value,
                             osc_error *err)
{
    if (feed->shape.type == OSC_STRING) {
        const char **strings = osc_feed_strings(&state->feed_arena, feed);
        return strings ? OSC_ORT(&state->ort, err, FillStringTensor, value, strings,
                                 (size_t)osc_shape_elements(&feed->shape))
                       : OSC_FAIL_MEMORY(err);
    }
    void *data;
    OSC_CALL(state, GetTensorMutableData, value, &data);
    osc_feed_fill(feed, data);
    return OSC_OK;
}

osc_status osc_state_make_value(osc_state *state, const osc_feed *feed, OrtValue **out,
                                osc_error *err)
{
    OSC_CALL(state, CreateTensorAsOrtValue, state->allocator, feed->shape.dims, feed->shape.rank,
             osc_dtype_to_ort(feed->shape.type), out);
    osc_status status = fill_value(state, feed, *out, err);
    if (status != OSC_OK)
        state->ort.ReleaseValue(*out);
    return status;
}

static osc_status describe_value(osc_state *state, const OrtTensorTypeAndShapeInfo *info,
                                 osc_view_of_value *out, osc_error *err)
{
    enum { MOST_AXES = 8 };
    int64_t dims[MOST_AXES];
    size_t rank;
    unsigned type;
    OSC_CALL(state, GetTensorElementType, info, &type);
    OSC_CALL(state, GetDimensionsCount, info, &rank);
    if (!rank || rank > MOST_AXES)
        return OSC_FAIL(err, OSC_REFUSED, "an output has %zu axes, which no logits or sequence has",
                        rank);
    OSC_CALL(state, GetDimensions, info, dims, rank);
    osc_shape shape = {osc_dtype_from_ort(type), (uint32_t)rank, dims};
    *out = (osc_view_of_value){shape.type, (size_t)osc_shape_elements(&shape),
                               (size_t)dims[rank - 1], NULL};
    return OSC_OK;
}

osc_status osc_state_look_at(osc_state *state, OrtValue *value, osc_view_of_value *out,
                             osc_error *err)
{
    OrtTensorTypeAndShapeInfo *info;
    OSC_CALL(state, GetTensorTypeAndShape, value, &info);
    osc_status status = describe_value(state, info, out, err);
    state->ort.ReleaseTensorTypeAndShapeInfo(info);
    return status == OSC_OK ? OSC_ORT(&state->ort, err, GetTensorMutableData, value, &out->data)
                            : status;
}

static osc_status read_shape(osc_state *state, const OrtTensorTypeAndShapeInfo *info,
                             osc_arena *arena, osc_shape *out, osc_error *err)
{
    unsigned type;
    size_t rank;
    OSC_CALL(state, GetTensorElementType, info, &type);
    OSC_CALL(state, GetDimensionsCount, info, &rank);
    *out = (osc_shape){osc_dtype_from_ort(type), (uint32_t)rank, OSC_NEW(arena, int64_t, rank)};
    return out->dims ? OSC_ORT(&state->ort, err, GetDimensions, info, out->dims, rank)
                     : OSC_FAIL_MEMORY(err);
}

osc_status osc_state_shape_of(osc_state *state, const OrtValue *value, osc_arena *arena,
                              osc_shape *out, osc_error *err)
{
    OrtTensorTypeAndShapeInfo *info;
    OSC_CALL(state, GetTensorTypeAndShape, value, &info);
    osc_status status = read_shape(state, info, arena, out, err);
    state->ort.ReleaseTensorTypeAndShapeInfo(info);
    return status;
}

bool osc_memory_is_named(const osc_state *state, const OrtMemoryInfo *memory, const char *name)
{
    osc_error ignored;
    const char *own;
    return memory && OSC_ORT(&state->ort, &ignored, MemoryInfoGetName, memory, &own) == OSC_OK &&
           osc_same(own, name);
}
