/* Values are numbered alike in every prepared copy of a model, so their ids pair the copies up. */
#include "workflows/optimize/probes.h"

#include "model/graph/edit.h"
#include "model/infer/infer.h"
#include "model/onnx/attribute.h"
#include "model/onnx/weights.h"

/* A seed is a float, which holds whole numbers up to this. */
enum { SEEDS = 1 << 24 };

static bool draws_numbers(const osc_node *node)
{
    enum { TRAINING_MODE = 2 };
    bool is_idle = osc_node_is(node, "Dropout") && osc_node_input(node, TRAINING_MODE) == OSC_NONE;
    return osc_node_has_trait(node, OSC_OP_IS_RANDOM) && !is_idle;
}

void osc_probes_seed(osc_model *model)
{
    for (size_t n = 0; n < model->nodes.len; n++) {
        osc_node *node = &model->nodes.at[n];
        if (!draws_numbers(node))
            continue;
        uint32_t seed = osc_node_output(node, 0) % SEEDS;
        osc_node_set_attribute(model, node,
                               osc_node_is(node, "Dropout")
                                   ? osc_attribute_int(&model->arena, "seed", seed)
                                   : osc_attribute_float(&model->arena, "seed", (float)seed));
    }
}

/* `recipe` is the weight's own elements. */
static void compute_nudged(const void *recipe, size_t first, size_t count, void *out)
{
    for (size_t i = 0; i < count; i++) {
        float element;
        memcpy(&element, (const char *)recipe + (first + i) * sizeof element, sizeof element);
        element *= osc_mix(first + i) >> 63 ? 1 + 0x1p-20F : 1 - 0x1p-20F;
        memcpy((char *)out + i * sizeof element, &element, sizeof element);
    }
}

/* Other constants may be sizes, or be compared or rounded, where any change is a large one. */
static bool is_weight_of_layers(const osc_model *model, const osc_value *value, bool follows)
{
    for (uint32_t i = 0; i < value->consumer_count; i++) {
        const osc_node *node = &model->nodes.at[value->consumers[i]];
        bool is_layer =
            osc_among(node->op, "MatMul Gemm Conv ConvTranspose LSTM GRU MatMulNBits") ||
            osc_ends(node->op, "Normalization");
        if (!is_layer &&
            !(follows && osc_node_is(node, "Transpose") && osc_node_output(node, 0) != OSC_NONE &&
              is_weight_of_layers(model, &model->values.at[node->outputs[0]], false)))
            return false;
    }
    return value->consumer_count && !value->is_output;
}

bool osc_probes_nudge(osc_model *model)
{
    bool has_any = false;
    for (uint32_t v = 0, count = (uint32_t)model->values.len; v < count; v++) {
        const osc_weight *weight = osc_value_constant(model, v);
        osc_value value = model->values.at[v];
        osc_str elements;
        if (!weight || weight->shape.type != OSC_FLOAT32 || value.is_dead ||
            !is_weight_of_layers(model, &value, true) || !osc_weight_data(model, weight, &elements))
            continue;
        osc_weight nudged = {.shape = weight->shape,
                             .file_bytes = -1,
                             .compute = compute_nudged,
                             .recipe = elements.at};
        const char *name = osc_model_new_name(model, "ortscope/nudged");
        osc_model_replace(model, v, osc_model_add_weight(model, value.graph, name, nudged));
        has_any = true;
    }
    return has_any;
}

/* A walk from the discrete outputs towards the inputs, which stops at floats. */
typedef struct {
    osc_arena *arena;
    const osc_model *model;
    osc_inference inference;
    bool *seen; /* for each value */
    osc_ids pending;
    osc_probes *out;
} walk;

static void visit(walk *w, uint32_t value)
{
    if (value != OSC_NONE && !w->seen[value]) {
        w->seen[value] = true;
        OSC_PUSH(&w->inference.arena, w->pending, value);
    }
}

static void visit_sources(walk *w, const osc_node *node)
{
    if (!node || osc_node_is(node, "Shape Size"))
        return;
    for (uint32_t i = 0; i < node->input_count; i++)
        visit(w, node->inputs[i]);
    for (uint32_t a = 0; a < node->attribute_count; a++) {
        uint32_t graph = node->attributes[a].graph;
        for (size_t i = 0; graph != OSC_NONE && i < w->model->graphs.at[graph].outputs.len; i++)
            visit(w, w->model->graphs.at[graph].outputs.at[i]);
    }
}

static osc_dtype type_of(const walk *w, uint32_t value)
{
    osc_dtype inferred = osc_inferred_of(&w->inference, value)->type;
    return inferred ? inferred : w->model->values.at[value].shape.type;
}

static void walk_from(walk *w, uint32_t output)
{
    const osc_model *model = w->model;
    const char *output_name = osc_str_copy(w->arena, osc_str_of(model->values.at[output].name));
    visit_sources(w, osc_value_producer(model, output));
    while (w->pending.len) {
        uint32_t id = w->pending.at[--w->pending.len];
        const osc_value *value = &model->values.at[id];
        const osc_node *producer = osc_value_producer(model, id);
        osc_dtype type = type_of(w, id);
        bool is_reachable = value->graph == OSC_MAIN_GRAPH;
        if (!producer || value->weight != OSC_NONE || (is_reachable && value->is_output))
            continue;
        /* A value of unknown type may hold floats, and only a run will tell. */
        bool may_be_float = !type || osc_dtype_is_float(type);
        if (may_be_float && is_reachable) {
            OSC_PUSH(w->arena, w->out->floats,
                     (osc_probe){.value = id,
                                 .name = osc_arena_printf(w->arena, "ortscope/probe/%u", id),
                                 .value_name = osc_str_copy(w->arena, osc_str_of(value->name)),
                                 .output_name = output_name});
            continue;
        }
        if (osc_dtype_is_float(type))
            w->out->hiding_output = output_name;
        visit_sources(w, producer);
    }
}

osc_status osc_probes_find(osc_arena *arena, osc_model *model, osc_probes *out, osc_error *err)
{
    *out = (osc_probes){0};
    for (size_t n = 0; n < model->nodes.len; n++)
        out->has_random_nodes |= draws_numbers(&model->nodes.at[n]);
    const osc_ids *outputs = &model->graphs.at[OSC_MAIN_GRAPH].outputs;
    bool all_are_floats = true;
    for (size_t i = 0; i < outputs->len; i++)
        all_are_floats &= osc_dtype_is_float(model->values.at[outputs->at[i]].shape.type);
    if (all_are_floats)
        return OSC_OK;

    walk w = {.arena = arena, .model = model, .out = out};
    osc_status status = osc_infer(model, OSC_ASSUME_NOTHING, &w.inference, err);
    w.seen = OSC_NEW(&w.inference.arena, bool, model->values.len);
    for (size_t i = 0; status == OSC_OK && w.seen && i < outputs->len; i++)
        if (!osc_dtype_is_float(type_of(&w, outputs->at[i])))
            walk_from(&w, outputs->at[i]);
    arena->failed |= w.inference.arena.failed;
    osc_inference_close(&w.inference);
    return status == OSC_OK ? osc_arena_status(arena, err) : status;
}

osc_status osc_probes_expose(const osc_probes *probes, osc_model *model, osc_error *err)
{
    for (size_t i = 0; i < probes->floats.len; i++) {
        const osc_probe *probe = &probes->floats.at[i];
        uint32_t value = osc_model_resolve(model, probe->value);
        if (model->values.at[value].is_dead || model->values.at[value].graph != OSC_MAIN_GRAPH)
            continue;
        uint32_t output = osc_model_add_value(model, OSC_MAIN_GRAPH, probe->name);
        osc_node *node =
            osc_model_add_node(model, OSC_MAIN_GRAPH, "Identity", probe->name, &value, 1);
        osc_node_add_output(model, node, output);
        osc_graph_add_output(model, OSC_MAIN_GRAPH, output);
    }
    return osc_model_settle(model, err);
}
