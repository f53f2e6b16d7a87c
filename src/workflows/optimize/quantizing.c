/* One draft holds every layer at all its levels, so the search never loads another model. */
#include "workflows/optimize/quantizing.h"

#include "base/version.h"
#include "os/machine.h"
#include "runtime/our_ops.h"

static bool can_use_kernels(const osc_pipeline *p)
{
    const osc_setup *setup = &p->timed.setup;
    return !setup->no_kernels && osc_version_at_least(p->parts[0].client.version, OSC_OPS_SINCE) &&
           (!setup->genai || osc_genai_takes_our_ops(p->result->folder, setup));
}

static osc_status time_and_search(osc_pipeline *p, osc_pipeline_draft *switchable,
                                  osc_layer_trade *trades, osc_error *err)
{
    p->plan.stage = OSC_QUANTIZE_SWITCHING;
    OSC_TRY(osc_pipeline_draft_make(p, switchable, OSC_ALL_REWRITES, err));
    OSC_TRY(osc_time_levels(p, switchable, trades, err));
    return osc_search_levels(p, switchable, trades, err);
}

static void describe_levels(osc_pipeline *p)
{
    for (size_t i = 0; i < p->result->quantization.layers.len; i++) {
        const osc_layer *layer = &p->plan.layers.at[i];
        osc_quantized_layer *out = &p->result->quantization.layers.at[i];
        out->form = layer->levels[layer->level].form.name;
        out->is_quantized = layer->level > 0;
        out->is_smoothed = layer->levels[layer->level].weights.is_smoothed;
    }
}

static void describe_layers(osc_pipeline *p, const osc_layer_trade *trades)
{
    osc_arena *arena = &p->workspace->arena;
    osc_quantization *out = &p->result->quantization;
    for (size_t i = 0; i < p->plan.layers.len; i++) {
        const osc_layer *layer = &p->plan.layers.at[i];
        size_t fastest = osc_fastest_level(&trades[i]);
        double sensitivity = fastest && out->miss_of_fastest ? trades[i].loss[fastest] : NAN;
        OSC_PUSH(arena, out->layers,
                 (osc_quantized_layer){.name = layer->name,
                                       .weights = layer->weights.depth * layer->weights.columns,
                                       .gets_faster = fastest > 0,
                                       .sensitivity = sensitivity});
    }
    describe_levels(p);
    osc_machine machine = osc_machine_detect("");
    out->cpu_name = osc_str_copy(arena, osc_str_of(machine.cpu_name));
}

bool osc_plan_falls_back(osc_pipeline *p)
{
    bool changes = false, quantizes = false;
    for (size_t i = 0; i < p->plan.layers.len; i++) {
        osc_layer *layer = &p->plan.layers.at[i];
        changes |= layer->level != layer->safer_level;
        quantizes |= (layer->level = layer->safer_level) > 0;
    }
    describe_levels(p);
    return changes && quantizes;
}

static osc_status make_plan(osc_pipeline *p, osc_rewrite_set chosen, osc_rewrite_set allowed,
                            osc_error *err)
{
    osc_arena *arena = &p->workspace->arena;
    p->plan = (osc_quantization_plan){.arena = arena,
                                      .uses_kernels = can_use_kernels(p),
                                      .version = p->parts[0].client.version,
                                      .keys.arena = arena};
    for (size_t i = 0; i < p->part_count; i++)
        p->parts[i].use.quantization = &p->plan;
    OSC_TRY(osc_calibrate(p, chosen, allowed, err));
    if (!p->plan.layers.len)
        return OSC_OK;
    osc_layer_trade *trades = OSC_NEW(arena, osc_layer_trade, p->plan.layers.len);
    if (!trades)
        return OSC_FAIL_MEMORY(err);
    osc_pipeline_draft switchable = {.chosen = chosen, .allowed = allowed};
    osc_status status = time_and_search(p, &switchable, trades, err);
    osc_pipeline_draft_discard(p, &switchable);
    OSC_TRY(status);
    describe_layers(p, trades);
    return osc_arena_status(arena, err);
}

osc_status osc_plan_quantization(osc_pipeline *p, osc_rewrite_set chosen, osc_rewrite_set allowed,
                                 osc_attempt_outcome *outcome, const char **detail, osc_error *err)
{
    if (!p->gate.calibration.len) {
        *outcome = OSC_ATTEMPT_CANNOT_BE_CHECKED;
        *detail = "all requests are equal, and the search needs others than those that judge its "
                  "result; pass more with --data";
        return OSC_OK;
    }
    /* Every position of a text tells the search something. */
    OSC_EACH_REWRITE (r, allowed)
        allowed &= osc_rewrites[r]->keeps_last_position ? ~osc_set_of(r) : OSC_ALL_REWRITES;
    osc_status status = make_plan(p, chosen, allowed, err);
    p->plan.stage = OSC_QUANTIZE_AS_CHOSEN;
    if (status == OSC_REFUSED || status == OSC_RUNTIME) {
        *outcome = OSC_ATTEMPT_DOES_NOT_RUN;
        *detail = osc_str_copy(&p->workspace->arena, osc_str_of(err->message));
        return OSC_OK;
    }
    OSC_TRY(status);
    const osc_quantization *found = &p->result->quantization;
    bool is_any_quantized = false, is_any_faster = false;
    for (size_t i = 0; i < found->layers.len; i++) {
        is_any_quantized |= found->layers.at[i].is_quantized;
        is_any_faster |= found->layers.at[i].gets_faster;
    }
    if (found->layers.len && !is_any_quantized)
        *outcome = is_any_faster ? OSC_ATTEMPT_FINDS_NO_ROOM : OSC_ATTEMPT_LOSES_IN_PROFILE;
    return OSC_OK;
}
