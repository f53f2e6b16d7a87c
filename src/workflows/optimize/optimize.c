/* The stages of `optimize`: read, then rewrite, check and race until the deadline, then write. */
#include "workflows/optimize/pipeline.h"

#include "experiment/cpu_model.h"
#include "experiment/first_run.h"
#include "experiment/work.h"
#include "io/file.h"
#include "model/inputs/usual_limit.h"
#include "model/onnx/model.h"
#include "rewrite/rows/skip_padding.h"
#include "runtime/our_ops.h"
#include "runtime/worker_inputs.h"
#include "workflows/optimize/cpu_guard.h"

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
                                (int)name.len, name.at,
                                osc_rewrite_set_text(arena, OSC_ALL_REWRITES));
            *out |= osc_set_of(r);
            at += name.len;
        }
    }
    return OSC_OK;
}

static osc_status choose_rewrites(osc_pipeline *p, osc_rewrite_set *chosen,
                                  osc_rewrite_set *allowed, osc_error *err)
{
    osc_arena *arena = &p->workspace->arena;
    osc_rewrite_set only, skipped;
    OSC_TRY(parse_names(arena, &p->request->only, &only, err));
    OSC_TRY(parse_names(arena, &p->request->skip, &skipped, err));
    OSC_TRY(parse_names(arena, &p->request->allow, allowed, err));
    bool has_limits = osc_quality_has_limits(&p->request->quality);
    OSC_EACH_REWRITE (r, has_limits ? 0 : *allowed)
        if (osc_rewrites[r]->needs_quality_limit)
            return OSC_FAIL(err, OSC_USAGE,
                            "--allow %s: that needs a limit instead, as in --data PATH --quality "
                            "cosine=0.995",
                            osc_rewrites[r]->name);
    /* A limit says how much the numbers may change. The interface is another matter. */
    OSC_EACH_REWRITE (r, has_limits ? OSC_ALL_REWRITES : 0)
        *allowed |= osc_rewrite_changes_numbers(osc_rewrites[r]) ? osc_set_of(r) : 0;
    osc_rewrite_set loading = osc_loading_rewrites();
    *allowed |= osc_goal_is_a_cost(p->request->goal) ? loading : loading & only;
    *chosen = (p->request->only.len ? only : osc_set_of(OSC_REWRITE_COUNT) - 1) & ~skipped &
              (*allowed | ~loading);
    /* Our operators would rule out saving the optimized graph, which shortens a load far more. */
    OSC_EACH_REWRITE (r, p->request->goal == OSC_GOAL_LOAD ? ~(only | *allowed) : 0)
        *chosen &= osc_rewrites[r]->uses_kernels ? ~osc_set_of(r) : OSC_ALL_REWRITES;
    for (uint32_t r = 0; r < OSC_REWRITE_COUNT; r++) {
        bool is_chosen = osc_set_has(*chosen, r);
        p->result->attempts[r] =
            (osc_attempt){.rewrite = osc_rewrites[r],
                          .outcome = is_chosen ? OSC_ATTEMPT_OUT_OF_TIME : OSC_ATTEMPT_NOT_APPLIED,
                          .was_matched = !is_chosen,
                          .matching.outcome = OSC_REWRITE_NOT_CHOSEN,
                          .max_abs_error = NAN,
                          .results = {OSC_NO_RACE_RESULT, OSC_NO_RACE_RESULT, OSC_NO_RACE_RESULT},
                          .goal_result = OSC_NOT_COMPARED_YET,
                          .estimated_speedups = {NAN, NAN, NAN}};
    }
    return OSC_OK;
}

static osc_status read_part(osc_pipeline *p, osc_model_part part, const char *path, osc_error *err)
{
    const osc_run_request *run = &p->request->run;
    const osc_model_folder *folder = p->result->folder;
    bool has_encoder = folder && folder->parts[OSC_PART_ENCODER];
    bool has_several = has_encoder || (folder && folder->parts[OSC_PART_FIRST_STEP]);
    osc_optimizer *o = &p->parts[p->part_count++];
    *o = (osc_optimizer){.workspace = p->workspace,
                         .request = p->request,
                         .result = p->result,
                         .part = part,
                         .name = has_several ? osc_part_name(folder, part) : NULL};
    OSC_TRY(osc_model_open(path, &o->input, err));
    if (!o->input)
        return OSC_FAIL(
            err, OSC_BAD_INPUT,
            "%s: is in ONNX Runtime's own format, which cannot be rewritten; pass the .onnx file",
            path);
    OSC_TRY(folder ? osc_output_folder_open_part(&p->output, part, o->input, &o->files, err)
                   : osc_output_files_open(&o->files, p->workspace, o->input,
                                           p->request->output_path, NULL, err));
    OSC_TRY(osc_model_check_external_data(o->input, err));
    o->input_was_for = osc_optimized_for_read(&p->workspace->arena, o->input);
    o->input_has_guard = osc_has_cpu_guard(o->input);
    o->original = (osc_draft){.file.path = o->files.input_path,
                              .setup = run->setup,
                              .check.agreement.verdict = OSC_OUTPUTS_MATCH};
    o->original.setup.model = path;
    OSC_TRY(osc_setup_our_ops(p->workspace, o->input, &o->original.setup, err));
    p->original.parts[p->part_count - 1] = o->original;
    /* The deadline may come before any worker is told of the session's files. */
    osc_request opening = {.ask = OSC_ASK_OPEN, .setup = o->original.setup};
    OSC_TRY(osc_protect_worker_inputs(&opening, err));
    o->sampler = (osc_sampler){.client = &o->client, .notes = &p->result->notes};
    /* What the user says of inputs is for the encoder, if there is one. */
    osc_input_options none = {.seed = run->inputs.seed};
    bool takes_inputs = part == (has_encoder ? OSC_PART_ENCODER : OSC_PART_DECODER);
    return osc_input_request_prepare(&p->workspace->arena, takes_inputs ? &run->inputs : &none,
                                     path, o->input, &o->sampler.request, err);
}

static osc_status read_files(osc_pipeline *p, osc_error *err)
{
    const char *path = p->result->input_path;
    if (!osc_names_model_folder(path))
        return read_part(p, OSC_PART_DECODER, path, err);
    osc_model_folder *folder = OSC_NEW(&p->workspace->arena, osc_model_folder, 1);
    if (!folder)
        return OSC_FAIL_MEMORY(err);
    OSC_TRY(osc_model_folder_read(&p->workspace->arena, path, folder, err));
    if (!folder->parts[OSC_PART_DECODER])
        return OSC_FAIL(err, OSC_BAD_INPUT,
                        "%s/" OSC_GENAI_CONFIG ": names no single file as its decoder; optimize "
                        "its .onnx files one by one",
                        folder->path);
    p->result->folder = folder;
    p->result->input_path = folder->path;
    OSC_TRY(osc_output_folder_open(&p->output, p->workspace, folder, p->result, err));
    for (osc_model_part part = 0; part < OSC_PARTS; part++)
        if (folder->parts[part])
            OSC_TRY(read_part(p, part, folder->parts[part], err));
    return OSC_OK;
}

static void ask_for_padded_samples(osc_pipeline *p)
{
    for (osc_optimizer *o = p->parts; o < p->parts + p->part_count; o++) {
        uint32_t mask = osc_padding_mask_of(o->input);
        o->sampler.padding_mask = mask == OSC_NONE ? NULL : o->input->values.at[mask].name;
    }
}

/* The task of the work, which ends early enough for the output to be written by the deadline. */
static osc_task limited_task(const osc_pipeline *p, int64_t start_ns)
{
    osc_task limited = p->workspace->task ? *p->workspace->task : (osc_task){0};
    int64_t limit_ns = p->request->deadline_ns, spare_ns = WINDING_UP_NS;
    if (!limit_ns)
        return limited;
    for (size_t i = 0; i < p->part_count; i++)
        spare_ns += COPY_NS_PER_BYTE * osc_output_files_copy_bytes(&p->parts[i].files);
    limited.clock = osc_now_ns;
    limited.deadline_ns = start_ns + limit_ns - OSC_MIN(spare_ns, limit_ns / 2);
    return limited;
}

static void stop_workers(osc_pipeline *p)
{
    for (size_t i = 0; i < p->part_count; i++)
        if (p->parts[i].client.workspace)
            osc_process_stop(&p->parts[i].client.process, 0, NULL);
    osc_quality_gate_close(&p->gate);
}

static void describe_output(const osc_pipeline *p, const osc_pipeline_draft *best)
{
    osc_optimize_result *result = p->result;
    result->version = p->parts[0].client.version;
    result->usual_limit = osc_usual_limit(p->parts[0].input);
    result->opset = p->parts[0].input->opset;
    result->ops_library = osc_pipeline_draft_setup(p, best).our_ops;
    const osc_setup *setup = &p->request->run.setup;
    result->device_setup = osc_setup_is_on_cpu(setup) ? NULL : setup;
    result->runtime = p->parts[0].client.runtime;
    result->is_changed = best->applied != 0;
    for (size_t i = 0; i < p->part_count; i++) {
        const osc_optimizer *o = &p->parts[i];
        result->was_tied |= o->input_was_for.tied_to != NULL;
        if (!result->tied_to)
            result->tied_to = osc_draft_optimized_for(o, &best->parts[i]).tied_to;
    }
    result->own_relative_error = best->check.own_relative_error;
    for (int i = 0; i < 2; i++) {
        osc_comparison_row *row = &result->rows[i];
        row->source = OSC_FROM_MODEL;
        row->path = i ? result->output_path : result->input_path;
        row->variant.label = i ? "optimized" : "original"; /* also where there was no race */
        row->version = result->version;
        row->batch = p->timed.generation ? p->timed.generation->batch : 0;
        row->agreement = i ? best->check.agreement : OSC_NO_AGREEMENT;
        row->meets_quality = i && result->steps.len > 1;
        row->variant.generation = NULL; /* It does not outlive the pipeline. */
    }
    if (result->tokens.difference && !result->rows[1].agreement.difference)
        result->rows[1].agreement.difference = result->tokens.difference;
    if (result->tokens.difference)
        result->rows[1].agreement.verdict = OSC_OUTPUTS_DIFFER;
}

static osc_status write_output(osc_pipeline *p, const osc_pipeline_draft *best, osc_error *err)
{
    if (!best->applied && p->request->skips_unchanged_output)
        return OSC_OK;
    osc_tell_stage(p->workspace, "write: %s, %s", p->request->output_path,
                   best->applied ? "with the rewrites that were kept" : "a copy of the input");
    if (!p->result->folder)
        return osc_output_files_publish(&p->parts[0].files, best->parts[0].file, &p->result->data,
                                        err);
    for (size_t i = 0; i < p->part_count; i++) {
        osc_optimizer *o = &p->parts[i];
        osc_published_data data = {0};
        OSC_TRY(osc_output_files_publish(&o->files, best->parts[i].file, &data, err));
        osc_output_files_close(&o->files);
        osc_texts rewrites = {0};
        OSC_EACH_REWRITE (r, best->parts[i].applied)
            OSC_PUSH(&p->workspace->arena, rewrites, osc_rewrites[r]->name);
        osc_output_folder_list_part(&p->output, o->part, &rewrites, data);
    }
    OSC_TRY(osc_arena_status(&p->workspace->arena, err));
    return osc_output_folder_publish(&p->output, err);
}

static osc_status run_stages(osc_pipeline *p, osc_error *err)
{
    int64_t start_ns = osc_now_ns();
    osc_rewrite_set chosen, allowed;
    const osc_generation_request *generation;
    OSC_TRY(choose_rewrites(p, &chosen, &allowed, err));
    OSC_TRY(osc_choose_generation(&p->workspace->arena, &p->request->generation,
                                  p->result->input_path, OSC_OPTIMIZE_NEW_TOKENS, &generation,
                                  err));
    OSC_TRY(osc_check_goal(p->request->goal, generation, err));
    OSC_TRY(read_files(p, err));
    p->result->has_other_library = osc_bars_cuda_ops(p->result->folder, &p->request->run.setup);
    osc_note_cpu_model(&p->workspace->arena, p->result->input_path, &p->request->run.setup,
                       &p->result->notes);
    OSC_EACH_REWRITE (r, chosen & allowed)
        if (osc_rewrites[r]->skips_padding)
            ask_for_padded_samples(p);

    const osc_task *task = p->workspace->task;
    osc_task limited = limited_task(p, start_ns);
    osc_pipeline_draft best = p->original;
    p->workspace->task = &limited;
    osc_status status = OSC_OK;
    if (osc_quality_has_limits(&p->request->quality))
        status = osc_quality_gate_open(&p->gate, p->workspace, &p->request->run,
                                       &p->request->quality, err);
    if (status == OSC_OK)
        status = osc_pipeline_start(p, generation, err);
    if (status == OSC_OK)
        status = osc_pipeline_select(p, chosen, allowed, &best, err);
    /* On a device, a node's time in a profile is only that of its launch. */
    if (status == OSC_OK && !p->request->keep_all && !osc_goal_is_a_cost(p->request->goal) &&
        osc_setup_is_on_cpu(&p->request->run.setup))
        status = osc_draft_find_remaining_time(p, &best, err);
    p->workspace->task = task;
    stop_workers(p);
    if (status == OSC_CANCELLED) {
        p->result->missed_deadline_ns = p->request->deadline_ns;
        status = osc_task_check(task, err);
    }
    OSC_TRY(status);

    describe_output(p, &best);
    OSC_TRY(osc_arena_status(&p->workspace->arena, err));
    return write_output(p, &best, err);
}

osc_status osc_optimize(osc_workspace *workspace, const osc_optimize_request *request,
                        osc_optimize_result *result, osc_error *err)
{
    *result = (osc_optimize_result){.input_path = request->run.setup.model,
                                    .output_path = request->output_path,
                                    .goal = request->goal,
                                    .conditions = request->run.conditions,
                                    .tokens = OSC_NO_AGREEMENT,
                                    .margin = request->margin,
                                    .other_cores = NAN};
    osc_pipeline p = {.workspace = workspace,
                      .request = request,
                      .result = result,
                      .original.check.agreement.verdict = OSC_OUTPUTS_MATCH};
    osc_status status = run_stages(&p, err);
    for (osc_optimizer *o = p.parts; o < p.parts + p.part_count; o++) {
        osc_sampler_close(&o->sampler);
        osc_output_files_close(&o->files);
        osc_model_close(o->input);
    }
    osc_file_unmap(p.rounded_weights);
    osc_candidates_close(&p.generator);
    osc_output_folder_close(&p.output);
    return status;
}
