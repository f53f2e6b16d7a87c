/* Generation reads the logits of the last position alone, so the head needs no other. */
#include "rewrite/rewrite.h"

enum { INFO_TYPE = 2, TYPE_TENSOR = 1, TENSOR_SHAPE = 2, SHAPE_DIM = 1, DIM_VALUE = 1 };

/* The node before it, if this one treats each position by itself and alike. */
static const osc_node *step_back(const osc_scene *s, const osc_node *node)
{
    if (osc_node_is(node, "Cast Identity Tanh"))
        return osc_value_producer(s->model, osc_node_input(node, 0));
    for (uint32_t i = 0; i < 2 && osc_node_is(node, "Add Mul Div"); i++) {
        const osc_weight *other = osc_constant(s, osc_node_input(node, 1 - i));
        if (other && osc_shape_elements(&other->shape) ==
                         (double)OSC_MAX(osc_shape_dim(&other->shape, -1), 1))
            return osc_value_producer(s->model, osc_node_input(node, i));
    }
    return NULL;
}

static bool is_head(const osc_scene *s, const osc_node *node)
{
    const osc_node *tied = osc_input_by(s, node, 1, "Transpose");
    const osc_weight *weight =
        osc_node_is(node, "MatMul")
            ? osc_value_stored_weight(s->model, osc_node_input(tied ? tied : node, !tied))
            : NULL;
    return osc_node_is(node, "com.microsoft:MatMulNBits") || (weight && weight->shape.rank == 2);
}

/* Copies a message, and follows `path` down to the second dimension, which becomes 1. */
static void put_shortened(osc_buf *out, osc_str bytes, const uint32_t *path)
{
    osc_pb message = {.rest = bytes};
    size_t seen = 0;
    for (osc_pb_field field; osc_pb_next(&message, &field);) {
        osc_buf inner = {.arena = out->arena};
        if (field.number != *path || (!path[1] && seen++ != 1)) {
            osc_pb_put_field(out, &field);
            continue;
        }
        if (path[1])
            put_shortened(&inner, field.bytes, path + 1);
        else
            osc_pb_put_int(&inner, DIM_VALUE, 1);
        osc_pb_put_message(out, field.number, &inner);
    }
}

static void declare_output(osc_match *m, const char *name)
{
    osc_pb graph = {.rest = osc_pb_member(m->scene->model->file, OSC_ONNX_MODEL_GRAPH)};
    for (osc_pb_field field; m->patch && osc_pb_next(&graph, &field);) {
        if (field.number != OSC_ONNX_GRAPH_OUTPUT ||
            !osc_str_equal(osc_pb_member(field.bytes, 1), osc_str_of(name)))
            continue;
        osc_buf info = {.arena = m->scene->arena};
        put_shortened(&info, field.bytes,
                      (uint32_t[]){INFO_TYPE, TYPE_TENSOR, TENSOR_SHAPE, SHAPE_DIM, 0});
        osc_pb_put_message(&m->patch->outputs, OSC_ONNX_GRAPH_OUTPUT, &info);
    }
}

static void try_output(osc_scene *s, uint32_t logits)
{
    osc_texts reshaped = {0};
    const osc_node *head = osc_value_producer(s->model, logits);
    for (; head; head = step_back(s, head)) {
        const osc_value *made = &s->model->values.at[osc_node_output(head, 0)];
        bool is_last = !reshaped.len;
        if (head->outputs[0] == OSC_NONE || made->consumer_count != !is_last ||
            made->is_output != is_last)
            return;
        OSC_PUSH(s->arena, reshaped, made->name);
        if (is_head(s, head))
            break;
    }
    if (!head)
        return;
    uint32_t hidden = osc_node_input(head, 0);
    osc_look_at(s, &(osc_ids){(uint32_t[]){hidden, logits}, 2, 2});
    const osc_feed *in = osc_seen(s, hidden, 0);
    if (!in || in->shape.rank != 3 || osc_seen_size(s, hidden, 1) == 1 ||
        (!s->decoder && osc_seen_size(s, logits, 2) <= osc_seen_size(s, hidden, 2)))
        return;
    osc_match m;
    osc_match_begin(&m, s, head);
    const char *last = OSC_EMIT(&m, "Slice", NULL, osc_name_of(s, hidden), OSC_INTS(&m, -1),
                                OSC_INTS(&m, INT64_MAX), OSC_INTS(&m, 1));
    osc_new_node *copy = osc_emit_copy(&m, head, "");
    if (m.patch && copy->inputs.len) {
        copy->inputs.at[0] = last;
        m.patch->reshaped = reshaped;
    }
    declare_output(&m, osc_name_of(s, logits));
    OSC_PUSH(s->arena, s->notes,
             osc_arena_printf(
                 s->arena,
                 "\"%s\" now holds the last position only, so batches must be padded on the left.",
                 osc_name_of(s, logits)));
}

static void find(osc_scene *s)
{
    const osc_ids *outputs = &s->model->graphs.at[OSC_MAIN_GRAPH].outputs;
    for (size_t i = 0; i < outputs->len; i++)
        if (!s->decoder || osc_same(osc_name_of(s, outputs->at[i]),
                                    s->decoder->outputs.at[s->decoder->plan.logits].name))
            try_output(s, outputs->at[i]);
}

const osc_rewrite osc_rewrite_last_token_logits = {
    .name = "last-token-logits",
    .summary = "Computes the logits of the last position only.",
    .changes = "it changes the shape of the logits",
    .least_opset = 10,
    .keeps_last_position = true,
    .find = find,
};
