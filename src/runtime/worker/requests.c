/* Keeps the inputs of the requests that have been fed, on the host. */
#include "runtime/worker/state.h"

#include <math.h>

static osc_status describe_input(osc_state *state, const osc_feed *feed, OrtValue *value,
                                 osc_error *err)
{
    osc_fed_tensor tensor = {.shape = feed->shape};
    tensor.shape.dims =
        osc_arena_copy(&state->feed_arena, feed->shape.dims, feed->shape.rank * sizeof(int64_t));
    osc_str values = feed->data;
    if (feed->shape.type != OSC_STRING) {
        void *data;
        OSC_CALL(state, GetTensorMutableData, value, &data);
        tensor.data = data;
        values = (osc_str){data, (size_t)fmax(osc_shape_bytes(&feed->shape), 0)};
    }
    if (state->replays && osc_input_place(state, feed->name) == state->host_memory)
        tensor.values_hash = osc_hash(values);
    OSC_PUSH(&state->arena, state->tensors, tensor);
    return osc_arena_status(&state->feed_arena, err);
}

static osc_status make_input(osc_state *state, const osc_feed *feed, osc_error *err)
{
    if (!OSC_RESERVE(&state->arena, state->inputs, 1) ||
        !OSC_PUSH(&state->arena, state->input_names,
                  osc_str_copy(&state->feed_arena, osc_str_of(feed->name))))
        return OSC_FAIL_MEMORY(err);
    OSC_TRY(osc_state_make_value(state, feed, &state->inputs.at[state->inputs.len], err));
    return describe_input(state, feed, state->inputs.at[state->inputs.len++], err);
}

osc_status osc_state_feed(osc_state *state, const osc_feeds *feeds, osc_error *err)
{
    while (state->inputs.len)
        state->ort.ReleaseValue(state->inputs.at[--state->inputs.len]);
    osc_arena_free(&state->feed_arena);
    state->input_names.len = state->tensors.len = state->request_ends.len = 0;
    state->replayed_request = 0;
    return osc_state_feed_another(state, feeds, err);
}

osc_status osc_state_feed_another(osc_state *state, const osc_feeds *feeds, osc_error *err)
{
    for (size_t i = 0; i < feeds->len; i++)
        OSC_TRY(make_input(state, &feeds->at[i], err));
    OSC_PUSH(&state->arena, state->request_ends, (uint32_t)state->inputs.len);
    return osc_arena_status(&state->arena, err);
}

osc_fed_request osc_state_request(const osc_state *state, size_t index)
{
    if (index >= state->request_ends.len || !state->inputs.len)
        return (osc_fed_request){0};
    size_t start = index ? state->request_ends.at[index - 1] : 0;
    return (osc_fed_request){.names = state->input_names.at + start,
                             .values = (const OrtValue *const *)state->inputs.at + start,
                             .tensors = state->tensors.at + start,
                             .count = state->request_ends.at[index] - start};
}
