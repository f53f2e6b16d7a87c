/* Finds inputs of several sizes that the model accepts. */
#include "workflows/optimize/optimizing.h"

#include "experiment/first_run.h"
#include "model/inputs/decoder.h"

enum { CONTEXT = 256, STEPS = 16 };

osc_status osc_optimizing_run(osc_optimizing *o, const osc_setup *setup, const osc_samples *samples,
                              osc_arena *arena, osc_feeds *out, osc_error *err)
{
    osc_client client;
    osc_status status = osc_client_start(&client, o->workspace, o->runtime, err);
    if (status == OSC_OK)
        status = osc_client_open(&client, setup, err);
    for (size_t i = 0; status == OSC_OK && i < samples->len; i++) {
        if ((status = osc_client_feed(&client, &samples->at[i].feeds, err)) == OSC_OK)
            status = osc_client_outputs(&client, arena, &out[i], err);
        if (status == OSC_REFUSED)
            osc_error_set(err, "at %s: %s", samples->at[i].label, err->message);
    }
    osc_process_stop(&client.process, 0, NULL);
    return status == OSC_RUNTIME || status == OSC_BAD_INPUT ? OSC_REFUSED : status;
}

typedef struct {
    osc_optimizing *o;
    osc_draft_model *original;
    osc_client client;
    osc_input_request request;
    OSC_ARRAY(osc_feeds) outputs;
} sampler;

/* Keeps the sample if the model runs on it. */
static osc_status offer(sampler *s, osc_sample sample, bool *taken, osc_error *err)
{
    osc_feeds outputs;
    osc_status status = osc_client_feed(&s->client, &sample.feeds, err);
    if (status == OSC_OK)
        status = osc_client_outputs(&s->client, &s->original->arena, &outputs, err);
    if ((*taken = status == OSC_OK) && OSC_PUSH(&s->original->arena, s->outputs, outputs))
        OSC_PUSH(&s->o->workspace->arena, s->o->samples, sample);
    return status == OSC_REFUSED ? OSC_OK : status;
}

static osc_status offer_dims(sampler *s, osc_dims dims, bool *taken, osc_error *err)
{
    osc_arena *arena = &s->o->workspace->arena;
    osc_input_request request = s->request;
    request.dims = dims;
    request.given.len = request.shapes.len = 0;
    request.seed += s->o->samples.len;
    osc_input_plan plan;
    *taken = false;
    if (osc_inputs_choose(arena, &request, 0, &plan, err) != OSC_OK)
        return osc_arena_status(arena, err);
    return offer(s, (osc_sample){osc_feeds_text(arena, &plan.feeds), plan.feeds, .step.batch = 0},
                 taken, err);
}

/* Smaller where it can be, since the model is run on each sample many times. An image model may
 * take only multiples of its stride. */
static int64_t other_size(int64_t size, int attempt, size_t index)
{
    int64_t own = (int64_t)index;
    if (size < 4)
        return attempt ? size + 1 : size + 1 + own % 3;
    int64_t sizes[] = {size * 5 / 8 + 2 * own + 1,
                       size > 64 + 32 * own ? (size / 64 + own % 2) * 32 : size + 32, size / 2,
                       2 * size};
    return sizes[attempt];
}

/* All sizes at once if that works, and otherwise those that are equal together, or one by one. */
static osc_status vary(sampler *s, const osc_dims *dims, bool *varied, size_t only,
                       bool with_equals, osc_error *err)
{
    bool taken = false;
    for (int attempt = 0; attempt < 4 && !taken; attempt++) {
        osc_dims other = {0};
        for (size_t i = 0; i < dims->len; i++) {
            osc_dim dim = dims->at[i];
            if (only == SIZE_MAX || i == only || (with_equals && dim.size == dims->at[only].size))
                dim.size = other_size(dim.size, attempt, only == SIZE_MAX ? i : 0);
            OSC_PUSH(&s->o->workspace->arena, other, dim);
        }
        OSC_TRY(offer_dims(s, other, &taken, err));
        for (size_t i = 0; taken && i < other.len; i++)
            varied[i] |= other.at[i].size != dims->at[i].size;
    }
    return OSC_OK;
}

static osc_status sample_plain(sampler *s, osc_error *err)
{
    osc_optimizing *o = s->o;
    osc_arena *arena = &o->workspace->arena;
    osc_input_plan plan;
    osc_timings first;
    int attempts;
    bool taken;
    OSC_TRY(osc_first_run(&s->client, &s->request, &plan, &first, &attempts, err));
    o->peak_bytes = (double)first.peak_bytes;
    osc_sample timed = {osc_feeds_text(arena, &plan.feeds), plan.feeds, .step.batch = 0};
    OSC_TRY(offer(s, timed, &taken, err));
    bool *varied = OSC_NEW(arena, bool, plan.dims.len);
    if (!varied || !taken)
        return varied ? OSC_RUNTIME : OSC_FAIL_MEMORY(err);
    if (plan.dims.len)
        OSC_TRY(vary(s, &plan.dims, varied, SIZE_MAX, false, err));
    osc_buf fixed = {.arena = arena};
    for (size_t i = 0; i < plan.dims.len; i++) {
        for (int with_equals = 0; with_equals < 2 && !varied[i]; with_equals++)
            OSC_TRY(vary(s, &plan.dims, varied, i, with_equals, err));
        if (!varied[i])
            osc_buf_join(&fixed, ", ", plan.dims.at[i].name);
    }
    if (fixed.len)
        OSC_PUSH(arena, o->notes,
                 osc_arena_printf(
                     arena,
                     "The model ran at no other size of %s, so the outputs are checked at one.",
                     osc_buf_string(&fixed)));
    if (o->samples.len < 2)
        OSC_TRY(offer_dims(s, plan.dims, &taken, err));
    return o->samples.len < 2 ? offer(s, timed, &taken, err) : OSC_OK;
}

/* Succeeds with no sample if the model is no decoder. */
static osc_status sample_decoder(sampler *s, osc_error *err)
{
    static const osc_step_sizes steps[] = {{1, 0, 7, {0}},      {1, 19, 1, {0}},    {1, 4, 3, {0}},
                                           {2, 0, 9, {3, 0}},   {2, 11, 1, {0, 5}}, {1, 0, 1, {0}},
                                           {1, CONTEXT, 1, {0}}};
    osc_optimizing *o = s->o;
    osc_arena *arena = &o->workspace->arena;
    osc_decoder_ports *d = OSC_NEW(arena, osc_decoder_ports, 1);
    osc_model_card card = {-1, -1, -1, -1};
    osc_input_plan plan;
    if (!d || osc_model_card_read(arena, s->request.model_path, &card, err) != OSC_OK)
        return osc_arena_status(arena, err);
    osc_card_complete(&s->request, &card);
    int64_t prompt = card.context > 0 ? OSC_MIN(CONTEXT, card.context - STEPS - 1) : CONTEXT;
    *d = (osc_decoder_ports){.plan = {1, OSC_MAX(prompt, 2), STEPS + 1, 1, .logits = 0},
                             .outputs = *s->request.outputs,
                             .context = card.context,
                             .vocabulary = card.vocabulary};
    if (osc_decoder_lay_out(arena, &s->request, &card, &d->plan, &plan, err) != OSC_OK)
        return osc_arena_status(arena, err);
    d->feeds = plan.feeds;
    bool masks = false, taken = true;
    for (size_t i = 0; i < d->feeds.len; i++) {
        osc_drive *drive = &d->plan.drives.at[i];
        masks |= drive->kind == OSC_DRIVE_MASK;
        /* Every draft is driven alike, and not all can share a buffer. */
        for (uint32_t a = d->feeds.at[i].shape.rank;
             drive->kind == OSC_DRIVE_SHARED_CACHE && a-- > 0;) {
            if (d->feeds.at[i].shape.dims[a] == d->plan.prompt_tokens + d->plan.new_tokens) {
                d->feeds.at[i].shape.dims[a] = 0;
                drive->kind = OSC_DRIVE_CACHE;
            }
        }
    }
    for (int64_t i = 0; i < d->plan.prompt_tokens; i++)
        OSC_PUSH(arena, d->plan.prompt,
                 (int64_t)(osc_mix((uint64_t)i + 1) >> 1) %
                     (card.vocabulary > 0 ? card.vocabulary : OSC_UNKNOWN_VOCABULARY));
    for (size_t i = 0; i < OSC_COUNT_OF(steps) && (taken || i > 2); i++) {
        osc_step_sizes step = steps[i];
        step.past = OSC_MIN(step.past, d->plan.prompt_tokens);
        if (!masks)
            step.padding[0] = step.padding[1] = 0;
        OSC_TRY(offer(s, osc_decoder_sample(arena, d, step, s->request.seed + i), &taken, err));
        taken |= i > 1;
    }
    o->decoder = taken ? d : NULL;
    o->samples.len = s->outputs.len = taken ? o->samples.len : 0;
    o->peak_bytes = 2 * (double)s->original->model->file.len;
    return OSC_OK;
}

static void note_unchecked(sampler *s)
{
    osc_arena *arena = &s->o->workspace->arena;
    osc_buf names = {.arena = arena};
    for (size_t i = 0; s->outputs.len && i < s->request.outputs->len; i++) {
        const char *name = s->request.outputs->at[i].name;
        bool compared = false;
        for (size_t k = 0; k < s->outputs.at[0].len; k++)
            compared |= osc_same(s->outputs.at[0].at[k].name, name);
        if (!compared)
            osc_buf_join(&names, ", ", name);
    }
    if (names.len)
        OSC_PUSH(arena, s->o->notes,
                 osc_arena_printf(
                     arena, "Only tensors can be compared, so these outputs are not checked: %s.",
                     osc_buf_string(&names)));
}

static osc_status sample(sampler *s, osc_error *err)
{
    osc_optimizing *o = s->o;
    const osc_optimize_request *options = o->options;
    const osc_setup *setup = &s->original->setup;
    OSC_TRY(osc_client_start_chosen(&s->client, o->workspace, options->run.ort, &o->notes, err));
    o->runtime = s->client.runtime;
    o->version = s->client.version;
    osc_task_progress(o->workspace->task, "running %s in ONNX Runtime %s", setup->model,
                      o->version);
    OSC_TRY(osc_client_open(&s->client, setup, err));
    OSC_TRY(osc_input_request_prepare(&o->workspace->arena, &options->run.inputs, setup->model,
                                      s->original->model, &s->request, err));
    s->request.inputs = &s->client.opened.inputs;
    s->request.outputs = &s->client.opened.outputs;
    OSC_TRY(sample_decoder(s, err));
    if (!o->decoder)
        OSC_TRY(sample_plain(s, err));
    note_unchecked(s);
    return OSC_OK;
}

osc_status osc_optimizing_sample(osc_optimizing *o, osc_draft_model *original, osc_error *err)
{
    sampler s = {o, original, .outputs.len = 0};
    osc_status status = sample(&s, err);
    if (s.client.workspace)
        osc_process_stop(&s.client.process, 0, NULL);
    original->outputs = s.outputs.at;
    OSC_TRY(osc_arena_status(&original->arena, err));
    return status == OSC_OK ? osc_arena_status(&o->workspace->arena, err) : status;
}
