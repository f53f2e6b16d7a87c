/* Finds out whether each input and output lives on the host or on the device, and which caches can
 * be written in place there. */
#include "runtime/worker/state.h"

#include "model/onnx/model.h"

/* A session tells from 1.23 on, unless no node touches one of the ports. Before that only CUDA's
 * place can be named, and it is taken for that of all tensors of numbers with `least_rank` axes. */
static const OrtMemoryInfo **find_places(osc_state *state, const OrtSession *session,
                                         const osc_ports *ports, uint32_t least_rank,
                                         OrtStatus *(*ask)(const OrtSession *,
                                                           const OrtMemoryInfo **, size_t))
{
    osc_error ignored;
    const OrtMemoryInfo **places = osc_arena_alloc(&state->arena, ports->len, sizeof(void *));
    bool is_told = places && ask && state->binding != OSC_BINDING_NONE &&
                   osc_ort_check(&state->ort, ask(session, places, ports->len), &ignored) == OSC_OK;
    for (size_t i = 0; places && i < ports->len; i++) {
        const osc_port *port = &ports->at[i];
        bool may_leave_host = port->kind == OSC_PORT_TENSOR && port->shape.type != OSC_STRING;
        if (!is_told)
            places[i] = state->binding == OSC_BINDING_BOTH && may_leave_host &&
                                port->shape.rank >= least_rank
                            ? state->output_memory
                            : NULL;
        if (!places[i] || osc_memory_is_named(state, places[i], "Cpu") ||
            osc_memory_is_named(state, places[i], "CudaPinned"))
            places[i] = state->host_memory;
    }
    return places;
}

static bool may_have_caches(const osc_ports *inputs)
{
    for (size_t i = 0; i < inputs->len; i++)
        if (inputs->at[i].shape.rank == 4 && inputs->at[i].shape.dims[OSC_SHARED_CACHE_AXIS] < 0)
            return true;
    return false;
}

static void find_shared_caches(osc_state *state, const char *path)
{
    const osc_loaded_part *part = &state->parts[OSC_PART_DECODER];
    osc_model *model;
    osc_error ignored;
    if (!state->cuda.copy || !may_have_caches(&part->inputs) ||
        osc_model_open(path, &model, &ignored) != OSC_OK || !model)
        return;
    osc_cache_sharing sharing =
        osc_cache_sharing_find(&state->arena, model, &part->inputs, &part->outputs);
    osc_model_close(model);
    for (size_t i = 0; i < sharing.caches.len; i++)
        if (part->input_memory[sharing.caches.at[i].input] == state->host_memory ||
            part->output_memory[sharing.caches.at[i].output] == state->host_memory)
            return;
    state->sharing = sharing;
}

osc_status osc_state_find_places(osc_state *state, const osc_setup *setup, osc_error *err)
{
    /* Scalars and vectors are often sizes, which a node wants on the host. Binding one from there
     * is right in either case. */
    enum { LEAST_INPUT_RANK = 2 };
    OSC_CALL(state, CreateMemoryInfo, "Cpu", OSC_ORT_DEVICE_ALLOCATOR, 0, OSC_ORT_MEM_DEFAULT,
             &state->host_memory);
    for (osc_loaded_part *part = state->parts; part < state->parts + OSC_PARTS; part++) {
        if (!part->session)
            continue;
        part->input_memory = find_places(state, part->session, &part->inputs, LEAST_INPUT_RANK,
                                         state->ort.SessionGetMemoryInfoForInputs);
        part->output_memory = find_places(state, part->session, &part->outputs, 0,
                                          state->ort.SessionGetMemoryInfoForOutputs);
    }
    OSC_TRY(osc_arena_status(&state->arena, err));
    if (state->binding == OSC_BINDING_BOTH) {
        osc_device_connect(state);
        find_shared_caches(state, setup->model);
    }
    return osc_arena_status(&state->arena, err);
}

const OrtMemoryInfo *osc_output_place(const osc_state *state, const osc_loaded_part *part,
                                      const char *name)
{
    uint32_t port = osc_port_named(&part->outputs, name);
    return port == OSC_NONE ? state->host_memory : part->output_memory[port];
}

const OrtMemoryInfo *osc_input_place(const osc_state *state, const char *name)
{
    const osc_loaded_part *part = &state->parts[OSC_PART_DECODER];
    uint32_t port = osc_port_named(&part->inputs, name);
    return port == OSC_NONE ? state->host_memory : part->input_memory[port];
}
