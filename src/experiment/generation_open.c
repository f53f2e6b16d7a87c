/* Tells the three kinds of model apart, and reads what their files say of them. */
#include "experiment/generation.h"

#include "experiment/first_run.h"
#include "io/file.h"
#include "model/inputs/encoder.h"
#include "runtime/our_ops.h"

static osc_status open_genai(osc_generation_state *g, osc_error *err)
{
    const char *decoder = g->folder.parts[OSC_PART_DECODER];
    if (g->run->inputs.dims.len || g->run->inputs.files.len || g->run->setup.ep_library)
        return OSC_FAIL(err, OSC_USAGE,
                        "genai makes its own inputs and providers, so --dim, --inputs and "
                        "--ep-library do not apply");
    /* A folder that was built for CUDA needs the GPU builds, as if the user had asked for them. */
    if (!g->setup.ep && g->folder.names_cuda)
        g->setup.ep = "cuda";
    g->kind = OSC_GENAI_FOLDER;
    g->path = g->setup.model = g->folder.path;
    if (decoder)
        OSC_TRY(osc_analysis_open_model(&g->analysis, decoder, true, err));
    OSC_TRY(osc_genai_choose(g->workspace, g->options->genai, g->setup.ep, &g->genai, err));
    g->setup.genai = g->genai.path;
    return OSC_OK;
}

/* What the user says of inputs is for the encoder, if there is one. */
static osc_status prepare_requests(osc_generation_state *g, osc_error *err)
{
    osc_arena *arena = &g->workspace->arena;
    const osc_input_options *own = &g->run->inputs, none = {.seed = own->seed};
    if (g->setup.encoder)
        OSC_TRY(osc_input_request_prepare(arena, own, g->setup.encoder, g->encoder.analysis.source,
                                          &g->encoder_request, err));
    return osc_input_request_prepare(arena, g->setup.encoder ? &none : own, g->setup.model,
                                     g->analysis.source, &g->request, err);
}

static osc_status open_onnx_files(osc_generation_state *g, osc_error *err)
{
    const osc_generation_request *options = g->options;
    if (options->images.len || options->audios.len)
        return OSC_FAIL(err, OSC_USAGE,
                        "--image and --audio need a genai folder, which can decode them; for %s "
                        "pass the features as an array with --inputs",
                        g->run->setup.model);
    for (osc_model_part part = 0; part < OSC_PARTS; part++) {
        if (g->folder.path)
            osc_setup_set_part(&g->setup, part, g->folder.parts[part]);
        const char *path = osc_setup_part(&g->setup, part);
        if (path)
            OSC_TRY(osc_analysis_open_model(osc_analysis_of_part(g, part), path, true, err));
    }
    g->path = g->setup.encoder || g->setup.first_step ? g->folder.path : g->setup.model;
    g->kind = osc_search_node(g->analysis.source) ? OSC_SEARCH_NODE : OSC_BARE_DECODER;
    if (g->kind == OSC_BARE_DECODER && options->beams > 1)
        return OSC_FAIL(err, OSC_USAGE,
                        "--beams needs a genai folder or a model with a BeamSearch node; a bare "
                        "decoder is driven greedily");
    if (g->kind == OSC_SEARCH_NODE && options->window.first)
        return OSC_FAIL(err, OSC_USAGE,
                        "--window does not apply: a search node makes all its tokens in one run");
    return prepare_requests(g, err);
}

static osc_status open_files(osc_generation_state *g, osc_error *err)
{
    osc_arena *arena = &g->workspace->arena;
    const char *path = g->run->setup.model;
    if (osc_names_model_folder(path)) {
        OSC_TRY(osc_model_folder_read(arena, path, &g->folder, err));
        g->card = g->folder.card;
    } else {
        OSC_TRY(osc_model_card_read(arena, path, &g->card, err));
    }
    OSC_TRY((g->folder.is_genai ? open_genai : open_onnx_files)(g, err));
    if (g->folder.is_genai && !osc_genai_takes_our_ops(&g->folder, &g->setup))
        return OSC_OK;
    for (osc_model_part part = 0; part < OSC_PARTS; part++)
        OSC_TRY(
            osc_setup_our_ops(g->workspace, osc_analysis_of_part(g, part)->source, &g->setup, err));
    return OSC_OK;
}

/* We read past a byte-order mark. genai does not, and says only "Unknown value". */
static osc_status blame_encoding(osc_generation_state *g, osc_status status, osc_error *err)
{
    const char *path = osc_path_join(&g->workspace->arena, g->path, OSC_GENAI_CONFIG);
    osc_error ignored;
    osc_str bytes;
    if (!g->setup.genai || osc_is_fatal(status) ||
        osc_file_map(path, SIZE_MAX, &bytes, &ignored) != OSC_OK)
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
    OSC_TRY(open_files(g, err));
    OSC_TRY(osc_client_start_chosen(&g->client, g->workspace, g->run->ort, g->setup.ep, &g->notes,
                                    err));
    if (g->kind == OSC_GENAI_FOLDER)
        OSC_TRY(osc_genai_check_fit(&g->genai, g->client.version, err));
    osc_task_progress(g->workspace->task, "loading %s in ONNX Runtime %s", g->path,
                      g->client.version);
    osc_status status = osc_client_open(&g->client, &g->setup, err);
    if (status != OSC_OK)
        return blame_encoding(g, status, err);
    g->ports = g->client.opened;
    g->request.inputs = &g->ports.inputs;
    g->request.outputs = &g->ports.outputs;
    g->encoder_request.inputs = &g->ports.encoder_inputs;
    g->encoder_request.outputs = &g->ports.encoder_outputs;
    g->encoder_reads_prompt = osc_encoder_reads_text(&g->ports.encoder_inputs);
    if (g->kind != OSC_GENAI_FOLDER)
        osc_card_complete(&g->request, &g->card);
    return OSC_OK;
}

void osc_generation_close(osc_generation_state *g)
{
    for (osc_model_part part = 0; part < OSC_PARTS; part++)
        osc_analysis_close(osc_analysis_of_part(g, part));
}

osc_status osc_generation_lay_out(osc_generation_state *g, osc_generation *plan,
                                  osc_input_plan *inputs, int64_t *lead, osc_error *err)
{
    *inputs = (osc_input_plan){0};
    *lead = 0;
    if (g->kind == OSC_SEARCH_NODE)
        return osc_search_lay_out(&g->workspace->arena, &g->request, plan, inputs, lead, err);
    if (g->kind == OSC_BARE_DECODER)
        OSC_TRY(
            osc_decoder_lay_out(&g->workspace->arena, &g->request, &g->card, plan, inputs, err));
    if (g->ports.encoder_outputs.len)
        osc_encoder_connect(g->ports.encoder_outputs.at, plan, &inputs->feeds);
    return OSC_OK;
}
