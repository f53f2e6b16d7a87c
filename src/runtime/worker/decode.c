/* The greedy loop of a decoder, after its encoder if it has one. Caches are handed from output to
 * input and never copied. With a CUDA graph, the prefill runs without it. */
#include "runtime/worker/state.h"

#include "base/largest.h"
#include "os/machine.h"
#include "os/places.h"

#include <math.h>
#include <stdlib.h>

struct osc_decoder {
    osc_arena arena;
    osc_generation plan;
    osc_feeds feeds;
    OrtValue **values; /* for each input */
    OrtValue **encoder_values;
    osc_texts encoder_names;
    const osc_loaded_part *part;      /* the decoder that makes the next token */
    bool *takes_input, *gives_output; /* of that part, for each input and each output */
    OrtIoBinding *binding;
    const OrtMemoryInfo **output_memory; /* for each output: where that part leaves it */
    OrtValue **outputs;                  /* of the latest step, in the order of their binding */
    size_t bound_outputs;
    int64_t past, new_tokens;
    int64_t graph_length; /* of the caches, where the steps after the first replay a graph */
    bool replays;         /* this step */
    int64_t *tokens;      /* batch x new_tokens */

    /* Only while `osc_decoder_read` runs. */
    osc_output_sink *sink;
    osc_ids others; /* the outputs that it saves besides the logits */
};

void osc_decoder_close(osc_state *state)
{
    osc_decoder *d = state->decoder;
    if (!d)
        return;
    if (d->binding)
        state->ort.ReleaseIoBinding(d->binding);
    for (size_t i = 0; d->values && i < d->feeds.len; i++)
        if (!d->graph_length || d->plan.drives.at[i].kind != OSC_DRIVE_SHARED_CACHE)
            state->ort.ReleaseValue(d->values[i]);
    for (size_t i = 0; i < d->encoder_names.len; i++)
        state->ort.ReleaseValue(d->encoder_values[i]);
    osc_arena_free(&d->arena);
    free(d);
    state->decoder = NULL;
}

static osc_status bind_input(osc_state *state, size_t input, osc_error *err)
{
    osc_decoder *d = state->decoder;
    if (!d->takes_input[input] || !d->values[input])
        return OSC_OK;
    if (d->replays)
        return osc_graph_set_input(state, &state->step_graph, input, &d->feeds.at[input],
                                   d->values[input], err);
    return OSC_ORT(&state->ort, err, BindInput, d->binding, d->feeds.at[input].name,
                   d->values[input]);
}

/* Makes the next tokens with another decoder, which takes over the inputs so far. */
static osc_status switch_to(osc_state *state, osc_model_part part, osc_error *err)
{
    osc_decoder *d = state->decoder;
    d->part = &state->parts[part];
    if (d->binding)
        state->ort.ReleaseIoBinding(d->binding);
    d->binding = NULL;
    OSC_CALL(state, CreateIoBinding, d->part->session, &d->binding);
    for (size_t o = 0; o < state->output_names.len; o++) {
        const char *name = state->output_names.at[o];
        d->gives_output[o] = osc_port_named(&d->part->outputs, name) != OSC_NONE;
        d->output_memory[o] = osc_output_place(state, d->part, name);
    }
    /* Only from CUDA can we fetch the last logits alone. */
    if (!state->cuda.copy)
        d->output_memory[d->plan.logits] = state->host_memory;
    for (size_t i = 0; i < d->feeds.len; i++) {
        /* A session does not list an input that has a default, so only another's can be left out.
         */
        const osc_loaded_part *other =
            &state->parts[part == OSC_PART_DECODER ? OSC_PART_FIRST_STEP : OSC_PART_DECODER];
        d->takes_input[i] = osc_port_named(&d->part->inputs, d->feeds.at[i].name) != OSC_NONE ||
                            osc_port_named(&other->inputs, d->feeds.at[i].name) == OSC_NONE;
        d->takes_input[i] &= !d->plan.drives.at[i].is_unknown_to[part];
        OSC_TRY(bind_input(state, i, err));
    }
    return OSC_OK;
}

static osc_status replace(osc_state *state, size_t input, OrtValue *value, osc_error *err)
{
    osc_decoder *d = state->decoder;
    state->ort.ReleaseValue(d->values[input]);
    d->values[input] = value;
    return bind_input(state, input, err);
}

/* The last query sees `total` keys. */
static void fill_mask(const osc_feed *feed, size_t total, void *data)
{
    const osc_shape *shape = &feed->shape;
    size_t count = (size_t)osc_shape_elements(shape), keys = (size_t)osc_shape_dim(shape, -1);
    size_t queries = shape->rank > 2 ? (size_t)osc_shape_dim(shape, -2) : 1;
    size_t item_bytes = osc_dtype_bits(shape->type) / 8;
    /* `low` is the value that keeps a position: 1, or 0 in an additive mask. */
    char kept[8], hidden[8];
    osc_element_set(shape->type, kept, 0, feed->low);
    osc_element_set(shape->type, hidden, 0,
                    feed->low != 0                    ? 0
                    : osc_dtype_is_float(shape->type) ? -65504
                                                      : 1);
    for (size_t row = 0; keys && row < count / keys; row++) {
        size_t visible = total - (queries - 1 - row % queries);
        for (size_t key = 0; key < keys; key++)
            memcpy((char *)data + (row * keys + key) * item_bytes, key < visible ? kept : hidden,
                   item_bytes);
    }
}

static osc_status make_step_input(osc_state *state, size_t input, osc_error *err)
{
    osc_decoder *d = state->decoder;
    osc_feed *feed = &d->feeds.at[input];
    osc_shape *shape = &feed->shape;
    osc_drive_kind kind = d->plan.drives.at[input].kind;
    int64_t total = d->past + d->new_tokens, length = d->replays ? d->graph_length : total;
    if (kind <= OSC_DRIVE_POSITIONS)
        shape->dims[shape->rank - 1] = kind == OSC_DRIVE_MASK ? length : d->new_tokens;
    if (kind == OSC_DRIVE_MASK && shape->rank > 2 && shape->dims[shape->rank - 2] > 1)
        shape->dims[shape->rank - 2] = d->new_tokens;
    if (kind > OSC_DRIVE_MASK)
        feed->low = (double)(kind == OSC_DRIVE_LAST_INDEX     ? total - 1
                             : kind == OSC_DRIVE_TOTAL_LENGTH ? length
                                                              : d->past);
    OrtValue *value;
    void *data;
    OSC_CALL(state, CreateTensorAsOrtValue, state->allocator, shape->dims, shape->rank,
             osc_dtype_to_ort(shape->type), &value);
    osc_status status = OSC_ORT(&state->ort, err, GetTensorMutableData, value, &data);
    if (status != OSC_OK) {
        state->ort.ReleaseValue(value);
        return status;
    }
    if (kind == OSC_DRIVE_MASK)
        fill_mask(feed, (size_t)total, data);
    else if (kind != OSC_DRIVE_TOKENS)
        osc_feed_fill(feed, data);
    for (size_t i = 0; kind == OSC_DRIVE_TOKENS && i < (size_t)(d->plan.batch * d->new_tokens); i++)
        osc_element_set(shape->type, data, i, (double)d->tokens[i]);
    return replace(state, input, value, err);
}

static bool is_cache(osc_drive_kind kind)
{
    return kind >= OSC_DRIVE_CACHE;
}

static osc_status bind_inputs(osc_state *state, osc_error *err)
{
    osc_decoder *d = state->decoder;
    for (size_t i = 0; i < d->feeds.len; i++) {
        osc_drive_kind kind = d->plan.drives.at[i].kind;
        if (kind != OSC_DRIVE_FIXED && !is_cache(kind))
            OSC_TRY(make_step_input(state, i, err));
        else if (d->replays)
            OSC_TRY(bind_input(state, i, err));
    }
    return d->replays ? osc_device_finish_writing(state, err) : OSC_OK;
}

/* The logits come first, then the caches, and then the others. */
static osc_status bind_outputs(osc_state *state, OrtIoBinding *binding, osc_error *err)
{
    osc_decoder *d = state->decoder;
    const char *const *names = state->output_names.at;
    state->ort.ClearBoundOutputs(binding);
    OSC_CALL(state, BindOutputToDevice, binding, names[d->plan.logits],
             d->output_memory[d->plan.logits]);
    d->bound_outputs = 1;
    for (size_t i = 0; i < d->feeds.len; i++) {
        osc_drive drive = d->plan.drives.at[i];
        if (!is_cache(drive.kind) || !d->gives_output[drive.output])
            continue;
        if (drive.kind == OSC_DRIVE_SHARED_CACHE)
            OSC_CALL(state, BindOutput, binding, names[drive.output], d->values[i]);
        else
            OSC_CALL(state, BindOutputToDevice, binding, names[drive.output],
                     d->output_memory[drive.output]);
        d->bound_outputs++;
    }
    for (size_t i = 0; i < d->others.len; i++) {
        if (!d->gives_output[d->others.at[i]])
            continue;
        OSC_CALL(state, BindOutputToDevice, binding, names[d->others.at[i]], state->host_memory);
        d->bound_outputs++;
    }
    return OSC_OK;
}

/* Sign and magnitude order 16-bit floats of either kind. */
static int64_t largest_half(const uint16_t *row, size_t count)
{
    int64_t at = 0;
    int best = INT32_MIN;
    for (size_t i = 0; i < count; i++) {
        int key = row[i] & 0x8000 ? -(row[i] & 0x7fff) : row[i];
        if (key > best) {
            best = key;
            at = (int64_t)i;
        }
    }
    return at;
}

static void suppress(const osc_view_of_value *logits, size_t row_start, const osc_ints *ids)
{
    for (size_t i = 0; i < ids->len; i++)
        if ((size_t)ids->at[i] < logits->last_size)
            osc_element_set(logits->type, logits->data, row_start + (size_t)ids->at[i], -INFINITY);
}

static osc_status choose_tokens(osc_state *state, OrtValue *logits, osc_error *err)
{
    osc_decoder *d = state->decoder;
    osc_view_of_value view;
    OSC_TRY(osc_state_look_at(state, logits, &view, err));
    size_t each = view.elements / (size_t)d->plan.batch, vocabulary = view.last_size;
    if (!vocabulary || each < vocabulary || osc_dtype_bits(view.type) > 32)
        return OSC_FAIL(err, OSC_REFUSED, "its logits are empty, or not float32 or float16");
    for (size_t row = 0; row < (size_t)d->plan.batch; row++) {
        size_t last = (row + 1) * each - vocabulary;
        suppress(&view, last, &d->plan.suppressed.always);
        if (!d->past)
            suppress(&view, last, &d->plan.suppressed.at_first);
        d->tokens[row] =
            view.type == OSC_FLOAT32
                ? (int64_t)osc_largest_float((const float *)view.data + last, vocabulary)
                : largest_half((const uint16_t *)view.data + last, vocabulary);
    }
    return OSC_OK;
}

/* The logits were bound first, and the others last. */
static osc_status save_outputs(osc_state *state, OrtValue **values, size_t count, osc_error *err)
{
    osc_decoder *d = state->decoder;
    const osc_texts *names = &state->output_names;
    OSC_TRY(osc_sink_add(state, d->sink, names->at[d->plan.logits], values[0], err));
    for (size_t i = d->others.len; i-- > 0;)
        if (d->gives_output[d->others.at[i]])
            OSC_TRY(osc_sink_add(state, d->sink, names->at[d->others.at[i]], values[--count], err));
    return OSC_OK;
}

static osc_status use_outputs(osc_state *state, osc_stepped *out, osc_error *err)
{
    osc_decoder *d = state->decoder;
    OrtValue **values = d->outputs;
    if (d->sink)
        OSC_TRY(save_outputs(state, values, d->bound_outputs, err));
    int64_t start_ns = osc_now_ns();
    OSC_TRY(choose_tokens(state, values[0], err));
    out->sampling_ns = osc_now_ns() - start_ns;
    for (size_t i = 0, next = 1; i < d->feeds.len; i++) {
        osc_drive_kind kind = d->plan.drives.at[i].kind;
        if (!is_cache(kind) || !d->gives_output[d->plan.drives.at[i].output])
            continue;
        if (kind == OSC_DRIVE_CACHE || (kind == OSC_DRIVE_CROSS_CACHE && !d->past)) {
            OrtValue *cache = values[next];
            values[next] = NULL;
            OSC_TRY(replace(state, i, cache, err));
        }
        next++;
    }
    return OSC_OK;
}

static void release_all(osc_state *state, OrtValue **values, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        state->ort.ReleaseValue(values[i]);
        values[i] = NULL;
    }
}

/* The states stay on a CUDA device, unless they are saved. */
static osc_status encode(osc_state *state, OrtIoBinding *binding, bool saves_all, OrtValue **values,
                         osc_stepped *out, osc_error *err)
{
    osc_decoder *d = state->decoder;
    const osc_loaded_part *encoder = &state->parts[OSC_PART_ENCODER];
    size_t count = saves_all ? encoder->outputs.len : 1;
    bool stays = state->binding == OSC_BINDING_BOTH && !saves_all;
    int64_t start_ns = osc_now_ns();
    for (size_t i = 0; i < d->encoder_names.len; i++)
        OSC_CALL(state, BindInput, binding, d->encoder_names.at[i], d->encoder_values[i]);
    for (size_t i = 0; i < count; i++)
        OSC_CALL(state, BindOutputToDevice, binding, encoder->outputs.at[i].name,
                 stays ? encoder->output_memory[i] : state->host_memory);
    OSC_CALL(state, RunWithBinding, encoder->session, state->run_options, binding);
    out->encoder_ns = osc_now_ns() - start_ns;
    OSC_TRY(osc_bound_take_outputs(state, binding, count, values, err));
    for (size_t i = 0; saves_all && i < count; i++)
        OSC_TRY(osc_sink_add(state, d->sink, encoder->outputs.at[i].name, values[i], err));
    for (size_t i = 0; i < d->feeds.len; i++) {
        if (!d->plan.drives.at[i].is_from_encoder)
            continue;
        OrtValue *states = values[0];
        values[0] = NULL;
        return replace(state, i, states, err);
    }
    return OSC_OK;
}

static osc_status run_encoder(osc_state *state, osc_stepped *out, osc_error *err)
{
    osc_decoder *d = state->decoder;
    const osc_loaded_part *encoder = &state->parts[OSC_PART_ENCODER];
    OrtValue **values = osc_arena_alloc(&d->arena, encoder->outputs.len, sizeof(void *));
    if (!values)
        return OSC_FAIL_MEMORY(err);
    OrtIoBinding *binding;
    OSC_CALL(state, CreateIoBinding, encoder->session, &binding);
    osc_status status =
        encode(state, binding, d->sink && d->plan.saves_every_output, values, out, err);
    release_all(state, values, encoder->outputs.len);
    state->ort.ReleaseIoBinding(binding);
    return status;
}

/* Ends with the logits on the host: each sequence's last, or all if they are saved. */
static osc_status run_bound(osc_state *state, OrtIoBinding *binding, osc_error *err)
{
    osc_decoder *d = state->decoder;
    if (d->replays)
        OSC_TRY(osc_graph_run(state, &state->step_graph, err));
    else
        OSC_CALL(state, RunWithBinding, d->part->session, state->run_options, binding);
    OSC_TRY(osc_bound_take_outputs(state, binding, d->bound_outputs, d->outputs, err));
    return osc_device_read_back(state, &d->outputs[0], d->sink ? 0 : (size_t)d->plan.batch, err);
}

static osc_status run_decoder(osc_state *state, osc_stepped *out, osc_error *err)
{
    osc_decoder *d = state->decoder;
    OrtIoBinding *binding = d->replays ? state->step_graph.bound.binding : d->binding;
    int64_t start_ns = osc_now_ns();
    OSC_TRY(bind_inputs(state, err));
    if (!d->replays || !state->step_graph.is_captured)
        OSC_TRY(bind_outputs(state, binding, err));
    int64_t bound_ns = osc_now_ns();
    osc_status status = run_bound(state, binding, err);
    int64_t ran_ns = osc_now_ns();
    if (status == OSC_OK)
        status = use_outputs(state, out, err);
    release_all(state, d->outputs, d->bound_outputs);
    OSC_TRY(status);
    d->past += d->new_tokens;
    d->new_tokens = 1;
    out->token = d->tokens[0];
    out->loop_ns = osc_now_ns() - start_ns - (ran_ns - bound_ns);
    return OSC_OK;
}

static osc_status run_part(osc_state *state, const osc_loaded_part *part,
                           const char *profile_prefix, osc_stepped *out, osc_error *err)
{
    if (profile_prefix)
        OSC_CALL(state, RunOptionsEnableProfiling, state->run_options,
                 osc_path_for_system(&state->arena, profile_prefix));
    OSC_TRY((part == &state->parts[OSC_PART_ENCODER] ? run_encoder : run_decoder)(state, out, err));
    if (profile_prefix)
        OSC_CALL(state, RunOptionsDisableProfiling, state->run_options);
    return OSC_OK;
}

osc_status osc_decoder_step(osc_state *state, const char *profile_prefix,
                            osc_model_part profiled_part, osc_stepped *out, osc_error *err)
{
    osc_decoder *d = state->decoder;
    const osc_loaded_part *encoder = &state->parts[OSC_PART_ENCODER];
    const osc_loaded_part *profiled = &state->parts[profiled_part];
    int64_t start_ns = osc_now_ns();
    if (!d->past && encoder->session)
        OSC_TRY(run_part(state, encoder, encoder == profiled ? profile_prefix : NULL, out, err));
    if (d->past && d->part != &state->parts[OSC_PART_DECODER])
        OSC_TRY(switch_to(state, OSC_PART_DECODER, err));
    /* A replay records no nodes, and gives only the outputs that it was captured with. */
    d->replays = d->graph_length && d->past && !profile_prefix && !d->others.len;
    OSC_TRY(run_part(state, d->part, d->part == profiled ? profile_prefix : NULL, out, err));
    out->step_ns = osc_now_ns() - start_ns;
    return OSC_OK;
}

static bool is_among(int64_t id, const osc_ints *ids)
{
    for (size_t i = 0; i < ids->len; i++)
        if (ids->at[i] == id)
            return true;
    return false;
}

static osc_status read_steps(osc_state *state, const osc_reading *reading, osc_arena *arena,
                             osc_ints *chosen, osc_error *err)
{
    osc_decoder *d = state->decoder;
    size_t batch = (size_t)d->plan.batch, taken = 0;
    for (int64_t i = 0; i < reading->most_steps; i++) {
        if (d->past && reading->forced.len - taken >= batch) {
            memcpy(d->tokens, reading->forced.at + taken, batch * sizeof *d->tokens);
            taken += batch;
        }
        osc_stepped step = {0};
        OSC_TRY(osc_decoder_step(state, NULL, OSC_PART_DECODER, &step, err));
        OSC_PUSH(arena, *chosen, step.token);
        if (is_among(step.token, &reading->end_tokens))
            break;
    }
    return osc_arena_status(arena, err);
}

static bool continues_a_cache(const osc_decoder *d, uint32_t output)
{
    for (size_t i = 0; i < d->plan.drives.len; i++)
        if (is_cache(d->plan.drives.at[i].kind) && d->plan.drives.at[i].output == output)
            return true;
    return false;
}

osc_status osc_decoder_read(osc_state *state, const osc_reading *reading, osc_output_sink *sink,
                            osc_error *err)
{
    osc_decoder *d = state->decoder;
    if (!d)
        return OSC_FAIL(err, OSC_RUNTIME, "no generation has been started");
    d->sink = sink->file ? sink : NULL;
    for (uint32_t o = 0; d->sink && d->plan.saves_every_output && o < state->output_names.len; o++)
        if (o != d->plan.logits && !continues_a_cache(d, o))
            OSC_PUSH(&d->arena, d->others, o);
    osc_status status = read_steps(state, reading, sink->arena, &sink->reply->tokens, err);
    d->sink = NULL;
    d->others.len = 0;
    return status == OSC_OK ? osc_arena_status(&d->arena, err) : status;
}

/* A shared cache lies where the session makes it. Memory that is new may hold NaN. */
static osc_status make_shared_cache(osc_state *state, size_t input, osc_error *err)
{
    osc_decoder *d = state->decoder;
    const osc_shape *shape = &d->feeds.at[input].shape;
    if (d->graph_length)
        d->values[input] = state->step_graph.bound.buffers[input];
    else
        OSC_TRY(osc_device_allocate(state, d->output_memory[d->plan.drives.at[input].output], shape,
                                    &d->values[input], err));
    if (!state->cuda.copy)
        return OSC_OK;
    OSC_TRY(osc_device_write(state, d->values[input], NULL, (size_t)osc_shape_bytes(shape), err));
    return osc_device_finish_writing(state, err);
}

static osc_status make_first_input(osc_state *state, size_t input, osc_error *err)
{
    osc_decoder *d = state->decoder;
    osc_drive drive = d->plan.drives.at[input];
    OrtValue *value = NULL;
    if (drive.kind == OSC_DRIVE_SHARED_CACHE &&
        d->output_memory[drive.output] != state->host_memory) {
        OSC_TRY(make_shared_cache(state, input, err));
        return bind_input(state, input, err);
    }
    if ((drive.kind == OSC_DRIVE_FIXED && !drive.is_from_encoder) || is_cache(drive.kind))
        OSC_TRY(osc_state_make_value(state, &d->feeds.at[input], &value, err));
    return value ? replace(state, input, value, err) : OSC_OK;
}

static osc_status make_encoder_inputs(osc_state *state, const osc_feeds *feeds, osc_error *err)
{
    osc_decoder *d = state->decoder;
    d->encoder_values = osc_arena_alloc(&d->arena, feeds->len, sizeof(void *));
    if (!d->encoder_values || !OSC_RESERVE(&d->arena, d->encoder_names, feeds->len))
        return OSC_FAIL_MEMORY(err);
    for (size_t i = 0; i < feeds->len; i++) {
        OSC_TRY(osc_state_make_value(state, &feeds->at[i], &d->encoder_values[i], err));
        OSC_PUSH(&d->arena, d->encoder_names,
                 osc_str_copy(&d->arena, osc_str_of(feeds->at[i].name)));
    }
    return osc_arena_status(&d->arena, err);
}

static osc_ints copy_ids(osc_arena *arena, const osc_ints *ids)
{
    osc_ints copy = {0};
    for (size_t i = 0; i < ids->len; i++)
        OSC_PUSH(arena, copy, ids->at[i]);
    return copy;
}

osc_status osc_decoder_start(osc_state *state, const osc_generation *plan, const osc_feeds *feeds,
                             osc_error *err)
{
    osc_decoder_close(state);
    osc_decoder *d = state->decoder = calloc(1, sizeof *d);
    if (!d)
        return OSC_FAIL_MEMORY(err);
    osc_arena *arena = &d->arena;
    d->plan = (osc_generation){.batch = plan->batch,
                               .logits = plan->logits,
                               .saves_every_output = plan->saves_every_output};
    d->plan.suppressed = (osc_suppressed){.always = copy_ids(arena, &plan->suppressed.always),
                                          .at_first = copy_ids(arena, &plan->suppressed.at_first)};
    d->takes_input = OSC_NEW(arena, bool, feeds->len);
    d->gives_output = OSC_NEW(arena, bool, state->output_names.len);
    d->new_tokens = plan->prompt_tokens;
    d->tokens = osc_arena_copy(arena, plan->prompt.at, plan->prompt.len * sizeof *d->tokens);
    d->values = osc_arena_alloc(arena, feeds->len, sizeof(void *));
    d->output_memory = osc_arena_alloc(arena, state->output_names.len, sizeof(void *));
    d->outputs = osc_arena_alloc(arena, state->output_names.len + feeds->len, sizeof(void *));
    for (size_t i = 0; i < feeds->len; i++) {
        osc_feed feed = feeds->at[i];
        feed.name = osc_str_copy(arena, osc_str_of(feed.name));
        feed.shape.dims = osc_arena_copy(arena, feed.shape.dims, feed.shape.rank * sizeof(int64_t));
        OSC_PUSH(arena, d->feeds, feed);
        OSC_PUSH(arena, d->plan.drives, plan->drives.at[i]);
    }
    OSC_TRY(osc_arena_status(arena, err));
    OSC_TRY(make_encoder_inputs(state, &plan->encoder_feeds, err));
    bool has_first_step = state->parts[OSC_PART_FIRST_STEP].session != NULL;
    OSC_TRY(switch_to(state, has_first_step ? OSC_PART_FIRST_STEP : OSC_PART_DECODER, err));
    if (state->replays)
        OSC_TRY(osc_step_graph_prepare(state, plan, feeds, &d->graph_length, err));
    for (size_t i = 0; i < feeds->len; i++)
        OSC_TRY(make_first_input(state, i, err));
    return OSC_OK;
}
