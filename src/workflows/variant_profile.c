/* The profiled pass of a comparison. Its times are scaled to the race's, so that what a release's
 * profiler costs is in no difference. */
#include "workflows/variant.h"

#include "runtime/stopwatch.h"

enum { EVENT_BUDGET = 150000, LEAST_RUNS = 3, MOST_RUNS = 30, USUAL_NODES = 1000 };
#define PROFILE_NS (1 * OSC_SECOND)

static double time_ns(const osc_variant *v, const osc_variant *baseline, osc_metric metric)
{
    return baseline->result.entrant.standings[metric].time_ns.value *
           v->result.entrant.standings[metric].ratio.value;
}

static void take_ledger(osc_variant *v, const osc_study *study, const char *phase)
{
    const char *inputs = v->ledger.conditions[OSC_INPUTS];
    v->ledger =
        osc_ledger_of_scope(&v->arena, &study->facts, osc_scope_named(&study->facts, phase));
    v->ledger.conditions[OSC_INPUTS] = inputs;
}

static osc_status read_profile(osc_workspace *workspace, osc_variant *v,
                               const osc_variant *baseline, const char *path, osc_error *err)
{
    const osc_entrant *e = &v->result.entrant;
    osc_study *study = &v->study;
    osc_study_forget(study);
    OSC_TRY(osc_study_read(study, path, &v->options, workspace->task, err));
    osc_specimen specimen = {workspace, e->runtime, &e->setup, NULL, &v->options};
    OSC_TRY(osc_inspect_graph(&specimen, study, &(osc_texts){0}, err));
    v->latency.run_ns.median = time_ns(v, baseline, OSC_WHOLE);
    v->live.latency = &v->latency;
    OSC_TRY(osc_study_gather(study, &(osc_selection){.same_inputs = true}, &v->live, err));
    take_ledger(v, study, NULL);
    return OSC_OK;
}

static osc_status profile_generation(osc_workspace *workspace, osc_variant *v,
                                     const osc_variant *baseline, const char *phase, osc_error *err)
{
    osc_generating *g = v->generating;
    osc_generated row = v->generated;
    OSC_TRY(osc_client_begin(&g->client, workspace, g->client.runtime, &g->setup, &(osc_feeds){0},
                             err));
    if (v->result.entrant.generation) {
        OSC_TRY(osc_generating_once(g, &row, err));
        row.ttft_ns.median = time_ns(v, baseline, OSC_FIRST_TOKEN);
        row.token_ns.median = time_ns(v, baseline, OSC_DECODE_STEP);
    } else {
        g->steps.run_ns.median = time_ns(v, baseline, OSC_WHOLE);
    }
    OSC_TRY(osc_generating_profile(g, &row, err));
    OSC_TRY(osc_generating_diagnose(g, &row, &v->live, err));
    take_ledger(v, &g->study, phase);
    return OSC_OK;
}

/* Of a generation, the one that moved most. */
static const char *phase_to_explain(osc_variants list)
{
    double moved[OSC_METRICS] = {0};
    for (size_t i = 1; i < list.len; i++)
        for (int m = 0; m < OSC_METRICS; m++)
            moved[m] =
                fmax(moved[m], fabs(log(list.at[i]->result.entrant.standings[m].ratio.value)));
    return moved[OSC_FIRST_TOKEN] > moved[OSC_DECODE_STEP] ? "prefill" : "decode";
}

static osc_status record(osc_workspace *workspace, osc_variants list, const char **paths,
                         osc_error *err)
{
    osc_entrants entrants = {0};
    double runs = MOST_RUNS;
    for (size_t i = 0; i < list.len; i++) {
        const osc_variant *v = list.at[i];
        const osc_model *model = v->study.source;
        OSC_PUSH(&workspace->arena, entrants, &list.at[i]->result.entrant);
        runs = fmin(runs, PROFILE_NS / v->result.entrant.standings[OSC_WHOLE].time_ns.value);
        runs = fmin(runs, EVENT_BUDGET / (model ? (double)model->nodes.len : USUAL_NODES));
        runs = model && model->graphs.len > 1 ? fmin(runs, 2 * LEAST_RUNS) : runs;
    }
    OSC_TRY(osc_arena_status(&workspace->arena, err));
    return osc_race_profiled(workspace, entrants, (int64_t)fmax(runs, LEAST_RUNS), paths, err);
}

osc_status osc_variants_profile(osc_workspace *workspace, osc_variants list, osc_texts *notes,
                                osc_error *err)
{
    const char **paths = OSC_NEW(&workspace->arena, const char *, list.len);
    osc_status status = paths ? OSC_OK : OSC_FAIL_MEMORY(err);
    if (paths && !list.at[0]->generating)
        status = record(workspace, list, paths, err);
    for (size_t i = 0; paths && i < list.len && !osc_is_fatal(status); i++) {
        osc_variant *v = list.at[i];
        if (v->result.entrant.failure)
            continue;
        v->ledger.nodes.len = v->ledger.kernels.len = 0;
        status = v->generating
                     ? profile_generation(workspace, v, list.at[0], phase_to_explain(list), err)
                 : paths[i] ? read_profile(workspace, v, list.at[0], paths[i], err)
                            : OSC_RUNTIME;
        if (v->generating)
            osc_client_stop(&v->generating->client);
        if (status != OSC_OK)
            OSC_PUSH(&workspace->arena, *notes,
                     osc_arena_printf(&workspace->arena,
                                      "%s could not be profiled, so its time is not broken down.",
                                      v->result.entrant.label));
        OSC_TRY(osc_arena_status(&v->arena, err));
    }
    return osc_is_fatal(status) ? status : OSC_OK;
}
