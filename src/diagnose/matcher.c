/* The whole bundle is applied, since one rewrite can take or uncover the matches of another. None
 * is allowed: one that needs --allow then counts its matches, and hides nothing from the others. */
#include "diagnose/matcher.h"

#include "base/printable.h"
#include "model/onnx/model.h"

#include <assert.h>

/* A trace does not tell the release, but it shows where the nodes ran. */
static osc_target target_of(const osc_facts *facts)
{
    const osc_live *live = facts->live;
    if (live)
        return (osc_target){.provider = live->on_device ? osc_target_of_device(live->provider)
                                                        : OSC_FOR_CPU,
                            .release = live->release};
    const char *device = NULL;
    for (size_t i = 0; i < facts->scopes.len; i++) {
        const osc_steps *steps = &facts->scopes.at[i].steps;
        if (!steps->has_device)
            return (osc_target){.provider = OSC_FOR_CPU};
        OSC_EACH_STEP (steps, step)
            device = device || step->on_cpu ? device : step->provider;
    }
    return (osc_target){.provider = osc_target_of_device(device)};
}

static osc_bundle_request request_for(const osc_facts *facts)
{
    const osc_live *live = facts->live;
    osc_bundle_request request = {.target = target_of(facts), .task = facts->task};
    /* What needs the conversion is judged as it would be under --quality. */
    request.target.converts_to_fp16 = request.target.provider == OSC_FOR_CUDA;
    if (live) {
        request.without_kernels = live->without_kernels;
        request.can_load_cuda_kernels = live->can_load_cuda_kernels;
        request.keeps_functions = live->has_custom_ops;
        request.use.fed_inputs = live->fed_inputs;
    }
    for (size_t i = 0; i < OSC_REWRITE_COUNT; i++)
        request.chosen[i] = true;
    return request;
}

static void remember_names(osc_matcher *m, const osc_model *rewritten)
{
    m->traceable_nodes.arena = m->inputs.arena = m->replaced_nodes.arena = m->arena;
    for (size_t n = 0; n < rewritten->nodes.len; n++)
        osc_intern_add(&m->traceable_nodes, osc_str_of(rewritten->nodes.at[n].name));
    for (size_t r = 0; r < OSC_REWRITE_COUNT; r++) {
        const osc_rewrite_result *result = &m->bundle.rewrites[r];
        for (size_t i = 0; result->outcome == OSC_REWRITE_APPLIED && i < result->replaced_nodes.len;
             i++) {
            osc_str name = osc_str_of(result->replaced_nodes.at[i]);
            osc_intern_add(&m->traceable_nodes, name);
            if (osc_intern_add(&m->replaced_nodes, name) == m->replaced_by.len)
                OSC_PUSH(m->arena, m->replaced_by, (uint32_t)r);
        }
    }
    const osc_ids *inputs = &rewritten->graphs.at[OSC_MAIN_GRAPH].inputs;
    for (size_t i = 0; i < inputs->len; i++)
        osc_intern_add(&m->inputs, osc_str_of(rewritten->values.at[inputs->at[i]].name));
}

static osc_status rewrite_copy(osc_matcher *m, osc_model **copy, osc_error *err)
{
    const osc_model *source = m->facts->source;
    osc_bundle_request request = request_for(m->facts);
    do {
        osc_model_close(*copy);
        OSC_TRY(osc_model_open(source->path, copy, err));
        if (!*copy || (*copy)->file.len != source->file.len)
            return OSC_FAIL(err, OSC_BAD_INPUT, "%s: has changed since it was read", source->path);
        OSC_TRY(osc_bundle_prepare(*copy, &request, err));
        OSC_TRY(osc_bundle_apply(*copy, &request, m->arena, &m->bundle, err));
    } while (osc_bundle_must_start_over(&m->bundle, &request));
    remember_names(m, *copy);
    return OSC_OK;
}

static void try_rewrites(osc_matcher *m)
{
    osc_model *copy = NULL;
    osc_error err;
    m->has_tried = true;
    if (rewrite_copy(m, &copy, &err) != OSC_OK)
        m->failure = osc_str_copy(m->arena, osc_str_of(err.message));
    osc_model_close(copy);
}

static bool holds(const osc_intern *names, const char *name)
{
    return osc_intern_find(names, osc_str_of(name)) != OSC_NONE;
}

/* Whether names prove that the rewrite leaves the nodes behind this place as they are. A node that
 * has no name, that ORT renamed, or that normalization spelled anew proves nothing. */
static bool leaves_place(const osc_matcher *m, const osc_intern *replaced, uint32_t place)
{
    const osc_join *join = &m->facts->join;
    const osc_node *primary = osc_join_primary(join, place);
    if (!primary || !*primary->name || !holds(&m->traceable_nodes, primary->name) ||
        holds(replaced, primary->name))
        return false;
    const osc_ids *sources = &join->links[place].sources;
    for (size_t i = 0; i < sources->len; i++)
        if (holds(replaced, join->source->nodes.at[sources->at[i]].name))
            return false;
    return true;
}

static bool leaves_targets(const osc_matcher *m, const osc_rewrite_result *result,
                           const osc_rewrite_targets *targets)
{
    osc_intern replaced = {.arena = m->arena};
    for (size_t i = 0; i < result->replaced_nodes.len; i++)
        osc_intern_add(&replaced, osc_str_of(result->replaced_nodes.at[i]));
    for (size_t i = 0; i < targets->places.len; i++)
        if (!leaves_place(m, &replaced, targets->places.at[i]))
            return false;
    for (size_t i = 0; i < targets->inputs.len; i++)
        if (!holds(&m->inputs, targets->inputs.at[i]))
            return false;
    return targets->places.len || targets->inputs.len;
}

/* Why the rewrite does not apply, or NULL if it does. */
static const char *find_obstacle(const osc_matcher *m, uint32_t index,
                                 const osc_rewrite_targets *targets)
{
    const osc_rewrite *rewrite = osc_rewrites[index];
    const osc_rewrite_result *result = &m->bundle.rewrites[index];
    switch (result->outcome) {
    case OSC_REWRITE_NOT_CHOSEN:
    case OSC_REWRITE_NO_MATCH:
        return "nothing in the model matches it";
    case OSC_REWRITE_NEEDS_DEVICE:
        return rewrite->cuda_only ? "it is only for models that run on CUDA"
                                  : "it is only for models that run on a device";
    case OSC_REWRITE_DECLINED:
        return result->first_near_miss;
    case OSC_REWRITE_NEEDS_OPSET:
        return osc_arena_printf(m->arena, "it needs opset %lld, and the model has %lld",
                                (long long)rewrite->least_opset,
                                (long long)m->facts->source->opset);
    case OSC_REWRITE_NEEDS_RELEASE:
        return osc_arena_printf(m->arena, "it needs ONNX Runtime %s or later",
                                osc_rewrite_least_release(rewrite));
    case OSC_REWRITE_NEEDS_CPU:
        return rewrite->has_cuda_kernels ? "it is only for models that run on the CPU or on CUDA"
                                         : "it is only for models that run on the CPU";
    case OSC_REWRITE_NEEDS_KERNELS:
        return "it needs ortscope's kernels, which --kernels off rules out";
    case OSC_REWRITE_NEEDS_CUDA_KERNELS:
        return "it needs ortscope's CUDA kernels, which are built only where there is an nvcc";
    case OSC_REWRITE_NEEDS_TIMING:
    case OSC_REWRITE_NEEDS_ALLOWING:
    case OSC_REWRITE_APPLIED:
        break;
    }
    if (!leaves_targets(m, result, targets))
        return NULL;
    return result->first_near_miss ? result->first_near_miss
                                   : "it matches only other parts of the model";
}

osc_remedy osc_matcher_judge(osc_matcher *m, const char *rewrite,
                             const osc_rewrite_targets *targets)
{
    osc_remedy remedy = {.kind = OSC_REMEDY_REWRITE, .name = rewrite};
    uint32_t index = osc_rewrite_find(osc_str_of(rewrite));
    assert(index != OSC_NONE);
    if (!m->facts->source)
        return remedy;
    if (!m->has_tried)
        try_rewrites(m);
    const char *obstacle = m->failure ? m->failure : find_obstacle(m, index, targets);
    remedy.applies = obstacle ? OSC_DOES_NOT_APPLY : OSC_APPLIES;
    /* A line break in a node's name would start a line of code in the fix. */
    remedy.obstacle = obstacle ? osc_printable(m->arena, obstacle, false) : NULL;
    return remedy;
}

const char *osc_matcher_rewrite_of(osc_matcher *m, uint32_t place)
{
    const osc_node *node = m->facts->source ? osc_join_primary(&m->facts->join, place) : NULL;
    if (!node)
        return NULL;
    if (!m->has_tried)
        try_rewrites(m);
    uint32_t id = osc_intern_find(&m->replaced_nodes,
                                  osc_str_of(osc_node_label(m->arena, m->facts->source, node)));
    return id < m->replaced_by.len ? osc_rewrites[m->replaced_by.at[id]]->name : NULL;
}
