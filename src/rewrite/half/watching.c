/* Each range is found on the device, so only one number for each value comes back. */
#include "rewrite/half/watching.h"

#include "rewrite/half/half_plan.h"
#include "rewrite/match/emit.h"
#include "rewrite/quantize/observing.h"

static void watch(osc_rewrite_context *c, bool *is_watched, uint32_t value)
{
    if (is_watched[value])
        return;
    is_watched[value] = true;
    uint32_t entry = osc_half_plan_add(c->use->half_plan, c, value);
    c->graph = c->model->values.at[value].graph;
    uint32_t list = OSC_EMIT(c, "Reshape", value, OSC_INTS(c, -1));
    /* The zero is for a tensor that is empty. */
    list = OSC_CONCAT(c, 0, list, osc_emit_float_list(c, NULL, 1, 0));
    osc_observe(c, OSC_EMIT(c, "ReduceMax", OSC_EMIT(c, "Abs", list)), entry);
}

/* Masks saturate, so neither they nor the scores that they were added to are watched. */
static void watch_node(osc_rewrite_context *c, const osc_precision *p, const osc_node *node,
                       const osc_half_kernel *kernel, bool *is_watched)
{
    bool is_masked = false;
    for (uint32_t i = 0; i < node->input_count; i++) {
        if (!osc_reads_half(c, p, node, i))
            continue;
        const osc_value_precision *input = &p->values[node->inputs[i]];
        if (osc_reads_mask(c, p, node, i))
            is_masked |= kernel->role == OSC_HALF_COMPUTES;
        else if (!input->is_half && !input->is_constant)
            watch(c, is_watched, node->inputs[i]);
    }
    for (uint32_t o = 0; o < node->output_count; o++)
        if (!is_masked && kernel->role != OSC_HALF_MOVES && node->outputs[o] != OSC_NONE &&
            p->values[node->outputs[o]].is_half)
            watch(c, is_watched, node->outputs[o]);
}

static void list_layer(osc_rewrite_context *c, const osc_node *node)
{
    osc_half_plan *plan = c->use->half_plan;
    uint32_t id = osc_half_plan_add(plan, c, node->outputs[0]);
    if (id == OSC_NONE)
        return;
    osc_half_entry *entry = &plan->entries.at[id];
    entry->is_layer = true;
    entry->layer_name =
        osc_str_copy(plan->arena, osc_str_of(osc_node_label(c->arena, c->model, node)));
    for (uint32_t i = 0; i < node->input_count; i++) {
        const osc_weight *weight = osc_value_constant(c->model, node->inputs[i]);
        if (weight && weight->shape.rank >= 2)
            entry->weights += (size_t)osc_shape_elements(&weight->shape);
    }
}

void osc_watch_ranges(osc_rewrite_context *c, const osc_precision *p)
{
    bool *is_watched = OSC_NEW(c->arena, bool, c->model->values.len);
    for (size_t i = 0; is_watched && i < p->order.len; i++) {
        const osc_node *node = &c->model->nodes.at[p->order.at[i]];
        const osc_half_kernel *kernel = p->kernels[p->order.at[i]];
        if (!kernel || !osc_can_rewrite_graph(c->model, node->graph))
            continue;
        osc_begin_match(c, node->graph, node);
        if (osc_is_half_layer(c, node, kernel) && kernel->role != OSC_HALF_REQUIRED)
            list_layer(c, node);
        watch_node(c, p, node, kernel, is_watched);
    }
}
