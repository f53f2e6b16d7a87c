/* A CPU computes most float16 operators in float32, and casts at every border. Here each node works
 * on float32 twins of its tensors. Weights stay as they are in the file, behind a Cast that ORT
 * folds, and so do the types of the inputs and outputs. */
#include "rewrite/rewrite.h"

static const char *cast(osc_match *m, const char *out, const char *input, osc_dtype type)
{
    out = OSC_EMIT(m, "Cast", out, input);
    osc_onnx_put_int(OSC_ATTRIBUTES(m), "to", type);
    return out;
}

/* Whether the types of its results follow from those of its inputs, which are all tensors. */
static bool can_widen(const osc_node *node)
{
    for (uint32_t i = 0; i < node->attribute_count; i++)
        if (node->attributes[i].graph != OSC_NONE || node->attributes[i].weight != OSC_NONE ||
            osc_mentions(node->attributes[i].name, "dtype"))
            return false;
    return !osc_mentions(node->op, "Constant Sequence Optional ZipMap BitCast") &&
           (!*node->domain || osc_among(node->domain, "ai.onnx com.microsoft"));
}

static bool has_halves(const osc_model *model)
{
    bool found = false;
    for (size_t v = 0; v < model->values.len; v++)
        found |= model->values.at[v].shape.type == OSC_FLOAT16;
    for (size_t n = 0; n < model->nodes.len; n++)
        found |= osc_node_int(&model->nodes.at[n], "to", 0) == OSC_FLOAT16;
    return found;
}

static bool is_half(const osc_scene *s, uint32_t value)
{
    const osc_weight *weight = osc_value_weight(s->model, value);
    const osc_feed *seen = osc_seen(s, value, 0);
    return weight ? weight->shape.type == OSC_FLOAT16 : seen && seen->shape.type == OSC_FLOAT16;
}

static void look_at_all(osc_scene *s)
{
    osc_ids values = {0};
    OSC_EACH_NODE (s, node) {
        for (uint32_t i = 0; can_widen(node) && i < node->input_count + node->output_count; i++) {
            uint32_t value =
                i < node->input_count ? node->inputs[i] : node->outputs[i - node->input_count];
            if (!osc_value_weight(s->model, value))
                OSC_PUSH(s->arena, values, value);
        }
    }
    osc_look_at(s, &values);
}

static void widen(osc_scene *s, const osc_node *node, const char **twins, osc_match *shared)
{
    osc_match m;
    osc_match_begin(&m, s, node);
    bool narrows = osc_node_is(node, "Cast") && is_half(s, node->outputs[0]);
    osc_new_node *copy = osc_emit_copy(&m, node, narrows ? "to" : "");
    if (narrows)
        osc_onnx_put_int(&copy->attributes, "to", OSC_FLOAT32);
    for (uint32_t i = 0; i < copy->inputs.len; i++) {
        uint32_t value = node->inputs[i];
        if (is_half(s, value))
            copy->inputs.at[i] = twins[value] =
                twins[value] ? twins[value] : cast(shared, NULL, copy->inputs.at[i], OSC_FLOAT32);
    }
    for (uint32_t i = 0; i < copy->outputs.len; i++) {
        uint32_t value = node->outputs[i];
        if (!is_half(s, value))
            continue;
        copy->outputs.at[i] = twins[value] = osc_arena_printf(s->arena, "%s_out%u", copy->name, i);
        cast(&m, osc_name_of(s, value), twins[value], OSC_FLOAT16);
    }
}

static void find(osc_scene *s)
{
    const osc_model *model = s->model;
    const char **twins =
        has_halves(model) ? OSC_NEW(s->arena, const char *, model->values.len) : NULL;
    if (!twins)
        return;
    look_at_all(s);
    osc_match shared;
    osc_match_begin_shared(&shared, s);
    for (size_t n = 0; s->seen && n < model->order.len; n++) {
        const osc_node *node = &model->nodes.at[model->order.at[n]];
        bool touches = false;
        for (uint32_t i = 0; i < node->input_count + node->output_count; i++)
            touches |= is_half(s, i < node->input_count ? node->inputs[i]
                                                        : node->outputs[i - node->input_count]);
        if (touches && node->graph == OSC_MAIN_GRAPH && can_widen(node) &&
            osc_seen(s, osc_node_output(node, 0), 0))
            widen(s, node, twins, &shared);
    }
}

const osc_rewrite osc_rewrite_fp16_to_fp32 = {
    .name = "fp16-to-fp32",
    .summary =
        "Computes a float16 model in float32, and keeps the types of its inputs and outputs.",
    .changes = "it rounds differently, and doubles the weights in memory",
    .least_opset = 10,
    .cpu_only = true,
    .find = find,
};
