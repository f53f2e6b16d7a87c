/* Generation reads the logits of the last position alone, so the head needs no other. */
#include "io/wire/encode.h"
#include "model/onnx/proto.h"
#include "rewrite/match/emit.h"
#include "rewrite/match/query.h"

enum { POSITION_AXIS = 1, MOST_STEPS = 8 };

/* The input that has the logits, if the node treats each position by itself and alike. */
static uint32_t logits_input(const osc_rewrite_context *c, const osc_node *node)
{
    if (osc_node_is(node, "Cast Identity Tanh"))
        return 0;
    for (uint32_t i = 0; i < 2 && osc_node_is(node, "Add Mul Div"); i++) {
        uint32_t other = osc_node_input(node, !i);
        int64_t rank = osc_rank_of(c, other);
        if (rank >= 0 && rank <= 3 && osc_volume_of(c, other, 0, rank - 1) == osc_fixed(c, 1))
            return i;
    }
    return OSC_NONE;
}

static bool is_head(const osc_rewrite_context *c, const osc_node *node)
{
    uint32_t weight = osc_node_input(node, 1);
    const osc_node *tied = osc_value_producer(c->model, weight);
    if (osc_node_is(tied, "Transpose"))
        weight = osc_node_input(tied, 0);
    return osc_node_is(node, "com.microsoft:MatMulNBits") ||
           osc_node_is_ours(node, "NarrowMatMul Linear QuantizedLinear") ||
           (osc_node_is(node, "MatMul") && osc_rank_of(c, weight) == 2 &&
            osc_value_stored_weight(c->model, weight));
}

/* Whether this output of a graph comes from a head that nothing else needs. A merged decoder has
 * one in each branch of an If. */
static bool can_shorten(const osc_rewrite_context *c, uint32_t logits, bool *has_positions)
{
    const osc_node *node = osc_value_producer(c->model, logits);
    if (!node || c->model->values.at[logits].consumer_count)
        return false;
    if (osc_node_is(node, "If")) {
        uint32_t position = 0, branches = 0;
        while (node->outputs[position] != logits)
            position++;
        for (uint32_t i = 0; i < node->attribute_count; i++) {
            uint32_t graph = node->attributes[i].graph;
            branches +=
                graph != OSC_NONE && position < c->model->graphs.at[graph].outputs.len &&
                can_shorten(c, c->model->graphs.at[graph].outputs.at[position], has_positions);
        }
        return branches == 2;
    }
    for (int step = 0; !is_head(c, node); step++) {
        uint32_t input = osc_node_input(node, logits_input(c, node));
        if (step == MOST_STEPS || osc_only_reader(c, input) != node ||
            !(node = osc_value_producer(c->model, input)))
            return false;
    }
    uint32_t hidden = osc_node_input(node, 0);
    *has_positions |= osc_fixed_dim_of(c, hidden, POSITION_AXIS) != 1;
    return osc_rank_of(c, hidden) == 3 &&
           (c->use->logits ||
            osc_fixed_dim_of(c, node->outputs[0], 2) > osc_fixed_dim_of(c, hidden, 2));
}

/* Copies a message, and follows `path` down to the positions' dimension, which becomes 1. */
static void put_shortened(osc_buf *out, osc_str bytes, const uint32_t *path)
{
    osc_pb message = {.rest = bytes};
    size_t seen = 0;
    for (osc_pb_field field; osc_pb_next(&message, &field);) {
        osc_buf inner = {.arena = out->arena};
        if (field.number != *path || (!path[1] && seen++ != POSITION_AXIS)) {
            osc_pb_put_field(out, &field);
            continue;
        }
        if (path[1])
            put_shortened(&inner, field.bytes, path + 1);
        else
            osc_pb_put_int(&inner, OSC_ONNX_DIM_VALUE, 1);
        osc_pb_put_message(out, field.number, &inner);
    }
}

static void declare_shortened(osc_rewrite_context *c, uint32_t logits)
{
    static const uint32_t path[] = {OSC_ONNX_INFO_TYPE, OSC_ONNX_TYPE_TENSOR, OSC_ONNX_TYPE_SHAPE,
                                    OSC_ONNX_SHAPE_DIM, 0};
    osc_str *declared = c->model->values.at[logits].declared;
    osc_buf info = {.arena = &c->model->arena};
    put_shortened(&info, declared[OSC_AS_OUTPUT], path);
    declared[OSC_AS_OUTPUT] = (osc_str){info.at, info.len};
    declared[OSC_AS_INNER] = (osc_str){0};
}

static uint32_t emit_for_last_position(osc_rewrite_context *c, const osc_node *node)
{
    uint32_t position = is_head(c, node) ? 0 : logits_input(c, node),
             input = node->inputs[position];
    input = is_head(c, node) ? OSC_EMIT(c, "Slice", input, OSC_INTS(c, -1), OSC_INTS(c, INT64_MAX),
                                        OSC_INTS(c, POSITION_AXIS))
                             : emit_for_last_position(c, osc_value_producer(c->model, input));
    uint32_t output = osc_emit_copy(c, node);
    osc_set_input(c, position, input);
    return output;
}

static void shorten(osc_rewrite_context *c, uint32_t logits)
{
    const osc_node *node = osc_value_producer(c->model, logits);
    if (!c->is_trial)
        declare_shortened(c, logits);
    if (!osc_node_is(node, "If")) {
        osc_begin_match(c, node->graph, node);
        osc_replace(c, logits, emit_for_last_position(c, node));
        return;
    }
    for (uint32_t position = 0; position < node->output_count; position++)
        for (uint32_t i = 0; node->outputs[position] == logits && i < node->attribute_count; i++)
            if (node->attributes[i].graph != OSC_NONE)
                shorten(c, c->model->graphs.at[node->attributes[i].graph].outputs.at[position]);
}

static void rewrite_model(osc_rewrite_context *c)
{
    osc_ids outputs = c->model->graphs.at[OSC_MAIN_GRAPH].outputs;
    for (size_t i = 0; i < outputs.len; i++) {
        const char *name = c->model->values.at[outputs.at[i]].name;
        bool has_positions = false;
        if ((c->use->logits && !osc_same(name, c->use->logits)) ||
            !can_shorten(c, outputs.at[i], &has_positions) || !has_positions)
            continue;
        shorten(c, outputs.at[i]);
        OSC_PUSH(c->arena, c->notes,
                 osc_arena_printf(c->arena,
                                  "\"%s\" now holds the last position only, so batches must be "
                                  "padded on the left.",
                                  name));
    }
}

const osc_rewrite osc_rewrite_last_token_logits = {
    .name = "last-token-logits",
    .family = OSC_FAMILY_UNNEEDED_ROWS,
    .summary = "Computes the logits of the last position only.",
    .changes = "it changes the shape of the logits",
    .least_opset = 10,
    .keeps_numbers = true,
    .keeps_last_position = true,
    .rewrite_model = rewrite_model,
};
