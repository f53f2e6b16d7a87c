/* Nodes are copied byte for byte. All that they read comes from a real run, so weights need no
 * decoding, and indices and shapes are valid. */
#include "workflows/bisect/cut.h"

#include "model/onnx/write.h"

static uint32_t outermost(const osc_model *model, uint32_t node)
{
    while (model->nodes.at[node].graph != OSC_MAIN_GRAPH)
        node = model->graphs.at[model->nodes.at[node].graph].owner;
    return node;
}

static void mark_varying(const osc_model *model, bool *varies)
{
    for (size_t v = 0; v < model->values.len; v++)
        varies[v] = model->values.at[v].is_input && model->values.at[v].weight == OSC_NONE;
    for (size_t i = 0; i < model->order.len; i++) {
        const osc_node *node = &model->nodes.at[model->order.at[i]];
        bool any = false;
        for (uint32_t k = 0; k < node->input_count; k++)
            any |= node->inputs[k] != OSC_NONE && varies[node->inputs[k]];
        for (uint32_t k = 0; k < node->attribute_count; k++)
            any |= node->attributes[k].graph != OSC_NONE;
        for (uint32_t k = 0; k < node->output_count; k++)
            if (node->outputs[k] != OSC_NONE)
                varies[node->outputs[k]] = any;
    }
}

bool osc_cut_plan(osc_arena *arena, const osc_model *model, const bool *wanted, osc_cut *out)
{
    *out = (osc_cut){.model = model, .varies = OSC_NEW(arena, bool, model->values.len)};
    bool *inside = OSC_NEW(arena, bool, model->nodes.len);
    if (!inside || !out->varies)
        return false;
    mark_varying(model, out->varies);
    for (uint32_t n = 0; n < model->nodes.len; n++)
        inside[outermost(model, n)] |= wanted[n];
    for (size_t i = 0; i < model->order.len; i++)
        if (inside[model->order.at[i]])
            OSC_PUSH(arena, out->nodes, model->order.at[i]);
    for (uint32_t v = 0; v < model->values.len; v++) {
        const osc_value *value = &model->values.at[v];
        uint32_t uses = 0;
        for (uint32_t k = 0; k < value->consumer_count; k++)
            uses += inside[outermost(model, value->consumers[k])];
        bool made = value->producer != OSC_NONE && inside[value->producer];
        if (made && (value->is_output || uses < value->consumer_count))
            OSC_PUSH(arena, out->writes, v);
        else if (!made && uses && value->graph == OSC_MAIN_GRAPH)
            OSC_PUSH(arena, out->reads, v);
    }
    return !arena->failed;
}

/* Protobuf merges a message that occurs twice. */
osc_str osc_cut_probe(osc_arena *arena, const osc_cut *cut)
{
    osc_buf graph = {.arena = arena}, model = graph;
    for (size_t i = 0; i < cut->reads.len + cut->writes.len; i++) {
        uint32_t id = i < cut->reads.len ? cut->reads.at[i] : cut->writes.at[i - cut->reads.len];
        if (!cut->model->values.at[id].is_output)
            osc_onnx_put_value_info(&graph, OSC_ONNX_GRAPH_OUTPUT, cut->model->values.at[id].name,
                                    NULL, false);
    }
    osc_pb_put_message(&model, OSC_ONNX_MODEL_GRAPH, &graph);
    return (osc_str){model.at, model.len};
}

static const osc_feed *seen_as(const osc_cut *cut, const osc_feeds *seen, uint32_t value)
{
    for (size_t i = 0; i < seen->len; i++)
        if (osc_same(seen->at[i].name, cut->model->values.at[value].name))
            return &seen->at[i];
    return NULL;
}

/* Indices, shapes and masks become weights, so that the model also runs on random inputs. If they
 * are all that varies they stay inputs, or the runtime would fold the nodes away. */
static osc_status put_reads(osc_buf *graph, const osc_cut *cut, const osc_feeds *seen,
                            osc_feeds *inputs, osc_error *err)
{
    bool floats_vary = false;
    for (size_t i = 0; i < cut->reads.len; i++) {
        const osc_feed *feed = seen_as(cut, seen, cut->reads.at[i]);
        if (!feed || !osc_dtype_bits(feed->shape.type))
            return OSC_FAIL(err, OSC_BAD_INPUT, "\"%s\" is not a tensor of numbers",
                            cut->model->values.at[cut->reads.at[i]].name);
        floats_vary |= cut->varies[cut->reads.at[i]] && osc_dtype_is_float(feed->shape.type);
    }
    for (size_t i = 0; i < cut->reads.len; i++) {
        const osc_feed *feed = seen_as(cut, seen, cut->reads.at[i]);
        if (cut->varies[cut->reads.at[i]] && osc_dtype_is_float(feed->shape.type) == floats_vary) {
            osc_onnx_put_value_info(graph, OSC_ONNX_GRAPH_INPUT, feed->name, &feed->shape, true);
            OSC_PUSH(graph->arena, *inputs, *feed);
        } else {
            osc_onnx_put_tensor(graph, OSC_ONNX_GRAPH_WEIGHT, feed->name, &feed->shape, feed->data);
        }
    }
    return OSC_OK;
}

osc_status osc_cut_write(osc_arena *arena, const osc_cut *cut, const osc_feeds *seen, osc_str *out,
                         osc_feeds *inputs, osc_error *err)
{
    const osc_model *source = cut->model;
    osc_buf graph = {.arena = arena}, model = graph;
    osc_pb_put_text(&graph, OSC_ONNX_GRAPH_NAME, "minimal");
    for (size_t i = 0; i < cut->nodes.len; i++)
        osc_pb_put_bytes(&graph, OSC_ONNX_GRAPH_NODE, source->nodes.at[cut->nodes.at[i]].bytes);
    OSC_TRY(put_reads(&graph, cut, seen, inputs, err));
    for (size_t i = 0; i < cut->writes.len; i++) {
        const osc_feed *feed = seen_as(cut, seen, cut->writes.at[i]);
        osc_onnx_put_value_info(&graph, OSC_ONNX_GRAPH_OUTPUT,
                                source->values.at[cut->writes.at[i]].name,
                                feed ? &feed->shape : NULL, true);
    }
    osc_pb_put_int(&model, OSC_ONNX_MODEL_IR,
                   OSC_MAX(source->ir_version, OSC_FIRST_IR_WITH_OVERRIDES));
    osc_pb_put_text(&model, OSC_ONNX_MODEL_PRODUCER, "ortscope");
    osc_pb_put_message(&model, OSC_ONNX_MODEL_GRAPH, &graph);
    osc_pb message = {.rest = source->file};
    for (osc_pb_field field; osc_pb_next(&message, &field);)
        if (field.number == OSC_ONNX_MODEL_OPSET || field.number == OSC_ONNX_MODEL_FUNCTION)
            osc_pb_put_field(&model, &field);
    *out = (osc_str){model.at, model.len};
    return osc_arena_status(arena, err);
}
