/* Copies outputs for the parent to compare. */
#include "runtime/worker/state.h"

#include "os/file.h"
#include "os/stream.h"

#include <errno.h>

/* Their offsets, then their bytes: enough to tell whether two tensors are equal. */
static osc_status copy_strings(osc_state *state, const OrtValue *value, osc_arena *arena,
                               osc_feed *out, osc_error *err)
{
    size_t count = (size_t)osc_shape_elements(&out->shape), bytes;
    OSC_CALL(state, GetStringTensorDataLength, value, &bytes);
    size_t *offsets = osc_arena_alloc(arena, count * sizeof *offsets + bytes, 1);
    out->data = (osc_str){(const char *)offsets, count * sizeof *offsets + bytes};
    return offsets ? OSC_ORT(&state->ort, err, GetStringTensorContent, value, offsets + count,
                             bytes, offsets, count)
                   : OSC_FAIL_MEMORY(err);
}

/* The elements of a tensor of numbers are only borrowed. */
static osc_status read_tensor(osc_state *state, OrtValue *value, osc_arena *arena, osc_feed *out,
                              osc_error *err)
{
    OSC_TRY(osc_state_shape_of(state, value, arena, &out->shape, err));
    if (out->shape.type == OSC_STRING)
        return copy_strings(state, value, arena, out, err);
    void *data;
    double bytes = osc_shape_bytes(&out->shape);
    if (!(bytes > 0))
        return OSC_OK;
    OSC_CALL(state, GetTensorMutableData, value, &data);
    out->data = (osc_str){data, (size_t)bytes};
    return OSC_OK;
}

/* The file is ours and short-lived, so it is not worth an `osc_writer`'s wait for the disk. */
osc_status osc_sink_open(osc_output_sink *sink, osc_error *err)
{
    if (sink->path && !(sink->file = osc_stream_open(sink->path, OSC_STREAM_CREATE)))
        return osc_file_cannot_write(sink->path, errno, err);
    return OSC_OK;
}

osc_status osc_sink_finish(osc_output_sink *sink, osc_status status, osc_error *err)
{
    if (sink->file && fclose(sink->file) != 0 && status == OSC_OK)
        status = osc_file_cannot_write(sink->path, errno, err);
    if (status == OSC_OK)
        return OSC_OK;
    sink->reply->outputs.len = 0;
    if (sink->path)
        osc_file_remove(sink->path);
    return status;
}

osc_status osc_sink_add(osc_state *state, osc_output_sink *sink, const char *name, OrtValue *value,
                        osc_error *err)
{
    /* A sequence, a map or an empty optional is refused. */
    osc_feed feed = {.name = name};
    if (!value || read_tensor(state, value, sink->arena, &feed, err) != OSC_OK)
        return osc_arena_status(sink->arena, err);
    if (sink->file) {
        if (!osc_stream_write(sink->file, feed.data.at, feed.data.len))
            return osc_file_cannot_write(sink->path, errno, err);
        OSC_PUSH(sink->arena, sink->reply->output_bytes, (int64_t)feed.data.len);
        feed.data.len = 0;
    }
    feed.data.at = osc_arena_copy(sink->arena, feed.data.at, feed.data.len);
    OSC_PUSH(sink->arena, sink->reply->outputs, feed);
    return osc_arena_status(sink->arena, err);
}

/* The first `count` outputs of the first request, on the host. The caller releases them whether or
 * not this succeeds. */
static osc_status run_once(osc_state *state, size_t count, OrtValue **values, osc_error *err)
{
    if (osc_replay_gives_outputs(state))
        return osc_replay_outputs(state, count, values, err);
    osc_fed_request fed = osc_state_request(state, 0);
    return OSC_ORT(&state->ort, err, Run, state->session, state->run_options, fed.names, fed.values,
                   fed.count, state->output_names.at, count, values);
}

osc_status osc_state_sequence(osc_state *state, osc_arena *arena, osc_ints *out, osc_error *err)
{
    OrtValue *output = NULL;
    osc_view_of_value view;
    osc_status status = run_once(state, 1, &output, err);
    if (status == OSC_OK)
        status = osc_state_look_at(state, output, &view, err);
    for (size_t i = 0; status == OSC_OK && !osc_dtype_is_float(view.type) &&
                       i < OSC_MIN(view.last_size, view.elements);
         i++)
        OSC_PUSH(arena, *out, (int64_t)osc_element_get(view.type, view.data, i));
    state->ort.ReleaseValue(output);
    return status;
}

/* A provider that replays a graph of its own fills no outputs, and then none could be compared. */
static osc_status check_filled(const osc_state *state, const osc_reply *reply, osc_error *err)
{
    const osc_ports *ports = &state->parts[OSC_PART_DECODER].outputs;
    for (size_t i = 0; !reply->outputs.len && i < ports->len; i++)
        if (ports->at[i].kind == OSC_PORT_TENSOR)
            return OSC_FAIL(err, OSC_RUNTIME,
                            "%s: its run gave no outputs, as happens when a provider replays a "
                            "captured graph, so they cannot be compared; drop that option",
                            state->model);
    return OSC_OK;
}

osc_status osc_state_outputs(osc_state *state, osc_output_sink *sink, osc_error *err)
{
    const osc_texts *names = &state->output_names;
    OrtValue **values = osc_arena_alloc(sink->arena, names->len, sizeof(void *));
    if (!values)
        return OSC_FAIL_MEMORY(err);
    osc_status status = run_once(state, names->len, values, err);
    for (size_t i = 0; i < names->len; i++) {
        if (status == OSC_OK)
            status = osc_sink_add(state, sink, names->at[i], values[i], err);
        state->ort.ReleaseValue(values[i]);
    }
    return status == OSC_OK ? check_filled(state, sink->reply, err) : status;
}
