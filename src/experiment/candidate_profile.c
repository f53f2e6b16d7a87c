/* The profiled pass of a comparison. Its times are scaled to the race's, so that what a release's
 * profiler costs is in no difference. */
#include "experiment/candidate.h"

enum { EVENT_BUDGET = 150000, LEAST_RUNS = 3, MOST_RUNS = 30, USUAL_NODES = 1000 };
#define PROFILE_NS (1 * OSC_SECOND)

static double time_ns(const osc_candidate *candidate, const osc_candidate *baseline,
                      osc_metric metric)
{
    return baseline->row.variant.results[metric].time_ns.value *
           candidate->row.variant.results[metric].ratio.value;
}

static void take_measurement(osc_candidate *candidate, const osc_analysis *analysis,
                             const char *phase)
{
    const char *inputs = candidate->measurement.conditions[OSC_INPUTS];
    candidate->measurement = osc_measurement_of_scope(&candidate->arena, &analysis->facts,
                                                      osc_scope_named(&analysis->facts, phase));
    candidate->measurement.conditions[OSC_INPUTS] = inputs;
}

static osc_status read_profile(osc_workspace *workspace, osc_candidate *candidate,
                               const osc_candidate *baseline, const char *path, osc_error *err)
{
    const osc_variant *variant = &candidate->row.variant;
    osc_analysis *analysis = &candidate->analysis;
    osc_analysis_forget(analysis);
    OSC_TRY(osc_analysis_read(analysis, workspace, path, err));
    osc_live_model model = {.workspace = workspace,
                            .runtime = variant->runtime,
                            .setup = &variant->setup,
                            .run = &candidate->run};
    OSC_TRY(osc_inspect_graph(&model, analysis, &(osc_texts){0}, err));
    candidate->latency.run_ns.median = time_ns(candidate, baseline, OSC_WHOLE);
    candidate->live.latency = &candidate->latency;
    osc_selection selection = {.same_inputs = true,
                               .pass_runs = (size_t)osc_pass_runs(variant->mix)};
    OSC_TRY(osc_analysis_gather(analysis, &selection, &candidate->live, err));
    take_measurement(candidate, analysis, NULL);
    return OSC_OK;
}

/* An encoder's time is part of the first token's. */
static void add_nodes(osc_candidate *candidate, const osc_facts *facts)
{
    osc_measurement more = osc_measurement_of_scope(&candidate->arena, facts, facts->scopes.at);
    for (size_t i = 0; i < more.nodes.len; i++)
        OSC_PUSH(&candidate->arena, candidate->measurement.nodes, more.nodes.at[i]);
    for (size_t i = 0; i < more.kernels.len; i++)
        OSC_PUSH(&candidate->arena, candidate->measurement.kernels, more.kernels.at[i]);
}

static osc_status profile_generation(osc_workspace *workspace, osc_candidate *candidate,
                                     const osc_candidate *baseline, const char *phase,
                                     osc_error *err)
{
    osc_generation_state *g = candidate->generation_state;
    osc_generated row = candidate->generated;
    OSC_TRY(osc_client_begin(&g->client, workspace, g->client.runtime, &g->setup, &(osc_feeds){0},
                             err));
    if (candidate->row.variant.generation) {
        OSC_TRY(osc_generation_once(g, &row, err));
        double raced_ns = time_ns(candidate, baseline, OSC_FIRST_TOKEN);
        row.encoder_ns.median *= raced_ns / row.ttft_ns.median;
        row.ttft_ns.median = raced_ns;
        row.token_ns.median = time_ns(candidate, baseline, OSC_DECODE_STEP);
    } else {
        g->steps.run_ns.median = time_ns(candidate, baseline, OSC_WHOLE);
    }
    OSC_TRY(osc_generation_profile(g, &row, err));
    OSC_TRY(osc_generation_diagnose(g, &row, &candidate->live, err));
    bool is_prefill = osc_same(phase, "prefill");
    bool is_in_first_step = is_prefill && g->first_step.analysis.timeline;
    take_measurement(candidate, is_in_first_step ? &g->first_step.analysis : &g->analysis, phase);
    if (is_prefill && g->encoder.analysis.timeline)
        add_nodes(candidate, &g->encoder.analysis.facts);
    return OSC_OK;
}

/* Of a generation, the one that moved most. */
static const char *phase_to_explain(osc_candidates list)
{
    double moved[OSC_METRICS] = {0};
    for (size_t i = 1; i < list.len; i++)
        for (int m = 0; m < OSC_METRICS; m++)
            moved[m] = fmax(moved[m], fabs(log(list.at[i]->row.variant.results[m].ratio.value)));
    return moved[OSC_FIRST_TOKEN] > moved[OSC_DECODE_STEP] ? "prefill" : "decode";
}

static osc_status record(osc_workspace *workspace, osc_candidates list, const char **paths,
                         osc_error *err)
{
    osc_variants variants = {0};
    double runs = MOST_RUNS * (double)osc_pass_runs(list.at[0]->row.variant.mix);
    for (size_t i = 0; i < list.len; i++) {
        const osc_candidate *candidate = list.at[i];
        const osc_model *model = candidate->analysis.source;
        OSC_PUSH(&workspace->arena, variants, &list.at[i]->row.variant);
        runs = fmin(runs, PROFILE_NS / candidate->row.variant.results[OSC_WHOLE].time_ns.value);
        runs = fmin(runs, EVENT_BUDGET / (model ? (double)model->nodes.len : USUAL_NODES));
        runs = model && model->graphs.len > 1 ? fmin(runs, 2 * LEAST_RUNS) : runs;
    }
    OSC_TRY(osc_arena_status(&workspace->arena, err));
    return osc_race_profiled(workspace, variants, (int64_t)fmax(runs, LEAST_RUNS), paths, err);
}

osc_status osc_candidates_profile(osc_workspace *workspace, osc_candidates list, osc_texts *notes,
                                  osc_error *err)
{
    const char **paths = OSC_NEW(&workspace->arena, const char *, list.len);
    osc_status status = paths ? OSC_OK : OSC_FAIL_MEMORY(err);
    if (paths && !list.at[0]->generation_state)
        status = record(workspace, list, paths, err);
    for (size_t i = 0; paths && i < list.len && !osc_is_fatal(status); i++) {
        osc_candidate *candidate = list.at[i];
        if (candidate->row.variant.failure)
            continue;
        candidate->measurement.nodes.len = candidate->measurement.kernels.len = 0;
        status = candidate->generation_state ? profile_generation(workspace, candidate, list.at[0],
                                                                  phase_to_explain(list), err)
                 : paths[i] ? read_profile(workspace, candidate, list.at[0], paths[i], err)
                            : OSC_RUNTIME;
        if (candidate->generation_state)
            osc_client_stop(&candidate->generation_state->client);
        if (status != OSC_OK)
            OSC_PUSH(&workspace->arena, *notes,
                     osc_arena_printf(&workspace->arena,
                                      "%s could not be profiled, so its time is not broken down.",
                                      candidate->row.variant.label));
        OSC_TRY(osc_arena_status(&candidate->arena, err));
    }
    return osc_is_fatal(status) ? status : OSC_OK;
}
