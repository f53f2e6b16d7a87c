/* Links and look-ups in a model. */
#include "model/graph/graph.h"

#include <math.h>

static bool link_consumers(osc_model *model)
{
    for (size_t v = 0; v < model->values.len; v++)
        model->values.at[v].consumer_count = 0;
    size_t uses = 0;
    for (size_t n = 0; n < model->nodes.len; n++) {
        uses += model->nodes.at[n].input_count;
        for (uint32_t i = 0; i < model->nodes.at[n].input_count; i++)
            if (model->nodes.at[n].inputs[i] != OSC_NONE)
                model->values.at[model->nodes.at[n].inputs[i]].consumer_count++;
    }
    bool has_room = OSC_RESERVE(&model->arena, model->uses, uses + 1);
    for (size_t v = 0, used = 0; v < model->values.len; v++) {
        osc_value *value = &model->values.at[v];
        value->consumers = has_room ? model->uses.at + used : NULL;
        used += value->consumer_count;
        value->consumer_count = 0;
    }
    for (uint32_t n = 0; n < model->nodes.len && !model->arena.failed; n++) {
        for (uint32_t i = 0; i < model->nodes.at[n].input_count; i++) {
            if (model->nodes.at[n].inputs[i] == OSC_NONE)
                continue;
            osc_value *value = &model->values.at[model->nodes.at[n].inputs[i]];
            value->consumers[value->consumer_count++] = n;
        }
    }
    return !model->arena.failed;
}

/* Every waiting node has a waiting producer, so walking back must come round. */
static uint32_t find_cycle(const osc_model *model, const uint32_t *waiting, uint32_t node)
{
    for (size_t step = 0; step < model->nodes.len; step++) {
        const osc_node *at = &model->nodes.at[node];
        for (uint32_t i = 0; i < at->input_count; i++) {
            const osc_node *producer = osc_value_producer(model, at->inputs[i]);
            if (producer && waiting[producer - model->nodes.at]) {
                node = osc_node_index(model, producer);
                break;
            }
        }
    }
    return node;
}

uint32_t osc_model_link(osc_model *model)
{
    uint32_t *waiting = OSC_NEW(&model->arena, uint32_t, model->nodes.len);
    model->order.len = 0;
    if (!waiting || !link_consumers(model))
        return OSC_NONE;
    for (uint32_t n = 0; n < model->nodes.len; n++) {
        for (uint32_t i = 0; i < model->nodes.at[n].input_count; i++)
            waiting[n] += osc_value_producer(model, model->nodes.at[n].inputs[i]) != NULL;
        if (!waiting[n])
            OSC_PUSH(&model->arena, model->order, n);
    }
    for (size_t done = 0; done < model->order.len; done++) {
        const osc_node *node = &model->nodes.at[model->order.at[done]];
        for (uint32_t i = 0; i < node->output_count; i++) {
            if (node->outputs[i] == OSC_NONE)
                continue;
            const osc_value *value = &model->values.at[node->outputs[i]];
            for (uint32_t c = 0; c < value->consumer_count; c++)
                if (--waiting[value->consumers[c]] == 0)
                    OSC_PUSH(&model->arena, model->order, value->consumers[c]);
        }
    }
    for (uint32_t n = 0; n < model->nodes.len && !model->arena.failed; n++)
        if (waiting[n])
            return find_cycle(model, waiting, n);
    return OSC_NONE;
}

uint32_t osc_model_port(const osc_model *model, const char *name)
{
    const osc_graph *main = &model->graphs.at[OSC_MAIN_GRAPH];
    const osc_ids *lists[] = {&main->inputs, &main->outputs};
    for (size_t l = 0; l < OSC_COUNT_OF(lists); l++)
        for (size_t i = 0; i < lists[l]->len; i++)
            if (osc_same(model->values.at[lists[l]->at[i]].name, name))
                return lists[l]->at[i];
    return OSC_NONE;
}

int64_t osc_model_opset(const osc_model *model, const char *domain)
{
    if (osc_is_onnx_domain(domain))
        return model->opset;
    for (size_t i = 0; i < model->opsets.len; i++)
        if (osc_same(model->opsets.at[i].domain, domain))
            return model->opsets.at[i].version;
    return 0;
}

bool osc_node_is(const osc_node *node, const char *ops)
{
    if (!node)
        return false;
    if (osc_is_onnx_domain(node->domain))
        return osc_among(node->op, ops);
    size_t len = strlen(node->domain);
    for (const char *at = ops; *at; at += strcspn(at, " "), at += *at == ' ')
        if (osc_starts(at, node->domain) && at[len] == ':' &&
            osc_str_equal((osc_str){at + len + 1, strcspn(at + len + 1, " ")},
                          osc_str_of(node->op)))
            return true;
    return false;
}

const osc_node *osc_value_producer(const osc_model *model, uint32_t value)
{
    uint32_t node = value == OSC_NONE ? OSC_NONE : model->values.at[value].producer;
    return node == OSC_NONE ? NULL : &model->nodes.at[node];
}

const osc_weight *osc_value_weight(const osc_model *model, uint32_t value)
{
    uint32_t weight = value == OSC_NONE ? OSC_NONE : model->values.at[value].weight;
    return weight == OSC_NONE ? NULL : &model->weights.at[weight];
}

const osc_weight *osc_value_constant(const osc_model *model, uint32_t value)
{
    const osc_weight *weight = osc_value_weight(model, value);
    if (!weight || weight->is_sparse)
        return NULL;
    bool is_default =
        model->values.at[value].is_input && model->ir_version >= OSC_FIRST_IR_WITH_OVERRIDES;
    return is_default ? NULL : weight;
}

const osc_weight *osc_value_stored_weight(const osc_model *model, uint32_t value)
{
    enum { MOST_CONVERSIONS = 4 };
    for (int step = 0; step < MOST_CONVERSIONS && !osc_value_weight(model, value); step++) {
        const osc_node *producer = osc_value_producer(model, value);
        if (!producer || !osc_among(producer->op, "Cast Identity DequantizeLinear QuantizeLinear"))
            return NULL;
        value = osc_node_input(producer, 0);
    }
    return osc_value_weight(model, value);
}

const osc_attribute *osc_node_attribute(const osc_node *node, const char *name)
{
    for (uint32_t i = 0; i < node->attribute_count; i++)
        if (osc_same(node->attributes[i].name, name))
            return &node->attributes[i];
    return NULL;
}

int64_t osc_node_int(const osc_node *node, const char *name, int64_t otherwise)
{
    const osc_attribute *attribute = osc_node_attribute(node, name);
    return attribute && fabs(attribute->number) < 0x1p53 ? (int64_t)attribute->number : otherwise;
}

int64_t osc_node_int_at(const osc_node *node, const char *name, size_t index, int64_t otherwise)
{
    const osc_attribute *attribute = osc_node_attribute(node, name);
    return attribute && index < attribute->ints.len ? attribute->ints.at[index] : otherwise;
}

bool osc_value_is_only_for(const osc_model *model, uint32_t value, const osc_node *const *nodes,
                           size_t count)
{
    const osc_value *v = &model->values.at[value];
    for (uint32_t i = 0; i < v->consumer_count; i++) {
        size_t n = 0;
        while (n < count && nodes[n] != &model->nodes.at[v->consumers[i]])
            n++;
        if (n == count)
            return false;
    }
    return !v->is_output;
}

const char *osc_node_label(osc_arena *arena, const osc_model *model, const osc_node *node)
{
    uint32_t output = osc_node_output(node, 0);
    return *node->name || output == OSC_NONE
               ? node->name
               : osc_arena_printf(arena, "%s -> %s", node->op, model->values.at[output].name);
}

double osc_node_float(const osc_node *node, const char *name, double otherwise)
{
    const osc_attribute *attribute = osc_node_attribute(node, name);
    return attribute ? attribute->number : otherwise;
}

bool osc_node_text_is(const osc_node *node, const char *name, const char *otherwise,
                      const char *words)
{
    const osc_attribute *attribute = osc_node_attribute(node, name);
    return osc_str_among(attribute && attribute->text.len ? attribute->text : osc_str_of(otherwise),
                         words);
}

bool osc_node_is_ours(const osc_node *node, const char *stems)
{
    if (!node || !osc_same(node->domain, OSC_OPS_DOMAIN))
        return false;
    for (size_t length; (length = strcspn(stems, " ")); stems += length + (stems[length] == ' '))
        if (strncmp(node->op, stems, length) == 0)
            return true;
    return false;
}
