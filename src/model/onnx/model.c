/* Walks ModelProto. Each graph takes two passes: one defines its values, one resolves their uses,
 * because neither protobuf's fields nor, in practice, ONNX's nodes come in a fixed order. */
#include "model/onnx/model.h"

#include "base/units.h"
#include "io/file.h"
#include "io/sniff.h"
#include "io/wire/protobuf.h"
#include "model/onnx/proto.h"
#include "model/onnx/tensor.h"

#include <stdlib.h>

typedef struct {
    osc_model *model;
    osc_arena scratch;
    osc_intern scoped; /* a graph's number and a name; ids are those of the values */
    osc_buf key;
    osc_error *err;
} reader;

static osc_status malformed(const reader *r, const char *at, osc_pb_problem problem)
{
    OSC_TRY(osc_arena_status(&r->model->arena, r->err));
    return OSC_FAIL(r->err, OSC_BAD_INPUT,
                    "%s: is %s: the field at byte %zu %s; copy or export the model again",
                    r->model->path,
                    problem == OSC_PB_CUT ? "cut off or corrupt" : "corrupt, or not an ONNX model",
                    (size_t)(at - r->model->file.at),
                    problem == OSC_PB_CUT ? "runs past its end" : "is malformed");
}

static osc_status finish(const reader *r, const osc_pb *message)
{
    if (message->problem)
        return malformed(r, message->rest.at, message->problem);
    OSC_TRY(osc_arena_status(&r->scratch, r->err));
    return osc_arena_status(&r->model->arena, r->err);
}

static int64_t integer_member(osc_str bytes, uint32_t number, int64_t otherwise)
{
    osc_str encoded = osc_pb_member(bytes, number);
    uint64_t value;
    return osc_pb_take_varint(&encoded, &value) ? (int64_t)value : otherwise;
}

static uint32_t count_members(osc_str bytes, uint32_t number)
{
    osc_pb message = {.rest = bytes};
    uint32_t count = 0;
    for (osc_pb_field field; osc_pb_next(&message, &field);)
        count += field.number == number;
    return count;
}

static osc_str scoped_key(reader *r, uint32_t graph, osc_str name)
{
    r->key.len = 0;
    osc_buf_add(&r->key, &graph, sizeof graph);
    osc_buf_add(&r->key, name.at, name.len);
    return (osc_str){r->key.at, r->key.len};
}

/* The value of this name in this very graph, or NULL when memory runs out. */
static osc_value *define(reader *r, uint32_t graph, osc_str name, uint32_t *id)
{
    osc_model *model = r->model;
    *id = osc_intern_add(&r->scoped, scoped_key(r, graph, name));
    if (*id == model->values.len)
        OSC_PUSH(&model->arena, model->values,
                 (osc_value){.name = osc_str_copy(&model->arena, name),
                             .graph = graph,
                             .producer = OSC_NONE,
                             .weight = OSC_NONE});
    if (*id < model->values.len && !model->arena.failed)
        return &model->values.at[*id];
    osc_error_set(r->err, "out of memory while reading %s", model->path);
    return NULL;
}

/* The value that a name means in a graph, which may be an outer graph's. */
static uint32_t resolve(reader *r, uint32_t graph, osc_str name)
{
    for (;;) {
        uint32_t id = osc_intern_find(&r->scoped, scoped_key(r, graph, name));
        uint32_t owner = r->model->graphs.at[graph].owner;
        if (id != OSC_NONE || owner == OSC_NONE)
            return id;
        graph = r->model->nodes.at[owner].graph;
    }
}

static void read_type(reader *r, osc_str info, osc_value *value)
{
    osc_str tensor = osc_pb_member(osc_pb_member(info, 2), 1), shape = osc_pb_member(tensor, 2);
    if (!tensor.at || value->has_shape)
        return;
    value->shape.type = (osc_dtype)(integer_member(tensor, 1, 0) & 0xff);
    value->shape.dims = OSC_NEW(&r->model->arena, int64_t, count_members(shape, 1));
    value->has_shape = shape.at && value->shape.dims;
    osc_pb message = {.rest = shape};
    for (osc_pb_field dim; value->has_shape && osc_pb_next(&message, &dim);)
        if (dim.number == 1)
            value->shape.dims[value->shape.rank++] = integer_member(dim.bytes, 1, -1);
}

static osc_status add_weight(reader *r, osc_str bytes, osc_str *name, uint32_t *id)
{
    osc_weight weight;
    if (!osc_onnx_read_weight(&r->model->arena, bytes, name, &weight))
        return malformed(r, bytes.at, OSC_PB_MALFORMED);
    *id = (uint32_t)r->model->weights.len;
    OSC_PUSH(&r->model->arena, r->model->weights, weight);
    return osc_arena_status(&r->model->arena, r->err);
}

static void attach_weight(const osc_model *model, osc_value *value, uint32_t weight)
{
    value->weight = weight;
    value->shape = model->weights.at[weight].shape;
    value->has_shape = true;
}

static osc_status define_weight(reader *r, uint32_t graph, osc_str bytes)
{
    osc_str name;
    uint32_t weight = OSC_NONE, id;
    OSC_TRY(add_weight(r, bytes, &name, &weight));
    osc_value *value = define(r, graph, name, &id);
    if (!value)
        return OSC_NO_MEMORY;
    attach_weight(r->model, value, weight);
    return OSC_OK;
}

static osc_status define_input(reader *r, uint32_t graph, osc_str info)
{
    uint32_t id;
    osc_value *value = define(r, graph, osc_pb_member(info, 1), &id);
    if (!value)
        return OSC_NO_MEMORY;
    value->is_input = true;
    read_type(r, info, value);
    OSC_PUSH(&r->model->arena, r->model->graphs.at[graph].inputs, id);
    return OSC_OK;
}

static osc_status define_node(reader *r, uint32_t graph, osc_str bytes)
{
    osc_model *model = r->model;
    osc_arena *arena = &model->arena;
    osc_node node = {
        .name = osc_str_copy(arena, osc_pb_member(bytes, OSC_ONNX_NODE_NAME)),
        .op = osc_str_copy(arena, osc_pb_member(bytes, OSC_ONNX_NODE_OP)),
        .domain = osc_str_copy(arena, osc_pb_member(bytes, OSC_ONNX_NODE_DOMAIN)),
        .graph = graph,
        .inputs = OSC_NEW(arena, uint32_t, count_members(bytes, OSC_ONNX_NODE_INPUT)),
        .outputs = OSC_NEW(arena, uint32_t, count_members(bytes, OSC_ONNX_NODE_OUTPUT)),
        .attributes = OSC_NEW(arena, osc_attribute, count_members(bytes, OSC_ONNX_NODE_ATTRIBUTE)),
        .bytes = bytes,
    };
    OSC_TRY(osc_arena_status(arena, r->err));
    osc_pb message = {.rest = bytes};
    for (osc_pb_field field; osc_pb_next(&message, &field);) {
        if (field.number != OSC_ONNX_NODE_OUTPUT)
            continue;
        uint32_t *id = &node.outputs[node.output_count++];
        *id = OSC_NONE;
        if (!field.bytes.len)
            continue;
        osc_value *value = define(r, graph, field.bytes, id);
        if (!value)
            return OSC_NO_MEMORY;
        if (value->producer != OSC_NONE)
            return OSC_FAIL(r->err, OSC_BAD_INPUT,
                            "%s: is invalid: more than one node writes \"%s\"; export it again",
                            model->path, value->name);
        value->producer = (uint32_t)model->nodes.len;
    }
    OSC_PUSH(arena, model->nodes, node);
    return finish(r, &message);
}

static osc_status read_graph(reader *r, osc_str bytes, uint32_t owner, int depth);

static osc_status read_attribute(reader *r, osc_str bytes, uint32_t node, int depth,
                                 osc_attribute *out)
{
    osc_arena *arena = &r->model->arena;
    *out = (osc_attribute){.name = "", .weight = OSC_NONE, .graph = OSC_NONE};
    osc_pb message = {.rest = bytes};
    for (osc_pb_field field; osc_pb_next(&message, &field);) {
        osc_str unused;
        if (field.number == OSC_ONNX_ATTR_NAME) {
            out->name = osc_str_copy(arena, field.bytes);
        } else if (field.number == OSC_ONNX_ATTR_FLOAT) {
            out->number = osc_element_get(OSC_FLOAT32, &field.value, 0);
        } else if (field.number == OSC_ONNX_ATTR_INT) {
            out->number = (double)(int64_t)field.value;
        } else if (field.number == OSC_ONNX_ATTR_TEXT) {
            out->text = field.bytes;
        } else if (field.number == OSC_ONNX_ATTR_TENSOR) {
            OSC_TRY(add_weight(r, field.bytes, &unused, &out->weight));
        } else if (field.number == OSC_ONNX_ATTR_GRAPH) {
            out->graph = (uint32_t)r->model->graphs.len;
            OSC_TRY(read_graph(r, field.bytes, node, depth + 1));
        } else if (field.number == OSC_ONNX_ATTR_INTS) {
            for (uint64_t value; osc_pb_take_varint(&field.bytes, &value);)
                OSC_PUSH(arena, out->ints, (int64_t)value);
        }
    }
    return finish(r, &message);
}

/* A Constant may hold a tensor, or spell out a number or a list of integers. */
static void attach_constant(osc_model *model, const osc_node *node)
{
    const osc_attribute *attribute = &node->attributes[0];
    uint32_t id = attribute->weight;
    bool is_list = osc_same(attribute->name, "value_ints");
    if (is_list || osc_among(attribute->name, "value_int value_float")) {
        size_t count = is_list ? attribute->ints.len : 1;
        osc_weight weight = {
            .shape = {osc_same(attribute->name, "value_float") ? OSC_FLOAT32 : OSC_INT64, is_list,
                      osc_arena_copy(&model->arena, &(int64_t){(int64_t)count}, sizeof(int64_t))},
            .small = count <= OSC_SMALL_WEIGHT ? OSC_NEW(&model->arena, double, count) : NULL};
        for (size_t i = 0; weight.small && i < count; i++)
            weight.small[i] = is_list ? (double)attribute->ints.at[i] : attribute->number;
        if (OSC_PUSH(&model->arena, model->weights, weight))
            id = (uint32_t)model->weights.len - 1;
    }
    if (id != OSC_NONE)
        attach_weight(model, &model->values.at[node->outputs[0]], id);
}

/* A name that nothing defines becomes a value with no source. The runtime judges such a model. */
static osc_status use(reader *r, uint32_t graph, osc_str name, uint32_t *id)
{
    *id = resolve(r, graph, name);
    return *id != OSC_NONE || define(r, graph, name, id) ? OSC_OK : OSC_NO_MEMORY;
}

static osc_status resolve_node(reader *r, uint32_t id, int depth)
{
    /* A copy, since reading a subgraph moves the nodes. */
    osc_node node = r->model->nodes.at[id];
    osc_pb message = {.rest = node.bytes};
    for (osc_pb_field field; osc_pb_next(&message, &field);) {
        if (field.number == OSC_ONNX_NODE_INPUT) {
            uint32_t *input = &node.inputs[node.input_count++];
            *input = OSC_NONE;
            if (field.bytes.len)
                OSC_TRY(use(r, node.graph, field.bytes, input));
        } else if (field.number == OSC_ONNX_NODE_ATTRIBUTE) {
            OSC_TRY(read_attribute(r, field.bytes, id, depth,
                                   &node.attributes[node.attribute_count++]));
        }
    }
    r->model->nodes.at[id] = node;
    if (osc_same(node.op, "Constant") && node.attribute_count &&
        osc_node_output(&node, 0) != OSC_NONE)
        attach_constant(r->model, &node);
    return OSC_OK;
}

static osc_status read_declarations(reader *r, osc_str bytes, uint32_t graph)
{
    osc_pb message = {.rest = bytes};
    for (osc_pb_field field; osc_pb_next(&message, &field);) {
        uint32_t id = OSC_NONE;
        if (field.number == OSC_ONNX_GRAPH_INFO) {
            id = resolve(r, graph, osc_pb_member(field.bytes, 1));
        } else if (field.number == OSC_ONNX_GRAPH_OUTPUT) {
            OSC_TRY(use(r, graph, osc_pb_member(field.bytes, 1), &id));
            r->model->values.at[id].is_output = true;
            OSC_PUSH(&r->model->arena, r->model->graphs.at[graph].outputs, id);
        }
        if (id != OSC_NONE)
            read_type(r, field.bytes, &r->model->values.at[id]);
    }
    return finish(r, &message);
}

static osc_status read_graph(reader *r, osc_str bytes, uint32_t owner, int depth)
{
    osc_model *model = r->model;
    if (depth > OSC_MAX_GRAPH_DEPTH)
        return OSC_FAIL(r->err, OSC_BAD_INPUT,
                        "%s: subgraphs nest deeper than the limit of %d; flatten its control flow",
                        model->path, OSC_MAX_GRAPH_DEPTH);
    uint32_t graph = (uint32_t)model->graphs.len, first = (uint32_t)model->nodes.len;
    if (!OSC_PUSH(&model->arena, model->graphs, (osc_graph){.owner = owner, .first_node = first}))
        return OSC_FAIL_MEMORY(r->err);
    osc_pb message = {.rest = bytes};
    for (osc_pb_field field; osc_pb_next(&message, &field);) {
        if (field.number == OSC_ONNX_GRAPH_NODE)
            OSC_TRY(define_node(r, graph, field.bytes));
        else if (field.number == OSC_ONNX_GRAPH_WEIGHT)
            OSC_TRY(define_weight(r, graph, field.bytes));
        else if (field.number == OSC_ONNX_GRAPH_SPARSE_WEIGHT && osc_pb_member(field.bytes, 1).at)
            OSC_TRY(define_weight(r, graph, osc_pb_member(field.bytes, 1)));
        else if (field.number == OSC_ONNX_GRAPH_INPUT)
            OSC_TRY(define_input(r, graph, field.bytes));
    }
    OSC_TRY(finish(r, &message));
    uint32_t count = model->graphs.at[graph].node_count = (uint32_t)model->nodes.len - first;
    for (uint32_t i = 0; i < count; i++)
        OSC_TRY(resolve_node(r, first + i, depth));
    return read_declarations(r, bytes, graph);
}

static osc_status read_model(reader *r)
{
    osc_model *model = r->model;
    osc_str graph = {0};
    osc_pb message = {.rest = model->file};
    for (osc_pb_field field; osc_pb_next(&message, &field);) {
        if (field.number == OSC_ONNX_MODEL_IR)
            model->ir_version = (int64_t)field.value;
        else if (field.number == OSC_ONNX_MODEL_GRAPH)
            graph = field.bytes;
        else if (field.number == OSC_ONNX_MODEL_FUNCTION)
            model->function_count++;
        else if (field.number == OSC_ONNX_MODEL_OPSET &&
                 (!osc_pb_member(field.bytes, 1).len ||
                  osc_str_among(osc_pb_member(field.bytes, 1), "ai.onnx")))
            model->opset = integer_member(field.bytes, 2, 0);
    }
    OSC_TRY(finish(r, &message));
    if (!graph.at)
        return OSC_FAIL(r->err, OSC_BAD_INPUT,
                        "%s: holds no graph, so it is cut off or not an ONNX model; pass the "
                        "exported .onnx file",
                        model->path);
    OSC_TRY(read_graph(r, graph, OSC_NONE, 0));
    uint32_t on_cycle = osc_model_link(model);
    if (on_cycle != OSC_NONE)
        return OSC_FAIL(r->err, OSC_BAD_INPUT,
                        "%s: is invalid: its graph has a cycle through the %s node \"%s\"; export "
                        "it again",
                        model->path, model->nodes.at[on_cycle].op,
                        osc_node_label(&model->arena, model, &model->nodes.at[on_cycle]));
    return osc_arena_status(&model->arena, r->err);
}

static osc_status check_start(const osc_model *model, osc_error *err)
{
    osc_str file = model->file;
    if (!file.at)
        return OSC_FAIL(err, OSC_BAD_INPUT,
                        "%s: has %s, past protobuf's limit of 2 GiB; save it with external data",
                        model->path, osc_show_bytes((double)file.len).text);
    if (!file.len)
        return OSC_FAIL(err, OSC_BAD_INPUT, "%s: is empty; download or export the model again",
                        model->path);
    const char *mistake = osc_sniff_mistake(file);
    if (osc_str_starts(file, OSC_STR("PK\x03\x04")))
        mistake = "is a zip archive or a PyTorch checkpoint; unpack it, or export it to ONNX";
    else if (osc_str_starts(file, OSC_STR("\x1f\x8b")))
        mistake = "is compressed; unpack it first";
    else if (file.at[0] == '[' || file.at[0] == '{')
        mistake = "is JSON, not an ONNX model; a profile is read by `ortscope report`";
    return mistake ? OSC_FAIL(err, OSC_BAD_INPUT, "%s: %s", model->path, mistake) : OSC_OK;
}

osc_status osc_model_open(const char *path, osc_model **out, osc_error *err)
{
    *out = NULL;
    osc_model *model = calloc(1, sizeof *model);
    if (!model)
        return OSC_FAIL_MEMORY(err);
    model->path = osc_str_copy(&model->arena, osc_str_of(path));
    osc_status status = osc_file_map(path, INT32_MAX, &model->file, err);
    bool is_flatbuffer =
        model->file.at && model->file.len > 8 && memcmp(model->file.at + 4, "ORTM", 4) == 0;
    if (status == OSC_OK && !is_flatbuffer)
        status = check_start(model, err);
    if (status == OSC_OK && !is_flatbuffer) {
        reader r = {.model = model, .err = err};
        r.scoped.arena = r.key.arena = &r.scratch;
        status = read_model(&r);
        osc_arena_free(&r.scratch);
    }
    if (status == OSC_OK && !is_flatbuffer)
        *out = model;
    else
        osc_model_close(model);
    return status;
}

void osc_model_close(osc_model *model)
{
    if (!model)
        return;
    osc_file_unmap(model->file);
    osc_arena_free(&model->arena);
    free(model);
}
