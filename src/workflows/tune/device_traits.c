/* A session on a GPU takes seconds to start, and one on TensorRT minutes. So one profile of the
 * starting point decides which settings can matter. */
#include "workflows/tune/tuning.h"

#include "base/provider.h"
#include "diagnose/shape_profile.h"
#include "model/inputs/usual_limit.h"

/* With smaller weights, a lower precision gains nothing. */
#define LEAST_WEIGHT_BYTES 1e6

static bool runs_on(const osc_tuning *t, const char *provider)
{
    const char *ep = t->request.run.setup.ep;
    return ep && osc_same_provider(osc_provider_append_name(ep), provider);
}

static unsigned traits_of_step(const osc_step *step, bool generates)
{
    if (step->on_cpu)
        return osc_step_is_cpu_work(step) ? OSC_HAS_CPU_WORK : 0;
    const osc_shape *input = osc_step_input(step, 0);
    if (step->kind == OSC_OP_CONV)
        return OSC_HAS_CONVS | (input->rank == 3 ? OSC_HAS_CONVS_1D : 0);
    if (!osc_step_is(step, "Attention MultiHeadAttention GroupQueryAttention PackedAttention "
                           "PackedMultiHeadAttention"))
        return 0;
    if (input->type == OSC_FLOAT32)
        return OSC_HAS_ATTENTION_32;
    return OSC_HAS_ATTENTION_16 |
           (generates && osc_step_is(step, "GroupQueryAttention") ? OSC_SUITS_XQA : 0);
}

static bool has_float32_weights(const osc_model *model)
{
    double bytes = 0;
    for (size_t i = 0; model && i < model->weights.len; i++)
        if (model->weights.at[i].shape.type == OSC_FLOAT32)
            bytes += osc_shape_bytes(&model->weights.at[i].shape);
    return bytes >= LEAST_WEIGHT_BYTES;
}

static void take_traits(osc_tuning *t, const osc_facts *facts)
{
    osc_arena *arena = &t->workspace->arena;
    t->traits = has_float32_weights(facts->source) ? OSC_HAS_FLOAT32_LAYERS : 0;
    t->result->usual_limit = t->start->generation ? "kl=0.005" : osc_usual_limit(facts->source);
    for (const osc_scope *scope = facts->scopes.at; scope < facts->scopes.at + facts->scopes.len;
         scope++) {
        OSC_EACH_STEP (&scope->steps, step)
            t->traits |= traits_of_step(step, t->start->generation != NULL);
        t->traits |= osc_steps_suit_nhwc(&scope->steps, t->start->row.version) ? OSC_SUITS_NHWC : 0;
    }
    const osc_capture_check *capture = &osc_scope_named(facts, "decode")->capture;
    const char *obstacles = osc_obstacles_text(arena, capture);
    t->needs_fixed_dims = osc_first_obstacle(capture) == OSC_BLOCKED_BY_COPIED_SIZES &&
                          !capture->obstacles[OSC_BLOCKED_BY_CHANGING_SHAPES] &&
                          !t->start->generation && t->request.goal != OSC_GOAL_THROUGHPUT;
    if (obstacles && !t->needs_fixed_dims)
        OSC_PUSH(arena, t->result->notes,
                 osc_arena_printf(arena, "A CUDA graph was not tried: %s.", obstacles));
    else if (capture->launches > 0)
        t->traits |= OSC_CAN_BE_CAPTURED;
}

osc_status osc_find_traits(osc_tuning *t, osc_error *err)
{
    t->traits = OSC_HAS_CPU_WORK;
    t->is_on_gpu = t->request.run.setup.ep && osc_provider_is_asynchronous(t->request.run.setup.ep);
    if (!t->is_on_gpu)
        return OSC_OK;
    osc_candidate *start = t->start;
    start->live.mix = start->inputs.mix;
    OSC_TRY(osc_candidates_profile(t->workspace, (osc_candidates){.at = &start, .len = 1},
                                   &(osc_texts){0}, err));
    const osc_facts *facts =
        start->generation_state ? &start->generation_state->analysis.facts : &start->analysis.facts;
    if (facts->scopes.len)
        take_traits(t, facts);
    else
        t->traits |= OSC_HAS_CONVS;
    return OSC_OK;
}

osc_texts osc_shape_profile_settings(osc_tuning *t)
{
    osc_arena *arena = &t->workspace->arena;
    const osc_candidate *best = t->best;
    if (!runs_on(t, "TensorRT"))
        return (osc_texts){0};
    osc_texts settings = osc_shape_profile_options(arena, &best->inputs.feeds, best->inputs.mix,
                                                   &best->run.setup.ep_options);
    for (size_t i = 0; i < settings.len; i++)
        settings.at[i] = osc_arena_printf(arena, "ep-option.%s", settings.at[i]);
    return settings;
}

void osc_list_untried(osc_tuning *t)
{
    const osc_texts *options = &t->request.run.setup.ep_options;
    bool is_float32 = t->traits & OSC_HAS_FLOAT32_LAYERS;
    bool has_tf32 = !osc_setup_turns_tf32_off(&t->request.run.setup);
    t->result->untried = (osc_untried){
        .fp16_model = runs_on(t, "CUDA") && is_float32,
        .tf32 = runs_on(t, "CUDA") && is_float32 && !has_tf32 && !t->meter,
        .tensorrt = runs_on(t, "CUDA") && !t->start->generation,
        .tensorrt_fp16 = runs_on(t, "TensorRT") && is_float32 && !t->meter &&
                         !osc_pair_value(options, "trt_fp16_enable", NULL),
        .engine_cache =
            runs_on(t, "TensorRT") && !osc_pair_is_on(options, "trt_engine_cache_enable"),
    };
}
