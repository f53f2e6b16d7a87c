/* A message's length comes before it, so each is encoded twice: once to count, once to write. The
 * work thus grows with the depth of nesting, and nothing is held in memory.
 *
 * Each message follows the fields of the one that it was read from. Those that the graph holds are
 * written from the graph, and the others are copied. */
#include "model/onnx/encoder.h"

#include "model/onnx/tensor.h"
#include "model/onnx/tensor_fields.h"
#include "model/onnx/weights.h"
#include "model/onnx/write.h"
#include "os/mapping.h"

#include <inttypes.h>

enum {
    /* Shape inference cannot read external tensors, so small ones stay in the model's file. */
    LEAST_EXTERNAL_BYTES = 1024,
    /* ONNX Runtime maps a large tensor, if it starts at a multiple of every system's page size. */
    MAPPED_BYTES = 1 << 20,
    MAPPED_ALIGNMENT = 1 << 16,
    ALIGNMENT = 64,
    CHUNK_BYTES = 1 << 22,
    MOST_RESIDENT_BYTES = 1 << 25,
};

typedef struct {
    osc_model *model;
    osc_onnx_target target;
    uint64_t bytes, data_bytes;
    osc_status status;
    osc_error *err;

    osc_arena arena;
    osc_buf field; /* a small field on its way out */
    osc_intern *external;
    bool has_external;
    uint32_t *first_value, *next_value; /* the live values of each graph, as lists */
    osc_intern used_domains;
    bool *is_called; /* for each function */
    char *chunk;
    size_t resident_bytes; /* written since the mapped files were last evicted */
} encoder;

/* ---- Fields ---- */

/* What has been copied need not stay in memory. */
static void write_bytes(encoder *e, osc_writer *writer, osc_str bytes)
{
    for (size_t at = 0; e->status == OSC_OK && at < bytes.len; at += CHUNK_BYTES) {
        size_t length = OSC_MIN(bytes.len - at, CHUNK_BYTES);
        osc_writer_add(writer, (osc_str){bytes.at + at, length});
        e->resident_bytes += length;
        if (e->resident_bytes < MOST_RESIDENT_BYTES)
            continue;
        e->resident_bytes = 0;
        osc_mapping_evict(e->model->file);
        for (size_t i = 0; i < e->model->data_files.len; i++)
            osc_mapping_evict(e->model->data_files.at[i]);
        e->status = osc_task_check(e->target.task, e->err);
    }
}

static void put_raw(encoder *e, osc_str bytes)
{
    e->bytes += bytes.len;
    if (e->target.file)
        write_bytes(e, e->target.file, bytes);
}

static void flush_field(encoder *e)
{
    put_raw(e, (osc_str){e->field.at, e->field.len});
    e->field.len = 0;
}

static void put_int(encoder *e, uint32_t number, int64_t value)
{
    osc_pb_put_int(&e->field, number, value);
    flush_field(e);
}

static void put_header(encoder *e, uint32_t number, uint64_t length)
{
    osc_pb_put_header(&e->field, number, (size_t)length);
    flush_field(e);
}

static void put_text(encoder *e, uint32_t number, const char *text)
{
    put_header(e, number, strlen(text));
    put_raw(e, osc_str_of(text));
}

typedef void message_encoder(encoder *e, const void *subject);

static void put_message(encoder *e, uint32_t number, message_encoder *encode, const void *subject)
{
    osc_onnx_target target = e->target;
    uint64_t bytes = e->bytes, data_bytes = e->data_bytes;
    e->target.file = e->target.data = NULL;
    encode(e, subject);
    e->target = target;
    put_header(e, number, e->bytes - bytes);
    if (target.file && e->status == OSC_OK) {
        e->data_bytes = data_bytes;
        encode(e, subject);
    }
}

/* ---- Tensors ---- */

typedef struct {
    osc_weight weight;
    const char *name; /* NULL keeps that of its message */
} tensor;

static void stream(encoder *e, osc_writer *writer, const osc_weight *weight, osc_str bytes)
{
    size_t item_bytes = OSC_MAX(osc_dtype_bits(weight->shape.type) / 8, 1);
    for (size_t at = 0; writer && e->status == OSC_OK && at < bytes.len; at += CHUNK_BYTES) {
        size_t length = OSC_MIN(bytes.len - at, CHUNK_BYTES);
        if (weight->compute)
            weight->compute(weight->recipe, at / item_bytes, length / item_bytes, e->chunk);
        write_bytes(e, writer, (osc_str){weight->compute ? e->chunk : bytes.at + at, length});
    }
}

static void put_entry(encoder *e, uint32_t number, const char *key, const char *value)
{
    osc_buf entry = {.arena = &e->arena};
    osc_pb_put_text(&entry, OSC_ONNX_ENTRY_KEY, key);
    osc_pb_put_text(&entry, OSC_ONNX_ENTRY_VALUE, value);
    osc_pb_put_message(&e->field, number, &entry);
    flush_field(e);
}

static void put_in_data_file(encoder *e, const osc_weight *weight, osc_str bytes)
{
    static const char zeros[MAPPED_ALIGNMENT];
    uint64_t alignment = bytes.len >= MAPPED_BYTES ? MAPPED_ALIGNMENT : ALIGNMENT;
    uint64_t offset = (e->data_bytes + alignment - 1) / alignment * alignment;
    if (e->target.data)
        osc_writer_add(e->target.data, (osc_str){zeros, (size_t)(offset - e->data_bytes)});
    stream(e, e->target.data, weight, bytes);
    e->data_bytes = offset + bytes.len;
    put_entry(e, OSC_ONNX_TENSOR_EXTERNAL, "location", e->target.data_name);
    put_entry(e, OSC_ONNX_TENSOR_EXTERNAL, "offset",
              osc_arena_printf(&e->arena, "%" PRIu64, offset));
    put_entry(e, OSC_ONNX_TENSOR_EXTERNAL, "length", osc_arena_printf(&e->arena, "%zu", bytes.len));
    put_int(e, OSC_ONNX_TENSOR_LOCATION, 1);
}

osc_str osc_onnx_external_key(osc_buf *key, const osc_weight *weight)
{
    key->len = 0;
    osc_buf_add(key, &weight->file_offset, sizeof weight->file_offset);
    osc_buf_text(key, weight->file);
    return (osc_str){key->at, key->len};
}

static bool holds_elements(uint32_t number)
{
    return number == OSC_ONNX_TENSOR_RAW || number == OSC_ONNX_TENSOR_FLOATS ||
           number == OSC_ONNX_TENSOR_EXTERNAL || number == OSC_ONNX_TENSOR_LOCATION;
}

static void put_field(encoder *e, const osc_pb_field *field)
{
    if (field->type == OSC_PB_BYTES) {
        put_header(e, field->number, field->bytes.len);
        put_raw(e, field->bytes);
    } else {
        osc_pb_put_field(&e->field, field);
        flush_field(e);
    }
}

static void encode_tensor(encoder *e, const void *subject)
{
    const tensor *t = subject;
    const osc_weight *weight = &t->weight;
    bool is_new = !weight->message.at;
    osc_str elements = weight->raw;
    if (weight->compute)
        elements = (osc_str){NULL, (size_t)osc_shape_bytes(&weight->shape)};
    if (weight->file && e->external) {
        osc_intern_add(e->external, osc_onnx_external_key(&e->field, weight));
        e->field.len = 0;
    }
    /* Shape inference also reads long lists, such as the sizes of a Split into hundreds of parts.
     */
    bool may_hold_sizes = weight->shape.type == OSC_INT64 && weight->shape.rank == 1;
    bool is_worth_moving = elements.len >= LEAST_EXTERNAL_BYTES && !may_hold_sizes;
    bool is_moved = e->target.data_name && (weight->file || is_worth_moving);
    if (is_moved && weight->file && !osc_weight_external_data(e->model, weight, &elements))
        e->status = OSC_FAIL(e->err, OSC_BAD_INPUT,
                             "%s: its external data \"%s\" is missing or too short; copy it again",
                             e->model->path, weight->file);

    for (uint32_t axis = 0; is_new && axis < weight->shape.rank; axis++)
        put_int(e, OSC_ONNX_TENSOR_DIMS, weight->shape.dims[axis]);
    if (is_new)
        put_int(e, OSC_ONNX_TENSOR_TYPE, weight->shape.type);
    if (t->name && !osc_pb_member(weight->message, OSC_ONNX_TENSOR_NAME).at)
        put_text(e, OSC_ONNX_TENSOR_NAME, t->name);
    osc_pb message = {.rest = weight->message};
    for (osc_pb_field field; osc_pb_next(&message, &field);) {
        if (field.number == OSC_ONNX_TENSOR_NAME && t->name)
            put_text(e, field.number, t->name);
        else if (!is_moved || !holds_elements(field.number))
            put_field(e, &field);
    }
    if (is_moved && elements.len >= LEAST_EXTERNAL_BYTES) {
        put_in_data_file(e, weight, elements);
    } else if (is_moved || is_new) {
        put_header(e, OSC_ONNX_TENSOR_RAW, elements.len);
        stream(e, e->target.file, weight, elements);
        e->bytes += elements.len;
    }
}

/* ---- Messages that are copied, but whose tensors may have to move ---- */

typedef struct {
    osc_onnx_message kind;
    osc_str bytes;
} copied_message;

static void put_copy(encoder *e, osc_onnx_message outer, const osc_pb_field *field);

static void encode_copy(encoder *e, const void *subject)
{
    const copied_message *copy = subject;
    osc_pb message = {.rest = copy->bytes};
    for (osc_pb_field field; osc_pb_next(&message, &field);)
        put_copy(e, copy->kind, &field);
}

static void put_copy(encoder *e, osc_onnx_message outer, const osc_pb_field *field)
{
    osc_onnx_message kind = osc_onnx_message_in(outer, field);
    tensor t = {0};
    osc_str name;
    bool may_move = kind != OSC_MESSAGE_WITHOUT_TENSORS && (e->has_external || e->target.data_name);
    if (may_move && kind != OSC_MESSAGE_TENSOR)
        put_message(e, field->number, encode_copy, &(copied_message){kind, field->bytes});
    else if (may_move && osc_onnx_read_weight(&e->arena, field->bytes, &name, &t.weight))
        put_message(e, field->number, encode_tensor, &t);
    else
        put_field(e, field);
}

/* ---- Nodes and graphs ---- */

static void encode_graph(encoder *e, const void *subject);

static void encode_attribute(encoder *e, const void *subject)
{
    const osc_attribute *attribute = subject;
    osc_pb message = {.rest = attribute->bytes};
    for (osc_pb_field field; osc_pb_next(&message, &field);) {
        if (field.number == OSC_ONNX_ATTR_NAME)
            put_text(e, field.number, attribute->name);
        else if (field.number == OSC_ONNX_ATTR_GRAPH && attribute->graph != OSC_NONE)
            put_message(e, field.number, encode_graph, &e->model->graphs.at[attribute->graph]);
        else
            put_copy(e, OSC_MESSAGE_ATTRIBUTE, &field);
    }
}

static void put_names(encoder *e, uint32_t number, const uint32_t *values, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        put_text(e, number, values[i] == OSC_NONE ? "" : e->model->values.at[values[i]].name);
}

static void encode_node(encoder *e, const void *subject)
{
    const osc_node *node = subject;
    put_names(e, OSC_ONNX_NODE_INPUT, node->inputs, node->input_count);
    put_names(e, OSC_ONNX_NODE_OUTPUT, node->outputs, node->output_count);
    if (*node->name || osc_pb_member(node->bytes, OSC_ONNX_NODE_NAME).at)
        put_text(e, OSC_ONNX_NODE_NAME, node->name);
    put_text(e, OSC_ONNX_NODE_OP, node->op);
    for (uint32_t i = 0; i < node->attribute_count; i++)
        put_message(e, OSC_ONNX_NODE_ATTRIBUTE, encode_attribute, &node->attributes[i]);
    if (!node->bytes.at && *node->domain)
        put_text(e, OSC_ONNX_NODE_DOMAIN, node->domain);
    osc_pb message = {.rest = node->bytes};
    for (osc_pb_field field; osc_pb_next(&message, &field);)
        if (field.number > OSC_ONNX_NODE_ATTRIBUTE)
            put_field(e, &field);
}

typedef struct {
    const char *name;
    osc_str declared;
} value_info;

static void encode_value_info(encoder *e, const void *subject)
{
    const value_info *info = subject;
    put_text(e, OSC_ONNX_INFO_NAME, info->name);
    osc_pb message = {.rest = info->declared};
    for (osc_pb_field field; osc_pb_next(&message, &field);)
        if (field.number != OSC_ONNX_INFO_NAME)
            put_field(e, &field);
}

static void put_declaration(encoder *e, uint32_t number, uint32_t id, osc_declaration list)
{
    const osc_value *value = &e->model->values.at[id];
    put_message(e, number, encode_value_info, &(value_info){value->name, value->declared[list]});
}

static void put_initializer(encoder *e, const osc_value *value)
{
    const osc_weight *weight = &e->model->weights.at[value->weight];
    if (weight->is_sparse)
        put_message(e, OSC_ONNX_GRAPH_SPARSE_WEIGHT, encode_copy,
                    &(copied_message){OSC_MESSAGE_SPARSE_TENSOR, weight->message});
    else
        put_message(e, OSC_ONNX_GRAPH_WEIGHT, encode_tensor, &(tensor){*weight, value->name});
}

static bool is_held_by_graph(uint32_t number)
{
    return number == OSC_ONNX_GRAPH_NODE || number == OSC_ONNX_GRAPH_WEIGHT ||
           number == OSC_ONNX_GRAPH_SPARSE_WEIGHT || number == OSC_ONNX_GRAPH_INPUT ||
           number == OSC_ONNX_GRAPH_OUTPUT || number == OSC_ONNX_GRAPH_INFO;
}

static void encode_graph(encoder *e, const void *subject)
{
    const osc_model *model = e->model;
    const osc_graph *graph = subject;
    uint32_t first = e->first_value[graph - model->graphs.at];
    for (uint32_t i = 0; i < graph->node_count; i++)
        put_message(e, OSC_ONNX_GRAPH_NODE, encode_node, &model->nodes.at[graph->first_node + i]);
    if (!graph->bytes.at)
        put_text(e, OSC_ONNX_GRAPH_NAME, graph->is_fallback ? "original" : "rewritten");
    for (uint32_t v = first; v != OSC_NONE; v = e->next_value[v])
        if (model->values.at[v].weight != OSC_NONE && model->values.at[v].producer == OSC_NONE)
            put_initializer(e, &model->values.at[v]);
    for (size_t i = 0; i < graph->inputs.len; i++)
        put_declaration(e, OSC_ONNX_GRAPH_INPUT, graph->inputs.at[i], OSC_AS_INPUT);
    for (size_t i = 0; i < graph->outputs.len; i++)
        put_declaration(e, OSC_ONNX_GRAPH_OUTPUT, graph->outputs.at[i], OSC_AS_OUTPUT);
    for (uint32_t v = first; v != OSC_NONE; v = e->next_value[v])
        if (model->values.at[v].declared[OSC_AS_INNER].len)
            put_declaration(e, OSC_ONNX_GRAPH_INFO, v, OSC_AS_INNER);
    osc_pb message = {.rest = graph->bytes};
    for (osc_pb_field field; osc_pb_next(&message, &field);)
        if (!is_held_by_graph(field.number))
            put_field(e, &field);
}

/* ---- The model ---- */

/* A function of the user's may call any other, so if one is called then all stay. */
static void find_called_functions(encoder *e)
{
    const osc_model *model = e->model;
    osc_intern operators = {.arena = &e->arena};
    osc_buf key = {.arena = &e->arena};
    for (size_t i = 0; i < model->nodes.len; i++) {
        const osc_node *node = &model->nodes.at[i];
        key.len = 0;
        osc_buf_printf(&key, "%s:%s", node->domain, node->op);
        osc_intern_add(&operators, (osc_str){key.at, key.len});
        osc_intern_add(&e->used_domains, osc_str_of(node->domain));
    }
    bool keeps_all = model->has_graph_lists;
    for (size_t i = 0; i < model->functions.len; i++) {
        const osc_function *function = &model->functions.at[i];
        key.len = 0;
        osc_buf_printf(&key, "%s:%s", function->domain, function->name);
        e->is_called[i] = osc_intern_find(&operators, (osc_str){key.at, key.len}) != OSC_NONE;
        keeps_all |= e->is_called[i] && !osc_same(function->domain, OSC_OPS_DOMAIN);
    }
    for (size_t i = 0; keeps_all && i < model->functions.len; i++)
        e->is_called[i] = true;
}

/* Whether a field imports another version of ONNX's own operators than the model now has. */
static bool is_outdated_opset(const osc_model *model, const osc_pb_field *field)
{
    if (field->number != OSC_ONNX_MODEL_OPSET || !model->has_new_opset)
        return false;
    osc_str domain = osc_pb_member(field->bytes, OSC_ONNX_OPSET_DOMAIN);
    return !domain.len || osc_str_among(domain, "ai.onnx");
}

static bool is_replaced_metadata(const osc_model *model, const osc_pb_field *field)
{
    for (size_t i = 0; field->number == OSC_ONNX_MODEL_METADATA && i < model->new_metadata.len; i++)
        if (osc_str_equal(osc_pb_member(field->bytes, OSC_ONNX_ENTRY_KEY),
                          osc_str_of(model->new_metadata.at[i].key)))
            return true;
    return false;
}

static void encode_model(encoder *e)
{
    const osc_model *model = e->model;
    int64_t ir_version = model->ir_version;
    for (size_t i = 0; i < model->functions.len; i++)
        if (e->is_called[i])
            ir_version = OSC_MAX(ir_version, OSC_FIRST_IR_WITH_FUNCTIONS);
    put_int(e, OSC_ONNX_MODEL_IR, ir_version);
    put_message(e, OSC_ONNX_MODEL_GRAPH, encode_graph, &model->graphs.at[OSC_MAIN_GRAPH]);
    osc_pb message = {.rest = model->file};
    for (osc_pb_field field; osc_pb_next(&message, &field);) {
        if (is_outdated_opset(model, &field))
            osc_onnx_put_opset(&e->field, OSC_ONNX_MODEL_OPSET, "", model->opset);
        else if (field.number != OSC_ONNX_MODEL_IR && field.number != OSC_ONNX_MODEL_GRAPH &&
                 field.number != OSC_ONNX_MODEL_FUNCTION && !is_replaced_metadata(model, &field))
            put_copy(e, OSC_MESSAGE_MODEL, &field);
        flush_field(e);
    }
    for (size_t i = 0; i < model->opsets.len; i++) {
        const osc_opset *opset = &model->opsets.at[i];
        if (opset->is_new &&
            osc_intern_find(&e->used_domains, osc_str_of(opset->domain)) != OSC_NONE)
            osc_onnx_put_opset(&e->field, OSC_ONNX_MODEL_OPSET, opset->domain, opset->version);
    }
    flush_field(e);
    for (size_t i = 0; i < model->new_metadata.len; i++)
        put_entry(e, OSC_ONNX_MODEL_METADATA, model->new_metadata.at[i].key,
                  model->new_metadata.at[i].value);
    for (size_t i = 0; i < model->functions.len; i++)
        if (e->is_called[i])
            put_message(e, OSC_ONNX_MODEL_FUNCTION, encode_copy,
                        &(copied_message){OSC_MESSAGE_FUNCTION, model->functions.at[i].bytes});
}

osc_status osc_onnx_encode(osc_model *model, osc_onnx_target target, uint64_t *file_bytes,
                           osc_intern *external, osc_error *err)
{
    encoder e = {.model = model, .target = target, .err = err, .external = external};
    e.field.arena = e.used_domains.arena = &e.arena;
    e.first_value = osc_arena_links(&e.arena, model->graphs.len);
    e.next_value = osc_arena_links(&e.arena, model->values.len);
    e.is_called = OSC_NEW(&e.arena, bool, model->functions.len);
    e.chunk = OSC_NEW(&e.arena, char, target.file ? CHUNK_BYTES : 0);
    if (!e.arena.failed) {
        for (uint32_t v = (uint32_t)model->values.len; v-- > 0;) {
            const osc_value *value = &model->values.at[v];
            if (value->is_dead)
                continue;
            e.next_value[v] = e.first_value[value->graph];
            e.first_value[value->graph] = v;
        }
        for (size_t i = 0; i < model->weights.len; i++)
            e.has_external |= model->weights.at[i].file != NULL;
        find_called_functions(&e);
        encode_model(&e);
    }
    *file_bytes = e.bytes;
    osc_status status = e.status == OSC_OK ? osc_arena_status(&e.arena, err) : e.status;
    osc_arena_free(&e.arena);
    return status;
}
