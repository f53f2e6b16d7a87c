/* Computes a float32 model in float16, as far as precision.h chooses. Nodes and values keep their
 * names, and only change their types. A node that needs the other type of a value reads a copy. */
#include "model/graph/edit.h"
#include "model/onnx/attribute.h"
#include "model/onnx/write.h"
#include "rewrite/activation/gated_activation.h"
#include "rewrite/half/half_plan.h"
#include "rewrite/half/half_weights.h"
#include "rewrite/half/watching.h"
#include "rewrite/match/emit.h"
#include "rewrite/match/query.h"

typedef enum { AS_FLOAT, AS_HALF, AS_HALF_MASK, FORMS } form;

typedef struct {
    osc_rewrite_context *c;
    osc_precision precision;
    uint32_t *copies[FORMS]; /* for each value */
    bool looks_for_nan;      /* as ONNX's Attention does inside */
} converter;

static void declare_type(osc_model *model, uint32_t value, osc_declaration list, osc_dtype type)
{
    osc_str *declared = &model->values.at[value].declared[list];
    *declared = osc_onnx_value_info_with_type(&model->arena, *declared, type);
}

/* A Cast goes into the one branch that needs it, and else where every reader can see it. */
static uint32_t graph_for_copy(const osc_model *model, uint32_t id, uint32_t readers_graph)
{
    const osc_value *value = &model->values.at[id];
    uint32_t owner = model->graphs.at[readers_graph].owner;
    bool is_only_there = owner != OSC_NONE && osc_node_is(&model->nodes.at[owner], "If") &&
                         model->nodes.at[owner].graph == value->graph;
    for (uint32_t i = 0; is_only_there && i < value->consumer_count; i++)
        is_only_there = model->nodes.at[value->consumers[i]].graph == readers_graph;
    return is_only_there ? readers_graph : value->graph;
}

static uint32_t emit_copy(converter *v, uint32_t value, form wanted)
{
    osc_rewrite_context *c = v->c;
    const osc_value_precision *facts = &v->precision.values[value];
    if (wanted == AS_FLOAT)
        return osc_emit_cast(c, value, OSC_FLOAT32);
    if (facts->is_constant) {
        c->graph = c->model->values.at[value].graph;
        return osc_emit_half_weight(c, &facts->constant,
                                    wanted == AS_HALF_MASK ? OSC_HALF_MASK : -OSC_LARGEST_HALF);
    }
    if (wanted == AS_HALF_MASK)
        return osc_emit_cast(c, OSC_EMIT(c, "Max", value, osc_emit_float(c, OSC_HALF_MASK)),
                             OSC_FLOAT16);
    const osc_node *cast = osc_value_producer(c->model, value);
    uint32_t source = osc_node_is(cast, "Cast") ? osc_node_input(cast, 0) : OSC_NONE;
    osc_dtype type = osc_known(c, source)->type;
    if (type == OSC_FLOAT16)
        return source;
    bool is_whole = type == OSC_BOOL || type == OSC_INT32 || type == OSC_INT64 || type == OSC_UINT8;
    return osc_emit_cast(c, is_whole ? source : value, OSC_FLOAT16);
}

static form form_to_read(const converter *v, const osc_node *node, uint32_t position)
{
    const osc_value_precision *facts = &v->precision.values[node->inputs[position]];
    if (!osc_reads_half(v->c, &v->precision, node, position))
        return AS_FLOAT;
    /* A mask of true infinities is left so, if the model may look for the NaN that they give. */
    bool needs_infinity = facts->has_infinity && v->looks_for_nan;
    bool saturates = facts->is_huge || (!needs_infinity && !facts->is_constant);
    return saturates && osc_reads_mask(v->c, &v->precision, node, position) ? AS_HALF_MASK
                                                                            : AS_HALF;
}

static void convert_node(converter *v, osc_node *node, bool is_half)
{
    osc_rewrite_context *c = v->c;
    for (uint32_t i = 0; i < node->input_count; i++) {
        uint32_t value = node->inputs[i];
        if (!osc_is_float32(c, value))
            continue;
        form wanted = form_to_read(v, node, i);
        if (v->precision.values[value].is_half == (wanted != AS_FLOAT))
            continue;
        osc_begin_match(c, graph_for_copy(c->model, value, node->graph), node);
        if (v->copies[wanted][value] == OSC_NONE)
            v->copies[wanted][value] = emit_copy(v, value, wanted);
        node->inputs[i] = v->copies[wanted][value];
    }
    osc_begin_match(c, node->graph, node);
    if (is_half)
        node->op = osc_operator_in_fp16(c, node);
    if (is_half && osc_node_is(node, "Cast") && osc_is_float32(c, node->outputs[0]))
        osc_node_set_attribute(c->model, node,
                               osc_attribute_int(&c->model->arena, "to", OSC_FLOAT16));
}

static bool gives_half(const converter *v, uint32_t graph, size_t position, uint32_t value)
{
    const osc_model *model = v->c->model;
    if (graph == OSC_MAIN_GRAPH)
        return v->precision.values[value].is_cache;
    const osc_node *owner = &model->nodes.at[model->graphs.at[graph].owner];
    uint32_t result =
        osc_node_is(owner, "If") ? osc_node_output(owner, (uint32_t)position) : OSC_NONE;
    return result != OSC_NONE && v->precision.values[result].is_half;
}

/* The model's outputs keep their names, so there the Cast and its input swap them. */
static uint32_t cast_output(converter *v, uint32_t graph, uint32_t value, bool to_half)
{
    osc_rewrite_context *c = v->c;
    osc_begin_match(c, graph, osc_value_producer(c->model, value));
    uint32_t cast = osc_emit_cast(c, value, to_half ? OSC_FLOAT16 : OSC_FLOAT32);
    if (cast == OSC_NONE)
        return value;
    osc_value *old = &c->model->values.at[value], *successor = &c->model->values.at[cast];
    successor->declared[OSC_AS_OUTPUT] = old->declared[OSC_AS_OUTPUT];
    if (graph == OSC_MAIN_GRAPH) {
        const char *name = old->name;
        old->name = successor->name;
        successor->name = name;
    }
    return cast;
}

static void convert_outputs(converter *v, uint32_t graph, uint32_t *main_casts)
{
    osc_model *model = v->c->model;
    osc_ids outputs = model->graphs.at[graph].outputs;
    for (size_t i = 0; i < outputs.len; i++)
        if (model->values.at[outputs.at[i]].graph == graph)
            model->values.at[outputs.at[i]].is_output = false;
    for (size_t i = 0; i < outputs.len; i++) {
        uint32_t value = outputs.at[i];
        bool is_half = gives_half(v, graph, i, value);
        /* The main graph may list a value twice, under its one name. */
        if (is_half != v->precision.values[value].is_half) {
            if (graph != OSC_MAIN_GRAPH || main_casts[value] == OSC_NONE)
                outputs.at[i] = cast_output(v, graph, value, is_half);
            else
                outputs.at[i] = main_casts[value];
            if (graph == OSC_MAIN_GRAPH)
                main_casts[value] = outputs.at[i];
        }
        declare_type(model, outputs.at[i], OSC_AS_OUTPUT,
                     is_half                       ? OSC_FLOAT16
                     : osc_is_float32(v->c, value) ? OSC_FLOAT32
                                                   : OSC_UNDEFINED);
        model->values.at[outputs.at[i]].is_output = true;
    }
}

static void convert(converter *v)
{
    osc_rewrite_context *c = v->c;
    osc_model *model = c->model;
    size_t count = model->values.len;
    uint32_t *main_casts = osc_arena_links(c->arena, count);
    for (form f = 0; f < FORMS; f++)
        v->copies[f] = osc_arena_links(c->arena, count);
    if (c->arena->failed)
        return;
    for (size_t n = 0; n < model->nodes.len; n++)
        v->looks_for_nan |= osc_node_is(&model->nodes.at[n], "IsNaN Attention");
    for (size_t i = 0; i < v->precision.order.len; i++) {
        uint32_t n = v->precision.order.at[i];
        convert_node(v, &model->nodes.at[n], v->precision.kernels[n] != NULL);
    }
    for (uint32_t graph = 0; graph < model->graphs.len; graph++)
        convert_outputs(v, graph, main_casts);
    for (uint32_t value = 0; value < count; value++) {
        if (!v->precision.values[value].is_half)
            continue;
        declare_type(model, value, OSC_AS_INPUT, OSC_FLOAT16);
        declare_type(model, value, OSC_AS_INNER, OSC_FLOAT16);
        model->values.at[value].shape.type = OSC_FLOAT16;
    }
}

/* Each node that goes to float16 counts as a match. */
static void count_matches(osc_rewrite_context *c, const osc_precision *p)
{
    for (size_t i = 0; i < p->order.len; i++) {
        const osc_node *node = &c->model->nodes.at[p->order.at[i]];
        bool is_half = p->kernels[p->order.at[i]] != NULL;
        uint32_t entry = osc_half_plan_find(c->use->half_plan, c, osc_node_output(node, 0));
        if (entry != OSC_NONE && !c->is_trial)
            c->use->half_plan->entries.at[entry].is_converted = is_half;
        osc_begin_match(c, node->graph, node);
        for (uint32_t o = 0; is_half && o < node->output_count; o++)
            osc_replace(c, node->outputs[o], node->outputs[o]);
    }
}

static void rewrite_model(osc_rewrite_context *c)
{
    converter v = {.c = c};
    if (!osc_choose_precision(c, &v.precision))
        return;
    count_matches(c, &v.precision);
    bool has_cache = false;
    for (size_t value = 0; value < c->model->values.len; value++)
        has_cache |= v.precision.values[value].is_cache;
    /* The parts of a folder must agree on the type of the cache. */
    c->matches = OSC_MAX(c->matches, (size_t)has_cache);
    if (c->is_trial || !c->matches)
        return;
    if (c->use->half_plan && c->use->half_plan->is_observing) {
        osc_watch_ranges(c, &v.precision);
        return;
    }
    convert(&v);
    if (has_cache)
        OSC_PUSH(c->arena, c->notes,
                 "The KV cache is now in float16, among the inputs and the outputs, so code that "
                 "makes its own must make it of that type. All others keep their types.");
}

const osc_rewrite osc_rewrite_fp32_to_fp16 = {
    .name = "fp32-to-fp16",
    .family = OSC_FAMILY_WEIGHTS_TYPES,
    .summary = "Computes in float16 on CUDA, apart from the nodes that need float32.",
    .changes = "it rounds weights and results to 16 bits",
    .least_opset = 11,
    .cuda_only = true,
    .shrinks_weights = true,
    .rewrite_model = rewrite_model,
};
