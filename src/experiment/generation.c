/* Measures the time to first token and the tokens a second. */
#include "experiment/generation.h"

#include "base/random.h"
#include "model/inputs/encoder.h"
#include "runtime/generator.h"
#include "runtime/stopwatch.h"

enum { USUAL_TOKENS = 128, MOST_PROMPT_IDS = 1 << 26 };

static osc_status check_fits(const osc_generation_state *g, osc_generation plan, osc_error *err)
{
    /* The last new token is never fed back, but genai makes room for it. An encoder has its own
     * positions. */
    const osc_node *search = osc_search_node(g->analysis.source);
    int64_t start_tokens = (int64_t)g->folder.start_tokens.len;
    int64_t length = g->encoder_reads_prompt
                         ? OSC_MAX(plan.prompt_tokens, start_tokens + plan.new_tokens - 1)
                     : search && osc_node_int(search, "model_type", 0)
                         ? OSC_MAX(plan.prompt_tokens, plan.new_tokens)
                         : plan.prompt_tokens + plan.new_tokens - (g->kind == OSC_BARE_DECODER);
    if (g->card.context > 0 && length > g->card.context)
        return OSC_FAIL(err, OSC_BAD_INPUT,
                        "%s: a prompt of %lld and %lld new tokens go past its context length of "
                        "%lld; pass a shorter "
                        "--prompt-tokens or fewer --new-tokens",
                        g->path, (long long)plan.prompt_tokens, (long long)plan.new_tokens,
                        (long long)g->card.context);
    if (plan.batch * plan.prompt_tokens > MOST_PROMPT_IDS)
        return OSC_FAIL(
            err, OSC_BAD_INPUT,
            "the prompts are past the limit of %d tokens in all; lower --batch or --prompt-tokens",
            MOST_PROMPT_IDS);
    return OSC_OK;
}

/* Makes the encoder's inputs. If it takes the prompt, the decoder gets its start tokens. */
static osc_status plan_encoder(osc_generation_state *g, osc_generation *plan, osc_error *err)
{
    osc_arena *arena = &g->workspace->arena;
    const osc_ints *start = &g->folder.start_tokens;
    OSC_TRY(osc_encoder_lay_out(arena, &g->encoder_request, plan->batch, &plan->prompt,
                                &g->encoder_inputs, err));
    plan->encoder_feeds = g->encoder_inputs.feeds;
    if (!g->encoder_reads_prompt)
        return OSC_OK;
    plan->prompt = (osc_ints){0};
    plan->prompt_tokens = (int64_t)start->len;
    for (size_t i = 0; i < (size_t)plan->batch * start->len; i++)
        OSC_PUSH(arena, plan->prompt, start->at[i % start->len]);
    return OSC_OK;
}

static osc_status make_plan(osc_generation_state *g, osc_generation plan, const osc_ints *exact,
                            osc_error *err)
{
    uint64_t state = (uint64_t)g->run->inputs.seed;
    double vocabulary =
        g->card.vocabulary > 0 ? (double)g->card.vocabulary : OSC_UNKNOWN_VOCABULARY;
    for (int64_t i = 0; i < plan.batch * plan.prompt_tokens; i++)
        OSC_PUSH(&g->workspace->arena, plan.prompt,
                 exact->len ? exact->at[(size_t)i % exact->len]
                            : (int64_t)(osc_random_unit(&state) * vocabulary));
    OSC_TRY(osc_arena_status(&g->workspace->arena, err));
    if (g->setup.encoder)
        OSC_TRY(plan_encoder(g, &plan, err));
    g->plan = plan;
    return osc_arena_status(&g->workspace->arena, err);
}

static osc_status time_search(osc_generation_state *g, const osc_generation *plan, int64_t *lead,
                              osc_error *err)
{
    osc_generation own = *plan;
    osc_timings first;
    OSC_TRY(osc_generation_lay_out(g, &own, &g->inputs, lead, err));
    OSC_TRY(osc_client_feed(&g->client, &g->inputs.feeds, err));
    OSC_TRY(osc_stopwatch_once(&g->client, &first, err));
    return osc_stopwatch_measure(&g->client, &g->schedule, &first, &g->steps, err);
}

/* A search shows no token until it is done, so its first token is timed by a search for just one.
 */
static osc_status measure_search(osc_generation_state *g, osc_generated *row, osc_error *err)
{
    osc_generation one = g->plan;
    int64_t lead, count = g->plan.new_tokens;
    one.new_tokens = 1;
    OSC_TRY(time_search(g, &one, &lead, err));
    osc_summary first_ns = g->steps.run_ns;
    OSC_TRY(time_search(g, &g->plan, &lead, err));
    osc_reply reply;
    OSC_TRY(osc_client_ask(&g->client, &(osc_request){.ask = OSC_ASK_SEQUENCE}, "running",
                           &g->workspace->arena, &reply, err));
    double rest_ns = g->steps.run_ns.median - first_ns.median;
    *row = (osc_generated){.batch = g->plan.batch,
                           .prompt_tokens = g->plan.prompt_tokens,
                           .new_tokens = count,
                           .decoder_prompt_tokens = g->plan.prompt_tokens,
                           .ttft_ns = first_ns,
                           .encoder_ns = osc_summarise(NULL, 0),
                           .token_ns = osc_summarise(NULL, 0),
                           .mean_token_ns =
                               count > 1 && rest_ns > 0 ? rest_ns / (double)(count - 1) : NAN,
                           .step_ns = OSC_NO_INTERVAL,
                           .sampling_ns = NAN,
                           .loop_ns = NAN,
                           .growth_ns = NAN,
                           .peak_bytes = (double)g->steps.peak_bytes};
    for (size_t i = (size_t)lead; i < reply.tokens.len; i++)
        OSC_PUSH(&g->workspace->arena, row->tokens, reply.tokens.at[i]);
    return OSC_OK;
}

static osc_status measure_row(osc_generation_state *g, osc_generation plan, const osc_ints *exact,
                              osc_generated_rows *rows, osc_error *err)
{
    osc_generated row;
    int64_t lead;
    OSC_TRY(make_plan(g, plan, exact, err));
    if (g->kind == OSC_SEARCH_NODE) {
        OSC_TRY(measure_search(g, &row, err));
    } else {
        OSC_TRY(osc_generation_lay_out(g, &g->plan, &g->inputs, &lead, err));
        OSC_TRY(osc_generator_measure(&g->client, &g->plan, &g->inputs.feeds, &g->schedule, &row,
                                      &g->steps, err));
    }
    OSC_TRY(osc_client_device_memory(&g->client, &row.device_memory, err));
    if (g->encoder_reads_prompt)
        row.prompt_tokens = plan.prompt_tokens;
    row.prompt_follows_encoder = g->setup.encoder && !g->encoder_reads_prompt;
    return OSC_PUSH(&g->workspace->arena, *rows, row) ? OSC_OK : OSC_FAIL_MEMORY(err);
}

static osc_ints or_just(osc_ints list, int64_t *only)
{
    return list.len ? list : (osc_ints){only, 1, 1};
}

static int64_t largest(osc_ints list)
{
    int64_t most = 0;
    for (size_t i = 0; i < list.len; i++)
        most = OSC_MAX(most, list.at[i]);
    return most;
}

static bool lacks_its_encoder(const osc_generation_state *g)
{
    if (g->setup.encoder)
        return false;
    for (size_t i = 0; g->kind == OSC_BARE_DECODER && i < g->ports.inputs.len; i++)
        if (osc_mentions(g->ports.inputs.at[i].name, "encoder cross"))
            return true;
    return false;
}

static void note_missing_encoder(osc_generation_state *g)
{
    osc_buf text = {.arena = &g->workspace->arena};
    osc_buf_printf(&text, "The encoder was not run: the prompt and the time to first token are the "
                          "decoder's alone. Name the folder to run both, or set the size of the "
                          "generated states with --dim");
    for (size_t i = 0; i < g->inputs.dims.len; i++)
        if (osc_mentions(g->inputs.dims.at[i].name, "encoder"))
            osc_buf_printf(&text, " (%s was %lld)", g->inputs.dims.at[i].name,
                           (long long)g->inputs.dims.at[i].size);
    osc_buf_printf(&text, ".");
    OSC_PUSH(&g->workspace->arena, g->notes, osc_buf_string(&text));
}

osc_status osc_generation_measure(osc_generation_state *g, osc_generated_rows *rows, osc_error *err)
{
    const osc_generation_request *options = g->options;
    osc_ints exact;
    OSC_TRY(osc_generation_prompt(g, &exact, err));
    bool has_media = options->images.len || options->audios.len;
    int64_t usual =
        g->card.context > 0 ? OSC_MAX(OSC_MIN(g->card.context / 2, USUAL_TOKENS), 1) : USUAL_TOKENS;
    int64_t one = 1, prompt = has_media              ? 0
                              : exact.len            ? (int64_t)exact.len
                              : lacks_its_encoder(g) ? 1
                                                     : usual;
    int64_t new_tokens = options->window.first ? (int64_t)options->window.last : usual;
    osc_ints batches = or_just(options->batches, &one),
             prompts = or_just(options->prompt_tokens, &prompt),
             lengths = or_just(options->new_tokens, &new_tokens);
    if ((int64_t)options->window.last > lengths.at[lengths.len - 1])
        return OSC_FAIL(err, OSC_USAGE,
                        "--window ends at token %zu, after the last of %lld; raise --new-tokens",
                        options->window.last, (long long)lengths.at[lengths.len - 1]);
    /* A text of a data set gives way to the new tokens. */
    int64_t room = g->card.context - (g->encoder_reads_prompt ? 0 : largest(lengths));
    if (g->data_prompt.len && g->card.context > 0)
        prompt = OSC_MAX(OSC_MIN(prompt, room), 1);
    if (g->data_prompt.len)
        exact.len = (size_t)prompt;
    OSC_TRY(check_fits(g,
                       (osc_generation){.batch = largest(batches),
                                        .prompt_tokens = largest(prompts),
                                        .new_tokens = largest(lengths)},
                       err));
    /* A decoder for the first step gives caches that are only as long as the prompt. */
    bool separate_caches = g->separate_caches || g->setup.first_step;
    for (size_t i = 0; i < batches.len * prompts.len * lengths.len; i++) {
        osc_generation plan = {.batch = batches.at[i / lengths.len / prompts.len],
                               .prompt_tokens = prompts.at[i / lengths.len % prompts.len],
                               .new_tokens = lengths.at[i % lengths.len],
                               .beams = OSC_MAX(options->beams, 1),
                               .suppressed = g->folder.suppressed,
                               .separate_caches = separate_caches,
                               .text = options->prompt,
                               .images = options->images,
                               .audios = options->audios};
        OSC_TRY(measure_row(g, plan, &exact, rows, err));
    }
    if (lacks_its_encoder(g))
        note_missing_encoder(g);
    for (size_t i = 0; i < g->encoder_inputs.notes.len; i++)
        OSC_PUSH(&g->workspace->arena, g->notes, g->encoder_inputs.notes.at[i]);
    return OSC_OK;
}

osc_status osc_generation_once(osc_generation_state *g, osc_generated *out, osc_error *err)
{
    osc_generated_rows rows = {0};
    g->schedule = (osc_schedule){.runs = 1};
    OSC_TRY(osc_generation_measure(g, &rows, err));
    *out = rows.len ? rows.at[0] : (osc_generated){0};
    return OSC_OK;
}
