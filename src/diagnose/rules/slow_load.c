/* A session that is slow to create because of its many nodes that only compute shapes. */
#include "diagnose/rules/context.h"

#define LEAST_LOAD_NS (100 * OSC_MS)
#define LEAST_RUNS_PER_LOAD 20.0
enum { LEAST_SHAPE_NODES = 1000 };

/* Reading and packing weights takes a few nanoseconds for each byte. */
#define MOST_NS_PER_WEIGHT_BYTE 10.0

static size_t count_shape_nodes(osc_diagnosis *c, const osc_model *model)
{
    bool *is_size = OSC_NEW(c->arena, bool, model->values.len);
    size_t count = 0;
    for (size_t n = 0; is_size && n < model->order.len; n++) {
        const osc_node *node = &model->nodes.at[model->order.at[n]];
        bool has_size = false, has_data = false;
        for (uint32_t i = 0; i < node->input_count; i++) {
            uint32_t input = node->inputs[i];
            has_size |= input != OSC_NONE && is_size[input];
            has_data |= input != OSC_NONE && !is_size[input] && !osc_value_weight(model, input);
        }
        if (osc_node_output(node, 0) != OSC_NONE &&
            (osc_node_is(node, "Shape Size") || (has_size && !has_data))) {
            is_size[node->outputs[0]] = true;
            count++;
        }
    }
    return count;
}

static void check(osc_diagnosis *c)
{
    const osc_model *model = c->facts->source;
    if (!c->live || !model || c->live->on_device)
        return;
    double load_ns = (double)c->live->latency->load_ns, weight_bytes = 0;
    for (size_t i = 0; i < model->weights.len; i++)
        weight_bytes += fmax(osc_shape_bytes(&model->weights.at[i].shape), 0);
    size_t count = count_shape_nodes(c, model);
    if (load_ns < LEAST_LOAD_NS + MOST_NS_PER_WEIGHT_BYTE * weight_bytes ||
        load_ns < LEAST_RUNS_PER_LOAD * c->steps->run_ns || count < LEAST_SHAPE_NODES ||
        2 * count < model->nodes.len)
        return;
    osc_finding_draft draft = {
        .least = OSC_MEDIUM,
        .message = osc_say(
            c,
            "Creating the session takes %s, as long as %s runs. Of the model's %s nodes, %s only "
            "compute "
            "shapes, as exporters do for axes that are left free.",
            osc_show_time(load_ns).text, osc_show_count(round(load_ns / c->steps->run_ns)).text,
            osc_show_count((double)model->nodes.len).text, osc_show_count((double)count).text),
        .remedy = osc_manual_remedy("fix-shapes"),
        .fix = "Export the model again with fixed sizes, by leaving out dynamic_axes or "
               "dynamic_shapes. Runs get faster too.",
    };
    osc_raise(c, &draft);
}

const osc_rule osc_rule_slow_load = {
    .id = "slow-load",
    .summary = "The session is slow to create, because most nodes only compute shapes.",
    .evidence = "In a live run on the CPU, loading takes as long as 20 runs, and 100 ms more than "
                "its weights explain. At least "
                "1,000 nodes, and half of all, work only on shapes.",
    .stake = "None of a run. It is of medium severity.",
    .advice =
        "Export the model again with fixed sizes, by leaving out dynamic_axes or dynamic_shapes.",
    .check = check,
};
