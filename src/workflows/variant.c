/* Prepares variants for a race. */
#include "workflows/variant.h"

#include "runtime/generator.h"
#include "runtime/our_ops.h"
#include "runtime/stopwatch.h"
#include "workflows/feeding.h"

/* TF32 and reordered sums stay below this; a wrong kernel does not. */
#define OUTPUT_TOLERANCE 1e-3

osc_status osc_variants_add(osc_workspace *workspace, osc_variants *list,
                            const osc_options *options, const char *path, const char *label,
                            osc_variant **out, osc_error *err)
{
    osc_variant *v = *out = OSC_NEW(&workspace->arena, osc_variant, 1);
    if (!v || !OSC_PUSH(&workspace->arena, *list, v))
        return OSC_FAIL_MEMORY(err);
    v->options = *options;
    v->options.setup.model = path;
    v->options.operands = (osc_texts){&v->options.setup.model, 1, 1};
    v->result = (osc_compared){
        .entrant = {label, .standings = {OSC_NO_STANDING, OSC_NO_STANDING, OSC_NO_STANDING}},
        .kind = "model",
        .path = path,
        .agreement = OSC_NO_AGREEMENT};
    return OSC_OK;
}

void osc_variants_close(osc_variants *list)
{
    for (size_t i = 0; i < list->len; i++) {
        if (list->at[i]->generating)
            osc_study_close(&list->at[i]->generating->study);
        osc_study_close(&list->at[i]->study);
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
        osc_buf_join(&text, " ", strchrnul(osc_shape_text(arena, &feeds->at[i].shape), '['));
    return text.len ? osc_buf_string(&text) : NULL;
}

/* Another model may name its inputs differently, or take 16-bit floats. */
static bool borrow_inputs(osc_variant *v, const osc_variant *baseline)
{
    const osc_ports *ports = &v->ports.inputs, *theirs = &baseline->ports.inputs;
    if (ports->len != theirs->len || !same_dims(&v->options.dims, &baseline->options.dims))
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

static osc_status find_inputs(osc_client *client, osc_variant *v, const osc_variant *baseline,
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
        OSC_TRY(osc_feeding_prepare(&client->workspace->arena, &v->options, v->options.setup.model,
                                    v->study.source, &request, err));
        request.inputs = &v->ports.inputs;
        request.outputs = &v->ports.outputs;
        status = osc_feeding_first_run(client, &request, &v->inputs, &first, &attempts, err);
    }
    OSC_TRY(status);
    v->result.entrant.peak_bytes = (double)first.peak_bytes;
    v->result.entrant.feeds = v->inputs.feeds;
    return OSC_OK;
}

static osc_status check_outputs(osc_client *client, osc_variant *v, const osc_variant *baseline,
                                osc_error *err)
{
    if (!baseline)
        OSC_TRY(osc_client_outputs(client, &v->arena, &v->outputs, err));
    osc_arena scratch = {0};
    osc_feeds outputs;
    osc_status status = osc_client_outputs(client, &scratch, &outputs, err);
    if (status == OSC_OK)
        v->result.agreement = osc_outputs_compare(&v->arena, &(baseline ? baseline : v)->outputs,
                                                  &outputs, OUTPUT_TOLERANCE);
    osc_arena_free(&scratch);
    v->wavers = baseline ? baseline->wavers : v->result.agreement.verdict == OSC_OUTPUTS_DIFFER;
    if (v->wavers)
        v->result.agreement = OSC_NO_AGREEMENT;
    return status;
}

static osc_status prepare_runs(osc_workspace *workspace, osc_client *client, osc_variant *v,
                               const osc_variant *baseline, osc_texts *notes, osc_error *err)
{
    osc_setup *setup = &v->options.setup;
    OSC_TRY(osc_study_open_model(&v->study, setup->model, true, &v->options, err));
    OSC_TRY(osc_setup_our_ops(workspace, v->study.source, setup, err));
    bool same_runtime = baseline && baseline->options.ort == v->options.ort;
    OSC_TRY(same_runtime
                ? osc_client_start(client, workspace, baseline->result.entrant.runtime, err)
                : osc_client_start_chosen(client, workspace, v->options.ort, notes, err));
    v->result.version = client->version;
    v->result.entrant.runtime = client->runtime;
    v->result.entrant.setup = *setup;
    OSC_TRY(osc_client_open(client, setup, err));
    v->ports = client->opened;
    bool borrowed;
    OSC_TRY(find_inputs(client, v, baseline, &borrowed, err));
    v->ledger.conditions[OSC_INPUTS] = sizes_text(&v->arena, &v->inputs.feeds);
    v->result.inputs = osc_feeds_text(&v->arena, &v->inputs.feeds);
    if (!baseline || borrowed)
        OSC_TRY(check_outputs(client, v, baseline, err));
    if (!baseline && v->wavers)
        OSC_PUSH(&workspace->arena, *notes,
                 "The model's outputs change from run to run, so they are not compared.");
    return OSC_OK;
}

const char *osc_generation_text(osc_arena *arena, int64_t batch, int64_t prompt, int64_t fresh)
{
    return osc_arena_printf(arena, "batch %lld, a prompt of %lld and %lld new tokens",
                            (long long)batch, (long long)prompt, (long long)fresh);
}

static osc_feeds tokens_as_outputs(osc_variant *v)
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

static osc_status prepare_generation(osc_workspace *workspace, osc_variant *v,
                                     const osc_variant *baseline, osc_error *err)
{
    osc_generating *g = v->generating;
    *g =
        (osc_generating){.options = &v->options, .workspace = workspace, .setup = v->options.setup};
    OSC_TRY(osc_generating_open(g, err));
    v->result.version = g->client.version;
    OSC_TRY(osc_generating_once(g, &v->generated, err));
    osc_entrant *e = &v->result.entrant;
    e->runtime = g->client.runtime;
    e->setup = g->setup;
    e->feeds = g->inputs.feeds;
    e->generation = g->kind == OSC_SEARCH_NODE ? NULL : &g->plan;
    e->peak_bytes = fmax(v->generated.peak_bytes, 0);
    v->result.batch = v->generated.batch;
    v->result.inputs = v->ledger.conditions[OSC_INPUTS] = osc_generation_text(
        &v->arena, v->generated.batch, v->generated.prompt_tokens, v->generated.new_tokens);
    v->outputs = tokens_as_outputs(v);
    if (!baseline || osc_same(baseline->result.inputs, v->result.inputs))
        v->result.agreement =
            osc_outputs_compare(&v->arena, &(baseline ? baseline : v)->outputs, &v->outputs, 0);
    if (v->result.agreement.difference)
        v->result.agreement =
            (osc_agreement){OSC_OUTPUTS_DIFFER, NAN, NAN, "the tokens are others", false};
    return OSC_OK;
}

osc_status osc_variant_prepare(osc_workspace *workspace, osc_variant *v,
                               const osc_variant *baseline, osc_texts *notes, osc_error *err)
{
    osc_task_progress(workspace->task, "loading %s", v->result.entrant.label);
    if (v->options.generates && !(v->generating = OSC_NEW(&v->arena, osc_generating, 1)))
        return OSC_FAIL_MEMORY(err);
    osc_client own = {0}, *client = v->generating ? &v->generating->client : &own;
    osc_status status = v->generating ? prepare_generation(workspace, v, baseline, err)
                                      : prepare_runs(workspace, client, v, baseline, notes, err);
    if (client->workspace)
        osc_process_stop(&client->process, 0, NULL);
    OSC_TRY(osc_arena_status(&v->arena, err));
    if (status == OSC_REFUSED)
        status = OSC_FAIL(err, OSC_RUNTIME,
                          "%s: fails in ONNX Runtime %s; try other inputs\n  It says: %s",
                          v->options.setup.model, v->result.version, err->message);
    return status;
}

osc_status osc_variant_bear(osc_variant *v, osc_status status, const osc_error *err)
{
    if (status != OSC_RUNTIME && status != OSC_BAD_INPUT)
        return status;
    v->result.entrant.failure = osc_str_copy(&v->arena, osc_str_of(err->message));
    for (int m = 0; m < OSC_METRICS; m++)
        v->result.entrant.standings[m].verdict = OSC_FAILED;
    return OSC_OK;
}

osc_status osc_variants_race(osc_workspace *workspace, osc_variants list,
                             const osc_race_rules *rules, double *other_cores, osc_error *err)
{
    osc_entrants entrants = {0};
    for (size_t i = 0; i < list.len; i++)
        OSC_PUSH(&workspace->arena, entrants, &list.at[i]->result.entrant);
    OSC_TRY(osc_arena_status(&workspace->arena, err));
    return osc_race(workspace, entrants, rules, other_cores, err);
}

void osc_variant_explain(osc_variant *v, const osc_variant *baseline)
{
    const char *phase = v->result.phase = v->ledger.phase;
    osc_metric metric = !v->options.generates || !phase ? OSC_WHOLE
                        : osc_same(phase, "prefill")    ? OSC_FIRST_TOKEN
                                                        : OSC_DECODE_STEP;
    if (v->options.generates && phase && baseline->ledger.phase &&
        !osc_same(phase, baseline->ledger.phase))
        return;
    const osc_standing *s = &v->result.entrant.standings[metric];
    v->result.changes =
        osc_find_changes(&v->arena, &baseline->ledger, &v->ledger, !(s->ratio.value < 1));
    /* One phase's noise does not explain a difference in the other. */
    if (metric != OSC_WHOLE && s->verdict != OSC_SLOWER && s->verdict != OSC_FASTER)
        v->result.changes.sentence = NULL;
}

osc_comparison osc_variants_results(osc_workspace *workspace, osc_variants list, double margin)
{
    osc_comparison results = {.margin = margin, .other_cores = NAN};
    for (size_t i = 0; i < list.len; i++)
        OSC_PUSH(&workspace->arena, results.rows, &list.at[i]->result);
    return results;
}
