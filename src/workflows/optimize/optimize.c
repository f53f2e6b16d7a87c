/* The stages of `optimize`: read, then rewrite, check and race until the deadline, then write. */
#include "workflows/optimize/optimizer.h"

#include "experiment/first_run.h"
#include "model/onnx/model.h"
#include "os/clock.h"
#include "runtime/our_ops.h"
#include "runtime/worker_inputs.h"

/* What is set aside from a deadline: time to stop the workers, and to copy the input. */
#define WINDING_UP_NS (300 * OSC_MS)
#define COPY_NS_PER_BYTE 3

static osc_status parse_names(osc_arena *arena, const osc_texts *lists, osc_rewrite_set *out,
                              osc_error *err)
{
    *out = 0;
    for (size_t i = 0; i < lists->len; i++) {
        for (const char *at = lists->at[i]; *at; at += *at == ',') {
            osc_str name = {at, strcspn(at, ",")};
            uint32_t r = osc_rewrite_find(name);
            if (r == OSC_NONE)
                return OSC_FAIL(err, OSC_USAGE, "there is no rewrite \"%.*s\"; they are: %s",
                                (int)name.len, name.at, osc_rewrite_set_text(arena, ~0U));
            *out |= 1U << r;
            at += name.len;
        }
    }
    return OSC_OK;
}

static osc_status choose_rewrites(osc_optimizer *o, osc_rewrite_set *chosen,
                                  osc_rewrite_set *allowed, osc_error *err)
{
    osc_arena *arena = &o->workspace->arena;
    osc_rewrite_set only, skipped;
    OSC_TRY(parse_names(arena, &o->request->only, &only, err));
    OSC_TRY(parse_names(arena, &o->request->skip, &skipped, err));
    OSC_TRY(parse_names(arena, &o->request->allow, allowed, err));
    *chosen = (o->request->only.len ? only : (1U << OSC_REWRITE_COUNT) - 1) & ~skipped;
    for (uint32_t r = 0; r < OSC_REWRITE_COUNT; r++) {
        bool is_chosen = osc_set_has(*chosen, r);
        o->result->attempts[r] =
            (osc_attempt){.rewrite = osc_rewrites[r],
                          .outcome = is_chosen ? OSC_ATTEMPT_OUT_OF_TIME : OSC_ATTEMPT_NOT_APPLIED,
                          .was_matched = !is_chosen,
                          .matching.outcome = OSC_REWRITE_NOT_CHOSEN,
                          .max_abs_error = NAN,
                          .results = {OSC_NO_RACE_RESULT, OSC_NO_RACE_RESULT, OSC_NO_RACE_RESULT},
                          .estimated_speedups = {NAN, NAN, NAN}};
    }
    return OSC_OK;
}

static osc_status read_files(osc_optimizer *o, osc_error *err)
{
    const osc_run_request *run = &o->request->run;
    const char *path = run->setup.model;
    OSC_TRY(osc_model_open(path, &o->input, err));
    if (!o->input)
        return OSC_FAIL(
            err, OSC_BAD_INPUT,
            "%s: is in ONNX Runtime's own format, which cannot be rewritten; pass the .onnx file",
            path);
    OSC_TRY(osc_output_files_open(&o->files, o->workspace, o->input, o->request->output_path, err));
    OSC_TRY(osc_model_check_external_data(o->input, err));
    o->original = (osc_draft){.file.path = o->files.input_path,
                              .setup = run->setup,
                              .check.agreement.verdict = OSC_OUTPUTS_MATCH};
    OSC_TRY(osc_setup_our_ops(o->workspace, o->input, &o->original.setup, err));
    /* The deadline may come before any worker is told of the session's files. */
    osc_request opening = {.ask = OSC_ASK_OPEN, .setup = o->original.setup};
    OSC_TRY(osc_protect_worker_inputs(&opening, err));
    o->sampler = (osc_sampler){.client = &o->client, .notes = &o->result->notes};
    return osc_input_request_prepare(&o->workspace->arena, &run->inputs, path, o->input,
                                     &o->sampler.request, err);
}

/* Only a session can tell which inputs the model accepts, and whether it is a decoder. */
static osc_status run_original(osc_optimizer *o, osc_error *err)
{
    osc_sampler *sampler = &o->sampler;
    OSC_TRY(osc_client_start_chosen(&o->client, o->workspace, o->request->run.ort,
                                    &o->result->notes, err));
    osc_optimizer_tell(o, "read: %s, with %s, in ONNX Runtime %s", o->files.input_path,
                       osc_show_many(o->input->nodes.len, "node").text, o->client.version);
    OSC_TRY(osc_client_open(&o->client, &o->original.setup, err));
    sampler->request.inputs = &o->client.opened.inputs;
    sampler->request.outputs = &o->client.opened.outputs;
    for (size_t i = 0; i < sampler->request.given.len; i++)
        OSC_PUSH(&o->workspace->arena, o->use.fed_inputs, sampler->request.given.at[i].name);
    OSC_TRY(osc_sampler_start(sampler, err));
    if (sampler->generation) {
        o->use.logits = o->client.opened.outputs.at[sampler->generation->logits].name;
        o->result->prompt_tokens = sampler->generation->prompt_tokens;
    }
    o->result->timed_inputs = sampler->samples.at[0].label;
    return OSC_OK;
}

static osc_status find_best(osc_optimizer *o, osc_rewrite_set chosen, osc_rewrite_set allowed,
                            int64_t start_ns, osc_draft *best, osc_error *err)
{
    const osc_task *task = o->workspace->task;
    osc_task limited = task ? *task : (osc_task){0};
    int64_t limit_ns = o->request->deadline_ns;
    if (limit_ns) {
        int64_t spare_ns =
            WINDING_UP_NS + COPY_NS_PER_BYTE * osc_output_files_copy_bytes(&o->files);
        limited.clock = osc_now_ns;
        limited.deadline_ns = start_ns + limit_ns - OSC_MIN(spare_ns, limit_ns / 2);
    }
    o->workspace->task = &limited;
    osc_status status = run_original(o, err);
    if (status == OSC_OK)
        status = osc_optimizer_select(o, chosen, allowed, best, err);
    o->workspace->task = task;
    if (o->client.workspace)
        osc_process_stop(&o->client.process, 0, NULL);
    if (status != OSC_CANCELLED)
        return status;
    o->result->missed_deadline_ns = limit_ns;
    return osc_task_check(task, err);
}

static void describe_output(const osc_optimizer *o, const osc_draft *best)
{
    osc_optimize_result *result = o->result;
    result->version = o->client.version;
    result->opset = o->input->opset;
    result->ops_library = best->setup.our_ops;
    result->is_changed = best->applied != 0;
    result->own_relative_error = best->check.own_relative_error;
    for (int i = 0; i < 2; i++) {
        osc_comparison_row *row = &result->rows[i];
        row->source = OSC_FROM_MODEL;
        row->path = i ? result->output_path : result->input_path;
        row->version = result->version;
        row->batch = o->sampler.generation ? o->sampler.generation->batch : 0;
        row->agreement = i ? best->check.agreement : OSC_NO_AGREEMENT;
    }
}

static osc_status run_stages(osc_optimizer *o, osc_error *err)
{
    int64_t start_ns = osc_now_ns();
    osc_rewrite_set chosen, allowed;
    OSC_TRY(choose_rewrites(o, &chosen, &allowed, err));
    OSC_TRY(read_files(o, err));
    osc_draft best = o->original;
    OSC_TRY(find_best(o, chosen, allowed, start_ns, &best, err));
    describe_output(o, &best);
    OSC_TRY(osc_arena_status(&o->workspace->arena, err));
    osc_optimizer_tell(o, "write: %s, %s", o->request->output_path,
                       best.applied ? "with the rewrites that were kept" : "a copy of the input");
    return osc_output_files_publish(&o->files, best.file, o->result, err);
}

osc_status osc_optimize(osc_workspace *workspace, const osc_optimize_request *request,
                        osc_optimize_result *result, osc_error *err)
{
    *result = (osc_optimize_result){.input_path = request->run.setup.model,
                                    .output_path = request->output_path,
                                    .conditions = request->run.conditions,
                                    .margin = request->margin,
                                    .other_cores = NAN};
    osc_optimizer o = {.workspace = workspace, .request = request, .result = result};
    osc_status status = run_stages(&o, err);
    osc_sampler_close(&o.sampler);
    osc_output_files_close(&o.files);
    osc_model_close(o.input);
    return status;
}
