/* A session that takes longer to create than its weights explain, for a cause that its graph shows.
 * A busy machine or a cold disk slows any load, so time alone raises nothing. */
#include "diagnose/rules/context.h"

#define LEAST_LOAD_NS (100 * OSC_MS)
#define LEAST_RUNS_PER_LOAD 20.0
enum { LEAST_SHAPE_NODES = 1000, MANY_NODES = 10000 };

/* Reading and packing weights takes a few nanoseconds for each byte. */
#define MOST_NS_PER_WEIGHT_BYTE 10.0

/* A node takes about as long to load as this many bytes of weights: 50 us, against 2 ns a byte. */
#define WEIGHT_BYTES_PER_NODE 25e3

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

static double weight_bytes(const osc_model *model)
{
    double bytes = 0;
    for (size_t i = 0; i < model->weights.len; i++)
        bytes += fmax(osc_shape_bytes(&model->weights.at[i].shape), 0);
    return bytes;
}

static bool outweigh_weights(size_t nodes, const osc_model *model)
{
    return (double)nodes * WEIGHT_BYTES_PER_NODE >= weight_bytes(model);
}

/* NaN if the stages were not timed. */
static double share_of_load(const osc_live *live, osc_load_stage stage)
{
    if (!live->footprint || !live->footprint->startup.has_stages)
        return NAN;
    return (double)live->footprint->startup.stage_ns[stage] / (double)live->latency->load_ns;
}

static const char *say_load(osc_diagnosis *c, osc_load_stage stage, const char *doing)
{
    double load_ns = (double)c->live->latency->load_ns, share = share_of_load(c->live, stage);
    return osc_say(
        c, "Creating the session takes %s, as long as %s runs%s.", osc_show_time(load_ns).text,
        osc_show_count(round(load_ns / c->steps->run_ns)).text,
        isnan(share) ? "" : osc_say(c, ", and %.0f%% of it goes to %s", 100 * share, doing));
}

static bool blame_copies(osc_diagnosis *c, osc_finding_draft *draft)
{
    const osc_held_weights *weights = &c->facts->memory.weights;
    if (!(share_of_load(c->live, OSC_LOAD_PREPACKING) >= 0.5 &&
          weights->made_bytes > OSC_USUAL_COPIES * weights->original_bytes))
        return false;
    draft->message = osc_say(c, "%s %s", say_load(c, OSC_LOAD_PREPACKING, "prepacking"),
                             osc_say_repeated_copies(c));
    osc_advise_no_prepacking(c, "load", draft);
    return true;
}

static bool blame_shape_nodes(osc_diagnosis *c, osc_finding_draft *draft)
{
    const osc_model *model = c->facts->source;
    size_t count = count_shape_nodes(c, model);
    if (count < LEAST_SHAPE_NODES || 2 * count < model->nodes.len ||
        !outweigh_weights(count, model))
        return false;
    draft->message = osc_say(
        c,
        "%s Of the model's %s nodes, %s only compute shapes, as exporters do for axes that are "
        "left free.",
        say_load(c, OSC_LOAD_OPTIMIZING, "optimizing the graph"),
        osc_show_count((double)model->nodes.len).text, osc_show_count((double)count).text);
    draft->remedy = osc_manual_remedy("fix-shapes");
    draft->fix = osc_say(
        c,
        "Export the model again with fixed sizes, by leaving out dynamic_axes or "
        "dynamic_shapes. Runs get faster too. If the sizes must stay free, write "
        "a model that loads sooner:\nortscope tune %s --goal load --save-model sooner.onnx%s",
        osc_say_operand(c), osc_say_conditions(c, NULL));
    return true;
}

/* A graph that has been optimized already still has its nodes, but this remedy is spent. */
static bool blame_many_nodes(osc_diagnosis *c, osc_finding_draft *draft)
{
    size_t count = c->facts->source->nodes.len;
    if (!(share_of_load(c->live, OSC_LOAD_OPTIMIZING) >= 0.5) || count < MANY_NODES ||
        !outweigh_weights(count, c->facts->source) || c->live->without_optimizing)
        return false;
    draft->message = osc_say(c, "%s Each of the optimizer's passes visits all %s nodes.",
                             say_load(c, OSC_LOAD_OPTIMIZING, "optimizing the graph"),
                             osc_show_count((double)count).text);
    draft->remedy = osc_setting_remedy("opt-level");
    draft->fix = osc_say(
        c,
        "Save the optimized graph once, and from then on load it with optimization off. It may "
        "suit only this CPU and release. `ortscope tune --goal load` measures the gain.\n"
        "once = onnxruntime.SessionOptions()\n"
        "once.optimized_model_filepath = \"sooner.onnx\"\n"
        "onnxruntime.InferenceSession(%s, once)\n"
        "options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL\n"
        "session = onnxruntime.InferenceSession(\"sooner.onnx\", options)",
        osc_say_model(c));
    return true;
}

static void check(osc_diagnosis *c)
{
    const osc_model *model = c->facts->source;
    if (!c->live || !model || c->live->on_device)
        return;
    double load_ns = (double)c->live->latency->load_ns;
    if (load_ns < LEAST_LOAD_NS + MOST_NS_PER_WEIGHT_BYTE * weight_bytes(model))
        return;
    /* A run reads every prepacked copy too, so it is no measure of what making them may take. */
    bool outweighs_runs = load_ns >= LEAST_RUNS_PER_LOAD * c->steps->run_ns;
    osc_finding_draft draft = {.least = OSC_MEDIUM};
    if (blame_copies(c, &draft) ||
        (outweighs_runs && (blame_shape_nodes(c, &draft) || blame_many_nodes(c, &draft))))
        osc_raise(c, &draft);
}

const osc_rule osc_rule_slow_load = {
    .id = "slow-load",
    .summary = "The session is slow to create, because it has very many nodes or prepacks its "
               "weights repeatedly.",
    .evidence = "In a live run on the CPU, loading takes 100 ms longer than the size of the "
                "weights explains, and the graph shows one of three causes. First, prepacking "
                "takes half of the load, and makes more than three copies of each weight. Second, "
                "at least 1,000 nodes, and half of all nodes, work only on shapes. Third, half of "
                "the load goes to optimizing 10,000 nodes or more. The last two also need a load "
                "as long as 20 runs, and one such node for each 25 kB of weights.",
    .stake = "None, since runs are not affected. The severity is medium.",
    .advice = "Export the model again with fixed sizes, load a graph that is already optimized, or "
              "turn prepacking off. `tune --goal load` measures what helps.",
    .check = check,
};
