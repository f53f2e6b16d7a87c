/* Makes the drafts: each is the input, opened afresh, with a bundle of rewrites applied. */
#include "workflows/optimize/optimizer.h"

#include "base/version.h"
#include "model/onnx/model.h"
#include "rewrite/half/half_plan.h"
#include "rewrite/quantize/plan.h"
#include "runtime/our_ops.h"

#define TF32_OPTION_SINCE "1.18"

osc_target osc_optimizer_target(const osc_optimizer *o)
{
    const osc_setup *setup = &o->request->run.setup;
    return (osc_target){.provider = osc_setup_is_on_cpu(setup) ? OSC_FOR_CPU
                                                               : osc_target_of_device(setup->ep),
                        .release = o->client.version};
}

static osc_bundle_request bundle_request(const osc_optimizer *o, const osc_draft *draft)
{
    const osc_setup *setup = &o->request->run.setup;
    osc_bundle_request request = {.target = osc_optimizer_target(o),
                                  .without_kernels = setup->no_kernels,
                                  .can_load_cuda_kernels =
                                      !o->result->has_other_library &&
                                      osc_cuda_ops_library(o->workspace, setup),
                                  .is_kept_untimed = o->request->keep_all,
                                  .keeps_functions = setup->custom_ops.len > 0,
                                  .use = o->use,
                                  .task = o->workspace->task};
    for (uint32_t r = 0; r < OSC_REWRITE_COUNT; r++) {
        request.chosen[r] = osc_set_has(draft->chosen, r);
        request.allowed[r] = osc_set_has(draft->allowed, r);
    }
    return request;
}

osc_status osc_optimizer_open_input(const osc_optimizer *o, osc_model **out, osc_error *err)
{
    *out = NULL;
    OSC_TRY(osc_task_check(o->workspace->task, err));
    OSC_TRY(osc_model_open(o->files.input_path, out, err));
    if (!*out || (*out)->file.len != o->input->file.len)
        return OSC_FAIL(err, OSC_BAD_INPUT, "%s: changed while it was being optimized; try again",
                        o->files.input_path);
    osc_bundle_request request = bundle_request(o, &o->original);
    return osc_bundle_prepare(*out, &request, err);
}

/* Seeds come before the rewrites, so that one which copies a node copies its seed. */
static osc_status reopen_input(const osc_optimizer *o, bool with_seeds, osc_model **model,
                               osc_error *err)
{
    osc_model_close(*model);
    OSC_TRY(osc_optimizer_open_input(o, model, err));
    if (with_seeds)
        osc_probes_seed(*model);
    return OSC_OK;
}

/* Opens the input into `model`, which the caller closes, and applies the draft's rewrites. */
static osc_status rewrite_input(osc_optimizer *o, bool with_seeds, osc_draft *draft,
                                osc_model **model, osc_error *err)
{
    osc_bundle_request request = bundle_request(o, draft);
    *model = NULL;
    do {
        OSC_TRY(reopen_input(o, with_seeds, model, err));
        if (!draft->chosen)
            return OSC_OK;
        OSC_TRY(osc_bundle_apply(*model, &request, &o->workspace->arena, &draft->bundle, err));
    } while (osc_bundle_must_start_over(&draft->bundle, &request));
    bool only_stores = true;
    for (uint32_t r = 0; r < OSC_REWRITE_COUNT; r++) {
        if (draft->bundle.rewrites[r].outcome != OSC_REWRITE_APPLIED)
            continue;
        draft->applied |= osc_set_of(r);
        only_stores &= osc_rewrites[r]->storage != OSC_STORED_AS_IT_WAS;
    }
    /* ORT's fusions look for the exporters' spellings, which normalizing has taken away. */
    return draft->applied && only_stores ? reopen_input(o, with_seeds, model, err) : OSC_OK;
}

osc_status osc_draft_make(osc_optimizer *o, osc_draft *draft, osc_rewrite_set wanted,
                          osc_error *err)
{
    osc_model *model;
    osc_status status = rewrite_input(o, false, draft, &model, err);
    const osc_quantization_plan *plan = o->use.quantization;
    bool is_for_search = (plan && plan->stage != OSC_QUANTIZE_AS_CHOSEN) ||
                         (o->use.half_plan && o->use.half_plan->is_observing);
    if (status == OSC_OK && draft->applied & wanted)
        status = osc_draft_save(o, model, !is_for_search, draft, err);
    osc_model_close(model);
    return status;
}

osc_status osc_draft_make_open(osc_optimizer *o, osc_draft *draft, osc_model **model,
                               osc_error *err)
{
    OSC_TRY(rewrite_input(o, false, draft, model, err));
    return osc_draft_save(o, *model, false, draft, err);
}

osc_status osc_draft_copy_for_check(osc_optimizer *o, const osc_draft *draft, osc_draft *out,
                                    osc_error *err)
{
    *out = (osc_draft){.chosen = draft->applied, .allowed = draft->applied};
    osc_model *model;
    osc_status status = rewrite_input(o, true, out, &model, err);
    /* Probes come last, so that they are in no rewrite's way. */
    if (status == OSC_OK)
        status = osc_probes_expose(&o->reference.probes, model, err);
    if (status == OSC_OK)
        status = osc_draft_save(o, model, false, out, err);
    osc_model_close(model);
    return status;
}

osc_status osc_draft_nudged_original(osc_optimizer *o, osc_draft *out, osc_error *err)
{
    *out = (osc_draft){0};
    osc_model *model;
    osc_status status = osc_optimizer_open_input(o, &model, err);
    if (status == OSC_OK && osc_probes_nudge(model)) {
        osc_probes_seed(model);
        status = osc_probes_expose(&o->reference.probes, model, err);
        if (status == OSC_OK)
            status = osc_draft_save(o, model, false, out, err);
    }
    osc_model_close(model);
    return status;
}

osc_feeds osc_draft_feeds(const osc_optimizer *o, osc_rewrite_set applied, const osc_feeds *feeds,
                          osc_arena *arena)
{
    if (!osc_set_has(applied, OSC_FP32_TO_FP16))
        return *feeds;
    osc_feeds own = {0};
    for (size_t i = 0; i < feeds->len; i++) {
        osc_feed feed = feeds->at[i];
        for (size_t k = 0; feed.shape.type == OSC_FLOAT32 && k < o->use.caches.len; k++)
            if (osc_same(o->use.caches.at[k], feed.name))
                feed = osc_feed_converted(arena, feed, OSC_FLOAT16);
        OSC_PUSH(arena, own, feed);
    }
    return own;
}

osc_setup osc_setup_for_check(const osc_optimizer *o, osc_setup setup)
{
    osc_target target = osc_optimizer_target(o);
    if (target.provider != OSC_FOR_CUDA || !osc_version_at_least(target.release, TF32_OPTION_SINCE))
        return setup;
    osc_texts options = {0};
    for (size_t i = 0; i < setup.ep_options.len; i++)
        if (!osc_starts(setup.ep_options.at[i], "use_tf32="))
            OSC_PUSH(&o->workspace->arena, options, setup.ep_options.at[i]);
    OSC_PUSH(&o->workspace->arena, options, "use_tf32=0");
    setup.ep_options = options;
    return setup;
}

void osc_draft_discard(const osc_optimizer *o, osc_draft *draft)
{
    osc_output_files_discard(&o->files, &draft->file);
}
