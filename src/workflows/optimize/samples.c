/* Finds inputs of several sizes that a model accepts. */
#include "workflows/optimize/samples.h"

#include "experiment/first_run.h"
#include "model/inputs/input_slots.h"
#include "workflows/optimize/padding.h"

enum { SIZES_TO_TRY = 4, REAL_SAMPLES = 3 };

static osc_arena *arena_of(const osc_sampler *s)
{
    return &s->client->workspace->arena;
}

/* A session does not list the inputs that have a default, so nothing else would feed them. */
static void set_overrides_apart(osc_sampler *s)
{
    const osc_model *model = s->request.model;
    osc_feeds required = {0};
    for (size_t i = 0; i < s->request.given.len; i++) {
        osc_feed feed = s->request.given.at[i];
        uint32_t value = osc_model_port(model, feed.name);
        const osc_weight *weight = osc_value_weight(model, value);
        bool has_default = weight && model->values.at[value].is_input &&
                           model->ir_version >= OSC_FIRST_IR_WITH_OVERRIDES;
        osc_feeds *list =
            has_default && weight->shape.type == feed.shape.type ? &s->overrides : &required;
        OSC_PUSH(arena_of(s), *list, feed);
    }
    s->request.given = required;
}

static void add_overrides(const osc_sampler *s, osc_feeds *feeds)
{
    for (size_t i = 0; i < s->overrides.len; i++)
        OSC_PUSH(arena_of(s), *feeds, s->overrides.at[i]);
}

static osc_sample sample_of(const osc_sampler *s, osc_feeds *feeds)
{
    add_overrides(s, feeds);
    return (osc_sample){.label = osc_feeds_text(arena_of(s), feeds), .feeds = *feeds};
}

osc_status osc_sampler_start(osc_sampler *s, osc_error *err)
{
    set_overrides_apart(s);
    OSC_TRY(osc_sampler_start_decoder(s, err));
    if (!s->generation) {
        osc_timings first;
        int attempts;
        bool taken;
        OSC_TRY(osc_first_run(s->client, &s->request, &s->timed, &first, &attempts, err));
        s->peak_bytes = (double)first.peak_bytes;
        s->run_ns = (double)first.wall_ns;
        for (size_t i = 0; s->timed.mix && i < s->timed.mix->requests.len; i++)
            add_overrides(s, &s->timed.mix->requests.at[i]);
        OSC_TRY(osc_sampler_offer(s, sample_of(s, &s->timed.feeds), &taken, err));
        if (!taken)
            return OSC_FAIL(err, OSC_BAD_INPUT,
                            "%s: fails in ONNX Runtime %s on its inputs; pass valid ones with "
                            "--inputs\n  Inputs: %s\n  ONNX Runtime says: %s",
                            s->request.model_path, s->client->version,
                            osc_feeds_text(arena_of(s), &s->timed.feeds), err->message);
    }
    for (size_t i = 0; i < s->timed.notes.len; i++)
        OSC_PUSH(arena_of(s), *s->notes, s->timed.notes.at[i]);
    return osc_arena_status(arena_of(s), err);
}

/* Whether an input, such as "input_lengths", states the size of an axis that is being changed. */
static bool states_a_changed_size(const osc_sampler *s, const osc_feed *feed, const osc_dims *dims)
{
    osc_dtype type = feed->shape.type;
    if (!osc_has_word(feed->name, OSC_LENGTH_WORDS) || feed->shape.rank > 1 ||
        !osc_dtype_is_plain(type) || osc_dtype_is_float(type))
        return false;
    double longest = -1;
    for (size_t i = 0; i < (size_t)osc_shape_elements(&feed->shape); i++)
        longest = fmax(longest, osc_element_get(type, feed->data.at, i));
    for (size_t i = 0; i < dims->len; i++) {
        int64_t old_size = s->timed.dims.at[i].size;
        if (dims->at[i].size != old_size && longest == (double)old_size)
            return true;
    }
    return false;
}

/* The timed inputs at other sizes. What the user gave is cropped or repeated, and the rest is
 * generated as before, from another seed. False if the sizes do not fit together. */
static bool resize_inputs(const osc_sampler *s, const osc_dims *dims, osc_feeds *out)
{
    osc_arena *arena = arena_of(s);
    const osc_ports *ports = s->request.inputs;
    const osc_feeds *timed = &s->timed.feeds;
    osc_input_request request = s->request;
    request.dims = *dims;
    request.given = request.shapes = (osc_feeds){0};
    request.seed += s->samples.len;
    /* Feeds are in the order of the ports, less the optional ones that were not given. */
    size_t count = timed->len - s->overrides.len;
    for (size_t p = 0, i = 0; p < ports->len && i < count; p++) {
        if (!osc_same(ports->at[p].name, timed->at[i].name))
            continue;
        if (ports->at[p].kind == OSC_PORT_TENSOR && !ports->at[p].shape.rank &&
            timed->at[i].shape.rank)
            OSC_PUSH(arena, request.shapes, timed->at[i]);
        i++;
    }
    osc_input_plan plan;
    osc_error ignored;
    if (osc_inputs_choose(arena, &request, s->timed.attempt, &plan, &ignored) != OSC_OK)
        return false;
    for (size_t i = 0, next = 0; i < count; i++) {
        osc_feed feed = timed->at[i];
        bool is_required = next < plan.feeds.len && osc_same(plan.feeds.at[next].name, feed.name);
        const osc_feed *generated = is_required ? &plan.feeds.at[next++] : NULL;
        if (generated && (!feed.source || states_a_changed_size(s, &feed, dims)))
            feed = *generated;
        else if (generated && !osc_feed_resize(arena, &feed, &generated->shape))
            return false;
        OSC_PUSH(arena, *out, feed);
    }
    return true;
}

static osc_status offer_sizes(osc_sampler *s, const osc_dims *dims, bool *taken, osc_error *err)
{
    osc_feeds feeds = {0};
    *taken = false;
    if (!resize_inputs(s, dims, &feeds))
        return osc_arena_status(arena_of(s), err);
    return osc_sampler_offer(s, sample_of(s, &feeds), taken, err);
}

/* Smaller where it can be, since each draft is run on it too. An image model may take only
 * multiples of its stride. Axes of different `index` get different sizes. */
static int64_t other_size(int64_t size, int attempt, size_t index)
{
    int64_t own = (int64_t)index;
    if (size < 4)
        return attempt ? size + 1 : size + 1 + own % 3;
    int64_t sizes[SIZES_TO_TRY] = {size * 5 / 8 + 2 * own + 1,
                                   size > 64 + 32 * own ? (size / 64 + own % 2) * 32 : size + 32,
                                   size / 2, 2 * size};
    return sizes[attempt];
}

typedef enum { VARY_ALL, VARY_ONE, VARY_ONE_AND_ITS_EQUALS } variation;

static osc_status vary(osc_sampler *s, variation how, size_t one, bool *varied, osc_error *err)
{
    const osc_dims *dims = &s->timed.dims;
    bool taken = false;
    for (int attempt = 0; attempt < SIZES_TO_TRY && !taken; attempt++) {
        osc_dims other = {0};
        for (size_t i = 0; i < dims->len; i++) {
            osc_dim dim = dims->at[i];
            bool follows = how == VARY_ONE_AND_ITS_EQUALS && dim.size == dims->at[one].size;
            if (how == VARY_ALL || i == one || follows)
                dim.size = other_size(dim.size, attempt, how == VARY_ALL ? i : 0);
            OSC_PUSH(arena_of(s), other, dim);
        }
        OSC_TRY(offer_sizes(s, &other, &taken, err));
        for (size_t i = 0; taken && i < other.len; i++)
            varied[i] |= other.at[i].size != dims->at[i].size;
    }
    return OSC_OK;
}

static bool has_random_input(const osc_feeds *feeds)
{
    for (size_t i = 0; i < feeds->len; i++)
        if (feeds->at[i].fill == OSC_FILL_UNIFORM)
            return true;
    return false;
}

/* The mix is in a random order, so its first requests will do. */
static osc_status offer_real_requests(osc_sampler *s, osc_error *err)
{
    const osc_request_mix *mix = s->timed.mix;
    for (size_t i = 0, count = 0; mix && i < mix->requests.len && count < REAL_SAMPLES; i++) {
        if (mix->indices.at[i] == mix->typical)
            continue;
        const osc_feeds *feeds = &mix->requests.at[i];
        const char *label = osc_arena_printf(arena_of(s), "%s, from %s",
                                             osc_feeds_text(arena_of(s), feeds), mix->labels.at[i]);
        bool taken;
        OSC_TRY(osc_sampler_offer(s, (osc_sample){.label = label, .feeds = *feeds}, &taken, err));
        count++;
    }
    return OSC_OK;
}

static bool times_padding(const osc_sampler *s)
{
    const osc_request_mix *mix = s->timed.mix;
    for (size_t i = 0; mix && i < mix->requests.len; i++)
        if (osc_feeds_have_padding(arena_of(s), &mix->requests.at[i], s->padding_mask))
            return true;
    return osc_feeds_have_padding(arena_of(s), &s->timed.feeds, s->padding_mask);
}

osc_status osc_sampler_finish(osc_sampler *s, osc_error *err)
{
    if (s->generation)
        return osc_sampler_finish_decoder(s, err);
    osc_arena *arena = arena_of(s);
    const osc_dims *dims = &s->timed.dims;
    bool *varied = OSC_NEW(arena, bool, dims->len);
    if (!varied)
        return OSC_FAIL_MEMORY(err);
    if (dims->len)
        OSC_TRY(vary(s, VARY_ALL, 0, varied, err));
    osc_buf fixed = {.arena = arena};
    for (size_t i = 0; i < dims->len; i++) {
        if (!varied[i])
            OSC_TRY(vary(s, VARY_ONE, i, varied, err));
        if (!varied[i])
            OSC_TRY(vary(s, VARY_ONE_AND_ITS_EQUALS, i, varied, err));
        if (!varied[i])
            osc_buf_join(&fixed, ", ", dims->at[i].name);
    }
    if (fixed.len)
        OSC_PUSH(arena, *s->notes,
                 osc_arena_printf(
                     arena,
                     "The model ran at no other size of %s, so the outputs are checked at one.",
                     osc_buf_string(&fixed)));
    bool taken;
    if (s->samples.len < 2 && has_random_input(&s->timed.feeds))
        OSC_TRY(offer_sizes(s, dims, &taken, err));
    osc_sample padded;
    for (size_t i = OSC_MIN(s->samples.len, 2); i-- > 0;)
        if (osc_sample_with_padding(arena, &s->samples.at[i], s->padding_mask, &padded))
            OSC_TRY(osc_sampler_offer(s, padded, &taken, err));
    OSC_TRY(offer_real_requests(s, err));
    if (s->padding_mask && !times_padding(s))
        OSC_PUSH(arena, *s->notes,
                 "The timed inputs have no padding, so skip-padding has nothing to skip. Pass a "
                 "padded batch with --inputs, or many with --data.");
    return osc_arena_status(arena, err);
}
