/* The generation that a decoder is timed on, and the steps that it is checked on. */
#include "workflows/optimize/samples.h"

#include "experiment/mix.h"
#include "model/inputs/decoder.h"

enum { PROMPT_TOKENS = 256, MOST_REAL_CACHE_BYTES = 1 << 27 };

/* A model that runs on both of these is taken for a decoder. */
static const osc_step_sizes first_steps[] = {
    {.batch = 1, .new_tokens = 7},
    {.batch = 1, .past = 19, .new_tokens = 1},
};

static const osc_step_sizes other_steps[] = {
    {.batch = 1, .new_tokens = 1},
    {.batch = 1, .past = 4, .new_tokens = 3},
    {.batch = 2, .past = 5, .new_tokens = 3},
    {.batch = 2, .new_tokens = 9, .padding = {3, 0}},
    {.batch = 2, .past = 11, .new_tokens = 1, .padding = {0, 5}},
};

static osc_arena *arena_of(const osc_sampler *s)
{
    return &s->client->workspace->arena;
}

/* The first of the decoder's inputs that is driven in this way, or NULL. */
static const osc_feed *first_of_kind(const osc_decoder_ports *decoder, osc_drive_kind kind)
{
    for (size_t i = 0; i < decoder->feeds.len; i++)
        if (decoder->plan.drives.at[i].kind == kind)
            return &decoder->feeds.at[i];
    return NULL;
}

/* `fixed` are the user's values for inputs that stay the same at every step. False if the model
 * cannot be driven as a decoder. */
static bool lay_out(const osc_sampler *s, const osc_model_card *card, osc_feeds fixed,
                    int64_t batch, int64_t prompt_tokens, osc_decoder_ports *out)
{
    osc_arena *arena = arena_of(s);
    osc_input_request request = s->request;
    request.given = fixed;
    /* Every draft is driven alike, and not all can share one buffer between a cache's two ends. */
    *out = (osc_decoder_ports){.plan = {.batch = batch,
                                        .prompt_tokens = prompt_tokens,
                                        .new_tokens = OSC_OPTIMIZE_NEW_TOKENS,
                                        .beams = 1,
                                        .separate_caches = true},
                               .vocabulary = card->vocabulary};
    osc_input_plan inputs;
    osc_error ignored;
    if (osc_decoder_lay_out(arena, &request, card, &out->plan, &inputs, &ignored) != OSC_OK)
        return false;
    out->feeds = inputs.feeds;
    for (size_t i = 0; i < s->overrides.len; i++)
        if (OSC_PUSH(arena, out->plan.drives,
                     (osc_drive){.kind = OSC_DRIVE_FIXED, .output = OSC_NONE}))
            OSC_PUSH(arena, out->feeds, s->overrides.at[i]);
    return !arena->failed;
}

static osc_feeds fixed_inputs(const osc_sampler *s, const osc_feeds *own)
{
    osc_feeds fixed = {0};
    for (size_t i = 0; i < s->decoder.feeds.len; i++) {
        osc_drive_kind kind = s->decoder.plan.drives.at[i].kind;
        const osc_feed *feed = osc_feed_named(own, s->decoder.feeds.at[i].name);
        if (feed && feed->source && (kind == OSC_DRIVE_FIXED || kind == OSC_DRIVE_CROSS_CACHE))
            OSC_PUSH(arena_of(s), fixed, *feed);
    }
    return fixed;
}

/* The step that the user's inputs stand for, once `profile`'s rules have completed them. */
static osc_step_sizes own_step(const osc_decoder_ports *decoder, const osc_feeds *own)
{
    const osc_feed *empty_cache = first_of_kind(decoder, OSC_DRIVE_CACHE);
    const osc_shape *ids =
        &osc_feed_named(own, first_of_kind(decoder, OSC_DRIVE_TOKENS)->name)->shape;
    return (osc_step_sizes){.batch = osc_shape_dim(ids, 0),
                            .past = osc_shape_dim(&osc_feed_named(own, empty_cache->name)->shape,
                                                  osc_cache_time_axis(&empty_cache->shape)),
                            .new_tokens = osc_shape_dim(ids, 1)};
}

/* The user's ids, cropped or repeated, or else random ones. */
static void fill_prompt(const osc_sampler *s, const osc_feed *own_ids, osc_generation *plan)
{
    int64_t vocabulary = s->decoder.vocabulary > 0 ? s->decoder.vocabulary : OSC_UNKNOWN_VOCABULARY;
    int64_t dims[] = {plan->batch, plan->prompt_tokens};
    osc_feed ids = own_ids ? *own_ids : (osc_feed){0};
    bool has_ids =
        own_ids && osc_feed_resize(arena_of(s), &ids, &(osc_shape){.rank = 2, .dims = dims});
    for (size_t i = 0; i < (size_t)(dims[0] * dims[1]); i++)
        OSC_PUSH(arena_of(s), plan->prompt,
                 has_ids ? (int64_t)osc_element_get(ids.shape.type, ids.data.at, i)
                         : (int64_t)(osc_mix(s->request.seed + i + 1) >> 1) % vocabulary);
}

/* Its tokens are those of the timed prompt. */
static osc_sample sample_of_step(const osc_sampler *s, const osc_ints *prompt, osc_step_sizes step)
{
    osc_arena *arena = arena_of(s);
    osc_sample sample =
        osc_decoder_sample(arena, &s->decoder, step, s->request.seed + s->samples.len);
    for (size_t i = 0; prompt->len && i < sample.feeds.len; i++) {
        osc_feed *feed = &sample.feeds.at[i];
        if (s->decoder.plan.drives.at[i].kind != OSC_DRIVE_TOKENS)
            continue;
        size_t bytes = (size_t)osc_shape_bytes(&feed->shape);
        char *data = osc_arena_alloc(arena, bytes, 1);
        for (size_t k = 0; data && k < (size_t)osc_shape_elements(&feed->shape); k++)
            osc_element_set(feed->shape.type, data, k,
                            (double)prompt->at[((size_t)step.past + k) % prompt->len]);
        feed->fill = OSC_FILL_DATA;
        feed->data = (osc_str){data, data ? bytes : 0};
    }
    return sample;
}

/* Replaces a sample's random caches with those that the original makes of the tokens before the
 * step. A trained model amplifies rounding on a random cache: SmolLM2's errors are ten times those
 * on its own, and past the tolerance. The caches stay random if they are huge or cannot be made. */
static osc_status use_real_caches(osc_sampler *s, const osc_ints *prompt, osc_step_sizes step,
                                  osc_sample *sample, osc_error *err)
{
    osc_arena *arena = arena_of(s);
    double bytes = 0;
    for (size_t i = 0; i < sample->feeds.len; i++)
        bytes += osc_shape_bytes(&sample->feeds.at[i].shape);
    if (!step.past || bytes > MOST_REAL_CACHE_BYTES || !OSC_RESERVE(arena, s->prefills, 1))
        return OSC_OK;
    osc_sample prefill =
        sample_of_step(s, prompt, (osc_step_sizes){.batch = step.batch, .new_tokens = step.past});
    osc_saved_outputs *made = &s->prefills.at[s->prefills.len];
    osc_status status = osc_client_save_outputs(s->client, &prefill.feeds, arena, made, err);
    if (status != OSC_OK)
        return status == OSC_REFUSED ? OSC_OK : status;
    s->prefills.len++;
    for (size_t i = 0; i < sample->feeds.len; i++) {
        osc_drive drive = s->decoder.plan.drives.at[i];
        osc_feed *cache = &sample->feeds.at[i];
        if (drive.kind < OSC_DRIVE_CACHE || cache->source)
            continue;
        const osc_feed *present =
            osc_feed_named(&made->tensors, s->request.outputs->at[drive.output].name);
        if (present && osc_same(osc_shape_text(arena, &present->shape),
                                osc_shape_text(arena, &cache->shape))) {
            cache->fill = OSC_FILL_DATA;
            cache->data = present->data;
        }
    }
    return OSC_OK;
}

static osc_status offer_step(osc_sampler *s, const osc_ints *prompt, osc_step_sizes step,
                             bool *taken, osc_error *err)
{
    if (!first_of_kind(&s->decoder, OSC_DRIVE_MASK))
        step.padding[0] = step.padding[1] = 0;
    osc_sample sample = sample_of_step(s, prompt, step);
    OSC_TRY(use_real_caches(s, prompt, step, &sample, err));
    return osc_sampler_offer(s, sample, taken, err);
}

static osc_status offer_own_step(osc_sampler *s, const osc_ints *prompt, const osc_feeds *own,
                                 bool *taken, osc_error *err)
{
    osc_sample sample = sample_of_step(s, prompt, own_step(&s->decoder, own));
    OSC_TRY(use_real_caches(s, prompt, own_step(&s->decoder, own), &sample, err));
    for (size_t i = 0; i < sample.feeds.len; i++) {
        const osc_feed *feed = osc_feed_named(own, sample.feeds.at[i].name);
        if (feed && feed->source)
            sample.feeds.at[i] = *feed;
    }
    sample.label =
        osc_arena_printf(arena_of(s), "%s, from %s", sample.label, s->request.given.at[0].source);
    return osc_sampler_offer(s, sample, taken, err);
}

/* Fills `s->decoder`, which has a batch of one, and `timed`. `own` gets the user's inputs.
 * `text` has the tokens of a data set's request, or none. */
static bool plan_generation(osc_sampler *s, const osc_ints *text, osc_input_plan *own,
                            osc_decoder_ports *timed)
{
    osc_arena *arena = arena_of(s);
    osc_error ignored;
    osc_model_card card;
    if (osc_model_card_read(arena, s->request.model_path, &card, &ignored) != OSC_OK)
        return false;
    osc_card_complete(&s->request, &card);
    int64_t longest =
        card.context > 0 ? OSC_MAX(card.context - OSC_OPTIMIZE_NEW_TOKENS, 2) : INT64_MAX;
    int64_t usual = OSC_MIN(PROMPT_TOKENS, longest);
    if (!lay_out(s, &card, (osc_feeds){0}, 1, usual, &s->decoder) ||
        !first_of_kind(&s->decoder, OSC_DRIVE_TOKENS))
        return false;
    if (s->request.given.len && osc_inputs_choose(arena, &s->request, 0, own, &ignored) != OSC_OK)
        return false;

    const osc_feed *ids =
        osc_feed_named(&own->feeds, first_of_kind(&s->decoder, OSC_DRIVE_TOKENS)->name);
    ids = ids && ids->source ? ids : NULL;
    osc_step_sizes step = ids ? own_step(&s->decoder, &own->feeds) : (osc_step_sizes){0};
    /* The ids of a step on a full cache are too few to stand for a prompt. */
    bool is_prompt = step.batch > 0 && step.new_tokens > 1 && !step.past;
    osc_feeds fixed = fixed_inputs(s, &own->feeds);
    osc_step_sizes prompt = {.batch = is_prompt ? step.batch : 1,
                             .new_tokens = is_prompt ? OSC_MIN(step.new_tokens, longest) : usual};
    if (text->len)
        prompt = (osc_step_sizes){.batch = 1, .new_tokens = OSC_MIN((int64_t)text->len, longest)};
    if (s->wanted)
        prompt =
            (osc_step_sizes){.batch = s->wanted->batch, .new_tokens = s->wanted->prompt_tokens};
    if (!lay_out(s, &card, fixed, 1, usual, &s->decoder) ||
        !lay_out(s, &card, fixed, prompt.batch, prompt.new_tokens, timed))
        return false;
    if (s->wanted)
        timed->plan.prompt = s->wanted->prompt;
    else if (text->len)
        timed->plan.prompt = (osc_ints){.at = text->at, .len = (size_t)prompt.new_tokens};
    else
        fill_prompt(s, ids, &timed->plan);
    return !arena->failed;
}

osc_status osc_sampler_start_decoder(osc_sampler *s, osc_error *err)
{
    osc_input_plan own = {0};
    osc_decoder_ports *timed = OSC_NEW(arena_of(s), osc_decoder_ports, 1);
    osc_ints text = {0};
    osc_request_mix *mix = NULL;
    bool is_decoder = timed && plan_generation(s, &text, &own, timed);
    if (is_decoder && s->request.data && !s->wanted) {
        const char *name = first_of_kind(&s->decoder, OSC_DRIVE_TOKENS)->name;
        OSC_TRY(osc_typical_prompt(s->client->workspace, &s->request, name, &text, &mix, err));
        is_decoder = plan_generation(s, &text, &own, timed);
    }
    for (size_t i = 0; is_decoder && i < OSC_COUNT_OF(first_steps); i++) {
        osc_step_sizes step = first_steps[i];
        step.past = OSC_MIN(step.past, s->decoder.plan.prompt_tokens);
        OSC_TRY(offer_step(s, &timed->plan.prompt, step, &is_decoder, err));
    }
    if (is_decoder && own.feeds.len)
        OSC_TRY(offer_own_step(s, &timed->plan.prompt, &own.feeds, &is_decoder, err));
    if (is_decoder) {
        s->generation = &timed->plan;
        s->timed = (osc_input_plan){.feeds = timed->feeds, .notes = own.notes, .mix = mix};
        s->peak_bytes = 2 * (double)s->request.model->file.len;
    } else {
        osc_sampler_close(s);
        s->samples.len = 0;
    }
    return osc_arena_status(arena_of(s), err);
}

osc_status osc_sampler_finish_decoder(osc_sampler *s, osc_error *err)
{
    const osc_generation *plan = s->generation;
    const osc_step_sizes timed_steps[] = {
        {.batch = plan->batch, .new_tokens = plan->prompt_tokens},
        {.batch = plan->batch, .past = plan->prompt_tokens, .new_tokens = 1},
    };
    bool taken;
    for (size_t i = 0; i < OSC_COUNT_OF(other_steps); i++)
        OSC_TRY(offer_step(s, &plan->prompt, other_steps[i], &taken, err));
    for (size_t i = 0; i < OSC_COUNT_OF(timed_steps); i++)
        OSC_TRY(offer_step(s, &plan->prompt, timed_steps[i], &taken, err));
    return osc_arena_status(arena_of(s), err);
}
