/* Prepares candidates for a race. */
#include "experiment/candidate.h"

#include "experiment/first_run.h"
#include "runtime/generator.h"
#include "runtime/our_ops.h"
#include "runtime/stopwatch.h"

/* TF32 and reordered sums stay below this; a wrong kernel does not. */
#define OUTPUT_TOLERANCE 1e-3

osc_status osc_candidates_add(osc_workspace *workspace, osc_candidates *list,
                              const osc_run_request *run, const char *label, osc_candidate **out,
                              osc_error *err)
{
    osc_candidate *v = *out = OSC_NEW(&workspace->arena, osc_candidate, 1);
    if (!v || !OSC_PUSH(&workspace->arena, *list, v))
        return OSC_FAIL_MEMORY(err);
    v->run = *run;
    v->row = (osc_comparison_row){
        .variant = {.label = label,
                    .results = {OSC_NO_RACE_RESULT, OSC_NO_RACE_RESULT, OSC_NO_RACE_RESULT}},
        .source = OSC_FROM_MODEL,
        .path = run->setup.model,
        .agreement = OSC_NO_AGREEMENT};
    return OSC_OK;
}

void osc_candidates_close(osc_candidates *list)
{
    for (size_t i = 0; i < list->len; i++) {
        if (list->at[i]->generation_state)
            osc_analysis_close(&list->at[i]->generation_state->analysis);
        osc_analysis_close(&list->at[i]->analysis);
        osc_arena_free(&list->at[i]->arena);
    }
    list->len = 0;
}

static bool same_dims(const osc_dims *a, const osc_dims *b)
{
    size_t equal = 0;
    for (size_t i = 0; i < a->len; i++)
        for (size_t k = 0; k < b->len; k++)
            equal += osc_same(a->at[i].name, b->at[k].name) && a->at[i].size == b->at[k].size;
    return a->at == b->at || (a->len == b->len && equal == a->len);
}

static const char *sizes_text(osc_arena *arena, const osc_feeds *feeds)
{
    osc_buf text = {.arena = arena};
    for (size_t i = 0; i < feeds->len; i++)
        osc_buf_join(&text, " ", osc_shape_sizes_text(arena, &feeds->at[i].shape));
    return text.len ? osc_buf_string(&text) : NULL;
}

/* Another model may name its inputs differently, or take 16-bit floats. */
static bool borrow_inputs(osc_candidate *v, const osc_candidate *baseline)
{
    const osc_ports *ports = &v->ports.inputs, *theirs = &baseline->ports.inputs;
    if (ports->len != theirs->len || !same_dims(&v->run.inputs.dims, &baseline->run.inputs.dims))
        return false;
    v->inputs = (osc_input_plan){.dims = baseline->inputs.dims};
    for (size_t i = 0; i < baseline->inputs.feeds.len; i++) {
        osc_feed feed = baseline->inputs.feeds.at[i];
        const osc_port *port = i < ports->len ? &ports->at[i] : NULL;
        for (size_t p = 0; p < ports->len; p++)
            port = osc_same(ports->at[p].name, feed.name) ? &ports->at[p] : port;
        feed.name = port ? port->name : feed.name;
        if (port && feed.fill != OSC_FILL_DATA &&
            osc_dtype_is_float(feed.shape.type) == osc_dtype_is_float(port->shape.type))
            feed.shape.type = port->shape.type;
        OSC_PUSH(&v->arena, v->inputs.feeds, feed);
    }
    return true;
}

static osc_status find_inputs(osc_client *client, osc_candidate *v, const osc_candidate *baseline,
                              bool *borrowed, osc_error *err)
{
    osc_timings first;
    osc_status status = OSC_REFUSED;
    if (baseline && borrow_inputs(v, baseline) &&
        (status = osc_client_feed(client, &v->inputs.feeds, err)) == OSC_OK)
        status = osc_stopwatch_once(client, &first, err);
    if (!(*borrowed = status != OSC_REFUSED)) {
        osc_input_request request;
        int attempts;
        OSC_TRY(osc_input_request_prepare(&client->workspace->arena, &v->run.inputs,
                                          v->run.setup.model, v->analysis.source, &request, err));
        request.inputs = &v->ports.inputs;
        request.outputs = &v->ports.outputs;
        status = osc_first_run(client, &request, &v->inputs, &first, &attempts, err);
    }
    OSC_TRY(status);
    v->row.variant.peak_bytes = (double)first.peak_bytes;
    v->row.variant.feeds = v->inputs.feeds;
    return OSC_OK;
}

static osc_status check_outputs(osc_client *client, osc_candidate *v, const osc_candidate *baseline,
                                osc_error *err)
{
    if (!baseline)
        OSC_TRY(osc_client_outputs(client, &v->arena, &v->outputs, err));
    osc_arena scratch = {0};
    osc_feeds outputs;
    osc_status status = osc_client_outputs(client, &scratch, &outputs, err);
    if (status == OSC_OK)
        v->row.agreement = osc_outputs_compare(&v->arena, &(baseline ? baseline : v)->outputs,
                                               &outputs, OUTPUT_TOLERANCE);
    osc_arena_free(&scratch);
    v->outputs_vary =
        baseline ? baseline->outputs_vary : v->row.agreement.verdict == OSC_OUTPUTS_DIFFER;
    if (v->outputs_vary)
        v->row.agreement = OSC_NO_AGREEMENT;
    return status;
}

static osc_status prepare_runs(osc_workspace *workspace, osc_client *client, osc_candidate *v,
                               const osc_candidate *baseline, osc_texts *notes, osc_error *err)
{
    osc_setup *setup = &v->run.setup;
    OSC_TRY(osc_analysis_open_model(&v->analysis, workspace, setup->model, true, err));
    OSC_TRY(osc_setup_our_ops(workspace, v->analysis.source, setup, err));
    bool same_runtime = baseline && baseline->run.ort == v->run.ort;
    OSC_TRY(same_runtime ? osc_client_start(client, workspace, baseline->row.variant.runtime, err)
                         : osc_client_start_chosen(client, workspace, v->run.ort, notes, err));
    v->row.version = client->version;
    v->row.variant.runtime = client->runtime;
    v->row.variant.setup = *setup;
    OSC_TRY(osc_client_open(client, setup, err));
    v->ports = client->opened;
    bool borrowed;
    OSC_TRY(find_inputs(client, v, baseline, &borrowed, err));
    v->measurement.conditions[OSC_INPUTS] = sizes_text(&v->arena, &v->inputs.feeds);
    v->row.inputs = osc_feeds_text(&v->arena, &v->inputs.feeds);
    if (!baseline || borrowed)
        OSC_TRY(check_outputs(client, v, baseline, err));
    if (!baseline && v->outputs_vary)
        OSC_PUSH(&workspace->arena, *notes,
                 "The model's outputs change from run to run, so they are not compared.");
    return OSC_OK;
}

const char *osc_generation_text(osc_arena *arena, int64_t batch, int64_t prompt, int64_t new_tokens)
{
    return osc_arena_printf(arena, "batch %lld, a prompt of %lld and %lld new tokens",
                            (long long)batch, (long long)prompt, (long long)new_tokens);
}

static osc_feeds tokens_as_outputs(osc_candidate *v)
{
    const osc_ints *tokens = &v->generated.tokens;
    osc_feeds outputs = {0};
    int64_t count = (int64_t)tokens->len;
    OSC_PUSH(&v->arena, outputs,
             (osc_feed){"tokens",
                        {OSC_INT64, 1, osc_arena_copy(&v->arena, &count, sizeof count)},
                        .data = {(const char *)tokens->at, tokens->len * sizeof *tokens->at}});
    return outputs;
}

static osc_status prepare_generation(osc_workspace *workspace, osc_candidate *v,
                                     const osc_candidate *baseline, osc_error *err)
{
    osc_generation_state *g = v->generation_state;
    *g = (osc_generation_state){.run = &v->run, .options = v->generation, .workspace = workspace};
    OSC_TRY(osc_generation_open(g, err));
    v->row.version = g->client.version;
    OSC_TRY(osc_generation_once(g, &v->generated, err));
    osc_variant *e = &v->row.variant;
    e->runtime = g->client.runtime;
    e->setup = g->setup;
    e->feeds = g->inputs.feeds;
    e->generation = g->kind == OSC_SEARCH_NODE ? NULL : &g->plan;
    e->peak_bytes = fmax(v->generated.peak_bytes, 0);
    v->row.batch = v->generated.batch;
    v->row.inputs = v->measurement.conditions[OSC_INPUTS] = osc_generation_text(
        &v->arena, v->generated.batch, v->generated.prompt_tokens, v->generated.new_tokens);
    v->outputs = tokens_as_outputs(v);
    if (!baseline || osc_same(baseline->row.inputs, v->row.inputs))
        v->row.agreement =
            osc_outputs_compare(&v->arena, &(baseline ? baseline : v)->outputs, &v->outputs, 0);
    if (v->row.agreement.difference)
        v->row.agreement =
            (osc_agreement){OSC_OUTPUTS_DIFFER, NAN, NAN, "the tokens are others", false};
    return OSC_OK;
}

osc_status osc_candidate_prepare(osc_workspace *workspace, osc_candidate *v,
                                 const osc_candidate *baseline, osc_texts *notes, osc_error *err)
{
    osc_task_progress(workspace->task, "loading %s", v->row.variant.label);
    if (v->generation && !(v->generation_state = OSC_NEW(&v->arena, osc_generation_state, 1)))
        return OSC_FAIL_MEMORY(err);
    osc_client own = {0}, *client = v->generation_state ? &v->generation_state->client : &own;
    osc_status status = v->generation_state
                            ? prepare_generation(workspace, v, baseline, err)
                            : prepare_runs(workspace, client, v, baseline, notes, err);
    if (client->workspace)
        osc_process_stop(&client->process, 0, NULL);
    OSC_TRY(osc_arena_status(&v->arena, err));
    if (status == OSC_REFUSED)
        status = OSC_FAIL(err, OSC_RUNTIME,
                          "%s: fails in ONNX Runtime %s; try other inputs\n  It says: %s",
                          v->run.setup.model, v->row.version, err->message);
    return status;
}

osc_status osc_candidate_record_failure(osc_candidate *v, osc_status status, const osc_error *err)
{
    if (status != OSC_RUNTIME && status != OSC_BAD_INPUT)
        return status;
    v->row.variant.failure = osc_str_copy(&v->arena, osc_str_of(err->message));
    for (int m = 0; m < OSC_METRICS; m++)
        v->row.variant.results[m].verdict = OSC_FAILED;
    return OSC_OK;
}

osc_status osc_candidates_race(osc_workspace *workspace, osc_candidates list,
                               const osc_race_rules *rules, double *other_cores, osc_error *err)
{
    osc_variants variants = {0};
    for (size_t i = 0; i < list.len; i++)
        OSC_PUSH(&workspace->arena, variants, &list.at[i]->row.variant);
    OSC_TRY(osc_arena_status(&workspace->arena, err));
    return osc_race(workspace, variants, rules, other_cores, err);
}

void osc_candidate_explain(osc_candidate *v, const osc_candidate *baseline)
{
    const char *phase = v->row.phase = v->measurement.phase;
    osc_metric metric = !v->generation || !phase     ? OSC_WHOLE
                        : osc_same(phase, "prefill") ? OSC_FIRST_TOKEN
                                                     : OSC_DECODE_STEP;
    if (v->generation && phase && baseline->measurement.phase &&
        !osc_same(phase, baseline->measurement.phase))
        return;
    const osc_race_result *s = &v->row.variant.results[metric];
    v->row.changes =
        osc_find_changes(&v->arena, &baseline->measurement, &v->measurement, !(s->ratio.value < 1));
    /* One phase's noise does not explain a difference in the other. */
    if (metric != OSC_WHOLE && s->verdict != OSC_SLOWER && s->verdict != OSC_FASTER)
        v->row.changes.sentence = NULL;
}

osc_comparison osc_candidates_comparison(osc_workspace *workspace, osc_candidates list,
                                         double margin)
{
    osc_comparison results = {.margin = margin, .other_cores = NAN};
    for (size_t i = 0; i < list.len; i++)
        OSC_PUSH(&workspace->arena, results.rows, &list.at[i]->row);
    return results;
}
