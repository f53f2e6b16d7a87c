/* ortscope generate. */
#include "experiment/generation.h"
#include "io/file.h"
#include "workflows/commands.h"

static double model_bytes(const osc_model *model)
{
    double bytes = model ? (double)model->file.len : NAN;
    for (size_t i = 0; model && i < model->weights.len; i++)
        bytes += model->weights.at[i].file ? osc_shape_bytes(&model->weights.at[i].shape) : 0;
    return bytes;
}

static void describe_model(const osc_generation_state *g, osc_report *report)
{
    static const char *const kinds[] = {"decoder", "genai", "search"};
    bool shared = false;
    for (size_t i = 0; i < g->plan.drives.len; i++)
        shared |= g->plan.drives.at[i].kind == OSC_DRIVE_SHARED_CACHE;
    double bytes = model_bytes(g->analysis.source);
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

static osc_status run(osc_generation_state *g, const osc_screen *screen, osc_live *live,
                      osc_report *report, osc_error *err)
{
    osc_generated_rows rows = {0};
    if (g->save_trace)
        OSC_TRY(osc_file_check_writable(g->save_trace, err));
    OSC_TRY(osc_generation_open(g, err));
    osc_status status = osc_generation_measure(g, &rows, err);
    if (status == OSC_OK && rows.len)
        status = osc_generation_profile(g, &rows.at[rows.len - 1], err);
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
    OSC_TRY(osc_generation_diagnose(g, &rows.at[rows.len - 1], live, err));
    osc_view view = osc_view_of_analysis(&g->analysis, screen, report);
    osc_used_runtime used = osc_used_runtime_of(&g->client);
    osc_view_runtime(report, &used, g->setup.model, live);
    describe_model(g, report);
    osc_view_generation(report, screen, g->setup.model, rows.at, rows.len);
    osc_view_growth(&view, g->growth_runs, g->early_context, g->late_context);
    osc_report_notes(report, &g->notes);
    return osc_view_analysis(&g->analysis, &view, err);
}

osc_status osc_command_generate(const osc_options *options, osc_workspace *workspace,
                                osc_report *report, osc_error *err)
{
    osc_generation_state g = {.run = &options->run,
                              .options = &options->generation,
                              .save_trace = options->save_trace,
                              .workspace = workspace};
    osc_live live;
    osc_status status = run(&g, &options->screen, &live, report, err);
    osc_client_stop(&g.client);
    osc_analysis_close(&g.analysis);
    return status;
}
