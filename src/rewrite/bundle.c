/* The driver: it keeps inference up to date, takes each rewrite through every graph, and normalizes
 * what the rewrite leaves. */
#include "rewrite/bundle.h"

#include "base/provider.h"
#include "base/version.h"
#include "model/graph/edit.h"
#include "model/onnx/model.h"
#include "rewrite/match/flow.h"
#include "rewrite/match/guard.h"
#include "rewrite/match/pattern.h"
#include "rewrite/normalize/normalize.h"
#include "runtime/protocol/protocol.h"

uint32_t osc_rewrite_find(osc_str name)
{
    for (uint32_t i = 0; i < OSC_REWRITE_COUNT; i++)
        if (osc_str_equal(name, osc_str_of(osc_rewrites[i]->name)))
            return i;
    return OSC_NONE;
}

osc_target_provider osc_target_of_device(const char *provider)
{
    return !provider                               ? OSC_FOR_OTHER_DEVICE
           : osc_same_provider(provider, "CUDA")   ? OSC_FOR_CUDA
           : osc_same_provider(provider, "WebGPU") ? OSC_FOR_WEBGPU
                                                   : OSC_FOR_OTHER_DEVICE;
}

typedef struct {
    osc_model *model;
    const osc_bundle_request *request;
    osc_target target;
    osc_arena *arena; /* of the result */
    osc_inference inference;
    bool is_current; /* the model has not changed since `inference` was made */
    size_t normalized_away;
} driver;

static osc_status infer(driver *d, osc_assumption assumption, osc_error *err)
{
    OSC_TRY(osc_task_check(d->request->task, err));
    if (d->is_current && d->inference.assumption == assumption)
        return OSC_OK;
    /* A trial leaves nodes behind that nothing needs. */
    if (d->model->added.len)
        OSC_TRY(osc_model_settle(d->model, err));
    d->is_current = true;
    return osc_infer(d->model, assumption, &d->inference, err);
}

static osc_status normalize(driver *d, osc_assumption assumption, osc_error *err)
{
    OSC_TRY(infer(d, assumption, err));
    d->is_current = false;
    return osc_normalize(d->model, &d->inference, err);
}

/* Tries the match on a context of its own, and so leaves no trace in the account. */
static bool would_rewrite(const osc_rewrite_context *c, const osc_match *match)
{
    osc_rewrite_context trial = {.arena = c->arena,
                                 .model = c->model,
                                 .inference = c->inference,
                                 .rewrite = c->rewrite,
                                 .use = c->use,
                                 .target = c->target,
                                 .flow = c->flow,
                                 .is_trial = true};
    osc_begin_match(&trial, c->graph, c->anchor);
    c->rewrite->rewrite_match(&trial, match);
    return trial.matches > 0;
}

static void match_everywhere(osc_rewrite_context *c)
{
    OSC_EACH_ANCHOR (c, node) {
        uint32_t output = node->outputs[0];
        osc_match match;
        if (osc_is_replaced(c, output) || !osc_matches_any(c, output, c->rewrite->patterns, &match))
            continue;
        /* Only what would have been rewritten is worth a word on why it is not. */
        if ((!osc_feeds_phase(c, output) || would_rewrite(c, &match)) && osc_may_round(c, output))
            c->rewrite->rewrite_match(c, &match);
    }
}

/* Names the nodes that only the replaced values needed. */
static void list_replaced_nodes(const osc_rewrite_context *c, size_t first_added, osc_arena *arena,
                                osc_texts *names)
{
    const osc_model *model = c->model;
    int64_t *uses = OSC_NEW(c->arena, int64_t, model->values.len);
    if (!uses || model->arena.failed)
        return;
    for (size_t v = 0; v < model->values.len; v++)
        uses[v] = (int64_t)model->values.at[v].consumer_count + model->values.at[v].is_output;
    for (size_t n = first_added; n < model->added.len; n++) {
        const osc_node *node = model->added.at[n];
        for (uint32_t i = 0; !model->graphs.at[node->graph].is_fallback && i < node->input_count;
             i++)
            if (node->inputs[i] != OSC_NONE)
                uses[node->inputs[i]]++;
    }
    for (size_t i = 0; i < c->replaced.len; i++)
        uses[c->replaced.at[i]] = 0;
    for (size_t n = model->order.len; n-- > 0;) {
        const osc_node *node = &model->nodes.at[model->order.at[n]];
        bool is_needed = false;
        for (uint32_t o = 0; o < node->output_count; o++)
            is_needed |= node->outputs[o] != OSC_NONE && uses[node->outputs[o]] > 0;
        for (uint32_t i = 0; !is_needed && i < node->input_count; i++)
            if (node->inputs[i] != OSC_NONE)
                uses[node->inputs[i]]--;
        if (is_needed)
            continue;
        const char *label = node->origin ? node->origin : osc_node_label(c->arena, model, node);
        OSC_PUSH(arena, *names, osc_str_copy(arena, osc_str_of(label)));
    }
}

static osc_rewrite_context context_for(driver *d, const osc_rewrite *rewrite, osc_arena *scratch)
{
    return (osc_rewrite_context){.arena = scratch,
                                 .model = d->model,
                                 .inference = &d->inference,
                                 .rewrite = rewrite,
                                 .use = &d->request->use,
                                 .target = d->target,
                                 .normalized_away = d->normalized_away};
}

/* Keeps the context's notes, and frees the rest. */
static osc_status close_context(driver *d, osc_rewrite_context *c, osc_rewrite_result *out,
                                osc_error *err)
{
    for (size_t i = 0; i < c->notes.len; i++)
        OSC_PUSH(d->arena, out->notes, osc_str_copy(d->arena, osc_str_of(c->notes.at[i])));
    osc_arena_finish(c->arena, d->arena);
    OSC_TRY(osc_arena_status(&d->inference.arena, err));
    OSC_TRY(osc_arena_status(&d->model->arena, err));
    return osc_arena_status(d->arena, err);
}

static osc_status run_rewrite(driver *d, const osc_rewrite *rewrite, bool is_trial,
                              osc_rewrite_result *out, osc_error *err)
{
    OSC_TRY(infer(d, rewrite->assumption, err));
    size_t first_added = d->model->added.len;
    osc_arena scratch = {0};
    osc_rewrite_context c = context_for(d, rewrite, &scratch);
    c.is_trial = is_trial;
    if (rewrite->patterns)
        match_everywhere(&c);
    else
        rewrite->rewrite_model(&c);
    *out = (osc_rewrite_result){.matches = c.matches, .near_misses = c.near_misses};
    if (c.first_near_miss)
        out->first_near_miss = osc_str_copy(d->arena, osc_str_of(c.first_near_miss));
    if (c.matches && rewrite->note)
        OSC_PUSH(d->arena, out->notes, rewrite->note);
    if (c.matches)
        list_replaced_nodes(&c, first_added, d->arena, &out->replaced_nodes);
    return close_context(d, &c, out, err);
}

/* Takes in what a rewrite has done. */
static osc_status tidy_up(driver *d, const osc_rewrite *rewrite, osc_error *err)
{
    d->is_current = false;
    OSC_TRY(osc_model_settle(d->model, err));
    OSC_TRY(normalize(d, rewrite->assumption, err));
    return osc_guards_tighten(d->model, d->target.provider != OSC_FOR_CPU, err);
}

static osc_status finish_rewrite(driver *d, const osc_rewrite *rewrite, osc_rewrite_result *out,
                                 osc_error *err)
{
    OSC_TRY(infer(d, rewrite->assumption, err));
    osc_arena scratch = {0};
    osc_rewrite_context c = context_for(d, rewrite, &scratch);
    rewrite->finish(&c);
    OSC_TRY(close_context(d, &c, out, err));
    return d->model->added.len ? tidy_up(d, rewrite, err) : OSC_OK;
}

static bool lacks_device(const driver *d, const osc_rewrite *rewrite)
{
    return (rewrite->cuda_only && d->target.provider != OSC_FOR_CUDA) ||
           (rewrite->device_only && d->target.provider == OSC_FOR_CPU);
}

/* What becomes of a rewrite that has matches. */
static osc_rewrite_outcome outcome_of_matches(const driver *d, size_t index)
{
    const osc_rewrite *rewrite = osc_rewrites[index];
    const osc_bundle_request *request = d->request;
    const char *least_release = osc_rewrite_least_release(rewrite);
    if (d->model->opset < rewrite->least_opset)
        return OSC_REWRITE_NEEDS_OPSET;
    bool uses_cuda_kernels = d->target.provider == OSC_FOR_CUDA && rewrite->has_cuda_kernels;
    bool needs_cpu = rewrite->cpu_only || (rewrite->uses_kernels && !uses_cuda_kernels);
    if (d->target.provider != OSC_FOR_CPU && needs_cpu)
        return OSC_REWRITE_NEEDS_CPU;
    if (request->without_kernels && rewrite->uses_kernels)
        return OSC_REWRITE_NEEDS_KERNELS;
    if (uses_cuda_kernels && !request->can_load_cuda_kernels)
        return OSC_REWRITE_NEEDS_CUDA_KERNELS;
    if (uses_cuda_kernels && request->is_kept_untimed)
        return OSC_REWRITE_NEEDS_TIMING;
    if (d->target.release && least_release &&
        !osc_version_at_least(d->target.release, least_release))
        return OSC_REWRITE_NEEDS_RELEASE;
    if (osc_rewrite_needs_allowing(rewrite) && !request->allowed[index])
        return OSC_REWRITE_NEEDS_ALLOWING;
    return OSC_REWRITE_APPLIED;
}

const char *osc_rewrite_least_release(const osc_rewrite *rewrite)
{
    return rewrite->least_release  ? rewrite->least_release
           : rewrite->uses_kernels ? OSC_OPS_SINCE
                                   : NULL;
}

static osc_status apply_rewrite(driver *d, size_t index, osc_rewrite_result *out, osc_error *err)
{
    const osc_rewrite *rewrite = osc_rewrites[index];
    if (lacks_device(d, rewrite)) {
        *out = (osc_rewrite_result){.outcome = OSC_REWRITE_NEEDS_DEVICE};
        return OSC_OK;
    }
    if (d->request->withheld[index]) {
        *out = (osc_rewrite_result){
            .outcome = OSC_REWRITE_DECLINED,
            .near_misses = 1,
            .first_near_miss = "nothing is left for it to replace once the model is simplified"};
        return OSC_OK;
    }
    osc_rewrite_outcome outcome = outcome_of_matches(d, index);
    /* Normalization builds an assumption into the model, so only a rewrite with matches gets it. */
    bool assumes = rewrite->assumption != OSC_ASSUME_NOTHING;
    bool applies = outcome == OSC_REWRITE_APPLIED;
    OSC_TRY(run_rewrite(d, rewrite, assumes || !applies, out, err));
    if (applies && assumes && out->matches) {
        OSC_TRY(normalize(d, rewrite->assumption, err));
        OSC_TRY(run_rewrite(d, rewrite, false, out, err));
        out->has_left_assumption = !out->matches;
    }
    /* Why a rewrite for the CPU declines is of no interest on a device. */
    if (outcome == OSC_REWRITE_NEEDS_CPU && !out->matches)
        *out = (osc_rewrite_result){0};
    out->outcome = out->matches       ? outcome
                   : out->near_misses ? OSC_REWRITE_DECLINED
                                      : OSC_REWRITE_NO_MATCH;
    if (out->outcome != OSC_REWRITE_APPLIED || rewrite->family == OSC_FAMILY_LOADING)
        return OSC_OK;
    d->normalized_away = 0;
    OSC_TRY(tidy_up(d, rewrite, err));
    return rewrite->finish ? finish_rewrite(d, rewrite, out, err) : OSC_OK;
}

static osc_status apply_all(driver *d, osc_bundle_result *out, osc_error *err)
{
    out->nodes_before = d->model->nodes.len;
    OSC_TRY(normalize(d, OSC_ASSUME_NOTHING, err));
    d->normalized_away = out->nodes_before - OSC_MIN(d->model->nodes.len, out->nodes_before);
    for (size_t i = 0; i < OSC_REWRITE_COUNT; i++)
        if (d->request->chosen[i])
            OSC_TRY(apply_rewrite(d, i, &out->rewrites[i], err));
    return osc_model_settle(d->model, err);
}

osc_status osc_bundle_prepare(osc_model *model, const osc_bundle_request *request, osc_error *err)
{
    if (model->has_graph_lists)
        return OSC_FAIL(err, OSC_BAD_INPUT,
                        "%s: a node holds a list of graphs, as no standard operator does, so the "
                        "model cannot be rewritten; try `ortscope tune` instead",
                        model->path);
    return request->keeps_functions ? osc_model_settle(model, err)
                                    : osc_model_inline_functions(model, err);
}

osc_status osc_bundle_apply(osc_model *model, const osc_bundle_request *request, osc_arena *arena,
                            osc_bundle_result *out, osc_error *err)
{
    *out = (osc_bundle_result){0};
    driver d = {.model = model, .request = request, .target = request->target, .arena = arena};
    d.target.converts_to_fp16 |= request->chosen[OSC_FP32_TO_FP16] &&
                                 !lacks_device(&d, osc_rewrites[OSC_FP32_TO_FP16]) &&
                                 outcome_of_matches(&d, OSC_FP32_TO_FP16) == OSC_REWRITE_APPLIED;
    osc_status status = apply_all(&d, out, err);
    osc_inference_close(&d.inference);
    return status;
}

bool osc_bundle_must_start_over(const osc_bundle_result *result, osc_bundle_request *request)
{
    for (size_t i = 0; i < OSC_REWRITE_COUNT; i++) {
        if (result->rewrites[i].has_left_assumption) {
            request->withheld[i] = true;
            return true;
        }
    }
    return false;
}
