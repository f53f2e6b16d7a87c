/* A body is emitted into a graph that no node holds, and encoded from there as a FunctionProto. */
#include "rewrite/match/function.h"

#include "model/graph/edit.h"
#include "model/onnx/attribute.h"
#include "model/onnx/write.h"

bool osc_function_begin(osc_rewrite_context *c, osc_function_body *body, const char *name)
{
    osc_model *model = c->model;
    for (size_t i = 0; i < model->functions.len; i++)
        if (osc_same(model->functions.at[i].domain, OSC_OPS_DOMAIN) &&
            osc_same(model->functions.at[i].name, name))
            return false;
    *body = (osc_function_body){.name = osc_str_copy(&model->arena, osc_str_of(name)),
                                .outer_graph = c->graph,
                                .first_node = model->added.len};
    c->graph = osc_model_add_graph(model);
    c->is_in_function = true;
    return true;
}

uint32_t osc_function_input(osc_rewrite_context *c, osc_function_body *body, const char *name)
{
    uint32_t value = osc_model_add_value(c->model, c->graph, name);
    OSC_PUSH(c->arena, body->inputs, value);
    return value;
}

void osc_function_refer(osc_rewrite_context *c, osc_function_body *body, const char *attribute,
                        const char *callers)
{
    osc_node_set_attribute(
        c->model, c->latest,
        osc_attribute_reference(&c->model->arena, attribute, callers, OSC_ATTRIBUTE_FLOAT));
    OSC_PUSH(c->arena, body->attributes, callers);
}

static void put_names(osc_buf *out, uint32_t number, const osc_model *model, const uint32_t *values,
                      size_t count)
{
    for (size_t i = 0; i < count; i++)
        osc_pb_put_text(out, number, values[i] == OSC_NONE ? "" : model->values.at[values[i]].name);
}

static void put_node(osc_buf *function, osc_arena *scratch, const osc_model *model,
                     const osc_node *node)
{
    osc_buf message = {.arena = scratch};
    put_names(&message, OSC_ONNX_NODE_INPUT, model, node->inputs, node->input_count);
    put_names(&message, OSC_ONNX_NODE_OUTPUT, model, node->outputs, node->output_count);
    osc_pb_put_text(&message, OSC_ONNX_NODE_NAME, node->name);
    osc_pb_put_text(&message, OSC_ONNX_NODE_OP, node->op);
    for (uint32_t i = 0; i < node->attribute_count; i++)
        osc_pb_put_bytes(&message, OSC_ONNX_NODE_ATTRIBUTE, node->attributes[i].bytes);
    osc_pb_put_message(function, OSC_ONNX_FUNCTION_NODE, &message);
}

void osc_function_end(osc_rewrite_context *c, osc_function_body *body, uint32_t output)
{
    osc_model *model = c->model;
    osc_buf message = {.arena = &model->arena};
    osc_pb_put_text(&message, OSC_ONNX_FUNCTION_NAME, body->name);
    put_names(&message, OSC_ONNX_FUNCTION_INPUT, model, body->inputs.at, body->inputs.len);
    put_names(&message, OSC_ONNX_FUNCTION_OUTPUT, model, &output, 1);
    for (size_t i = 0; i < body->attributes.len; i++)
        osc_pb_put_text(&message, OSC_ONNX_FUNCTION_ATTRIBUTE, body->attributes.at[i]);
    for (size_t i = body->first_node; i < model->added.len; i++)
        put_node(&message, c->arena, model, model->added.at[i]);
    osc_onnx_put_opset(&message, OSC_ONNX_FUNCTION_OPSET, "", model->opset);
    osc_pb_put_text(&message, OSC_ONNX_FUNCTION_DOMAIN, OSC_OPS_DOMAIN);
    osc_function function = {.domain = OSC_OPS_DOMAIN,
                             .name = body->name,
                             .overload = "",
                             .bytes = {message.at, message.len}};
    OSC_PUSH(&model->arena, model->functions, function);
    c->graph = body->outer_graph;
    c->is_in_function = false;
}
