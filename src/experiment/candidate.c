/* Prepares candidates for a race. */
#include "experiment/candidate.h"

#include "experiment/first_run.h"
#include "experiment/real_tokens.h"
#include "os/path.h"
#include "runtime/our_ops.h"
#include "runtime/stopwatch.h"

osc_status osc_candidates_add(osc_workspace *workspace, osc_candidates *list,
                              const osc_run_request *run, const char *label, osc_candidate **out,
                              osc_error *err)
{
    osc_candidate *candidate = *out = OSC_NEW(&workspace->arena, osc_candidate, 1);
    if (!candidate || !OSC_PUSH(&workspace->arena, *list, candidate))
        return OSC_FAIL_MEMORY(err);
    candidate->run = *run;
    candidate->row = (osc_comparison_row){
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
            osc_generation_close(list->at[i]->generation_state);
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
static bool borrow_inputs(osc_candidate *candidate, const osc_candidate *baseline)
{
    const osc_ports *ports = &candidate->ports.inputs, *theirs = &baseline->ports.inputs;
    if (ports->len != theirs->len ||
        !same_dims(&candidate->run.inputs.dims, &baseline->run.inputs.dims))
        return false;
    if (baseline->inputs.mix && !osc_same(candidate->run.setup.model, baseline->run.setup.model))
        return false;
    candidate->inputs =
        (osc_input_plan){.dims = baseline->inputs.dims, .mix = baseline->inputs.mix};
    for (size_t i = 0; i < baseline->inputs.feeds.len; i++) {
        osc_feed feed = baseline->inputs.feeds.at[i];
        const osc_port *port = i < ports->len ? &ports->at[i] : NULL;
        for (size_t p = 0; p < ports->len; p++)
            port = osc_same(ports->at[p].name, feed.name) ? &ports->at[p] : port;
        feed.name = port ? port->name : feed.name;
        if (port && feed.fill != OSC_FILL_DATA &&
            osc_dtype_is_float(feed.shape.type) == osc_dtype_is_float(port->shape.type))
            feed.shape.type = port->shape.type;
        OSC_PUSH(&candidate->arena, candidate->inputs.feeds, feed);
    }
    return true;
}

/* With a data set, another model gets the same requests, and each is made to fit it. */
static void follow_mix(osc_arena *arena, const osc_candidate *baseline, osc_input_request *request)
{
    request->same_requests_as = baseline->inputs.mix;
    if (!osc_file_beside_model(arena, request->model_path, "tokenizer.json"))
        request->tokenizer_of = baseline->run.setup.model;
}

static osc_status share_inputs(osc_client *client, osc_candidate *candidate,
                               const osc_candidate *baseline, osc_timings *first, osc_error *err)
{
    osc_fed_model fed = osc_candidate_as_fed(baseline);
    candidate->inputs = baseline->inputs;
    if (candidate->batch_items)
        OSC_TRY(
            osc_rebatch(&candidate->arena, &fed, candidate->batch_items, &candidate->inputs, err));
    if (candidate->varies_items)
        OSC_TRY(osc_vary_later_items(&candidate->arena, &fed, &candidate->inputs.feeds, err));
    OSC_TRY(osc_client_feed(client, &candidate->inputs.feeds, err));
    return osc_stopwatch_once(client, first, err);
}

static osc_status find_inputs(osc_client *client, osc_candidate *candidate,
                              const osc_candidate *baseline, bool *borrowed, osc_error *err)
{
    osc_timings first;
    osc_status status = OSC_REFUSED;
    if (baseline && candidate->shares_inputs)
        OSC_TRY(status = share_inputs(client, candidate, baseline, &first, err));
    else if (baseline && borrow_inputs(candidate, baseline) &&
             (status = osc_client_feed(client, &candidate->inputs.feeds, err)) == OSC_OK)
        status = osc_stopwatch_once(client, &first, err);
    if (!(*borrowed = status != OSC_REFUSED)) {
        osc_input_request request;
        int attempts;
        OSC_TRY(osc_input_request_prepare(&client->workspace->arena, &candidate->run.inputs,
                                          candidate->run.setup.model, candidate->analysis.source,
                                          &request, err));
        request.inputs = &candidate->ports.inputs;
        request.outputs = &candidate->ports.outputs;
        if (baseline && request.data)
            follow_mix(&client->workspace->arena, baseline, &request);
        status = osc_first_run(client, &request, &candidate->inputs, &first, &attempts, err);
        *borrowed = baseline && request.data &&
                    same_dims(&candidate->run.inputs.dims, &baseline->run.inputs.dims);
    }
    OSC_TRY(status);
    candidate->row.variant.peak_bytes = (double)first.peak_bytes;
    candidate->row.variant.feeds = candidate->inputs.feeds;
    candidate->row.variant.mix = candidate->inputs.mix;
    return OSC_OK;
}

/* `notes` is optional, and gets what was said of the inputs. */
static osc_status count_work(osc_client *client, osc_candidate *candidate, osc_texts *notes,
                             osc_error *err)
{
    OSC_TRY(osc_workload_measure(client, &candidate->run.inputs, candidate->analysis.source,
                                 &candidate->inputs, &candidate->row.workload, err));
    candidate->row.variant.serving.items = candidate->row.workload.items;
    for (size_t i = 0; notes && i < candidate->inputs.notes.len; i++)
        OSC_PUSH(&client->workspace->arena, *notes, candidate->inputs.notes.at[i]);
    return OSC_OK;
}

static osc_agreement compare_real_tokens(osc_candidate *candidate, const osc_candidate *baseline,
                                         const osc_feeds *outputs, osc_arena *scratch)
{
    const osc_opened *ports = &baseline->ports;
    osc_feeds expected = baseline->outputs, got = *outputs;
    const osc_feeds *feeds = &baseline->inputs.feeds;
    if (candidate->varies_items && !osc_resize_outputs(scratch, outputs, &expected, &got) &&
        expected.len)
        return (osc_agreement){.verdict = OSC_OUTPUTS_DIFFER,
                               .max_abs_error = NAN,
                               .max_relative_error = NAN,
                               .difference = "no output grows with the batch",
                               .broken = true};
    if (candidate->batch_items && !candidate->varies_items) {
        osc_resize_outputs(scratch, &baseline->outputs, outputs, &expected);
        feeds = &candidate->inputs.feeds;
    }
    expected = osc_without_padding(scratch, &ports->inputs, &ports->outputs, feeds, &expected);
    got = osc_without_padding(scratch, &ports->inputs, &ports->outputs, feeds, &got);
    candidate->arena.failed |= scratch->failed;
    return osc_outputs_compare(&candidate->arena, &expected, &got,
                               osc_output_tolerance(&baseline->run.setup, &candidate->run.setup));
}

static osc_status check_outputs(osc_client *client, osc_candidate *candidate,
                                const osc_candidate *baseline, osc_error *err)
{
    if (!baseline)
        OSC_TRY(osc_client_outputs(client, &candidate->arena, &candidate->outputs, err));
    osc_arena scratch = {0};
    osc_feeds outputs;
    osc_status status = osc_client_outputs(client, &scratch, &outputs, err);
    if (status == OSC_OK)
        candidate->row.agreement =
            compare_real_tokens(candidate, baseline ? baseline : candidate, &outputs, &scratch);
    osc_arena_free(&scratch);
    candidate->outputs_vary =
        baseline ? baseline->outputs_vary : candidate->row.agreement.verdict == OSC_OUTPUTS_DIFFER;
    if (candidate->outputs_vary)
        candidate->row.agreement = OSC_NO_AGREEMENT;
    return status;
}

static osc_status prepare_runs(osc_workspace *workspace, osc_client *client,
                               osc_candidate *candidate, const osc_candidate *baseline,
                               osc_texts *notes, osc_error *err)
{
    osc_setup *setup = &candidate->run.setup;
    if (osc_names_model_folder(setup->model)) {
        osc_model_folder folder;
        OSC_TRY(osc_model_folder_read(&workspace->arena, setup->model, &folder, err));
        setup->model = folder.parts[OSC_PART_DECODER];
    }
    OSC_TRY(osc_analysis_open_model(&candidate->analysis, setup->model, true, err));
    OSC_TRY(osc_setup_our_ops(workspace, candidate->analysis.source, setup, err));
    bool same_runtime =
        baseline && baseline->run.ort == candidate->run.ort &&
        osc_runtime_suits(&candidate->arena, baseline->row.variant.runtime.path, setup->ep);
    OSC_TRY(same_runtime ? osc_client_start(client, workspace, baseline->row.variant.runtime, err)
                         : osc_client_start_chosen(client, workspace, candidate->run.ort, setup->ep,
                                                   notes, err));
    candidate->row.version = client->version;
    candidate->row.variant.runtime = client->runtime;
    candidate->row.variant.setup = *setup;
    OSC_TRY(osc_client_open(client, setup, err));
    candidate->ports = client->opened;
    bool borrowed;
    OSC_TRY(find_inputs(client, candidate, baseline, &borrowed, err));
    OSC_TRY(count_work(client, candidate, baseline ? NULL : notes, err));
    OSC_TRY(osc_client_device_memory(client, &candidate->row.variant.device_memory, err));
    if (client->opened.shares_caches && !(baseline && baseline->ports.shares_caches))
        OSC_PUSH(&workspace->arena, *notes,
                 osc_arena_printf(&workspace->arena,
                                  "%s is timed with past and present in one buffer, which your "
                                  "program must bind likewise to get that speed.",
                                  osc_basename(setup->model)));
    candidate->measurement.conditions[OSC_INPUTS] =
        sizes_text(&candidate->arena, &candidate->inputs.feeds);
    candidate->row.inputs = osc_feeds_text(&candidate->arena, &candidate->inputs.feeds);
    if (!baseline || borrowed)
        OSC_TRY(check_outputs(client, candidate, baseline, err));
    if (!baseline && candidate->outputs_vary)
        OSC_PUSH(&workspace->arena, *notes,
                 "The model's outputs change from run to run, so they are not compared.");
    return OSC_OK;
}

const char *osc_generation_text(osc_arena *arena, int64_t batch, int64_t prompt, int64_t new_tokens)
{
    return osc_arena_printf(arena, "batch %lld, a prompt of %lld and %lld new tokens",
                            (long long)batch, (long long)prompt, (long long)new_tokens);
}

static osc_status prepare_generation(osc_workspace *workspace, osc_candidate *candidate,
                                     const osc_candidate *baseline, osc_error *err)
{
    osc_generation_state *g = candidate->generation_state;
    osc_variant *variant = &candidate->row.variant;
    *g = (osc_generation_state){.run = &candidate->run,
                                .options = candidate->generation,
                                .workspace = workspace,
                                .separate_caches = candidate->separate_caches,
                                .baseline = baseline ? baseline->generation_state : NULL};
    OSC_TRY(osc_generation_open(g, err));
    candidate->row.version = g->client.version;
    OSC_TRY(osc_generation_once(g, &candidate->generated, err));
    variant->runtime = g->client.runtime;
    variant->setup = g->setup;
    variant->feeds = g->inputs.feeds;
    variant->mix = g->mix;
    variant->generation = g->kind == OSC_SEARCH_NODE ? NULL : &g->plan;
    variant->peak_bytes = fmax(candidate->generated.peak_bytes, 0);
    variant->device_memory = candidate->generated.device_memory;
    candidate->row.batch = candidate->generated.batch;
    candidate->row.inputs = candidate->measurement.conditions[OSC_INPUTS] =
        osc_generation_text(&candidate->arena, candidate->generated.batch,
                            candidate->generated.prompt_tokens, candidate->generated.new_tokens);
    if (!baseline || osc_same(baseline->row.inputs, candidate->row.inputs))
        candidate->row.agreement = osc_tokens_compare(
            &candidate->arena, &(baseline ? baseline : candidate)->generated.tokens,
            &candidate->generated.tokens);
    return OSC_OK;
}

osc_status osc_candidate_prepare(osc_workspace *workspace, osc_candidate *candidate,
                                 const osc_candidate *baseline, osc_texts *notes, osc_error *err)
{
    osc_task_progress(workspace->task, "loading %s", candidate->row.variant.label);
    if (candidate->generation &&
        !(candidate->generation_state = OSC_NEW(&candidate->arena, osc_generation_state, 1)))
        return OSC_FAIL_MEMORY(err);
    osc_client own = {0},
               *client = candidate->generation_state ? &candidate->generation_state->client : &own;
    osc_status status = candidate->generation_state
                            ? prepare_generation(workspace, candidate, baseline, err)
                            : prepare_runs(workspace, client, candidate, baseline, notes, err);
    if (client->workspace)
        osc_process_stop(&client->process, 0, NULL);
    OSC_TRY(osc_arena_status(&candidate->arena, err));
    if (status == OSC_REFUSED)
        status = OSC_FAIL(err, OSC_RUNTIME,
                          "%s: fails in ONNX Runtime %s; try other inputs\n  It says: %s",
                          candidate->run.setup.model, candidate->row.version, err->message);
    return status;
}

osc_status osc_candidate_record_failure(osc_candidate *candidate, osc_status status,
                                        const osc_error *err)
{
    if (status != OSC_RUNTIME && status != OSC_BAD_INPUT)
        return status;
    osc_variant_fail(&candidate->row.variant,
                     osc_str_copy(&candidate->arena, osc_str_of(err->message)));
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

void osc_candidate_explain(osc_candidate *candidate, const osc_candidate *baseline)
{
    const char *phase = candidate->row.phase = candidate->measurement.phase;
    osc_metric metric = !candidate->generation || !phase ? OSC_WHOLE
                        : osc_same(phase, "prefill")     ? OSC_FIRST_TOKEN
                                                         : OSC_DECODE_STEP;
    if (candidate->generation && phase && baseline->measurement.phase &&
        !osc_same(phase, baseline->measurement.phase))
        return;
    const osc_race_result *s = &candidate->row.variant.results[metric];
    candidate->row.changes = osc_find_changes(&candidate->arena, &baseline->measurement,
                                              &candidate->measurement, !(s->ratio.value < 1));
    /* One phase's noise does not explain a difference in the other. */
    if (metric != OSC_WHOLE && s->verdict != OSC_SLOWER && s->verdict != OSC_FASTER)
        candidate->row.changes.sentence = NULL;
}

osc_comparison osc_candidates_comparison(osc_workspace *workspace, osc_candidates list,
                                         double margin)
{
    osc_comparison results = {.margin = margin, .other_cores = NAN};
    for (size_t i = 0; i < list.len; i++)
        OSC_PUSH(&workspace->arena, results.rows, &list.at[i]->row);
    return results;
}
