/* Quantizes the linear layers and convolutions that the other rewrites have left, as a plan says.
 * Layers are told apart by their weights, which are the same in every draft of a model. */
#include "model/graph/edit.h"
#include "rewrite/match/emit.h"
#include "rewrite/match/flow.h"
#include "rewrite/quantize/levels.h"
#include "rewrite/quantize/nodes.h"
#include "rewrite/quantize/observing.h"

#include <math.h>

typedef struct {
    osc_quantization_plan *plan;
    osc_level_values (*values)[OSC_MOST_LEVELS]; /* for each layer */
    uint32_t levels_input;
} quantizer;

typedef struct {
    uint64_t depth, columns, channels, first_taps, hash;
} layer_key;

/* False if a weight is not finite. */
static bool make_key(osc_rewrite_context *c, const osc_layer_weights *w, layer_key *out)
{
    *out = (layer_key){.depth = w->depth, .columns = w->columns, .channels = w->channels};
    if (w->channels)
        out->first_taps =
            (uint64_t)osc_value_constant(c->model, c->anchor->inputs[1])->shape.dims[1];
    osc_arena scratch = {0};
    osc_panel_row *panel = OSC_NEW(&scratch, osc_panel_row, w->depth);
    bool is_finite = panel != NULL;
    for (size_t p = 0; is_finite && p < osc_panel_count(w); p++) {
        osc_read_panel(w, p, panel);
        out->hash =
            osc_mix(out->hash + osc_hash((osc_str){(const char *)panel, w->depth * sizeof *panel}));
        for (size_t k = 0; k < w->depth; k++)
            for (size_t j = 0; j < OSC_PANEL_COLUMNS; j++)
                is_finite &= fabsf(panel[k][j]) < INFINITY;
    }
    osc_arena_finish(&scratch, c->arena);
    return is_finite;
}

/* Spares reading the tables that cannot be tied to a head. */
static bool has_layer_like(const osc_quantization_plan *plan, const osc_layer_weights *w)
{
    for (size_t i = 0; i < plan->layers.len; i++)
        if (plan->layers.at[i].weights.depth == w->depth &&
            plan->layers.at[i].weights.columns == w->columns)
            return true;
    return false;
}

/* Whether the node at hand can be quantized. An embedding is only where it shares a layer's
 * weights, since it would get no faster. */
static bool describe_layer(osc_rewrite_context *c, const osc_quantization_plan *plan,
                           osc_layer *out)
{
    *out = (osc_layer){.is_in_decoder = c->use->logits != NULL,
                       .is_for_our_kernels = !plan || plan->uses_kernels};
    if (!osc_layer_weights_of(c, &out->weights) ||
        (out->weights.is_in_panels && !out->is_for_our_kernels))
        return false;
    if (osc_is_lookup(c->anchor) &&
        !(plan && plan->uses_kernels && has_layer_like(plan, &out->weights)))
        return false;
    osc_choose_levels(out, plan ? plan->version : NULL);
    return out->level_count > 1 && osc_may_round(c, c->anchor->outputs[0]);
}

/* The number of the layer to which the node at hand belongs, or OSC_NONE. */
static uint32_t find_layer(osc_rewrite_context *c, osc_quantization_plan *plan, osc_layer *layer)
{
    layer_key key;
    if (!make_key(c, &layer->weights, &key)) {
        osc_decline(c, "its weights hold NaN or infinities");
        return OSC_NONE;
    }
    if (plan->stage != OSC_QUANTIZE_OBSERVING)
        return osc_intern_find(&plan->keys, OSC_KEY(key));
    uint32_t id = osc_intern_add(&plan->keys, OSC_KEY(key));
    const char *name =
        c->anchor->origin ? c->anchor->origin : osc_node_label(c->arena, c->model, c->anchor);
    layer->name = osc_str_copy(plan->arena, osc_str_of(name));
    if (id == plan->layers.len)
        OSC_PUSH(plan->arena, plan->layers, *layer);
    return id < plan->layers.len ? id : OSC_NONE;
}

/* OSC_NONE if the rewrite has declined. */
static uint32_t emit_level(osc_rewrite_context *c, const quantizer *q, const osc_node *old,
                           uint32_t id, size_t level)
{
    const osc_layer *layer = &q->plan->layers.at[id];
    if (!level)
        return osc_emit_copy(c, old);
    size_t first_sharing = 1;
    while (layer->levels[first_sharing].weights.panels != layer->levels[level].weights.panels)
        first_sharing++;
    osc_quantized_node node = {.old = old,
                               .layer = layer,
                               .level = &layer->levels[level],
                               .values = &q->values[id][first_sharing]};
    return (layer->is_for_our_kernels ? osc_emit_our_quantized : osc_emit_stock_quantized)(c,
                                                                                           &node);
}

static uint32_t emit_switch(osc_rewrite_context *c, const quantizer *q, const osc_node *old,
                            uint32_t id, size_t last_level);

/* A graph that computes one level, or with `has_lower_levels` switches among those up to it. */
static uint32_t emit_branch(osc_rewrite_context *c, const quantizer *q, const osc_node *old,
                            uint32_t id, size_t level, bool has_lower_levels)
{
    uint32_t outer = c->graph, branch = c->graph = osc_model_add_graph(c->model), y;
    if (has_lower_levels && level) {
        y = emit_switch(c, q, old, id, level);
    } else {
        /* New nodes are named after the anchor. */
        osc_node named = *old;
        named.name = osc_arena_printf(c->arena, OSC_SWITCHED_PREFIX "%u/%zu/", id, level);
        c->anchor = &named;
        if ((y = emit_level(c, q, old, id, level)) == OSC_NONE)
            y = osc_emit_copy(c, old);
        c->anchor = old;
    }
    osc_declare_like(c, y, OSC_AS_OUTPUT, old->outputs[0]);
    osc_graph_add_output(c->model, branch, y);
    c->graph = outer;
    return branch;
}

static uint32_t emit_switch(osc_rewrite_context *c, const quantizer *q, const osc_node *old,
                            uint32_t id, size_t last_level)
{
    uint32_t then_branch = emit_branch(c, q, old, id, last_level, false);
    uint32_t else_branch = emit_branch(c, q, old, id, last_level - 1, true);
    uint32_t level = OSC_EMIT(c, "Gather", q->levels_input, osc_emit_scalar(c, OSC_INT64, id));
    uint32_t is_last =
        OSC_EMIT(c, "Equal", level, osc_emit_scalar(c, OSC_INT64, (double)last_level));
    uint32_t y = OSC_EMIT(c, "If", is_last);
    osc_set_graph(c, "then_branch", then_branch);
    osc_set_graph(c, "else_branch", else_branch);
    return y;
}

static uint32_t add_levels_input(osc_rewrite_context *c, size_t layers)
{
    osc_model *model = c->model;
    int64_t size = (int64_t)layers;
    uint32_t value = osc_model_add_value(model, OSC_MAIN_GRAPH, OSC_LEVELS_INPUT);
    osc_declare(c, value, OSC_AS_INPUT, &(osc_shape){.type = OSC_INT64, .rank = 1, .dims = &size},
                true);
    if (value != OSC_NONE &&
        OSC_PUSH(&model->arena, model->graphs.at[OSC_MAIN_GRAPH].inputs, value))
        model->values.at[value].is_input = true;
    return value;
}

static void rewrite_node(osc_rewrite_context *c, quantizer *q, uint32_t id)
{
    const osc_node *old = c->anchor;
    const osc_layer *layer = &q->plan->layers.at[id];
    uint32_t y = OSC_NONE;
    if (q->plan->stage == OSC_QUANTIZE_OBSERVING) {
        osc_observe(c, c->anchor->inputs[0], id);
        c->matches++;
    } else if (q->plan->stage == OSC_QUANTIZE_SWITCHING && layer->level_count > 1) {
        if (q->levels_input == OSC_NONE)
            q->levels_input = add_levels_input(c, q->plan->layers.len);
        y = emit_switch(c, q, old, id, layer->level_count - 1);
    } else if (q->plan->stage == OSC_QUANTIZE_AS_CHOSEN && layer->level) {
        y = emit_level(c, q, old, id, layer->level);
    }
    if (y == OSC_NONE)
        return;
    osc_declare_like(c, y, OSC_AS_INNER, old->outputs[0]);
    osc_replace(c, old->outputs[0], y);
}

static void rewrite_model(osc_rewrite_context *c)
{
    quantizer q = {.plan = c->use->quantization, .levels_input = OSC_NONE};
    if (!c->is_trial &&
        (!q.plan || !(q.values = osc_arena_alloc(c->arena, q.plan->layers.len, sizeof *q.values))))
        return;
    bool is_counting = c->is_trial || q.plan->stage == OSC_QUANTIZE_OBSERVING;
    OSC_EACH_ANCHOR (c, node) {
        osc_layer layer;
        if ((is_counting && osc_is_lookup(node)) || !describe_layer(c, q.plan, &layer))
            continue;
        uint32_t id = c->is_trial ? OSC_NONE : find_layer(c, q.plan, &layer);
        if (c->is_trial)
            osc_replace(c, node->outputs[0], osc_emit_copy(c, node));
        else if (id != OSC_NONE)
            rewrite_node(c, &q, id);
    }
}

const osc_rewrite osc_rewrite_quantize = {
    .name = "quantize",
    .family = OSC_FAMILY_QUANTIZATION,
    .summary = "Computes layers in 8 or 4 bits, as far as the limit on quality allows.",
    .changes = "it rounds weights and activations to integers",
    .needs_quality_limit = true,
    .least_opset = 11,
    .cpu_only = true,
    .rounds_differently = true,
    .rewrite_model = rewrite_model,
};
