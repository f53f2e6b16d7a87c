/* ortscope generate: time to first token and tokens a second, then prefill and decode apart. */
#include "workflows/generate/generating.h"

#include "base/provider.h"
#include "base/random.h"
#include "io/file.h"
#include "runtime/generator.h"
#include "runtime/stopwatch.h"

enum { USUAL_TOKENS = 128, MOST_PROMPT_IDS = 1 << 26 };

typedef OSC_ARRAY(osc_generated) table;

static osc_status exact_prompt(osc_generating *g, osc_ints *out, osc_error *err)
{
    const osc_options *options = g->options;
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

static osc_status check_fits(const osc_generating *g, osc_generation plan, osc_error *err)
{
    /* The last new token is never fed back, but genai makes room for it. An encoder has its own
     * positions. */
    const osc_node *search = osc_search_node(g->study.source);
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

static osc_status make_plan(osc_generating *g, osc_generation plan, const osc_ints *exact,
                            osc_error *err)
{
    uint64_t state = (uint64_t)g->options->seed;
    double vocabulary =
        g->card.vocabulary > 0 ? (double)g->card.vocabulary : OSC_UNKNOWN_VOCABULARY;
    for (int64_t i = 0; i < plan.batch * plan.prompt_tokens; i++)
        OSC_PUSH(&g->workspace->arena, plan.prompt,
                 exact->len ? exact->at[(size_t)i % exact->len]
                            : (int64_t)(osc_random_unit(&state) * vocabulary));
    g->plan = plan;
    return osc_arena_status(&g->workspace->arena, err);
}

static osc_status time_search(osc_generating *g, const osc_generation *plan, int64_t *lead,
                              osc_error *err)
{
    osc_generation own = *plan;
    osc_timings first;
    OSC_TRY(osc_generating_lay_out(g, &own, &g->inputs, lead, err));
    OSC_TRY(osc_client_feed(&g->client, &g->inputs.feeds, err));
    OSC_TRY(osc_stopwatch_once(&g->client, &first, err));
    return osc_stopwatch_measure(&g->client, &g->schedule, &first, &g->steps, err);
}

/* A search shows no token until it is done, so its first token is timed by a search for just one.
 */
static osc_status measure_search(osc_generating *g, osc_generated *row, osc_error *err)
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
    *row = (osc_generated){g->plan.batch,
                           g->plan.prompt_tokens,
                           count,
                           first_ns,
                           osc_summarise(NULL, 0),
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

static osc_status measure_row(osc_generating *g, osc_generation plan, const osc_ints *exact,
                              table *rows, osc_error *err)
{
    osc_generated row;
    int64_t lead;
    OSC_TRY(make_plan(g, plan, exact, err));
    if (g->kind == OSC_SEARCH_NODE) {
        OSC_TRY(measure_search(g, &row, err));
    } else {
        OSC_TRY(osc_generating_lay_out(g, &g->plan, &g->inputs, &lead, err));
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

static bool attends_to_an_encoder(const osc_generating *g)
{
    for (size_t i = 0; g->kind == OSC_BARE_DECODER && i < g->ports.inputs.len; i++)
        if (osc_mentions(g->ports.inputs.at[i].name, "encoder cross"))
            return true;
    return false;
}

static void note_missing_encoder(osc_generating *g)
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

static osc_status measure(osc_generating *g, table *rows, osc_error *err)
{
    const osc_options *options = g->options;
    osc_ints exact;
    OSC_TRY(exact_prompt(g, &exact, err));
    bool has_media = options->images.len || options->audios.len;
    int64_t usual =
        g->card.context > 0 ? OSC_MAX(OSC_MIN(g->card.context / 2, USUAL_TOKENS), 1) : USUAL_TOKENS;
    int64_t one = 1, prompt = has_media                  ? 0
                              : exact.len                ? (int64_t)exact.len
                              : attends_to_an_encoder(g) ? 1
                                                         : usual;
    int64_t fresh = options->window.first ? (int64_t)options->window.last : usual;
    osc_ints batches = or_just(options->batches, &one),
             prompts = or_just(options->prompt_tokens, &prompt),
             news = or_just(options->new_tokens, &fresh);
    if ((int64_t)options->window.last > news.at[news.len - 1])
        return OSC_FAIL(err, OSC_USAGE,
                        "--window ends at token %zu, after the last of %lld; raise --new-tokens",
                        options->window.last, (long long)news.at[news.len - 1]);
    OSC_TRY(check_fits(g,
                       (osc_generation){.batch = largest(batches),
                                        .prompt_tokens = largest(prompts),
                                        .new_tokens = largest(news)},
                       err));
    for (size_t i = 0; i < batches.len * prompts.len * news.len; i++) {
        osc_generation plan = {.batch = batches.at[i / news.len / prompts.len],
                               .prompt_tokens = prompts.at[i / news.len % prompts.len],
                               .new_tokens = news.at[i % news.len],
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

osc_status osc_generating_once(osc_generating *g, osc_generated *out, osc_error *err)
{
    table rows = {0};
    g->schedule = (osc_schedule){.runs = 1};
    OSC_TRY(measure(g, &rows, err));
    *out = rows.len ? rows.at[0] : (osc_generated){0};
    return OSC_OK;
}

/* The median of the unprofiled steps at the contexts that were profiled. */
static double decode_target_ns(osc_generating *g, const osc_generated *row)
{
    const osc_selection *window = &g->options->window;
    if (!window->first || window->last < 2)
        return row->token_ns.median;
    size_t first = OSC_MAX(window->first, 2) - 2, count = window->last - 1 - first;
    int64_t *times =
        osc_arena_copy(&g->workspace->arena, row->steps.at + first, count * sizeof *times);
    return times ? osc_median(times, count) : NAN;
}

osc_status osc_generating_diagnose(osc_generating *g, const osc_generated *row, osc_live *live,
                                   osc_error *err)
{
    osc_study *study = &g->study;
    osc_setup graph_setup = g->setup;
    osc_specimen specimen = {g->workspace, g->client.runtime, &graph_setup, NULL, g->options};
    /* genai's own session options are not ours to repeat, so its decoder is joined by names. */
    if (g->kind != OSC_GENAI_FOLDER)
        OSC_TRY(osc_inspect_graph(&specimen, study, &g->notes, err));
    *live = (osc_live){.latency = &g->steps,
                       .provider = osc_provider_label(&study->arena, g->ports.provider),
                       .threads = g->setup.threads ? g->setup.threads
                                                   : study->trace->sessions.at[0].threads};
    OSC_TRY(osc_inspect_machine(&specimen, study, live, err));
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
    return osc_study_analyse(study, &selection, live, err);
}

static double model_bytes(const osc_model *model)
{
    double bytes = model ? (double)model->file.len : NAN;
    for (size_t i = 0; model && i < model->weights.len; i++)
        bytes += model->weights.at[i].file ? osc_shape_bytes(&model->weights.at[i].shape) : 0;
    return bytes;
}

static void describe_model(const osc_generating *g, osc_report *report)
{
    static const char *const kinds[] = {"decoder", "genai", "search"};
    bool shared = false;
    for (size_t i = 0; i < g->plan.drives.len; i++)
        shared |= g->plan.drives.at[i].kind == OSC_DRIVE_SHARED_CACHE;
    double bytes = model_bytes(g->study.source);
    osc_table *record = osc_report_record(report, "model");
    osc_record_add(record, "kind", osc_text(kinds[g->kind]));
    osc_record_add(record, "bytes", osc_bytes(bytes));
    osc_record_add(record, "context_length",
                   osc_count(g->card.context > 0 ? (double)g->card.context : NAN));
    osc_record_add(record, "shared_cache",
                   g->kind == OSC_BARE_DECODER ? osc_flag(shared) : osc_blank());
    osc_record_add(record, "load_us", osc_time(g->ports.load_ns));
    record = osc_report_record(report, "runtime");
    osc_record_add(record, "genai_version", osc_text(g->genai.version));
    osc_record_add(record, "genai_path", osc_text(g->genai.path));
    const char *how = g->kind == OSC_GENAI_FOLDER
                          ? osc_arena_printf(&report->arena, "through onnxruntime-genai %s",
                                             g->genai.version ? g->genai.version : g->genai.path)
                      : g->kind == OSC_SEARCH_NODE
                          ? osc_arena_printf(&report->arena, "by its own search, with %s",
                                             osc_show_many((size_t)g->plan.beams, "beam").text)
                      : shared ? "greedy, with past and present in one buffer"
                               : "greedy, with each step's cache handed on";
    osc_report_line(report, "Model", "%s, loaded in %s; %s", osc_show_bytes(bytes).text,
                    osc_show_time((double)g->ports.load_ns).text, how);
}

static osc_status run(osc_generating *g, osc_live *live, osc_report *report, osc_error *err)
{
    table rows = {0};
    if (g->options->save_trace)
        OSC_TRY(osc_file_check_writable(g->options->save_trace, err));
    OSC_TRY(osc_generating_open(g, err));
    osc_status status = measure(g, &rows, err);
    if (status == OSC_OK && rows.len)
        status = osc_generating_profile(g, &rows.at[rows.len - 1], err);
    if (status == OSC_REFUSED)
        return OSC_FAIL(
            err, OSC_BAD_INPUT,
            "%s: fails to generate in ONNX Runtime %s; try %sfewer tokens, or %s\n  It says: %s",
            g->setup.model, g->client.version, g->plan.batch > 1 ? "a batch of 1 and " : "",
            g->kind == OSC_GENAI_FOLDER ? "check its genai_config.json, and pass --audio or "
                                          "--image if and only if the model takes them"
                                        : "set its other inputs with --dim and --inputs",
            err->message);
    if (status != OSC_OK || !rows.len)
        return status;
    OSC_TRY(osc_generating_diagnose(g, &rows.at[rows.len - 1], live, err));
    osc_view view = osc_study_view(&g->study, g->options, report);
    osc_describe_runtime(report, &g->client, g->setup.model, live);
    describe_model(g, report);
    osc_view_generation(report, &g->options->screen, g->setup.model, rows.at, rows.len);
    osc_view_growth(&view, g->growth_runs, g->early_context, g->late_context);
    osc_report_notes(report, &g->notes);
    return osc_study_add_views(&g->study, &view, err);
}

osc_status osc_command_generate(const osc_options *options, osc_workspace *workspace,
                                osc_report *report, osc_error *err)
{
    osc_generating g = {.options = options,
                        .workspace = workspace,
                        .setup = options->setup,
                        .schedule = options->schedule};
    osc_live live;
    osc_status status = run(&g, &live, report, err);
    osc_client_stop(&g.client);
    osc_study_close(&g.study);
    return status;
}
