/* Turns the user's prompt into ids, with the tokenizer that belongs to the model. */
#include "experiment/generation.h"

#include "experiment/mix.h"
#include "runtime/tokenizer.h"

static osc_status tokenize_in_genai(osc_generation_state *g, osc_ints *out, osc_error *err)
{
    osc_request request = {.ask = OSC_ASK_TOKENIZE, .generation.text = g->options->prompt};
    osc_reply reply;
    OSC_TRY(
        osc_client_ask(&g->client, &request, "tokenizing for", &g->workspace->arena, &reply, err));
    *out = reply.tokens;
    return OSC_OK;
}

static osc_status tokenize(osc_generation_state *g, osc_ints *out, osc_error *err)
{
    const char *path =
        osc_file_beside_model(&g->workspace->arena, g->setup.model, "tokenizer.json");
    if (!path)
        return OSC_FAIL(err, OSC_USAGE,
                        "--prompt needs a tokenizer.json beside %s; copy it there, or pass "
                        "--prompt-ids or --prompt-tokens",
                        g->setup.model);
    const char *text = g->options->prompt;
    /* After audio, the prompt is the decoder's whole start, and an end of text must not follow. */
    bool adds_special_tokens = !g->setup.encoder || g->encoder_reads_prompt;
    osc_token_lists lists;
    OSC_TRY(osc_tokenize(g->workspace, path, &(osc_texts){.at = &text, .len = 1},
                         adds_special_tokens, &lists, err));
    *out = lists.at[0];
    return OSC_OK;
}

static bool has_prompt_flag(const osc_generation_request *options)
{
    return options->prompt || options->prompt_ids.len || options->prompt_tokens.len ||
           options->images.len || options->audios.len;
}

/* The first row of a decoder's token ids among --inputs. Empty if there are none. */
static osc_ints prompt_in_inputs(osc_generation_state *g)
{
    const osc_port *port = g->kind == OSC_BARE_DECODER ? osc_token_port(g->request.inputs) : NULL;
    const osc_feed *ids = port ? osc_feed_named(&g->request.given, port->name) : NULL;
    osc_ints prompt = {0};
    if (!ids || ids->shape.rank != 2 || !ids->shape.dims[0] ||
        (ids->shape.type != OSC_INT64 && ids->shape.type != OSC_INT32))
        return prompt;
    for (size_t i = 0; i < (size_t)ids->shape.dims[1]; i++)
        OSC_PUSH(&g->workspace->arena, prompt,
                 (int64_t)osc_element_get(ids->shape.type, ids->data.at, i));
    return prompt;
}

/* The data is for the first part: an encoder of audio or images gets a request's tensors, and any
 * other model its tokens. */
static osc_status take_from_data(osc_generation_state *g, osc_error *err)
{
    osc_input_request *first = g->setup.encoder ? &g->encoder_request : &g->request;
    osc_input_request request = *first;
    request.data = g->run->inputs.data;
    request.model_path = g->setup.encoder ? g->setup.encoder : g->setup.model;
    request.seed = (uint64_t)g->run->inputs.seed;
    if (g->baseline) {
        request.same_requests_as = g->baseline->mix;
        if (g->kind != OSC_GENAI_FOLDER &&
            !osc_file_beside_model(&g->workspace->arena, request.model_path, "tokenizer.json"))
            request.tokenizer_of = g->baseline->setup.model;
    }
    const osc_port *ids = osc_token_port(first->inputs);
    if (!ids && g->kind != OSC_GENAI_FOLDER) {
        OSC_TRY(osc_give_typical_request(g->workspace, &request, &g->mix, err));
        first->given = request.given;
        return OSC_OK;
    }
    if (has_prompt_flag(g->options))
        return OSC_OK;
    return osc_typical_prompt(g->workspace, &request, ids ? ids->name : "input_ids",
                              &g->data_prompt, &g->mix, err);
}

osc_status osc_generation_prompt(osc_generation_state *g, osc_ints *out, osc_error *err)
{
    const osc_generation_request *options = g->options;
    if (g->run->inputs.data && !g->mix)
        OSC_TRY(take_from_data(g, err));
    *out = g->data_prompt.len ? g->data_prompt : options->prompt_ids;
    if (!out->len && !has_prompt_flag(options))
        *out = prompt_in_inputs(g);
    if (options->prompt && !options->images.len && !options->audios.len) {
        OSC_TRY((g->kind == OSC_GENAI_FOLDER ? tokenize_in_genai : tokenize)(g, out, err));
        if (!out->len)
            return OSC_FAIL(err, OSC_USAGE, "--prompt gives no tokens; pass a longer text");
    }
    if (!out->len && !g->encoder_reads_prompt)
        *out = g->folder.start_tokens;
    for (size_t i = 0; g->card.vocabulary > 0 && i < out->len; i++)
        if (out->at[i] >= g->card.vocabulary)
            return OSC_FAIL(
                err, OSC_BAD_INPUT, "%s: has a vocabulary of %lld, so there is no token %lld; %s",
                g->path, (long long)g->card.vocabulary, (long long)out->at[i],
                !options->prompt_ids.len ? "check that its tokenizer.json is the model's own"
                                         : "pass ids below that");
    return OSC_OK;
}
