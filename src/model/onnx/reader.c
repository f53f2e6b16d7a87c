/* Each graph takes two passes: one defines its values, one resolves their uses, because neither
 * protobuf's fields nor, in practice, ONNX's nodes come in a fixed order. */
#include "model/onnx/reader.h"

#include "model/graph/edit.h"
#include "model/onnx/attribute.h"
#include "model/onnx/proto.h"
#include "model/onnx/tensor.h"

/* A graph lies in an attribute, which lies in a node. */
enum { MOST_MESSAGE_DEPTH = 3 * OSC_MAX_GRAPH_DEPTH + 8 };

void osc_onnx_reader_open(osc_onnx_reader *reader, osc_model *model, osc_error *err)
{
    *reader = (osc_onnx_reader){.model = model, .err = err};
    reader->names.arena = reader->key.arena = &reader->scratch;
}

static osc_status malformed(const osc_onnx_reader *r, const char *at, osc_pb_problem problem)
{
    OSC_TRY(osc_arena_status(&r->model->arena, r->err));
    return OSC_FAIL(r->err, OSC_BAD_INPUT,
                    "%s: is %s: the field at byte %zu %s; copy or export the model again",
                    r->model->path,
                    problem == OSC_PB_CUT ? "cut off or corrupt" : "corrupt, or not an ONNX model",
                    (size_t)(at - r->model->file.at),
                    problem == OSC_PB_CUT ? "runs past its end" : "is malformed");
}

static osc_status too_deep(const osc_onnx_reader *r)
{
    return OSC_FAIL(r->err, OSC_BAD_INPUT,
                    "%s: subgraphs nest deeper than the limit of %d; flatten its control flow",
                    r->model->path, OSC_MAX_GRAPH_DEPTH);
}

static osc_status memory_status(const osc_onnx_reader *r)
{
    OSC_TRY(osc_arena_status(&r->scratch, r->err));
    return osc_arena_status(&r->model->arena, r->err);
}

osc_status osc_onnx_reader_status(const osc_onnx_reader *reader, const osc_pb *message)
{
    return message->problem ? malformed(reader, message->rest.at, message->problem)
                            : memory_status(reader);
}

static uint32_t count_members(osc_str bytes, uint32_t number)
{
    osc_pb message = {.rest = bytes};
    uint32_t count = 0;
    for (osc_pb_field field; osc_pb_next(&message, &field);)
        count += field.number == number;
    return count;
}

/* ---- Names ---- */

static osc_str scoped_key(osc_onnx_reader *r, const osc_onnx_scope *scope, osc_str name)
{
    r->key.len = 0;
    osc_buf_add(&r->key, &scope->number, sizeof scope->number);
    osc_buf_add(&r->key, name.at, name.len);
    return (osc_str){r->key.at, r->key.len};
}

/* Each copy of a function's body gets names of its own, below that of the call. */
static const char *name_in_model(osc_onnx_reader *r, const osc_onnx_scope *scope, osc_str name)
{
    if (!scope->call)
        return osc_str_copy(&r->model->arena, name);
    const osc_node *call = &scope->call->node;
    const char *stem = osc_arena_printf(&r->scratch, "%s/%s", *call->name ? call->name : call->op,
                                        osc_after_last_slash(osc_str_copy(&r->scratch, name)));
    return osc_model_new_name(r->model, stem);
}

/* The value of this name in this very scope, which is made if there is none. */
static osc_status define(osc_onnx_reader *r, const osc_onnx_scope *scope, osc_str name,
                         uint32_t *value)
{
    uint32_t id = osc_intern_add(&r->names, scoped_key(r, scope, name));
    if (id == r->values.len) {
        uint32_t made = osc_model_add_value(r->model, scope->graph, name_in_model(r, scope, name));
        OSC_PUSH(&r->scratch, r->values, made);
        OSC_TRY(memory_status(r));
        r->model->values.at[made].is_new = scope->call != NULL;
    }
    OSC_TRY(memory_status(r));
    *value = r->values.at[id];
    if (*value == OSC_NONE)
        return OSC_FAIL(r->err, OSC_BAD_INPUT,
                        "%s: is invalid: a function writes to its own input; export it again",
                        r->model->path);
    return OSC_OK;
}

/* Whether a name is defined in a scope or an outer one. An input that a call leaves out is. */
static bool resolve(osc_onnx_reader *r, const osc_onnx_scope *scope, osc_str name, uint32_t *value)
{
    for (; scope; scope = scope->outer) {
        uint32_t id = osc_intern_find(&r->names, scoped_key(r, scope, name));
        if (id < r->values.len) {
            *value = r->values.at[id];
            return true;
        }
    }
    return false;
}

/* A name that nothing defines becomes a value with no source. The runtime judges such a model. */
static osc_status use(osc_onnx_reader *r, const osc_onnx_scope *scope, osc_str name,
                      uint32_t *value)
{
    return resolve(r, scope, name, value) ? OSC_OK : define(r, scope, name, value);
}

static void declare(osc_onnx_reader *r, const osc_onnx_scope *scope, uint32_t id,
                    osc_declaration list, osc_str info)
{
    osc_value *value = &r->model->values.at[id];
    if (value->graph == scope->graph)
        value->declared[list] = info;
    osc_str tensor = osc_pb_member(osc_pb_member(info, OSC_ONNX_INFO_TYPE), OSC_ONNX_TYPE_TENSOR);
    osc_str shape = osc_pb_member(tensor, OSC_ONNX_TYPE_SHAPE);
    if (!tensor.at || value->has_shape)
        return;
    value->shape.type = (osc_dtype)(osc_pb_int_member(tensor, OSC_ONNX_TYPE_ELEMENT, 0) & 0xff);
    value->shape.dims =
        OSC_NEW(&r->model->arena, int64_t, count_members(shape, OSC_ONNX_SHAPE_DIM));
    value->has_shape = shape.at && value->shape.dims;
    osc_pb message = {.rest = shape};
    for (osc_pb_field dim; value->has_shape && osc_pb_next(&message, &dim);)
        if (dim.number == OSC_ONNX_SHAPE_DIM)
            value->shape.dims[value->shape.rank++] =
                osc_pb_int_member(dim.bytes, OSC_ONNX_DIM_VALUE, -1);
}

/* ---- Weights ---- */

static osc_status add_weight(osc_onnx_reader *r, osc_str bytes, osc_str *name, uint32_t *id)
{
    osc_weight weight;
    if (!osc_onnx_read_weight(&r->model->arena, bytes, name, &weight))
        return malformed(r, bytes.at, OSC_PB_MALFORMED);
    *id = (uint32_t)r->model->weights.len;
    OSC_PUSH(&r->model->arena, r->model->weights, weight);
    return memory_status(r);
}

static osc_status list_external(osc_onnx_reader *r, osc_onnx_message outer,
                                const osc_pb_field *field, int depth)
{
    osc_onnx_message kind = osc_onnx_message_in(outer, field);
    if (kind == OSC_MESSAGE_WITHOUT_TENSORS)
        return OSC_OK;
    if (kind == OSC_MESSAGE_TENSOR) {
        osc_str name;
        uint32_t id;
        bool is_external = osc_pb_int_member(field->bytes, OSC_ONNX_TENSOR_LOCATION, 0) == 1;
        return is_external ? add_weight(r, field->bytes, &name, &id) : OSC_OK;
    }
    if (depth > MOST_MESSAGE_DEPTH)
        return too_deep(r);
    osc_pb message = {.rest = field->bytes};
    for (osc_pb_field inner; osc_pb_next(&message, &inner);)
        OSC_TRY(list_external(r, kind, &inner, depth + 1));
    return osc_onnx_reader_status(r, &message);
}

osc_status osc_onnx_list_external(osc_onnx_reader *reader, osc_onnx_message outer,
                                  const osc_pb_field *field)
{
    return list_external(reader, outer, field, 0);
}

static void attach_weight(const osc_model *model, uint32_t id, uint32_t weight)
{
    osc_value *value = &model->values.at[id];
    value->weight = weight;
    value->shape = model->weights.at[weight].shape;
    value->has_shape = true;
}

static osc_status define_weight(osc_onnx_reader *r, const osc_onnx_scope *scope,
                                const osc_pb_field *field)
{
    bool is_sparse = field->number == OSC_ONNX_GRAPH_SPARSE_WEIGHT;
    osc_str name,
        tensor = is_sparse ? osc_pb_member(field->bytes, OSC_ONNX_SPARSE_VALUES) : field->bytes;
    if (!tensor.at)
        return OSC_OK;
    uint32_t weight = OSC_NONE, value = OSC_NONE;
    OSC_TRY(add_weight(r, tensor, &name, &weight));
    OSC_TRY(define(r, scope, name, &value));
    attach_weight(r->model, value, weight);
    r->model->weights.at[weight].is_sparse = is_sparse;
    r->model->weights.at[weight].message = field->bytes;
    return is_sparse ? osc_onnx_list_external(r, OSC_MESSAGE_GRAPH, field) : OSC_OK;
}

/* A Constant may hold a tensor, or spell out a number or a list of numbers. */
static void attach_constant(osc_model *model, const osc_node *node)
{
    const osc_attribute *attribute = &node->attributes[0];
    uint32_t id = attribute->weight;
    if (osc_among(attribute->name, "value_int value_ints value_float value_floats")) {
        bool is_list = osc_ends(attribute->name, "s"), is_float = strstr(attribute->name, "float");
        int64_t count =
            !is_list ? 1 : (int64_t)(is_float ? attribute->floats.len : attribute->ints.len);
        int64_t integer = osc_pb_int_member(attribute->bytes, OSC_ONNX_ATTR_INT, 0);
        float number = (float)attribute->number;
        const void *floats = is_list ? attribute->floats.at : &number;
        const void *ints = is_list ? attribute->ints.at : &integer;
        osc_shape shape = {
            .type = is_float ? OSC_FLOAT32 : OSC_INT64, .rank = is_list, .dims = &count};
        osc_weight weight = osc_weight_copy_of(&model->arena, &shape, is_float ? floats : ints);
        if (OSC_PUSH(&model->arena, model->weights, weight))
            id = (uint32_t)model->weights.len - 1;
    }
    if (id != OSC_NONE)
        attach_weight(model, node->outputs[0], id);
}

/* ---- Nodes ---- */

static osc_status define_node(osc_onnx_reader *r, const osc_onnx_scope *scope, osc_str bytes)
{
    osc_model *model = r->model;
    osc_arena *arena = &model->arena;
    osc_str name = osc_pb_member(bytes, OSC_ONNX_NODE_NAME);
    osc_str op = osc_pb_member(bytes, OSC_ONNX_NODE_OP);
    osc_node node = {
        .name = name_in_model(r, scope, name.len || !scope->call ? name : op),
        .op = osc_str_copy(arena, op),
        .domain = osc_str_copy(arena, osc_pb_member(bytes, OSC_ONNX_NODE_DOMAIN)),
        .graph = scope->graph,
        .inputs = OSC_NEW(arena, uint32_t, count_members(bytes, OSC_ONNX_NODE_INPUT)),
        .outputs = OSC_NEW(arena, uint32_t, count_members(bytes, OSC_ONNX_NODE_OUTPUT)),
        .attributes = OSC_NEW(arena, osc_attribute, count_members(bytes, OSC_ONNX_NODE_ATTRIBUTE)),
        .bytes = bytes,
    };
    OSC_TRY(memory_status(r));
    osc_pb message = {.rest = bytes};
    for (osc_pb_field field; osc_pb_next(&message, &field);) {
        if (field.number != OSC_ONNX_NODE_OUTPUT)
            continue;
        uint32_t *id = &node.outputs[node.output_count++];
        *id = OSC_NONE;
        if (!field.bytes.len)
            continue;
        OSC_TRY(define(r, scope, field.bytes, id));
        osc_value *value = &model->values.at[*id];
        if (value->producer != OSC_NONE)
            return OSC_FAIL(r->err, OSC_BAD_INPUT,
                            "%s: is invalid: more than one node writes \"%s\"; export it again",
                            model->path, value->name);
        value->producer = (uint32_t)model->nodes.len;
    }
    OSC_PUSH(arena, model->nodes, node);
    return osc_onnx_reader_status(r, &message);
}

/* The AttributeProto that a reference in a function's body stands for: the call's, or the
 * function's default. Empty if there is neither. */
static osc_str referred_attribute(const osc_onnx_call *call, osc_str name)
{
    for (uint32_t i = 0; i < call->node.attribute_count; i++)
        if (osc_str_equal(osc_str_of(call->node.attributes[i].name), name))
            return call->node.attributes[i].bytes;
    osc_pb message = {.rest = call->function};
    for (osc_pb_field field; osc_pb_next(&message, &field);)
        if (field.number == OSC_ONNX_FUNCTION_DEFAULT &&
            osc_str_equal(osc_pb_member(field.bytes, OSC_ONNX_ATTR_NAME), name))
            return field.bytes;
    return (osc_str){0};
}

/* Appends it to `node`, which is a copy of the node numbered `id`. */
static osc_status read_attribute(osc_onnx_reader *r, const osc_onnx_scope *scope, osc_str written,
                                 uint32_t id, osc_node *node)
{
    osc_model *model = r->model;
    osc_str reference = scope->call ? osc_pb_member(written, OSC_ONNX_ATTR_REFERENCE) : OSC_STR("");
    osc_str bytes = reference.len ? referred_attribute(scope->call, reference) : written;
    if (!bytes.len)
        return OSC_OK;
    osc_attribute *out = &node->attributes[node->attribute_count++];
    *out = osc_attribute_read(&model->arena, bytes);
    if (reference.len)
        out->name = osc_str_copy(&model->arena, osc_pb_member(written, OSC_ONNX_ATTR_NAME));
    osc_pb message = {.rest = bytes};
    for (osc_pb_field field; osc_pb_next(&message, &field);) {
        osc_str unused;
        if (field.number == OSC_ONNX_ATTR_TENSOR) {
            OSC_TRY(add_weight(r, field.bytes, &unused, &out->weight));
        } else if (field.number == OSC_ONNX_ATTR_GRAPH) {
            out->graph = (uint32_t)model->graphs.len;
            OSC_TRY(osc_onnx_read_graph(r, scope, field.bytes, id));
        } else {
            model->has_graph_lists |= field.number == OSC_ONNX_ATTR_GRAPHS;
            OSC_TRY(osc_onnx_list_external(r, OSC_MESSAGE_ATTRIBUTE, &field));
        }
    }
    return osc_onnx_reader_status(r, &message);
}

static osc_status resolve_node(osc_onnx_reader *r, const osc_onnx_scope *scope, uint32_t id)
{
    /* A copy, since reading a subgraph moves the nodes. */
    osc_node node = r->model->nodes.at[id];
    osc_pb message = {.rest = node.bytes};
    for (osc_pb_field field; osc_pb_next(&message, &field);) {
        if (field.number == OSC_ONNX_NODE_INPUT) {
            uint32_t *input = &node.inputs[node.input_count++];
            *input = OSC_NONE;
            if (field.bytes.len)
                OSC_TRY(use(r, scope, field.bytes, input));
        } else if (field.number == OSC_ONNX_NODE_ATTRIBUTE) {
            OSC_TRY(read_attribute(r, scope, field.bytes, id, &node));
        }
    }
    r->model->nodes.at[id] = node;
    if (osc_node_is(&node, "Constant") && node.attribute_count &&
        osc_node_output(&node, 0) != OSC_NONE)
        attach_constant(r->model, &node);
    return OSC_OK;
}

/* Resolves the nodes from `first` on, which have just been defined. */
static osc_status resolve_nodes(osc_onnx_reader *r, const osc_onnx_scope *scope, uint32_t first)
{
    for (uint32_t id = first, end = (uint32_t)r->model->nodes.len; id < end; id++)
        OSC_TRY(resolve_node(r, scope, id));
    return OSC_OK;
}

/* ---- Graphs and functions ---- */

static osc_status define_input(osc_onnx_reader *r, const osc_onnx_scope *scope, osc_str info)
{
    uint32_t id = OSC_NONE;
    OSC_TRY(define(r, scope, osc_pb_member(info, OSC_ONNX_INFO_NAME), &id));
    r->model->values.at[id].is_input = true;
    declare(r, scope, id, OSC_AS_INPUT, info);
    OSC_PUSH(&r->model->arena, r->model->graphs.at[scope->graph].inputs, id);
    return OSC_OK;
}

static osc_status read_declarations(osc_onnx_reader *r, const osc_onnx_scope *scope, osc_str bytes)
{
    osc_pb message = {.rest = bytes};
    for (osc_pb_field field; osc_pb_next(&message, &field);) {
        bool is_output = field.number == OSC_ONNX_GRAPH_OUTPUT;
        if (!is_output && field.number != OSC_ONNX_GRAPH_INFO)
            continue;
        osc_str name = osc_pb_member(field.bytes, OSC_ONNX_INFO_NAME);
        uint32_t id = OSC_NONE;
        if (is_output)
            OSC_TRY(use(r, scope, name, &id));
        else
            resolve(r, scope, name, &id);
        if (id == OSC_NONE)
            continue;
        if (is_output)
            osc_graph_add_output(r->model, scope->graph, id);
        declare(r, scope, id, is_output ? OSC_AS_OUTPUT : OSC_AS_INNER, field.bytes);
    }
    return osc_onnx_reader_status(r, &message);
}

osc_status osc_onnx_read_graph(osc_onnx_reader *reader, const osc_onnx_scope *outer, osc_str bytes,
                               uint32_t owner)
{
    osc_model *model = reader->model;
    int depth = 0;
    for (uint32_t node = owner; node != OSC_NONE; depth++)
        node = model->graphs.at[model->nodes.at[node].graph].owner;
    if (depth > OSC_MAX_GRAPH_DEPTH)
        return too_deep(reader);
    osc_onnx_scope scope = {.outer = outer,
                            .number = reader->scope_count++,
                            .graph = (uint32_t)model->graphs.len,
                            .call = outer ? outer->call : NULL};
    uint32_t first = (uint32_t)model->nodes.len;
    if (!OSC_PUSH(&model->arena, model->graphs,
                  (osc_graph){.owner = owner, .first_node = first, .bytes = bytes}))
        return OSC_FAIL_MEMORY(reader->err);
    osc_pb message = {.rest = bytes};
    for (osc_pb_field field; osc_pb_next(&message, &field);) {
        if (field.number == OSC_ONNX_GRAPH_NODE)
            OSC_TRY(define_node(reader, &scope, field.bytes));
        else if (field.number == OSC_ONNX_GRAPH_WEIGHT ||
                 field.number == OSC_ONNX_GRAPH_SPARSE_WEIGHT)
            OSC_TRY(define_weight(reader, &scope, &field));
        else if (field.number == OSC_ONNX_GRAPH_INPUT)
            OSC_TRY(define_input(reader, &scope, field.bytes));
    }
    OSC_TRY(osc_onnx_reader_status(reader, &message));
    model->graphs.at[scope.graph].node_count = (uint32_t)model->nodes.len - first;
    OSC_TRY(resolve_nodes(reader, &scope, first));
    return read_declarations(reader, &scope, bytes);
}

osc_status osc_onnx_read_call(osc_onnx_reader *reader, const osc_onnx_call *call, osc_ids *outputs)
{
    osc_onnx_scope scope = {
        .number = reader->scope_count++, .graph = call->node.graph, .call = call};
    uint32_t first = (uint32_t)reader->model->nodes.len, position = 0;
    osc_pb message = {.rest = call->function};
    for (osc_pb_field field; osc_pb_next(&message, &field);) {
        if (field.number != OSC_ONNX_FUNCTION_INPUT)
            continue;
        uint32_t given = osc_node_input(&call->node, position++);
        uint32_t id = osc_intern_add(&reader->names, scoped_key(reader, &scope, field.bytes));
        if (id == reader->values.len)
            OSC_PUSH(&reader->scratch, reader->values, given);
    }
    OSC_TRY(osc_onnx_reader_status(reader, &message));
    message.rest = call->function;
    for (osc_pb_field field; osc_pb_next(&message, &field);)
        if (field.number == OSC_ONNX_FUNCTION_NODE)
            OSC_TRY(define_node(reader, &scope, field.bytes));
    OSC_TRY(resolve_nodes(reader, &scope, first));
    message.rest = call->function;
    for (osc_pb_field field; osc_pb_next(&message, &field);) {
        uint32_t value = OSC_NONE;
        if (field.number != OSC_ONNX_FUNCTION_OUTPUT)
            continue;
        OSC_TRY(use(reader, &scope, field.bytes, &value));
        OSC_PUSH(&reader->scratch, *outputs, value);
    }
    return memory_status(reader);
}
