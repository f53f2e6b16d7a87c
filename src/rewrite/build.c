/* Makes new nodes, and the function bodies of our operators. */
#include "rewrite/rewrite.h"

enum { FUNCTION_NAME = 1, FUNCTION_INPUT = 4, FUNCTION_OUTPUT, FUNCTION_ATTRIBUTE, FUNCTION_NODE };
enum { FUNCTION_OPSET = 9, FUNCTION_DOMAIN };

static void begin(osc_match *m, osc_scene *s, const char *module)
{
    osc_arena *arena = s->arena;
    *m = (osc_match){s, OSC_NEW(arena, osc_patch, 1),
                     osc_arena_printf(arena, "%s%s", module, s->rewrite->name), &m->spare,
                     .spare.attributes.arena = arena};
    if (m->patch)
        m->patch->infos.arena = m->patch->outputs.arena = arena;
}

void osc_match_begin(osc_match *m, osc_scene *s, const osc_node *anchor)
{
    const char *name = anchor ? anchor->name : "";
    begin(m, s, osc_str_copy(s->arena, osc_str_span(name, osc_basename(name))));
    if (m->patch)
        OSC_PUSH(s->arena, s->edit.patches, m->patch);
}

void osc_match_begin_shared(osc_match *m, osc_scene *s)
{
    osc_match_begin(m, s, NULL);
    s->extra_patches++;
}

void osc_absorb(osc_match *m, const osc_node *node)
{
    if (m->patch && node)
        OSC_PUSH(m->scene->arena, m->patch->absorbed, (uint32_t)(node - m->scene->model->nodes.at));
}

/* The model may have been through here before. */
static const char *fresh_name(osc_match *m, const char *op)
{
    osc_scene *s = m->scene;
    const osc_model *model = s->model;
    s->taken_names.arena = s->arena;
    for (size_t i = 0; !s->serial && i < model->nodes.len + model->values.len; i++) {
        const char *name = i < model->nodes.len ? model->nodes.at[i].name
                                                : model->values.at[i - model->nodes.len].name;
        if (strstr(name, s->rewrite->name))
            osc_intern_add(&s->taken_names, osc_str_of(name));
    }
    for (;;) {
        const char *name = osc_arena_printf(s->arena, "%s_%s_%zu", m->prefix, op, ++s->serial);
        if (osc_intern_find(&s->taken_names, osc_str_of(name)) == OSC_NONE)
            return name;
    }
}

static void add_node(osc_match *m, const char *domain, const char *op)
{
    osc_arena *arena = m->scene->arena;
    osc_new_node *node = OSC_NEW(arena, osc_new_node, 1);
    m->last = node && m->patch && OSC_PUSH(arena, m->patch->nodes, node) ? node : &m->spare;
    *m->last = (osc_new_node){op, fresh_name(m, op), domain, .attributes.arena = arena};
}

const char *osc_emit_output(osc_match *m, const char *out)
{
    out = out ? out : fresh_name(m, "out");
    OSC_PUSH(m->scene->arena, m->last->outputs, out);
    return out;
}

const char *osc_emit_all(osc_match *m, const char *op, const char *out, const char *const *inputs,
                         size_t count)
{
    const char *colon = strchr(op, ':');
    add_node(m, colon ? osc_str_copy(m->scene->arena, osc_str_span(op, colon)) : NULL,
             colon ? colon + 1 : op);
    for (size_t i = 0; i < count; i++)
        OSC_PUSH(m->scene->arena, m->last->inputs, inputs[i]);
    return osc_emit_output(m, out);
}

osc_new_node *osc_emit_copy(osc_match *m, const osc_node *node, const char *without)
{
    osc_scene *s = m->scene;
    add_node(m, *node->domain ? node->domain : NULL, node->op);
    for (uint32_t i = 0; i < node->input_count; i++)
        OSC_PUSH(s->arena, m->last->inputs, osc_name_of(s, node->inputs[i]));
    for (uint32_t i = 0; i < node->output_count; i++)
        osc_emit_output(m, osc_name_of(s, node->outputs[i]));
    osc_pb message = {.rest = node->bytes};
    for (osc_pb_field field; osc_pb_next(&message, &field);)
        if (field.number == OSC_ONNX_NODE_ATTRIBUTE &&
            !osc_str_among(osc_pb_member(field.bytes, OSC_ONNX_ATTR_NAME), without))
            osc_pb_put_field(OSC_ATTRIBUTES(m), &field);
    return m->last;
}

const char *osc_emit_tensor(osc_match *m, const osc_shape *shape, osc_str data)
{
    const char *out = osc_emit_all(m, "Constant", NULL, NULL, 0);
    osc_onnx_put_tensor_attribute(OSC_ATTRIBUTES(m), "value", shape, data);
    return out;
}

const char *osc_emit_scalar(osc_match *m, osc_dtype type, double value)
{
    char data[sizeof(double)];
    osc_element_set(type, data, 0, value);
    return osc_emit_tensor(m, &(osc_shape){.type = type},
                           (osc_str){data, osc_dtype_bits(type) / 8});
}

const char *osc_emit_ints(osc_match *m, const int64_t *values, size_t count)
{
    return osc_emit_tensor(m, &(osc_shape){OSC_INT64, 1, &(int64_t){(int64_t)count}},
                           (osc_str){(const char *)values, count * sizeof *values});
}

const char *osc_emit_on_axis(osc_match *m, const char *op, const char *out, const char *input,
                             int64_t axis)
{
    if (m->scene->model->opset >= (osc_among(op, "Squeeze Unsqueeze ReduceSum") ? 13 : 18))
        return OSC_EMIT(m, op, out, input, OSC_INTS(m, axis));
    out = OSC_EMIT(m, op, out, input);
    osc_onnx_put_ints(OSC_ATTRIBUTES(m), "axes", &axis, 1);
    return out;
}

/* Whether it is multiplied by a weight, so that no other width can run. */
static bool has_fixed_width(const osc_scene *s, uint32_t value)
{
    const osc_value *v = &s->model->values.at[value];
    for (uint32_t c = 0; c < v->consumer_count; c++) {
        const osc_node *node = &s->model->nodes.at[v->consumers[c]];
        if (node->graph == OSC_MAIN_GRAPH && osc_node_input(node, 0) == value &&
            osc_node_is(node, "MatMul com.microsoft:MatMulNBits") &&
            osc_value_stored_weight(s->model, osc_node_input(node, 1)))
            return true;
    }
    return false;
}

/* A wrong size would be folded into the graph, and one that was the same in every sample may still
 * vary. So only a fixed width is given; our operators' shape inference supplies the others. */
void osc_declare(osc_match *m, uint32_t value)
{
    osc_scene *s = m->scene;
    const osc_feed *seen = osc_seen(s, value, 0);
    if (!seen || !m->patch || s->model->values.at[value].has_shape ||
        s->model->values.at[value].is_output)
        return;
    osc_shape shape = {seen->shape.type, seen->shape.rank,
                       OSC_NEW(s->arena, int64_t, seen->shape.rank)};
    for (uint32_t axis = 0; shape.dims && axis < shape.rank; axis++)
        shape.dims[axis] = axis + 1 == shape.rank && has_fixed_width(s, value)
                               ? osc_seen_size(s, value, axis)
                               : -1;
    OSC_PUSH(s->arena, m->patch->reshaped, osc_name_of(s, value));
    if (shape.dims)
        osc_onnx_put_value_info(&m->patch->infos, OSC_ONNX_GRAPH_INFO, osc_name_of(s, value),
                                &shape, true);
}

bool osc_body_begin(osc_match *body, osc_scene *s, const char *op)
{
    for (size_t i = 0; i < s->edit.functions.len; i++)
        if (osc_same(s->edit.functions.at[i].name, op))
            return false;
    begin(body, s, "");
    return true;
}

static void put_words(osc_buf *out, uint32_t number, const char *words)
{
    for (const char *at = words; *at; at += *at == ' ') {
        osc_pb_put_bytes(out, number, (osc_str){at, strcspn(at, " ")});
        at += strcspn(at, " ");
    }
}

/* Moves fields that were written for a graph or a model to their numbers in a function. */
static void put_renumbered(osc_buf *out, uint32_t number, const osc_buf *fields)
{
    osc_pb message = {.rest = {fields->at, fields->len}};
    for (osc_pb_field field; osc_pb_next(&message, &field);)
        osc_pb_put_bytes(out, number, field.bytes);
}

void osc_body_end(osc_match *body, const char *op, const char *inputs, const char *attributes)
{
    osc_scene *s = body->scene;
    osc_buf function = {.arena = s->arena}, nodes = function, opsets = function;
    for (size_t i = 0; body->patch && i < body->patch->nodes.len; i++)
        osc_onnx_put_node(&nodes, body->patch->nodes.at[i]);
    osc_onnx_put_opset(&opsets, "", s->model->opset);
    osc_pb_put_text(&function, FUNCTION_NAME, op);
    put_words(&function, FUNCTION_INPUT, inputs);
    put_words(&function, FUNCTION_OUTPUT, "y");
    put_words(&function, FUNCTION_ATTRIBUTE, attributes);
    put_renumbered(&function, FUNCTION_NODE, &nodes);
    put_renumbered(&function, FUNCTION_OPSET, &opsets);
    osc_pb_put_text(&function, FUNCTION_DOMAIN, OSC_OPS_DOMAIN);
    OSC_PUSH(s->arena, s->edit.functions, (osc_new_function){op, {function.at, function.len}});
}

void osc_body_refer(osc_match *body, const char *attribute, const char *callers, int type)
{
    osc_buf message = {.arena = body->scene->arena};
    osc_pb_put_text(&message, OSC_ONNX_ATTR_NAME, attribute);
    osc_pb_put_int(&message, OSC_ONNX_ATTR_TYPE, type);
    osc_pb_put_text(&message, OSC_ONNX_ATTR_REFERENCE, callers);
    osc_pb_put_message(OSC_ATTRIBUTES(body), OSC_ONNX_NODE_ATTRIBUTE, &message);
}
