/* Inlines a model's functions, as ONNX Runtime does when it loads the model. */
#include "model/onnx/model.h"

#include "model/graph/edit.h"
#include "model/onnx/proto.h"
#include "model/onnx/reader.h"

/* Functions that each call the next twice double the nodes at every level. */
enum { MOST_CALL_DEPTH = 64, MOST_INLINED_NODES = 2000000 };

typedef struct {
    osc_onnx_reader reader;
    osc_intern keys;   /* of the functions that can be inlined: domain, name and overload */
    osc_ids functions; /* for each key */
    osc_buf key;
} inliner;

static osc_str function_key(inliner *in, const char *domain, const char *name, osc_str overload)
{
    in->key.len = 0;
    osc_buf_add(&in->key, domain, strlen(domain) + 1);
    osc_buf_add(&in->key, name, strlen(name) + 1);
    osc_buf_add(&in->key, overload.at, overload.len);
    return (osc_str){in->key.at, in->key.len};
}

/* Adds the domains that a function needs to the model's. False if a version differs. */
static bool import_opsets(osc_model *model, const osc_function *function)
{
    osc_pb message = {.rest = function->bytes};
    for (osc_pb_field field; osc_pb_next(&message, &field);) {
        if (field.number != OSC_ONNX_FUNCTION_OPSET)
            continue;
        const char *domain =
            osc_str_copy(&model->arena, osc_pb_member(field.bytes, OSC_ONNX_OPSET_DOMAIN));
        int64_t version = osc_pb_int_member(field.bytes, OSC_ONNX_OPSET_VERSION, 0);
        osc_model_import(model, domain, version);
        if (osc_model_opset(model, domain) != version)
            return false;
    }
    return true;
}

static void list_functions(inliner *in)
{
    osc_model *model = in->reader.model;
    for (uint32_t i = 0; i < model->functions.len; i++) {
        const osc_function *f = &model->functions.at[i];
        if (osc_is_known_domain(f->domain) || !import_opsets(model, f))
            continue;
        osc_str key = function_key(in, f->domain, f->name, osc_str_of(f->overload));
        if (osc_intern_add(&in->keys, key) == in->functions.len)
            OSC_PUSH(&in->reader.scratch, in->functions, i);
    }
}

static const osc_function *called_function(inliner *in, const osc_node *node)
{
    /* A graph that is passed to a function reads the caller's values, and not the function's. */
    for (uint32_t i = 0; i < node->attribute_count; i++)
        if (node->attributes[i].graph != OSC_NONE)
            return NULL;
    osc_str overload = osc_pb_member(node->bytes, OSC_ONNX_NODE_OVERLOAD);
    uint32_t id = osc_intern_find(&in->keys, function_key(in, node->domain, node->op, overload));
    return id < in->functions.len ? &in->reader.model->functions.at[in->functions.at[id]] : NULL;
}

static osc_status inline_call(inliner *in, size_t node, const osc_function *function)
{
    osc_model *model = in->reader.model;
    osc_onnx_call call = {.node = model->nodes.at[node], .function = function->bytes};
    osc_ids results = {0};
    OSC_TRY(osc_onnx_read_call(&in->reader, &call, &results));
    for (uint32_t i = 0; i < call.node.output_count && i < results.len; i++)
        osc_model_replace(model, call.node.outputs[i], results.at[i]);
    /* A node of an unknown domain would be kept, for what else it might do. */
    model->nodes.at[node].domain = "";
    return OSC_OK;
}

static osc_status inline_all(inliner *in, osc_error *err)
{
    osc_model *model = in->reader.model;
    size_t most_nodes = model->nodes.len + MOST_INLINED_NODES, node = 0;
    /* Each round goes through the nodes that the one before it appended. */
    for (int depth = 0; in->functions.len && node < model->nodes.len; depth++) {
        for (size_t end = model->nodes.len; node < end; node++) {
            const osc_function *function = called_function(in, &model->nodes.at[node]);
            if (function && (depth == MOST_CALL_DEPTH || model->nodes.len > most_nodes))
                return OSC_FAIL(err, OSC_BAD_INPUT,
                                "%s: the function \"%s\" passes the limit of %d nested calls or "
                                "%d inlined nodes; export the model without functions",
                                model->path, function->name, MOST_CALL_DEPTH, MOST_INLINED_NODES);
            if (function)
                OSC_TRY(inline_call(in, node, function));
        }
    }
    return osc_arena_status(&in->reader.scratch, err);
}

osc_status osc_model_inline_functions(osc_model *model, osc_error *err)
{
    inliner in = {0};
    osc_onnx_reader_open(&in.reader, model, err);
    in.keys.arena = in.key.arena = &in.reader.scratch;
    list_functions(&in);
    osc_status status = inline_all(&in, err);
    osc_arena_free(&in.reader.scratch);
    return status == OSC_OK ? osc_model_settle(model, err) : status;
}
