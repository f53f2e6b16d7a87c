/* New nodes and weights. */
#include "rewrite/match/emit.h"

#include "model/graph/edit.h"
#include "model/onnx/attribute.h"
#include "model/onnx/write.h"
#include "rewrite/match/query.h"

static const char *new_name(osc_rewrite_context *c, const char *what)
{
    const char *anchor = c->anchor ? c->anchor->name : "";
    const char *colon = strrchr(what, ':');
    /* A body counts by itself, so that equal ones have the same bytes. */
    if (c->is_in_function)
        return osc_arena_printf(&c->model->arena, "%s_%s_%zu", c->rewrite->name,
                                colon ? colon + 1 : what, ++c->names_in_function);
    return osc_model_new_name(c->model,
                              osc_arena_printf(c->arena, "%.*s%s_%s",
                                               (int)(osc_after_last_slash(anchor) - anchor), anchor,
                                               c->rewrite->name, colon ? colon + 1 : what));
}

uint32_t osc_emit_output(osc_rewrite_context *c)
{
    uint32_t value = osc_model_add_value(c->model, c->graph, new_name(c, "output"));
    osc_node_add_output(c->model, c->latest, value);
    return value;
}

uint32_t osc_emit(osc_rewrite_context *c, const char *op, const uint32_t *inputs, size_t count)
{
    c->latest = osc_model_add_node(c->model, c->graph, op, new_name(c, op), inputs, count);
    return osc_emit_output(c);
}

uint32_t osc_emit_copy(osc_rewrite_context *c, const osc_node *node)
{
    osc_node *copy = c->latest = osc_model_add_node(
        c->model, c->graph, node->op, new_name(c, node->op), node->inputs, node->input_count);
    if (!copy)
        return OSC_NONE;
    copy->op = node->op;
    copy->domain = node->domain;
    copy->attributes = node->attributes;
    copy->attribute_count = node->attribute_count;
    copy->bytes = node->bytes;
    osc_stand_for(c, node);
    for (uint32_t i = 0; i < node->output_count; i++) {
        if (node->outputs[i] == OSC_NONE)
            osc_node_add_output(c->model, copy, OSC_NONE);
        else
            osc_emit_output(c);
    }
    return osc_latest_output(c, 0);
}

uint32_t osc_emit_copy_with(osc_rewrite_context *c, const osc_node *node, const uint32_t *inputs)
{
    uint32_t output = osc_emit_copy(c, node);
    for (uint32_t i = 0; inputs && i < node->input_count; i++)
        osc_set_input(c, i, inputs[i]);
    return output;
}

void osc_stand_for(osc_rewrite_context *c, const osc_node *node)
{
    if (c->latest)
        c->latest->origin =
            node->origin ? node->origin : osc_node_label(&c->model->arena, c->model, node);
}

uint32_t osc_latest_output(const osc_rewrite_context *c, uint32_t position)
{
    return c->latest ? osc_node_output(c->latest, position) : OSC_NONE;
}

void osc_set_input(osc_rewrite_context *c, uint32_t position, uint32_t value)
{
    if (c->latest && position < c->latest->input_count)
        c->latest->inputs[position] = value;
}

void osc_set_int(osc_rewrite_context *c, const char *name, int64_t value)
{
    osc_node_set_attribute(c->model, c->latest, osc_attribute_int(&c->model->arena, name, value));
}

void osc_set_float(osc_rewrite_context *c, const char *name, double value)
{
    osc_node_set_attribute(c->model, c->latest,
                           osc_attribute_float(&c->model->arena, name, (float)value));
}

void osc_set_text(osc_rewrite_context *c, const char *name, const char *value)
{
    osc_node_set_attribute(c->model, c->latest, osc_attribute_text(&c->model->arena, name, value));
}

void osc_set_graph(osc_rewrite_context *c, const char *name, uint32_t graph)
{
    osc_node_set_attribute(c->model, c->latest, osc_attribute_graph(&c->model->arena, name, graph));
}

void osc_set_ints(osc_rewrite_context *c, const char *name, const int64_t *values, size_t count)
{
    osc_node_set_attribute(c->model, c->latest,
                           osc_attribute_ints(&c->model->arena, name, values, count));
}

uint32_t osc_emit_cast(osc_rewrite_context *c, uint32_t input, osc_dtype type)
{
    uint32_t output = OSC_EMIT(c, "Cast", input);
    osc_set_int(c, "to", type);
    return output;
}

uint32_t osc_emit_transpose(osc_rewrite_context *c, uint32_t input, const int64_t *order,
                            size_t rank)
{
    uint32_t output = OSC_EMIT(c, "Transpose", input);
    osc_set_ints(c, "perm", order, rank);
    return output;
}

uint32_t osc_emit_concat(osc_rewrite_context *c, int64_t axis, const uint32_t *parts, size_t count)
{
    uint32_t output = osc_emit(c, "Concat", parts, count);
    osc_set_int(c, "axis", axis);
    return output;
}

uint32_t osc_emit_on_axes(osc_rewrite_context *c, const char *op, uint32_t input,
                          const int64_t *axes, size_t count)
{
    if (c->model->opset >= (osc_among(op, "Squeeze Unsqueeze ReduceSum") ? 13 : 18))
        return OSC_EMIT(c, op, input, osc_emit_ints(c, axes, count));
    uint32_t output = OSC_EMIT(c, op, input);
    osc_set_ints(c, "axes", axes, count);
    return output;
}

uint32_t osc_emit_on_axis(osc_rewrite_context *c, const char *op, uint32_t input, int64_t axis)
{
    return osc_emit_on_axes(c, op, input, &axis, 1);
}

uint32_t osc_emit_with_rank(osc_rewrite_context *c, uint32_t input, int64_t rank, int64_t wanted)
{
    for (; rank < wanted; rank++)
        input = osc_emit_on_axis(c, "Unsqueeze", input, 0);
    return input;
}

uint32_t osc_emit_slice(osc_rewrite_context *c, uint32_t input, int64_t axis, int64_t first,
                        int64_t end)
{
    uint32_t starts = OSC_INTS(c, first), ends = OSC_INTS(c, end), axes = OSC_INTS(c, axis);
    return OSC_EMIT(c, "Slice", input, starts, ends, axes);
}

uint32_t osc_emit_dim(osc_rewrite_context *c, uint32_t input, int64_t axis)
{
    uint32_t shape = OSC_EMIT(c, "Shape", input);
    return OSC_EMIT(c, "Gather", shape, osc_emit_scalar(c, OSC_INT64, (double)axis));
}

uint32_t osc_emit_tensor(osc_rewrite_context *c, const osc_shape *shape, const void *elements)
{
    osc_arena *arena = &c->model->arena;
    if (!c->is_in_function)
        return osc_model_add_weight(c->model, c->graph, new_name(c, "constant"),
                                    osc_weight_copy_of(arena, shape, elements));
    /* A function has no weights of its own. */
    uint32_t output = osc_emit(c, "Constant", NULL, 0);
    osc_str data = {elements, (size_t)osc_shape_bytes(shape)};
    osc_node_set_attribute(c->model, c->latest, osc_attribute_tensor(arena, "value", shape, data));
    return output;
}

uint32_t osc_emit_scalar(osc_rewrite_context *c, osc_dtype type, double value)
{
    char element[sizeof(double)] = {0};
    osc_element_set(type, element, 0, value);
    return osc_emit_tensor(c, &(osc_shape){.type = type}, element);
}

uint32_t osc_emit_float(osc_rewrite_context *c, double value)
{
    float element = (float)value;
    return osc_emit_tensor(c, &(osc_shape){.type = OSC_FLOAT32}, &element);
}

uint32_t osc_emit_ints(osc_rewrite_context *c, const int64_t *values, size_t count)
{
    int64_t length = (int64_t)count;
    return osc_emit_tensor(c, &(osc_shape){.type = OSC_INT64, .rank = 1, .dims = &length}, values);
}

uint32_t osc_emit_computed(osc_rewrite_context *c, osc_shape shape, osc_weight_computer *compute,
                           const void *recipe)
{
    osc_weight weight = {.shape = shape, .file_bytes = -1, .compute = compute, .recipe = recipe};
    return osc_model_add_weight(c->model, c->graph, new_name(c, "weight"), weight);
}

void osc_declare(osc_rewrite_context *c, uint32_t value, osc_declaration list,
                 const osc_shape *shape, bool has_rank)
{
    if (value == OSC_NONE)
        return;
    osc_buf info = {.arena = c->arena};
    osc_onnx_put_value_info_fields(&info, "", shape, has_rank);
    const char *kept = osc_arena_copy(&c->model->arena, info.at, info.len);
    c->model->values.at[value].declared[list] = (osc_str){kept, kept ? info.len : 0};
}

void osc_declare_like(osc_rewrite_context *c, uint32_t value, osc_declaration list, uint32_t like)
{
    const osc_inferred *known = osc_known(c, like);
    osc_shape shape = {.type = known->type,
                       .rank = known->has_rank ? known->rank : 0,
                       .dims = OSC_NEW(c->arena, int64_t, known->rank)};
    if (value == OSC_NONE || !shape.dims || shape.type == OSC_UNDEFINED)
        return;
    for (uint32_t axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = osc_fixed_dim_of(c, like, axis);
    osc_declare(c, value, list, &shape, known->has_rank);
}
