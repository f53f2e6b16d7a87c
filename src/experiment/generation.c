/* Measures the time to first token and the tokens a second, and diagnoses prefill and decode apart.
 */
#include "experiment/generation.h"

#include "base/provider.h"
#include "base/random.h"

#include "runtime/generator.h"
#include "runtime/stopwatch.h"

enum { USUAL_TOKENS = 128, MOST_PROMPT_IDS = 1 << 26 };

static osc_status exact_prompt(osc_generation_state *g, osc_ints *out, osc_error *err)
{
    const osc_generation_request *options = g->options;
    *out = options->prompt_ids;
    bool has_media = options->images.len || options->audios.len;
    if (options->prompt && !has_media) {
        osc_reply reply;
        OSC_TRY(osc_client_ask(
            &g->client, &(osc_request){.ask = OSC_ASK_TOKENIZE, .generation.text = options->prompt},
            "tokenizing for", &g->workspace->arena, &reply, err));
        *out = reply.tokens;
    }
    for (size_t i = 0; g->card.vocabulary > 0 && i < out->len; i++)
        if (out->at[i] >= g->card.vocabulary)
            return OSC_FAIL(
                err, OSC_BAD_INPUT,
                "%s: has a vocabulary of %lld, so there is no token %lld; pass ids below that",
                g->setup.model, (long long)g->card.vocabulary, (long long)out->at[i]);
    return OSC_OK;
}

static osc_status check_fits(const osc_generation_state *g, osc_generation plan, osc_error *err)
{
    /* The last new token is never fed back, but genai makes room for it. An encoder has its own
     * positions. */
    const osc_node *search = osc_search_node(g->analysis.source);
    int64_t length = search && osc_node_int(search, "model_type", 0)
                         ? OSC_MAX(plan.prompt_tokens, plan.new_tokens)
                         : plan.prompt_tokens + plan.new_tokens - (g->kind == OSC_BARE_DECODER);
    if (g->card.context > 0 && length > g->card.context)
        return OSC_FAIL(err, OSC_BAD_INPUT,
                        "%s: a prompt of %lld and %lld new tokens go past its context length of "
                        "%lld; pass a shorter "
                        "--prompt-tokens or fewer --new-tokens",
                        g->setup.model, (long long)plan.prompt_tokens, (long long)plan.new_tokens,
                        (long long)g->card.context);
    if (plan.batch * plan.prompt_tokens > MOST_PROMPT_IDS)
        return OSC_FAIL(
            err, OSC_BAD_INPUT,
            "the prompts are past the limit of %d tokens in all; lower --batch or --prompt-tokens",
            MOST_PROMPT_IDS);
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
                           .ttft_ns = first_ns,
                           .token_ns = osc_summarise(NULL, 0),
                           .mean_token_ns =
                               count > 1 && rest_ns > 0 ? rest_ns / (double)(count - 1) : NAN,
                           .step_ns = OSC_NO_INTERVAL,
                           .sampling_ns = NAN,
                           .loop_ns = NAN,
                           .growth_ns = NAN,
                           .peak_bytes = (double)g->steps.peak_bytes,
                           .device_bytes = NAN};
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

static bool attends_to_an_encoder(const osc_generation_state *g)
{
    for (size_t i = 0; g->kind == OSC_BARE_DECODER && i < g->ports.inputs.len; i++)
        if (osc_mentions(g->ports.inputs.at[i].name, "encoder cross"))
            return true;
    return false;
}

static void note_missing_encoder(osc_generation_state *g)
{
    osc_buf text = {.arena = &g->workspace->arena};
    osc_buf_printf(&text, "The encoder was not run: the prompt and the time to first token are the "
                          "decoder's alone. Set the size of its generated states with --dim");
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
    OSC_TRY(exact_prompt(g, &exact, err));
    bool has_media = options->images.len || options->audios.len;
    int64_t usual =
        g->card.context > 0 ? OSC_MAX(OSC_MIN(g->card.context / 2, USUAL_TOKENS), 1) : USUAL_TOKENS;
    int64_t one = 1, prompt = has_media                  ? 0
                              : exact.len                ? (int64_t)exact.len
                              : attends_to_an_encoder(g) ? 1
                                                         : usual;
    int64_t new_tokens = options->window.first ? (int64_t)options->window.last : usual;
    osc_ints batches = or_just(options->batches, &one),
             prompts = or_just(options->prompt_tokens, &prompt),
             lengths = or_just(options->new_tokens, &new_tokens);
    if ((int64_t)options->window.last > lengths.at[lengths.len - 1])
        return OSC_FAIL(err, OSC_USAGE,
                        "--window ends at token %zu, after the last of %lld; raise --new-tokens",
                        options->window.last, (long long)lengths.at[lengths.len - 1]);
    OSC_TRY(check_fits(g,
                       (osc_generation){.batch = largest(batches),
                                        .prompt_tokens = largest(prompts),
                                        .new_tokens = largest(lengths)},
                       err));
    for (size_t i = 0; i < batches.len * prompts.len * lengths.len; i++) {
        osc_generation plan = {.batch = batches.at[i / lengths.len / prompts.len],
                               .prompt_tokens = prompts.at[i / lengths.len % prompts.len],
                               .new_tokens = lengths.at[i % lengths.len],
                               .beams = OSC_MAX(options->beams, 1),
                               .text = options->prompt,
                               .images = options->images,
                               .audios = options->audios};
        OSC_TRY(measure_row(g, plan, &exact, rows, err));
    }
    if (attends_to_an_encoder(g))
        note_missing_encoder(g);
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

/* The median of the unprofiled steps at the contexts that were profiled. */
static double decode_target_ns(osc_generation_state *g, const osc_generated *row)
{
    const osc_selection *window = &g->options->window;
    if (!window->first || window->last < 2)
        return row->token_ns.median;
    size_t first = OSC_MAX(window->first, 2) - 2, count = window->last - 1 - first;
    int64_t *times =
        osc_arena_copy(&g->workspace->arena, row->steps.at + first, count * sizeof *times);
    return times ? osc_median(times, count) : NAN;
}

osc_status osc_generation_diagnose(osc_generation_state *g, const osc_generated *row,
                                   osc_live *live, osc_error *err)
{
    osc_analysis *analysis = &g->analysis;
    osc_setup graph_setup = g->setup;
    osc_live_model model = {.workspace = g->workspace,
                            .runtime = g->client.runtime,
                            .setup = &graph_setup,
                            .run = g->run};
    /* genai's own session options are not ours to repeat, so its decoder is joined by names. */
    if (g->kind != OSC_GENAI_FOLDER)
        OSC_TRY(osc_inspect_graph(&model, analysis, &g->notes, err));
    *live = (osc_live){.latency = &g->steps,
                       .release = g->client.version,
                       .provider = osc_provider_label(&analysis->arena, g->ports.provider),
                       .threads = g->setup.threads ? g->setup.threads
                                                   : analysis->trace->sessions.at[0].threads};
    OSC_TRY(osc_inspect_machine(&model, analysis, live, err));
    osc_selection selection = {.kind = OSC_SELECT_ALL, .same_inputs = g->kind == OSC_SEARCH_NODE};
    if (g->kind == OSC_SEARCH_NODE) {
        selection.kind = OSC_SELECT_STEADY;
    } else {
        selection.generation = g->prefill_runs != SIZE_MAX;
        selection.prefill_runs = g->prefill_runs;
        live->generates = true;
        live->in_genai = g->kind == OSC_GENAI_FOLDER;
        live->prefill_ns = row->ttft_ns.median;
        live->prefill_is_partial = g->lacks_encoders;
        live->decode_ns = decode_target_ns(g, row);
    }
    return osc_analysis_diagnose(analysis, &selection, live, err);
}
