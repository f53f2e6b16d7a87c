/* The greedy loop of a decoder, after its encoder if it has one. Caches are handed from output to
 * input and never copied. */
#include "runtime/worker/state.h"

#include "base/largest.h"
#include "os/machine.h"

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
    OrtMemoryInfo *host;
    const OrtMemoryInfo **cache_memory; /* for each output */
    OrtAllocator *cache_allocator;
    int64_t past, new_tokens;
    int64_t *tokens; /* batch x new_tokens */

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
        state->ort.ReleaseValue(d->values[i]);
    for (size_t i = 0; i < d->encoder_names.len; i++)
        state->ort.ReleaseValue(d->encoder_values[i]);
    if (d->cache_allocator)
        state->ort.ReleaseAllocator(d->cache_allocator);
    state->ort.ReleaseMemoryInfo(d->host);
    osc_arena_free(&d->arena);
    free(d);
    state->decoder = NULL;
}

static osc_status bind_input(osc_state *state, size_t input, osc_error *err)
{
    osc_decoder *d = state->decoder;
    if (!d->takes_input[input] || !d->values[input])
        return OSC_OK;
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
    for (size_t o = 0; o < state->output_names.len; o++)
        d->gives_output[o] =
            osc_port_named(&d->part->outputs, state->output_names.at[o]) != OSC_NONE;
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

static void fill_mask(const osc_feed *feed, void *data)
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
        size_t visible = keys - (queries - 1 - row % queries);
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
    int64_t total = d->past + d->new_tokens;
    if (kind <= OSC_DRIVE_POSITIONS)
        shape->dims[shape->rank - 1] = kind == OSC_DRIVE_MASK ? total : d->new_tokens;
    if (kind == OSC_DRIVE_MASK && shape->rank > 2 && shape->dims[shape->rank - 2] > 1)
        shape->dims[shape->rank - 2] = d->new_tokens;
    if (kind > OSC_DRIVE_MASK)
        feed->low = (double)(kind == OSC_DRIVE_LAST_INDEX     ? total - 1
                             : kind == OSC_DRIVE_TOTAL_LENGTH ? total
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
        fill_mask(feed, data);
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

static osc_status bind(osc_state *state, osc_error *err)
{
    osc_decoder *d = state->decoder;
    state->ort.ClearBoundOutputs(d->binding);
    OSC_CALL(state, BindOutputToDevice, d->binding, state->output_names.at[d->plan.logits],
             d->host);
    for (size_t i = 0; i < d->feeds.len; i++) {
        osc_drive drive = d->plan.drives.at[i];
        if (is_cache(drive.kind) && !d->gives_output[drive.output])
            continue;
        if (drive.kind == OSC_DRIVE_SHARED_CACHE)
            OSC_CALL(state, BindOutput, d->binding, state->output_names.at[drive.output],
                     d->values[i]);
        else if (is_cache(drive.kind))
            OSC_CALL(state, BindOutputToDevice, d->binding, state->output_names.at[drive.output],
                     d->cache_memory[drive.output]);
        else if (drive.kind != OSC_DRIVE_FIXED)
            OSC_TRY(make_step_input(state, i, err));
    }
    for (size_t i = 0; i < d->others.len; i++)
        if (d->gives_output[d->others.at[i]])
            OSC_CALL(state, BindOutputToDevice, d->binding, state->output_names.at[d->others.at[i]],
                     d->host);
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

/* The values come in the order in which they were bound. */
static osc_status take_outputs(osc_state *state, osc_stepped *out, osc_error *err)
{
    osc_decoder *d = state->decoder;
    OrtValue **values;
    size_t count;
    OSC_CALL(state, GetBoundOutputValues, d->binding, state->allocator, &values, &count);
    osc_status status = d->sink ? save_outputs(state, values, count, err) : OSC_OK;
    int64_t start_ns = osc_now_ns();
    if (status == OSC_OK)
        status = choose_tokens(state, values[0], err);
    out->sampling_ns = osc_now_ns() - start_ns;
    for (size_t i = 0, next = 1; i < d->feeds.len && status == OSC_OK; i++) {
        osc_drive_kind kind = d->plan.drives.at[i].kind;
        if (!is_cache(kind) || !d->gives_output[d->plan.drives.at[i].output])
            continue;
        if (kind == OSC_DRIVE_CACHE || (kind == OSC_DRIVE_CROSS_CACHE && !d->past)) {
            status = replace(state, i, values[next], err);
            values[next] = NULL;
        }
        next++;
    }
    for (size_t i = 0; i < count; i++)
        state->ort.ReleaseValue(values[i]);
    state->ort.ReleaseStatus(state->ort.AllocatorFree(state->allocator, (void *)values));
    return status;
}

static osc_status run_encoder(osc_state *state, osc_stepped *out, osc_error *err)
{
    osc_decoder *d = state->decoder;
    const osc_loaded_part *encoder = &state->parts[OSC_PART_ENCODER];
    bool saves_all = d->sink && d->plan.saves_every_output;
    size_t count = saves_all ? encoder->outputs.len : 1;
    const char **names = OSC_NEW(&d->arena, const char *, count);
    OrtValue **values = osc_arena_alloc(&d->arena, count, sizeof(void *));
    OSC_TRY(osc_arena_status(&d->arena, err));
    for (size_t i = 0; i < count; i++)
        names[i] = encoder->outputs.at[i].name;
    int64_t start_ns = osc_now_ns();
    OSC_CALL(state, Run, encoder->session, state->run_options, d->encoder_names.at,
             (const OrtValue *const *)d->encoder_values, d->encoder_names.len, names, count,
             values);
    out->encoder_ns = osc_now_ns() - start_ns;
    osc_status status = OSC_OK;
    for (size_t i = 0; saves_all && i < count && status == OSC_OK; i++)
        status = osc_sink_add(state, d->sink, names[i], values[i], err);
    for (size_t i = status == OSC_OK ? 1 : 0; i < count; i++)
        state->ort.ReleaseValue(values[i]);
    OSC_TRY(status);
    OrtValue *states = values[0];
    for (size_t i = 0; i < d->feeds.len; i++)
        if (d->plan.drives.at[i].is_from_encoder)
            return replace(state, i, states, err);
    state->ort.ReleaseValue(states);
    return OSC_OK;
}

static osc_status run_decoder(osc_state *state, osc_stepped *out, osc_error *err)
{
    osc_decoder *d = state->decoder;
    int64_t start_ns = osc_now_ns();
    OSC_TRY(bind(state, err));
    int64_t bound_ns = osc_now_ns();
    OSC_CALL(state, RunWithBinding, d->part->session, state->run_options, d->binding);
    int64_t ran_ns = osc_now_ns();
    OSC_TRY(take_outputs(state, out, err));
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
        OSC_CALL(state, RunOptionsEnableProfiling, state->run_options, profile_prefix);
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

/* A cache stays where the session makes it. Before ORT 1.23 only CUDA's place can be named. */
static osc_status find_cache_memory(osc_state *state, osc_error *err)
{
    osc_decoder *d = state->decoder;
    OSC_CALL(state, CreateMemoryInfo, "Cpu", OSC_ORT_DEVICE_ALLOCATOR, 0, OSC_ORT_MEM_DEFAULT,
             &d->host);
    for (size_t i = 0; i < state->output_names.len; i++)
        d->cache_memory[i] = state->binding == OSC_BINDING_BOTH ? state->output_memory : d->host;
    if (state->binding != OSC_BINDING_INPUTS || !state->ort.SessionGetMemoryInfoForOutputs ||
        d->part->outputs.len != state->output_names.len)
        return OSC_OK;
    return OSC_ORT(&state->ort, err, SessionGetMemoryInfoForOutputs, d->part->session,
                   d->cache_memory, state->output_names.len);
}

static osc_status make_first_input(osc_state *state, size_t input, osc_error *err)
{
    osc_decoder *d = state->decoder;
    const osc_feed *feed = &d->feeds.at[input];
    osc_drive drive = d->plan.drives.at[input];
    OrtValue *value = NULL;
    if (drive.kind == OSC_DRIVE_SHARED_CACHE && d->cache_memory[drive.output] != d->host) {
        if (!d->cache_allocator)
            OSC_CALL(state, CreateAllocator, state->session, d->cache_memory[drive.output],
                     &d->cache_allocator);
        OSC_CALL(state, CreateTensorAsOrtValue, d->cache_allocator, feed->shape.dims,
                 feed->shape.rank, osc_dtype_to_ort(feed->shape.type), &value);
    } else if ((drive.kind == OSC_DRIVE_FIXED && !drive.is_from_encoder) || is_cache(drive.kind)) {
        OSC_TRY(osc_state_make_value(state, feed, &value, err));
    }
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
    d->cache_memory = osc_arena_alloc(arena, state->output_names.len, sizeof(void *));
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
    OSC_TRY(find_cache_memory(state, err));
    for (size_t i = 0; i < feeds->len; i++)
        OSC_TRY(make_first_input(state, i, err));
    return OSC_OK;
}
