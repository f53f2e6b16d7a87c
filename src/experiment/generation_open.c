/* Tells the three kinds of model apart, and reads what their files say of them. */
#include "experiment/generation.h"

#include "experiment/first_run.h"
#include "io/file.h"
#include "io/json/config.h"
#include "runtime/our_ops.h"

static const char *file_in(osc_arena *arena, const char *folder, const char *name)
{
    const char *path = osc_arena_printf(arena, "%s/%s", folder, name);
    return osc_is_file(path) ? path : NULL;
}

static osc_status open_genai(osc_generation_state *g, const char *folder, const char *config_path,
                             osc_error *err)
{
    osc_arena *arena = &g->workspace->arena;
    const osc_generation_request *options = g->options;
    osc_str config;
    OSC_TRY(osc_config_read(arena, config_path, &config, err));
    if (g->run->inputs.dims.len || g->run->inputs.files.len || g->run->setup.ep_library)
        return OSC_FAIL(err, OSC_USAGE,
                        "genai makes its own inputs and providers, so --dim, --inputs and "
                        "--ep-library do not apply");
    g->kind = OSC_GENAI_FOLDER;
    g->setup.model = folder;
    g->card.context = osc_config_number(config, "model.context_length");
    g->card.vocabulary = osc_config_number(config, "model.vocab_size");
    const char *decoder = osc_config_text(arena, config, "model.decoder.filename");
    if (decoder)
        OSC_TRY(osc_analysis_open_model(
            &g->analysis, osc_arena_printf(arena, "%s/%s", folder, decoder), true, err));
    OSC_TRY(osc_genai_choose(g->workspace, options->genai, &g->genai, err));
    g->setup.genai = g->genai.path;
    return OSC_OK;
}

static osc_status open_files(osc_generation_state *g, osc_error *err)
{
    static const char *const usual_names[] = {"model.onnx", "decoder_model_merged.onnx",
                                              "onnx/model.onnx"};
    osc_arena *arena = &g->workspace->arena;
    const osc_generation_request *options = g->options;
    const char *path = g->run->setup.model;
    if (osc_same(osc_basename(path), "genai_config.json"))
        return open_genai(g, osc_folder_of(arena, path), path, err);
    if (file_in(arena, path, "genai_config.json"))
        return open_genai(g, path, file_in(arena, path, "genai_config.json"), err);
    g->setup.model = osc_is_folder(path) ? NULL : path;
    for (size_t i = 0; !g->setup.model && i < OSC_COUNT_OF(usual_names); i++)
        g->setup.model = file_in(arena, path, usual_names[i]);
    if (!g->setup.model)
        return OSC_FAIL(
            err, OSC_BAD_INPUT,
            "%s: holds no genai_config.json and no model.onnx; name the decoder's .onnx file",
            path);
    if (options->prompt || options->images.len || options->audios.len)
        return OSC_FAIL(err, OSC_USAGE,
                        "--prompt, --image and --audio need a genai folder, which has a tokenizer; "
                        "for %s pass --prompt-ids "
                        "or --prompt-tokens",
                        path);
    OSC_TRY(osc_analysis_open_model(&g->analysis, g->setup.model, true, err));
    g->kind = osc_search_node(g->analysis.source) ? OSC_SEARCH_NODE : OSC_BARE_DECODER;
    if (g->kind == OSC_BARE_DECODER && options->beams > 1)
        return OSC_FAIL(err, OSC_USAGE,
                        "--beams needs a genai folder or a model with a BeamSearch node; a bare "
                        "decoder is driven greedily");
    if (g->kind == OSC_SEARCH_NODE && options->window.first)
        return OSC_FAIL(err, OSC_USAGE,
                        "--window does not apply: a search node makes all its tokens in one run");
    OSC_TRY(osc_model_card_read(arena, g->setup.model, &g->card, err));
    return osc_input_request_prepare(arena, &g->run->inputs, g->setup.model, g->analysis.source,
                                     &g->request, err);
}

/* We read past a byte-order mark. genai does not, and says only "Unknown value". */
static osc_status blame_encoding(osc_generation_state *g, osc_status status, osc_error *err)
{
    const char *path = file_in(&g->workspace->arena, g->setup.model, "genai_config.json");
    osc_error ignored;
    osc_str bytes;
    if (!path || osc_is_fatal(status) || osc_file_map(path, SIZE_MAX, &bytes, &ignored) != OSC_OK)
        return status;
    if (osc_str_starts(bytes, OSC_STR("\xef\xbb\xbf")) ||
        (bytes.len && memchr(bytes.at, 0, bytes.len)))
        osc_error_set(err,
                      "%s: onnxruntime-genai cannot read its encoding; save it as UTF-8 with no "
                      "byte-order mark",
                      path);
    osc_file_unmap(bytes);
    return status;
}

osc_status osc_generation_open(osc_generation_state *g, osc_error *err)
{
    g->setup = g->run->setup;
    g->schedule = g->run->schedule;
    g->card = (osc_model_card){.heads = -1, .head_size = -1, .context = -1, .vocabulary = -1};
    OSC_TRY(open_files(g, err));
    OSC_TRY(osc_setup_our_ops(g->workspace, g->analysis.source, &g->setup, err));
    OSC_TRY(osc_client_start_chosen(&g->client, g->workspace, g->run->ort, &g->notes, err));
    if (g->kind == OSC_GENAI_FOLDER)
        OSC_TRY(osc_genai_check_fit(&g->genai, g->client.version, err));
    osc_task_progress(g->workspace->task, "loading %s in ONNX Runtime %s", g->setup.model,
                      g->client.version);
    osc_status status = osc_client_open(&g->client, &g->setup, err);
    if (status != OSC_OK)
        return blame_encoding(g, status, err);
    g->ports = g->client.opened;
    g->request.inputs = &g->ports.inputs;
    g->request.outputs = &g->ports.outputs;
    if (g->kind != OSC_GENAI_FOLDER)
        osc_card_complete(&g->request, &g->card);
    return OSC_OK;
}

osc_status osc_generation_lay_out(osc_generation_state *g, osc_generation *plan,
                                  osc_input_plan *inputs, int64_t *lead, osc_error *err)
{
    *inputs = (osc_input_plan){0};
    *lead = 0;
    if (g->kind == OSC_SEARCH_NODE)
        return osc_search_lay_out(&g->workspace->arena, &g->request, plan, inputs, lead, err);
    if (g->kind == OSC_BARE_DECODER)
        return osc_decoder_lay_out(&g->workspace->arena, &g->request, &g->card, plan, inputs, err);
    return OSC_OK;
}
