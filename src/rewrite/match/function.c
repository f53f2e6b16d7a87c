/* A body is emitted into a graph that no node holds, and encoded from there as a FunctionProto. */
#include "rewrite/match/function.h"

#include "model/graph/edit.h"
#include "model/onnx/attribute.h"
#include "model/onnx/write.h"
#include "rewrite/match/emit.h"

#include <stdio.h>

static const osc_function *find_function(const osc_model *model, const char *name)
{
    for (size_t i = 0; i < model->functions.len; i++)
        if (osc_same(model->functions.at[i].domain, OSC_OPS_DOMAIN) &&
            osc_same(model->functions.at[i].name, name))
            return &model->functions.at[i];
    return NULL;
}

void osc_numbered_function_begin(osc_rewrite_context *c, osc_function_body *body, const char *stem,
                                 const char *const *attributes)
{
    osc_model *model = c->model;
    *body = (osc_function_body){.name = osc_str_copy(&model->arena, osc_str_of(stem)),
                                .outer_graph = c->graph,
                                .first_node = model->added.len};
    for (; attributes && *attributes; attributes++)
        OSC_PUSH(c->arena, body->attributes, *attributes);
    c->graph = osc_model_add_graph(model);
    c->is_in_function = true;
    c->names_in_function = 0;
}

bool osc_function_begin(osc_rewrite_context *c, osc_function_body *body, const char *name)
{
    if (find_function(c->model, name))
        return false;
    osc_numbered_function_begin(c, body, name, NULL);
    return true;
}

uint32_t osc_function_input(osc_rewrite_context *c, osc_function_body *body, const char *name)
{
    uint32_t value = osc_model_add_value(c->model, c->graph, name);
    OSC_PUSH(c->arena, body->inputs, value);
    return value;
}

void osc_function_refer(osc_rewrite_context *c, osc_function_body *body, const char *attribute,
                        const char *callers, int type)
{
    osc_node_set_attribute(c->model, c->latest,
                           osc_attribute_reference(&c->model->arena, attribute, callers, type));
    for (size_t i = 0; i < body->attributes.len; i++)
        if (osc_same(body->attributes.at[i], callers))
            return;
    OSC_PUSH(c->arena, body->attributes, callers);
}

uint32_t osc_function_integer(osc_rewrite_context *c, osc_function_body *body, const char *callers)
{
    uint32_t scalar = osc_emit(c, "Constant", NULL, 0);
    osc_function_refer(c, body, "value_int", callers, OSC_ATTRIBUTE_INT);
    return osc_emit_on_axis(c, "Unsqueeze", scalar, 0);
}

uint32_t osc_function_float(osc_rewrite_context *c, osc_function_body *body, const char *callers)
{
    uint32_t scalar = osc_emit(c, "Constant", NULL, 0);
    osc_function_refer(c, body, "value_float", callers, OSC_ATTRIBUTE_FLOAT);
    return scalar;
}

uint32_t osc_function_branch_begin(osc_rewrite_context *c)
{
    uint32_t outer = c->graph;
    c->graph = osc_model_add_graph(c->model);
    return outer;
}

uint32_t osc_function_branch_end(osc_rewrite_context *c, uint32_t outer, const uint32_t *outputs,
                                 size_t count)
{
    uint32_t branch = c->graph;
    for (size_t i = 0; i < count; i++)
        osc_graph_add_output(c->model, branch, outputs[i]);
    c->graph = outer;
    return branch;
}

static void put_names(osc_buf *out, uint32_t number, const osc_model *model, const uint32_t *values,
                      size_t count)
{
    for (size_t i = 0; i < count; i++)
        osc_pb_put_text(out, number, values[i] == OSC_NONE ? "" : model->values.at[values[i]].name);
}

static void put_nodes(osc_buf *out, uint32_t number, const osc_rewrite_context *c,
                      const osc_function_body *body, uint32_t graph);

/* One that came from an inlined function has the bytes of the caller's, under the caller's name. */
static void put_attribute(osc_buf *node, const osc_attribute *attribute)
{
    osc_buf renamed = {.arena = node->arena};
    osc_pb_put_text(&renamed, OSC_ONNX_ATTR_NAME, attribute->name);
    osc_pb fields = {.rest = attribute->bytes};
    for (osc_pb_field field; osc_pb_next(&fields, &field);)
        if (field.number != OSC_ONNX_ATTR_NAME)
            osc_pb_put_field(&renamed, &field);
    osc_pb_put_message(node, OSC_ONNX_NODE_ATTRIBUTE, &renamed);
}

static void put_branch(osc_buf *node, const osc_rewrite_context *c, const osc_function_body *body,
                       const osc_attribute *branch)
{
    osc_buf graph = {.arena = c->arena}, attribute = {.arena = c->arena};
    put_nodes(&graph, OSC_ONNX_GRAPH_NODE, c, body, branch->graph);
    osc_pb_put_text(&graph, OSC_ONNX_GRAPH_NAME, branch->name);
    osc_ids outputs = c->model->graphs.at[branch->graph].outputs;
    for (size_t i = 0; i < outputs.len; i++)
        osc_onnx_put_value_info(&graph, OSC_ONNX_GRAPH_OUTPUT,
                                c->model->values.at[outputs.at[i]].name,
                                &(osc_shape){.type = OSC_FLOAT32}, false);
    osc_pb_put_text(&attribute, OSC_ONNX_ATTR_NAME, branch->name);
    osc_pb_put_message(&attribute, OSC_ONNX_ATTR_GRAPH, &graph);
    osc_pb_put_int(&attribute, OSC_ONNX_ATTR_TYPE, OSC_ATTRIBUTE_GRAPH);
    osc_pb_put_message(node, OSC_ONNX_NODE_ATTRIBUTE, &attribute);
}

static void put_nodes(osc_buf *out, uint32_t number, const osc_rewrite_context *c,
                      const osc_function_body *body, uint32_t graph)
{
    const osc_model *model = c->model;
    for (size_t n = body->first_node; n < model->added.len; n++) {
        const osc_node *node = model->added.at[n];
        osc_buf message = {.arena = c->arena};
        if (node->graph != graph)
            continue;
        put_names(&message, OSC_ONNX_NODE_INPUT, model, node->inputs, node->input_count);
        put_names(&message, OSC_ONNX_NODE_OUTPUT, model, node->outputs, node->output_count);
        osc_pb_put_text(&message, OSC_ONNX_NODE_NAME, node->name);
        osc_pb_put_text(&message, OSC_ONNX_NODE_OP, node->op);
        for (uint32_t i = 0; i < node->attribute_count; i++) {
            if (node->attributes[i].graph == OSC_NONE)
                put_attribute(&message, &node->attributes[i]);
            else
                put_branch(&message, c, body, &node->attributes[i]);
        }
        if (!osc_is_onnx_domain(node->domain))
            osc_pb_put_text(&message, OSC_ONNX_NODE_DOMAIN, node->domain);
        osc_pb_put_message(out, number, &message);
    }
}

/* Leaves the body, and gives all of its FunctionProto but the name. */
static osc_str encode(osc_rewrite_context *c, const osc_function_body *body,
                      const uint32_t *outputs, size_t count)
{
    osc_model *model = c->model;
    osc_buf message = {.arena = c->arena};
    put_names(&message, OSC_ONNX_FUNCTION_INPUT, model, body->inputs.at, body->inputs.len);
    put_names(&message, OSC_ONNX_FUNCTION_OUTPUT, model, outputs, count);
    for (size_t i = 0; i < body->attributes.len; i++)
        osc_pb_put_text(&message, OSC_ONNX_FUNCTION_ATTRIBUTE, body->attributes.at[i]);
    put_nodes(&message, OSC_ONNX_FUNCTION_NODE, c, body, c->graph);
    osc_onnx_put_opset(&message, OSC_ONNX_FUNCTION_OPSET, "", model->opset);
    bool uses_ort_domain = false;
    for (size_t n = body->first_node; n < model->added.len; n++)
        uses_ort_domain |= osc_same(model->added.at[n]->domain, "com.microsoft");
    if (uses_ort_domain)
        osc_onnx_put_opset(&message, OSC_ONNX_FUNCTION_OPSET, "com.microsoft", 1);
    osc_pb_put_text(&message, OSC_ONNX_FUNCTION_DOMAIN, OSC_OPS_DOMAIN);
    c->graph = body->outer_graph;
    c->is_in_function = false;
    return (osc_str){message.at, message.len};
}

static void add_function(osc_model *model, const char *name, osc_str rest)
{
    osc_buf message = {.arena = &model->arena};
    osc_pb_put_text(&message, OSC_ONNX_FUNCTION_NAME, name);
    osc_buf_add(&message, rest.at, rest.len);
    osc_function function = {.domain = OSC_OPS_DOMAIN,
                             .name = osc_str_copy(&model->arena, osc_str_of(name)),
                             .overload = "",
                             .bytes = {message.at, message.len}};
    OSC_PUSH(&model->arena, model->functions, function);
}

void osc_function_end(osc_rewrite_context *c, osc_function_body *body, const uint32_t *outputs,
                      size_t count)
{
    add_function(c->model, body->name, encode(c, body, outputs, count));
}

const char *osc_numbered_function_end(osc_rewrite_context *c, osc_function_body *body,
                                      const uint32_t *outputs, size_t count, unsigned names)
{
    osc_str rest = encode(c, body, outputs, count);
    for (unsigned number = 0; number < names; number++) {
        char name[64];
        snprintf(name, sizeof name, "%s_%u", body->name, number);
        const osc_function *known = find_function(c->model, name);
        if (!known)
            add_function(c->model, name, rest);
        if (!known || osc_str_ends(known->bytes, rest))
            return osc_arena_printf(c->arena, OSC_OPS_DOMAIN ":%s", name);
    }
    osc_decline(c,
                "the model has %u different forms of our operator %s already, and can hold no more",
                names, body->name);
    return NULL;
}
