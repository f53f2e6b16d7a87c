/* Binds a request to the session, so that its inputs are copied to the device before a run.
 *
 * A cache that can be shared gets one buffer for past and present, as long as the present. A run
 * writes only the new tokens into it, which it does not read as past, so every run is the same. */
#include "runtime/worker/state.h"

#include <stdlib.h>

/* The length of the present caches, or 0 if the request does not tell. A mask of one column may
 * be meant to be broadcast. */
static int64_t total_length(const osc_state *state, osc_fed_request fed)
{
    const osc_ports *ports = &state->parts[OSC_PART_DECODER].inputs;
    for (size_t i = 0; state->sharing.caches.len && i < fed.count; i++) {
        if (!osc_same(fed.names[i], ports->at[state->sharing.length_input].name))
            continue;
        const osc_fed_tensor *tensor = &fed.tensors[i];
        int64_t length = tensor->shape.rank > 1 ? osc_shape_dim(&tensor->shape, -1)
                         : osc_shape_elements(&tensor->shape) == 1
                             ? (int64_t)osc_element_get(tensor->shape.type, tensor->data, 0)
                             : 0;
        return length > 1 ? length : 0;
    }
    return 0;
}

/* The output that lies in an input's buffer, or OSC_NONE. */
static uint32_t present_of(const osc_state *state, const char *name)
{
    const osc_ports *ports = &state->parts[OSC_PART_DECODER].inputs;
    for (size_t i = 0; i < state->sharing.caches.len; i++)
        if (osc_same(ports->at[state->sharing.caches.at[i].input].name, name))
            return state->sharing.caches.at[i].output;
    return OSC_NONE;
}

/* `length` is that of a shared cache's buffer, and 0 for any other tensor. */
static osc_status fill_buffer(osc_state *state, OrtValue *buffer, const osc_fed_tensor *tensor,
                              int64_t length, osc_error *err)
{
    const osc_shape *shape = &tensor->shape;
    size_t bytes = (size_t)osc_shape_bytes(shape);
    if (!length || length == shape->dims[OSC_SHARED_CACHE_AXIS])
        return osc_device_write(state, buffer, tensor->data, bytes, err);
    size_t heads = (size_t)(shape->dims[0] * shape->dims[1]);
    size_t head_bytes = (size_t)(length * shape->dims[3]) * osc_dtype_bits(shape->type) / 8;
    char *longer = calloc(OSC_MAX(heads, 1), OSC_MAX(head_bytes, 1));
    if (!longer)
        return OSC_FAIL_MEMORY(err);
    for (size_t i = 0; bytes && i < heads; i++)
        memcpy(longer + i * head_bytes, (const char *)tensor->data + i * (bytes / heads),
               bytes / heads);
    osc_status status = osc_device_write(state, buffer, longer, heads * head_bytes, err);
    free(longer);
    return status;
}

static int64_t buffer_length(const osc_state *state, osc_fed_request fed, size_t input,
                             int64_t total)
{
    const osc_shape *shape = &fed.tensors[input].shape;
    return total && shape->rank == 4 && present_of(state, fed.names[input]) != OSC_NONE
               ? OSC_MAX(total, shape->dims[OSC_SHARED_CACHE_AXIS])
               : 0;
}

osc_status osc_bound_fill(osc_state *state, const osc_bound *bound, osc_fed_request fed,
                          osc_error *err)
{
    int64_t total = total_length(state, fed);
    for (size_t i = 0; i < fed.count; i++)
        if (bound->buffers[i])
            OSC_TRY(fill_buffer(state, bound->buffers[i], &fed.tensors[i],
                                buffer_length(state, fed, i, total), err));
    return osc_device_finish_writing(state, err);
}

static osc_status make_buffer(osc_state *state, osc_bound *bound, osc_fed_request fed, size_t input,
                              int64_t length, osc_error *err)
{
    osc_shape shape = fed.tensors[input].shape;
    int64_t dims[4];
    if (length) {
        shape.dims = memcpy(dims, shape.dims, sizeof dims);
        dims[OSC_SHARED_CACHE_AXIS] = length;
    }
    OSC_TRY(osc_device_allocate(state, osc_input_place(state, fed.names[input]), &shape,
                                &bound->buffers[input], err));
    if (length)
        bound->presents[present_of(state, fed.names[input])] = bound->buffers[input];
    return OSC_OK;
}

osc_status osc_bound_create(osc_state *state, size_t inputs, osc_bound *out, osc_error *err)
{
    *out = (osc_bound){.buffers = calloc(inputs + state->output_names.len + 1, sizeof(void *))};
    if (!out->buffers)
        return OSC_FAIL_MEMORY(err);
    out->inputs = inputs;
    out->presents = out->buffers + inputs;
    return OSC_ORT(&state->ort, err, CreateIoBinding, state->session, &out->binding);
}

osc_status osc_bound_open(osc_state *state, osc_fed_request fed, osc_bound *out, osc_error *err)
{
    OSC_TRY(osc_bound_create(state, fed.count, out, err));
    int64_t total = total_length(state, fed);
    for (size_t i = 0; i < fed.count; i++) {
        int64_t length = buffer_length(state, fed, i, total);
        if (length ||
            (state->replays && osc_input_place(state, fed.names[i]) != state->host_memory))
            OSC_TRY(make_buffer(state, out, fed, i, length, err));
        /* ORT copies a tensor of the host to the device that uses it, once. */
        OSC_CALL(state, BindInput, out->binding, fed.names[i],
                 out->buffers[i] ? out->buffers[i] : fed.values[i]);
    }
    OSC_TRY(osc_bound_fill(state, out, fed, err));
    return OSC_ORT(&state->ort, err, SynchronizeBoundInputs, out->binding);
}

osc_status osc_bound_add_outputs(const osc_state *state, const osc_bound *bound, osc_error *err)
{
    const osc_loaded_part *part = &state->parts[OSC_PART_DECODER];
    for (size_t i = 0; i < part->outputs.len; i++) {
        const char *name = part->outputs.at[i].name;
        if (bound->presents[i])
            OSC_CALL(state, BindOutput, bound->binding, name, bound->presents[i]);
        else
            OSC_CALL(state, BindOutputToDevice, bound->binding, name,
                     state->binding == OSC_BINDING_BOTH ? part->output_memory[i]
                                                        : state->host_memory);
    }
    return OSC_OK;
}

osc_status osc_bound_take_outputs(osc_state *state, OrtIoBinding *binding, size_t count,
                                  OrtValue **out, osc_error *err)
{
    OrtValue **all;
    size_t total;
    OSC_CALL(state, GetBoundOutputValues, binding, state->allocator, &all, &total);
    for (size_t i = 0; i < total; i++) {
        if (i < count)
            out[i] = all[i];
        else
            state->ort.ReleaseValue(all[i]);
    }
    return OSC_ORT(&state->ort, err, AllocatorFree, state->allocator, (void *)all);
}

void osc_bound_close(const osc_state *state, osc_bound *bound)
{
    if (bound->binding)
        state->ort.ReleaseIoBinding(bound->binding);
    for (size_t i = 0; i < bound->inputs; i++)
        state->ort.ReleaseValue(bound->buffers[i]);
    free((void *)bound->buffers);
    *bound = (osc_bound){0};
}
