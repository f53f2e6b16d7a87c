/* Diagnoses each phase of a profiled generation, scaled to its unprofiled time. */
#include "experiment/generation.h"

#include "base/provider.h"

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

/* The decoder's part of the time to first token. */
static double prefill_ns(const osc_generated *row)
{
    return row->ttft_ns.median - (row->encoder_ns.count ? row->encoder_ns.median : 0);
}

/* The set-up that runs one part by itself. */
static osc_setup setup_of_part(const osc_generation_state *g, osc_model_part part)
{
    osc_setup setup = g->setup;
    setup.model = osc_setup_part(&g->setup, part);
    setup.encoder = setup.first_step = NULL;
    return setup;
}

static osc_live_model live_model(const osc_generation_state *g, const osc_setup *setup)
{
    return (osc_live_model){
        .workspace = g->workspace, .runtime = g->client.runtime, .setup = setup, .run = g->run};
}

/* `live` is the decoder's, which has measured the machine. */
static osc_status diagnose_early_part(osc_generation_state *g, osc_model_part part,
                                      const osc_generated *row, const osc_live *live,
                                      osc_error *err)
{
    bool is_encoder = part == OSC_PART_ENCODER;
    osc_early_part *early = is_encoder ? &g->encoder : &g->first_step;
    if (!early->analysis.trace)
        return OSC_OK;
    osc_setup setup = setup_of_part(g, part);
    osc_live_model model = live_model(g, &setup);
    OSC_TRY(osc_inspect_graph(&model, &early->analysis, &(osc_texts){0}, err));
    early->latency = g->steps;
    early->latency.run_ns = is_encoder ? row->encoder_ns : row->ttft_ns;
    early->live = *live;
    early->live.latency = &early->latency;
    early->live.prefill_ns = is_encoder ? row->encoder_ns.median : prefill_ns(row);
    early->latency.run_ns.median = early->live.prefill_ns;
    osc_selection selection = {.kind = OSC_SELECT_ALL,
                               .generation = true,
                               .prefill_runs = SIZE_MAX,
                               .prefill_name = is_encoder ? "encoder" : NULL};
    return osc_analysis_diagnose(&early->analysis, &selection, &early->live, err);
}

osc_status osc_generation_diagnose(osc_generation_state *g, const osc_generated *row,
                                   osc_live *live, osc_error *err)
{
    osc_analysis *analysis = &g->analysis;
    osc_setup setup = setup_of_part(g, OSC_PART_DECODER);
    osc_live_model model = live_model(g, &setup);
    /* genai's own session options are not ours to repeat, so its decoder is joined by names. */
    if (g->kind != OSC_GENAI_FOLDER)
        OSC_TRY(osc_inspect_graph(&model, analysis, &g->notes, err));
    *live = (osc_live){.latency = &g->steps,
                       .release = g->client.version,
                       .sm = g->ports.sm,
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
        live->folder = g->folder.path;
        live->prompt_tokens = g->setup.encoder && !g->encoder_reads_prompt ? 0 : row->prompt_tokens;
        live->prefill_ns = prefill_ns(row);
        live->prefill_is_partial = g->lacks_encoders;
        live->decode_ns = decode_target_ns(g, row);
        live->decode_steps = g->plan.new_tokens - 1;
        live->generation_ns =
            row->ttft_ns.median + fmax((double)live->decode_steps * live->decode_ns, 0);
    }
    OSC_TRY(diagnose_early_part(g, OSC_PART_ENCODER, row, live, err));
    OSC_TRY(diagnose_early_part(g, OSC_PART_FIRST_STEP, row, live, err));
    return osc_analysis_diagnose(analysis, &selection, live, err);
}
