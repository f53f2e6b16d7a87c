/* One pass over the nodes of every graph, in the order in which they run. */
#include "rewrite/normalize/normalize.h"

#include "io/wire/protobuf.h"
#include "model/graph/edit.h"
#include "model/onnx/proto.h"
#include "rewrite/match/emit.h"
#include "rewrite/match/flow.h"
#include "rewrite/match/query.h"
#include "rewrite/normalize/normalizer.h"

static bool keeps_axis_order(const osc_node *transpose)
{
    const osc_attribute *order = osc_node_attribute(transpose, "perm");
    for (size_t i = 0; order && i < order->ints.len; i++)
        if (order->ints.at[i] != (int64_t)i)
            return false;
    return order && order->ints.len;
}

/* Adds to `key` the fixed sizes that the file declares for a value but that are not proved, and
 * gives whether there are any. They are often wrong, as when only a model's inputs were given a
 * free batch size. ONNX Runtime plans its buffers by them, so they must not reach other nodes. */
static bool add_unproved_sizes(const osc_rewrite_context *c, uint32_t value, osc_buf *key)
{
    size_t start = key->len;
    for (osc_declaration list = 0; value != OSC_NONE && list < OSC_DECLARATIONS; list++) {
        osc_str type = osc_pb_member(c->model->values.at[value].declared[list], OSC_ONNX_INFO_TYPE);
        osc_str tensor = osc_pb_member(type, OSC_ONNX_TYPE_TENSOR);
        osc_pb shape = {.rest = osc_pb_member(tensor, OSC_ONNX_TYPE_SHAPE)};
        int64_t axis = 0;
        for (osc_pb_field dim; osc_pb_next(&shape, &dim); axis++) {
            int64_t size = osc_pb_int_member(dim.bytes, OSC_ONNX_DIM_VALUE, -1);
            if (size >= 0 && size != osc_fixed_dim_of(c, value, axis))
                osc_buf_add(key, (int64_t[]){axis, size}, 2 * sizeof(int64_t));
        }
    }
    return key->len > start;
}

/* Whether a value comes from a pair of QuantizeLinear and DequantizeLinear. */
static bool is_quantized_activation(const osc_model *model, uint32_t value)
{
    const osc_node *last = osc_value_producer(model, value);
    const osc_node *first = last ? osc_value_producer(model, osc_node_input(last, 0)) : NULL;
    return first && osc_same(first->op, "QuantizeLinear") && osc_same(last->op, "DequantizeLinear");
}

/* If a copy in front of an output goes, its input takes over what is declared for the output. That
 * must not mislead the input's other readers: not by a fixed size, and not by a wrong name for a
 * free one, unless the names are taken on trust anyway. */
static bool would_spread_declaration(const osc_rewrite_context *c, uint32_t input, uint32_t output)
{
    if (input == OSC_NONE || !c->model->values.at[output].is_output)
        return false;
    bool has_other_readers = c->model->values.at[input].consumer_count > 1;
    return (has_other_readers && c->inference->assumption == OSC_ASSUME_NOTHING) ||
           add_unproved_sizes(c, output, &(osc_buf){.arena = c->arena});
}

/* The input that the node's first output always equals, or OSC_NONE. */
static uint32_t copied_input(const osc_rewrite_context *c, const osc_node *node)
{
    enum { DROPOUT_TRAINING_MODE = 2, FIRST_OPSET_WITHOUT_IS_TEST = 7 };
    uint32_t input = osc_node_input(node, 0), output = node->outputs[0];
    osc_dtype type = osc_known(c, input)->type;
    bool keeps_shape = osc_have_same_shape(c, input, output), is_copy = false;
    osc_tensor_part part;
    if (would_spread_declaration(c, input, output))
        return OSC_NONE;
    if (osc_node_is(node, "Identity")) {
        is_copy = true;
    } else if (is_quantized_activation(c->model, input)) {
        /* ONNX Runtime would merge two pairs that came to touch, and round with another scale. */
        is_copy = false;
    } else if (osc_node_is(node, "Concat Sum Max Min")) {
        is_copy = node->input_count == 1;
    } else if (osc_node_is(node, "Cast CastLike")) {
        is_copy = osc_dtype_is_plain(type) && type == osc_known(c, output)->type;
    } else if (osc_node_is(node, "Reshape Expand Flatten Squeeze")) {
        is_copy = keeps_shape;
    } else if (osc_node_is(node, "Slice")) {
        is_copy = keeps_shape && osc_is_part(c, output, &part);
    } else if (osc_node_is(node, "Transpose")) {
        is_copy = keeps_axis_order(node);
    } else if (osc_node_is(node, "Mul Div And")) {
        is_copy = keeps_shape && osc_scalar(c, osc_node_input(node, 1)) == 1;
    } else if (osc_node_is(node, "Dropout")) {
        uint32_t trains = osc_node_input(node, DROPOUT_TRAINING_MODE);
        is_copy = c->model->opset >= FIRST_OPSET_WITHOUT_IS_TEST &&
                  (trains == OSC_NONE || osc_scalar(c, trains) == 0);
    }
    return is_copy ? input : OSC_NONE;
}

/* A graph's output that is merged with another becomes an Identity, which takes sequences and
 * optional values only in later opsets. */
static bool gives_uncopyable_output(const osc_rewrite_context *c, const osc_node *node)
{
    uint32_t output = node->outputs[0];
    return c->model->values.at[output].is_output && !osc_dtype_is_plain(osc_known(c, output)->type);
}

/* Replaces the node's outputs with those of an earlier node that computes the same. ONNX Runtime's
 * integer kernels need each quantized node to have its own QuantizeLinear and DequantizeLinear. */
static void merge_node(osc_normalizer *n, const osc_node *node)
{
    osc_model *model = n->c.model;
    if (osc_among(node->op, "QuantizeLinear DequantizeLinear") ||
        gives_uncopyable_output(&n->c, node))
        return;
    osc_key_begin(n, OSC_KEY_OF_NODE);
    osc_buf_printf(&n->key, "%s:%s %u %u ", node->domain, node->op, node->input_count,
                   node->output_count);
    bool swaps =
        node->input_count == 2 && osc_node_has_trait(node, OSC_OP_COMMUTES) &&
        osc_model_resolve(model, node->inputs[0]) > osc_model_resolve(model, node->inputs[1]);
    for (uint32_t i = 0; i < node->input_count; i++) {
        uint32_t input = osc_model_resolve(model, node->inputs[i ^ swaps]);
        osc_buf_add(&n->key, &input, sizeof input);
    }
    for (uint32_t o = 0; o < node->output_count; o++) {
        osc_buf_text(&n->key, node->outputs[o] == OSC_NONE ? "-" : "+");
        add_unproved_sizes(&n->c, node->outputs[o], &n->key);
    }
    for (uint32_t i = 0; i < node->attribute_count; i++) {
        const osc_attribute *attribute = &node->attributes[i];
        osc_buf_printf(&n->key, "%s %zu ", attribute->name, attribute->bytes.len);
        osc_buf_add(&n->key, attribute->bytes.at, attribute->bytes.len);
    }
    const osc_node *first = osc_value_producer(model, osc_key_first(n, node->outputs[0]));
    for (uint32_t o = 0; first && first != node && o < node->output_count; o++)
        osc_model_replace(model, node->outputs[o], first->outputs[o]);
}

/* Sizes of a tensor that is always empty are left to be computed. ONNX Runtime's own optimizer
 * would put a -1 beside a constant 0 in a Reshape, and then refuse the model. */
static bool is_from_empty_shape(osc_normalizer *n, const osc_node *node, uint32_t output)
{
    const osc_rewrite_context *c = &n->c;
    uint32_t input = osc_node_input(node, 0);
    bool follows = osc_node_is(node, "Shape Size") &&
                   osc_volume_of(c, input, 0, osc_rank_of(c, input)) == osc_fixed(c, 0);
    for (uint32_t i = 0; osc_known(c, output)->integers && i < node->input_count; i++)
        follows |= node->inputs[i] != OSC_NONE && n->is_from_empty_shape[node->inputs[i]];
    return n->is_from_empty_shape[output] = follows;
}

/* torch.export spells chunk() and split() as a SplitToSequence, with a SequenceAt for each part.
 * Gives the part as a Slice, or OSC_NONE. */
static uint32_t slice_for_sequence_item(osc_rewrite_context *c, const osc_node *node)
{
    const osc_node *split = osc_node_is(node, "SequenceAt")
                                ? osc_made_by(c, osc_node_input(node, 0), "SplitToSequence")
                                : NULL;
    if (!split || !osc_node_int(split, "keepdims", 1))
        return OSC_NONE;
    /* The lengths are a list, or one number for all parts. */
    const osc_inferred *lengths = osc_known(c, osc_node_input(split, 1));
    double position = osc_scalar(c, osc_node_input(node, 1));
    if (!lengths->integers ||
        !(position >= 0 && position < (lengths->rank ? lengths->count : INT32_MAX)))
        return OSC_NONE;
    int64_t end = 0, length = 0;
    for (uint32_t i = 0; i < lengths->count && i <= position; i++) {
        length = osc_number_of(c, lengths->integers[i], -1);
        if (length < 0 || length > INT32_MAX)
            return OSC_NONE;
        end += lengths->rank ? length : length * ((int64_t)position + 1);
    }
    return OSC_EMIT(c, "Slice", osc_node_input(split, 0), OSC_INTS(c, end - length),
                    OSC_INTS(c, end), OSC_INTS(c, osc_node_int(split, "axis", 0)));
}

/* A value that is simpler than one of the node's outputs and always equals it, or OSC_NONE. */
static uint32_t simpler_value(osc_normalizer *n, const osc_node *node, uint32_t position)
{
    osc_rewrite_context *c = &n->c;
    uint32_t output = node->outputs[position];
    uint32_t simpler = position == 0 ? copied_input(c, node) : OSC_NONE;
    if (simpler != OSC_NONE || !osc_node_has_trait(node, OSC_OP_IS_PURE) ||
        is_from_empty_shape(n, node, output) || !osc_may_fold(c, output))
        return simpler;
    if ((simpler = osc_fold_small_constant(n, output)) != OSC_NONE ||
        (simpler = osc_rebuild_sizes(n, output)) != OSC_NONE ||
        (simpler = osc_fold_transposed_weight(n, output)) != OSC_NONE ||
        (simpler = slice_for_sequence_item(c, node)) != OSC_NONE)
        return simpler;
    osc_dtype type = osc_known(c, output)->type;
    if (osc_node_is(node, "CastLike") && osc_dtype_is_plain(type))
        return osc_emit_cast(c, osc_node_input(node, 0), type);
    return OSC_NONE;
}

/* An output needs a node of its own, so an Identity in front of one would only be put back. */
static bool is_needed_identity(const osc_model *model, const osc_node *node)
{
    const osc_node *producer = osc_value_producer(model, osc_node_input(node, 0));
    return osc_node_is(node, "Identity") && model->values.at[node->outputs[0]].is_output &&
           !model->values.at[node->outputs[0]].consumer_count &&
           (!producer || producer->graph != node->graph);
}

static void normalize_node(osc_normalizer *n, osc_node *node)
{
    osc_model *model = n->c.model;
    if (osc_node_output(node, 0) == OSC_NONE || is_needed_identity(model, node))
        return;
    if (osc_node_is(node, "Constant")) {
        osc_merge_weight(n, node->outputs[0]);
        return;
    }
    bool stays = false;
    for (uint32_t o = 0; o < node->output_count; o++) {
        uint32_t simpler = node->outputs[o] == OSC_NONE ? OSC_NONE : simpler_value(n, node, o);
        osc_model_replace(model, node->outputs[o], simpler);
        stays |= simpler == OSC_NONE;
    }
    uint32_t target = osc_node_is(node, "Reshape") ? osc_node_input(node, 1) : OSC_NONE;
    if (stays && target != OSC_NONE && !n->is_from_empty_shape[target])
        osc_fix_reshape_target(n, node);
    if (stays && model->values.at[node->outputs[0]].replacement == OSC_NONE &&
        osc_node_has_trait(node, OSC_OP_IS_PURE))
        merge_node(n, node);
}

/* A new value has no facts of its own yet, so a node goes on reading the old one where only that
 * has them. Settling the model replaces it later. */
static uint32_t latest_known(const osc_rewrite_context *c, uint32_t value)
{
    uint32_t latest = osc_model_resolve(c->model, value);
    return latest < c->inference->value_count ? latest : value;
}

static void normalize_graph(osc_normalizer *n, uint32_t id)
{
    osc_model *model = n->c.model;
    osc_graph graph = model->graphs.at[id];
    osc_begin_match(&n->c, id, NULL);
    for (size_t i = 0; i < graph.inputs.len; i++)
        osc_note_sizes(n, graph.inputs.at[i]);
    for (uint32_t i = 0; i < graph.node_count; i++) {
        osc_node *node = &model->nodes.at[graph.first_node + i];
        for (uint32_t input = 0; input < node->input_count; input++)
            node->inputs[input] = latest_known(&n->c, node->inputs[input]);
        for (uint32_t a = 0; a < node->attribute_count; a++)
            if (node->attributes[a].graph != OSC_NONE)
                normalize_graph(n, node->attributes[a].graph);
        osc_begin_match(&n->c, id, node);
        normalize_node(n, node);
        for (uint32_t o = 0; o < node->output_count; o++)
            if (osc_model_resolve(model, node->outputs[o]) == node->outputs[o])
                osc_note_sizes(n, node->outputs[o]);
    }
}

osc_status osc_normalize(osc_model *model, const osc_inference *inference, osc_error *err)
{
    static const osc_rewrite normalization = {.name = "normalize"};
    osc_arena arena = {0};
    osc_normalizer n = {
        .c = {.arena = &arena, .model = model, .inference = inference, .rewrite = &normalization},
        .key.arena = &arena,
        .keys.arena = &arena,
        .sourced_sizes.arena = &arena,
    };
    if (!(n.is_from_empty_shape = OSC_NEW(&arena, bool, model->values.len)))
        return OSC_FAIL_MEMORY(err);
    for (uint32_t v = 0; v < inference->value_count; v++) {
        const osc_value *value = &model->values.at[v];
        n.c.graph = value->graph;
        if (!value->is_dead && value->producer == OSC_NONE)
            osc_merge_weight(&n, v);
    }
    normalize_graph(&n, OSC_MAIN_GRAPH);
    osc_arena_finish(&arena, &model->arena);
    return osc_model_settle(model, err);
}
