/* Each If around the node gets one more output, which its other branch leaves empty. */
#include "rewrite/quantize/observing.h"

#include "model/graph/edit.h"
#include "rewrite/match/emit.h"

static bool is_only_inside_ifs(const osc_model *model, uint32_t graph)
{
    for (uint32_t owner; (owner = model->graphs.at[graph].owner) != OSC_NONE;
         graph = model->nodes.at[owner].graph)
        if (!osc_node_is(&model->nodes.at[owner], "If"))
            return false;
    return true;
}

static void add_output(osc_rewrite_context *c, uint32_t value)
{
    int64_t any_size = -1;
    osc_declare(c, value, OSC_AS_OUTPUT,
                &(osc_shape){.type = OSC_FLOAT32, .rank = 1, .dims = &any_size}, true);
    osc_graph_add_output(c->model, c->graph, value);
}

/* Gives the value as the graph around the branch at hand has it, and goes on in that graph. */
static uint32_t pass_out_of_branch(osc_rewrite_context *c, uint32_t value)
{
    osc_model *model = c->model;
    uint32_t branch = c->graph, owner = model->graphs.at[branch].owner;
    osc_node *node = &model->nodes.at[owner];
    add_output(c, value);
    for (uint32_t i = 0; i < node->attribute_count; i++) {
        c->graph = node->attributes[i].graph;
        int64_t size = 0;
        osc_shape empty = {.type = OSC_FLOAT32, .rank = 1, .dims = &size};
        if (c->graph != OSC_NONE && c->graph != branch)
            add_output(c, OSC_EMIT(c, "Identity", osc_emit_tensor(c, &empty, "")));
    }
    c->graph = node->graph;
    uint32_t outer = osc_model_add_value(model, c->graph, osc_model_new_name(model, "observed"));
    uint32_t *outputs = OSC_NEW(&model->arena, uint32_t, node->output_count + 1);
    if (!outputs || outer == OSC_NONE)
        return OSC_NONE;
    node->outputs = memcpy(outputs, node->outputs, node->output_count * sizeof *outputs);
    node->outputs[node->output_count++] = outer;
    model->values.at[outer].producer = owner;
    return outer;
}

void osc_observe(osc_rewrite_context *c, uint32_t value, uint32_t number)
{
    osc_model *model = c->model;
    if (!is_only_inside_ifs(model, c->graph))
        return;
    value = OSC_EMIT(c, "Reshape", value, OSC_INTS(c, -1));
    while (c->graph != OSC_MAIN_GRAPH)
        value = pass_out_of_branch(c, value);
    if (value == OSC_NONE)
        return;
    model->values.at[value].name =
        osc_model_new_name(model, osc_arena_printf(c->arena, OSC_OBSERVED_PREFIX "%u/", number));
    add_output(c, value);
}
