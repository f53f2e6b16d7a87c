/* The report of `generate`. */
#include "report/views/commands.h"

#include "base/units.h"

enum { SHOWN_START_TOKENS = 8 };

static void add_model(osc_report *report, const osc_generate_result *result)
{
    static const char *const kinds[] = {
        [OSC_BARE_DECODER] = "decoder", [OSC_GENAI_FOLDER] = "genai", [OSC_SEARCH_NODE] = "search"};
    const osc_generation_state *g = &result->model;
    osc_table *record = osc_report_record(report, "model");
    osc_record_add(record, "kind", osc_text(kinds[g->kind]));
    osc_texts parts = {0};
    for (osc_model_part part = 0; g->folder.path && part < OSC_PARTS; part++)
        if (g->folder.parts[part])
            OSC_PUSH(&report->arena, parts, osc_part_name(&g->folder, part));
    osc_record_add(record, "parts", osc_list(&parts));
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

/* How the time of the last row's generation divides among its phases. */
static void add_shares(osc_report *report, const osc_generation_state *g, const osc_generated *row)
{
    if (!row->encoder_ns.count)
        return;
    osc_arena *arena = &report->arena;
    double steps = (double)(row->new_tokens - 1), encoder_ns = row->encoder_ns.median;
    double decode_ns = steps > 0 ? steps * row->mean_token_ns : 0;
    const struct {
        const char *phase;
        osc_model_part part;
        double runs, ns;
    } phases[] = {
        {"encoder", OSC_PART_ENCODER, 1, encoder_ns},
        {"prefill", g->setup.first_step ? OSC_PART_FIRST_STEP : OSC_PART_DECODER, 1,
         row->ttft_ns.median - encoder_ns},
        {"decode", OSC_PART_DECODER, steps, decode_ns},
    };
    osc_table *data = osc_report_data(report, "pipeline", "phase,file,runs,total_us,share", false);
    osc_table *screen = osc_report_screen(report, "Phase,File,Runs,Time,Share");
    for (size_t i = 0; i < OSC_COUNT_OF(phases); i++) {
        osc_cell cells[] = {osc_text(phases[i].phase),
                            osc_text(osc_part_name(&g->folder, phases[i].part)),
                            osc_count(phases[i].runs), osc_time(phases[i].ns),
                            osc_share(phases[i].ns / (row->ttft_ns.median + decode_ns))};
        osc_table_add(data, cells, OSC_COUNT_OF(cells));
        osc_table_add(screen, cells, OSC_COUNT_OF(cells));
    }
    osc_buf start = {.arena = arena};
    for (int64_t i = 0; i < OSC_MIN(g->plan.prompt_tokens, SHOWN_START_TOKENS); i++)
        osc_buf_printf(&start, "%s%lld", i ? "," : "", (long long)g->plan.prompt.at[i]);
    osc_report_line(report, "Encoder", "%s; the decoder starts from %s%s",
                    osc_feeds_text(arena, &g->plan.encoder_feeds), osc_buf_string(&start),
                    g->plan.prompt_tokens > SHOWN_START_TOKENS ? ",..." : "");
    if (!g->encoder_reads_prompt && !g->encoder_request.given.len)
        osc_report_note(report, "The encoder's input is random, so the tokens mean nothing; "
                                "--inputs gives it a real one.");
}

static void add_audio(osc_report *report, const osc_workload *workload, const osc_generated *row)
{
    if (workload->audio_s <= 0)
        return;
    double steps = (double)(row->new_tokens - 1);
    double ns = row->ttft_ns.median + (steps > 0 ? steps * row->mean_token_ns : 0);
    osc_table *record = osc_report_record(report, "audio");
    osc_record_add(record, "audio_s", osc_number(workload->audio_s));
    osc_record_add(record, "sample_rate", osc_count(workload->sample_rate));
    osc_record_add(record, "real_time_factor", osc_number(osc_real_time_factor(workload, ns)));
    osc_view_audio(report, workload,
                   osc_arena_printf(&report->arena, "a generation of %s",
                                    osc_show_many((size_t)row->new_tokens, "token").text),
                   ns);
}

/* Makes the decoder's findings those of all parts. A rule on the whole session speaks only once. */
static void gather_findings(osc_generation_state *g)
{
    osc_arena *arena = &g->analysis.arena;
    osc_findings all = g->analysis.findings;
    for (osc_model_part part = OSC_PART_ENCODER; part < OSC_PARTS; part++) {
        const osc_findings *found = &osc_analysis_of_part(g, part)->findings;
        for (size_t i = 0; i < found->len; i++) {
            const osc_rule *rule = found->at[i].rule;
            bool is_repeat = false;
            for (size_t k = 0; k < all.len && !rule->each_phase && !rule->each_model; k++)
                is_repeat |= all.at[k].rule == rule;
            if (!is_repeat)
                OSC_PUSH(arena, all, found->at[i]);
        }
    }
    g->analysis.findings = osc_rank_findings(arena, all);
}

/* Takes the tables of an early part's own report: those for the screen, its charts, or the lists
 * whose rows name their phase. */
static void take_tables(osc_report *report, const osc_report *part, osc_table_kind kind)
{
    for (size_t i = 0; i < part->tables.len; i++) {
        const osc_table *table = part->tables.at[i];
        if (table->kind == kind &&
            (kind != OSC_TABLE_DATA ||
             osc_among(table->key, "phases phase_ops phase_modules attention")))
            osc_report_take_table(report, table);
    }
}

osc_status osc_view_generate(osc_report *report, const osc_screen *screen,
                             osc_generate_result *result, osc_error *err)
{
    osc_generation_state *g = &result->model;
    osc_view view = osc_view_of_analysis(&g->analysis, screen, report);
    osc_view_runtime(report, &result->runtime, g->path, &result->live);
    add_model(report, result);
    osc_view_mix(report, g->mix);
    osc_view_generation(report, screen, g->path, result->rows.at, result->rows.len);
    add_shares(report, g, &result->rows.at[result->rows.len - 1]);
    add_audio(report, &result->workload, &result->rows.at[result->rows.len - 1]);
    osc_view_growth(&view, g->growth_runs, g->early_context, g->late_context);
    osc_report_notes(report, &g->notes);
    gather_findings(g);
    osc_report early = {.command = report->command};
    for (osc_model_part part = OSC_PART_ENCODER; part < OSC_PARTS; part++) {
        osc_analysis *analysis = osc_analysis_of_part(g, part);
        osc_view own = osc_view_of_analysis(analysis, screen, &early);
        if (!analysis->timeline)
            continue;
        osc_view_runs(&own);
        osc_view_breakdowns(&own);
        osc_view_attention(&own);
        osc_view_charts(&own);
        osc_view_phase_nodes(&own, &g->analysis.findings);
        early.arena.failed |= analysis->arena.failed;
    }
    take_tables(report, &early, OSC_TABLE_SCREEN);
    osc_status status = osc_view_analysis(&g->analysis, &view, err);
    take_tables(report, &early, OSC_TABLE_DATA);
    take_tables(report, &early, OSC_TABLE_CHART);
    osc_arena_finish(&early.arena, &report->arena);
    return status;
}
