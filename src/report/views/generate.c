/* The report of `generate`. */
#include "report/views/commands.h"

#include "base/units.h"

static void add_model(osc_report *report, const osc_generate_result *result)
{
    static const char *const kinds[] = {
        [OSC_BARE_DECODER] = "decoder", [OSC_GENAI_FOLDER] = "genai", [OSC_SEARCH_NODE] = "search"};
    const osc_generation_state *g = &result->model;
    osc_table *record = osc_report_record(report, "model");
    osc_record_add(record, "kind", osc_text(kinds[g->kind]));
    osc_record_add(record, "bytes", osc_bytes(result->model_bytes));
    osc_record_add(record, "context_length",
                   osc_count(g->card.context > 0 ? (double)g->card.context : NAN));
    osc_record_add(record, "shared_cache",
                   g->kind == OSC_BARE_DECODER ? osc_flag(result->shares_cache) : osc_blank());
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
                      : result->shares_cache ? "greedy, with past and present in one buffer"
                                             : "greedy, with each step's cache handed on";
    osc_report_line(report, "Model", "%s, loaded in %s; %s",
                    osc_show_bytes(result->model_bytes).text,
                    osc_show_time((double)g->ports.load_ns).text, how);
}

osc_status osc_view_generate(osc_report *report, const osc_screen *screen,
                             osc_generate_result *result, osc_error *err)
{
    osc_generation_state *g = &result->model;
    osc_view view = osc_view_of_analysis(&g->analysis, screen, report);
    osc_view_runtime(report, &result->runtime, g->setup.model, &result->live);
    add_model(report, result);
    osc_view_generation(report, screen, g->setup.model, result->rows.at, result->rows.len);
    osc_view_growth(&view, g->growth_runs, g->early_context, g->late_context);
    osc_report_notes(report, &g->notes);
    return osc_view_analysis(&g->analysis, &view, err);
}
