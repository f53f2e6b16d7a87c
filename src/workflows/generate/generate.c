/* Times every row, then profiles the last. */
#include "workflows/generate/generate.h"

#include "experiment/cpu_model.h"
#include "io/file.h"

static double model_bytes(const osc_model *model)
{
    double bytes = model ? (double)model->file.len : NAN;
    for (size_t i = 0; model && i < model->weights.len; i++)
        bytes += model->weights.at[i].file ? osc_shape_bytes(&model->weights.at[i].shape) : 0;
    return bytes;
}

static osc_workload encoder_workload(const osc_generation_state *g)
{
    const osc_feeds *feeds = &g->plan.encoder_feeds;
    osc_audio_format format = osc_audio_format_fed(g->encoder_request.audio, feeds);
    double seconds =
        osc_audio_input_seconds(format, &g->ports.encoder_inputs, feeds, g->plan.batch);
    return (osc_workload){.items = (double)g->plan.batch,
                          .audio_s = seconds > 0 ? seconds : 0,
                          .sample_rate = format.sample_rate};
}

/* genai captures the graph itself, if its folder or a later --ep-option says so. */
static bool genai_replays_graph(const osc_generation_state *g)
{
    osc_setup setup = {.ep = g->setup.ep};
    if (g->folder.names_cuda_graph)
        OSC_PUSH(&g->workspace->arena, setup.ep_options, "enable_cuda_graph=1");
    for (size_t i = 0; i < g->setup.ep_options.len; i++)
        OSC_PUSH(&g->workspace->arena, setup.ep_options, g->setup.ep_options.at[i]);
    return osc_setup_replays_graph(&setup);
}

static osc_status run(osc_generate_result *result, osc_error *err)
{
    osc_generation_state *g = &result->model;
    osc_generated_rows rows = {0};
    if (g->save_trace)
        OSC_TRY(osc_file_check_writable(g->save_trace, err));
    OSC_TRY(osc_generation_open(g, err));
    osc_note_cpu_model(&g->workspace->arena, g->run->setup.model, &g->run->setup, &g->notes);
    result->runtime = osc_used_runtime_of(&g->client);
    if (g->kind == OSC_GENAI_FOLDER)
        result->runtime.replays_graph = genai_replays_graph(g);
    osc_status status = osc_generation_measure(g, &rows, err);
    if (status == OSC_OK && rows.len)
        status = osc_generation_profile(g, &rows.at[rows.len - 1], err);
    if (status == OSC_REFUSED)
        return OSC_FAIL(
            err, OSC_BAD_INPUT,
            "%s: fails to generate in ONNX Runtime %s; try %sfewer tokens, or %s\n  It says: %s",
            g->path, g->client.version, g->plan.batch > 1 ? "a batch of 1 and " : "",
            g->kind == OSC_GENAI_FOLDER ? "check its genai_config.json, and pass --audio or "
                                          "--image if and only if the model takes them"
                                        : "set its other inputs with --dim and --inputs",
            err->message);
    if (status != OSC_OK || !rows.len)
        return status;
    result->rows = rows;
    result->workload = encoder_workload(g);
    for (osc_model_part part = 0; part < OSC_PARTS; part++)
        if (osc_setup_part(&g->setup, part))
            result->model_bytes += model_bytes(osc_analysis_of_part(g, part)->source);
    for (size_t i = 0; i < g->plan.drives.len; i++)
        result->shares_cache |= g->plan.drives.at[i].kind == OSC_DRIVE_SHARED_CACHE;
    return osc_generation_diagnose(g, &rows.at[rows.len - 1], &result->live, err);
}

osc_status osc_generate(osc_workspace *workspace, const osc_generate_request *request,
                        osc_generate_result *result, osc_error *err)
{
    *result = (osc_generate_result){.model = {.run = &request->run,
                                              .options = &request->generation,
                                              .save_trace = request->save_trace,
                                              .workspace = workspace}};
    osc_status status = run(result, err);
    osc_client_stop(&result->model.client);
    return status;
}

void osc_generate_result_close(osc_generate_result *result)
{
    osc_generation_close(&result->model);
}
