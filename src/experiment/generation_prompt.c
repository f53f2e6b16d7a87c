/* Turns the user's prompt into ids, with the tokenizer that belongs to the model. */
#include "experiment/generation.h"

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

osc_status osc_generation_prompt(osc_generation_state *g, osc_ints *out, osc_error *err)
{
    const osc_generation_request *options = g->options;
    *out = options->prompt_ids;
    if (options->prompt && !options->images.len && !options->audios.len) {
        OSC_TRY((g->kind == OSC_GENAI_FOLDER ? tokenize_in_genai : tokenize)(g, out, err));
        if (!out->len)
            return OSC_FAIL(err, OSC_USAGE, "--prompt gives no tokens; pass a longer text");
    }
    if (!out->len && !g->encoder_reads_prompt)
        *out = g->folder.start_tokens;
    for (size_t i = 0; g->card.vocabulary > 0 && i < out->len; i++)
        if (out->at[i] >= g->card.vocabulary)
            return OSC_FAIL(err, OSC_BAD_INPUT,
                            "%s: has a vocabulary of %lld, so there is no token %lld; %s", g->path,
                            (long long)g->card.vocabulary, (long long)out->at[i],
                            options->prompt ? "check that its tokenizer.json is the model's own"
                                            : "pass ids below that");
    return OSC_OK;
}
