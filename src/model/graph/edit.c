/* Additions and replacements, which wait in the model until it is settled. */
#include "model/graph/edit.h"

const char *osc_model_new_name(osc_model *model, const char *stem)
{
    osc_intern *taken = &model->names;
    if (!taken->arena) {
        taken->arena = &model->arena;
        for (size_t i = 0; i < model->nodes.len; i++)
            osc_intern_add(taken, osc_str_of(model->nodes.at[i].name));
        for (size_t i = 0; i < model->values.len; i++)
            osc_intern_add(taken, osc_str_of(model->values.at[i].name));
    }
    /* The numbers alone keep new names apart from each other. */
    for (;;) {
        const char *name = osc_arena_printf(&model->arena, "%s_%zu", stem, ++model->names_made);
        if (model->arena.failed || osc_intern_find(taken, osc_str_of(name)) == OSC_NONE)
            return name;
    }
}

uint32_t osc_model_add_value(osc_model *model, uint32_t graph, const char *name)
{
    osc_value value = {.name = name,
                       .graph = graph,
                       .producer = OSC_NONE,
                       .weight = OSC_NONE,
                       .replacement = OSC_NONE,
                       .is_new = true};
    bool added = graph != OSC_NONE && OSC_PUSH(&model->arena, model->values, value);
    return added ? (uint32_t)model->values.len - 1 : OSC_NONE;
}

osc_weight osc_weight_copy_of(osc_arena *arena, const osc_shape *shape, const void *elements)
{
    size_t count = (size_t)osc_shape_elements(shape), bytes = (size_t)osc_shape_bytes(shape);
    osc_weight weight = {
        .shape = {.type = shape->type,
                  .rank = shape->rank,
                  .dims = osc_arena_copy(arena, shape->dims, shape->rank * sizeof *shape->dims)},
        .raw = {osc_arena_copy(arena, elements, bytes), bytes},
        .file_bytes = -1,
        .small = count <= OSC_SMALL_WEIGHT ? OSC_NEW(arena, double, count) : NULL,
    };
    if (arena->failed)
        return (osc_weight){0};
    for (size_t i = 0; weight.small && i < count; i++)
        weight.small[i] = osc_element_get(shape->type, elements, i);
    return weight;
}

uint32_t osc_model_add_weight(osc_model *model, uint32_t graph, const char *name, osc_weight weight)
{
    uint32_t id = osc_model_add_value(model, graph, name);
    if (id == OSC_NONE || !OSC_PUSH(&model->arena, model->weights, weight))
        return OSC_NONE;
    osc_value *value = &model->values.at[id];
    value->weight = (uint32_t)model->weights.len - 1;
    value->shape = weight.shape;
    value->has_shape = true;
    return id;
}

void osc_model_import(osc_model *model, const char *domain, int64_t version)
{
    if (osc_model_opset(model, domain))
        return;
    OSC_PUSH(&model->arena, model->opsets,
             (osc_opset){.domain = domain, .version = version, .is_new = true});
    if (osc_is_onnx_domain(domain))
        model->opset = version;
}

void osc_model_set_opset(osc_model *model, int64_t version)
{
    for (size_t i = 0; i < model->opsets.len; i++)
        if (osc_is_onnx_domain(model->opsets.at[i].domain))
            model->opsets.at[i].version = version;
    model->opset = version;
    model->has_new_opset = true;
}

osc_node *osc_model_add_node(osc_model *model, uint32_t graph, const char *op, const char *name,
                             const uint32_t *inputs, size_t input_count)
{
    osc_arena *arena = &model->arena;
    const char *colon = strrchr(op, ':');
    osc_node *node = OSC_NEW(arena, osc_node, 1);
    uint32_t *copied = osc_arena_copy(arena, inputs, input_count * sizeof *inputs);
    if (graph == OSC_NONE || !node || !copied || !OSC_PUSH(arena, model->added, node))
        return NULL;
    *node = (osc_node){
        .name = name,
        .op = osc_str_copy(arena, osc_str_of(colon ? colon + 1 : op)),
        .domain = colon ? osc_str_copy(arena, osc_str_span(op, colon)) : "",
        .graph = graph,
        .input_count = (uint32_t)input_count,
        .inputs = copied,
    };
    if (!osc_is_onnx_domain(node->domain))
        osc_model_import(model, node->domain, 1);
    return node;
}

/* Room for one more item. An array is moved when its length is a power of two. */
static void *with_room(osc_arena *arena, void *items, uint32_t count, size_t item_bytes)
{
    if (count & (count - 1))
        return items;
    void *moved = osc_arena_alloc(arena, OSC_MAX(2 * (size_t)count, 1), item_bytes);
    if (moved && count)
        memcpy(moved, items, count * item_bytes);
    return moved;
}

void osc_node_add_output(osc_model *model, osc_node *node, uint32_t value)
{
    uint32_t *outputs =
        node ? with_room(&model->arena, node->outputs, node->output_count, sizeof value) : NULL;
    if (!outputs)
        return;
    outputs[node->output_count++] = value;
    node->outputs = outputs;
}

void osc_node_set_attribute(osc_model *model, osc_node *node, osc_attribute attribute)
{
    /* Copies of a node share their attributes, so the list is never changed in place. */
    osc_attribute *all =
        node ? OSC_NEW(&model->arena, osc_attribute, node->attribute_count + 1) : NULL;
    if (!all)
        return;
    uint32_t count = 0;
    for (uint32_t i = 0; i < node->attribute_count; i++)
        if (!osc_same(node->attributes[i].name, attribute.name))
            all[count++] = node->attributes[i];
    all[count++] = attribute;
    node->attributes = all;
    node->attribute_count = count;
}

uint32_t osc_model_add_graph(osc_model *model)
{
    bool added = OSC_PUSH(&model->arena, model->graphs, (osc_graph){.owner = OSC_NONE});
    return added ? (uint32_t)model->graphs.len - 1 : OSC_NONE;
}

void osc_graph_add_output(osc_model *model, uint32_t graph, uint32_t value)
{
    if (graph != OSC_NONE && value != OSC_NONE &&
        OSC_PUSH(&model->arena, model->graphs.at[graph].outputs, value))
        model->values.at[value].is_output = true;
}

void osc_graph_move_output(osc_model *model, uint32_t graph, uint32_t old, uint32_t value)
{
    if (value == OSC_NONE)
        return;
    osc_ids *outputs = &model->graphs.at[graph].outputs;
    for (size_t i = 0; i < outputs->len; i++)
        outputs->at[i] = outputs->at[i] == old ? value : outputs->at[i];
    model->values.at[value].declared[OSC_AS_OUTPUT] = model->values.at[old].declared[OSC_AS_OUTPUT];
    model->values.at[value].is_output = true;
    model->values.at[old].is_output = false;
}

void osc_model_unlist_weight(osc_model *model, uint32_t value)
{
    if (osc_value_weight(model, value))
        model->values.at[value].is_input = false;
}

uint32_t osc_model_resolve(const osc_model *model, uint32_t value)
{
    uint32_t last = value;
    while (last != OSC_NONE && model->values.at[last].replacement != OSC_NONE)
        last = model->values.at[last].replacement;
    return last;
}

void osc_model_replace(osc_model *model, uint32_t old, uint32_t replacement)
{
    replacement = osc_model_resolve(model, replacement);
    if (old != OSC_NONE && replacement != OSC_NONE && old != replacement)
        model->values.at[old].replacement = replacement;
}
