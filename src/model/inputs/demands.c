/* A breadth-first walk from an input. One step function for each question says what a user of the
 * value demands, or whether the walk goes on through it. */
#include "model/inputs/demands.h"

enum { MOST_VISITS = 512 };

typedef struct {
    uint32_t value;
    int64_t rank, axis; /* the axis counts from the end, as broadcasting does */
    int64_t scale;      /* input elements for each element along the axis here */
} position;

typedef struct {
    const osc_model *model;
    const osc_node *node;
    uint32_t slot; /* the input of `node` that the walk came in by */
    position at;   /* a step that goes on updates it */
    int64_t answer;
} visit;

typedef bool step(visit *v);

/* The smallest positive answer, or -1. */
static int64_t walk(const osc_model *model, position start, step *take)
{
    if (!model || start.value == OSC_NONE)
        return -1;
    position queue[MOST_VISITS] = {start};
    int64_t best = -1;
    for (size_t done = 0, count = 1; done < count; done++) {
        const osc_value *value = &model->values.at[queue[done].value];
        for (uint32_t c = 0; c < value->consumer_count; c++) {
            visit v = {model, &model->nodes.at[value->consumers[c]], 0, queue[done], -1};
            while (v.node->inputs[v.slot] != v.at.value)
                v.slot++;
            bool goes_on = take(&v);
            if (v.answer > 0 && (best < 0 || v.answer < best))
                best = v.answer;
            v.at.value = osc_node_output(v.node, 0);
            for (size_t seen = 0; goes_on && seen < count; seen++)
                goes_on = queue[seen].value != v.at.value;
            if (goes_on && v.at.value != OSC_NONE && count < MOST_VISITS)
                queue[count++] = v.at;
        }
    }
    return best;
}

static int64_t weight_dim(const visit *v, uint32_t slot, int64_t axis)
{
    const osc_weight *weight = osc_value_stored_weight(v->model, osc_node_input(v->node, slot));
    int64_t size = weight ? osc_shape_dim(&weight->shape, axis) : -1;
    return size <= INT32_MAX ? size : -1;
}

static int64_t small_int(const visit *v, const char *attribute, int64_t otherwise)
{
    int64_t value = osc_node_int(v->node, attribute, otherwise);
    return value >= -INT32_MAX && value <= INT32_MAX ? value : otherwise;
}

static bool keeps_values(const visit *v)
{
    const char *op = v->node->op;
    return osc_same(op, "Concat") || (osc_same(op, "Where") && v->slot > 0) ||
           (v->slot == 0 &&
            osc_among(op, "Cast Identity Reshape Squeeze Unsqueeze Flatten Transpose "
                          "Slice Expand Tile Gather Pad"));
}

static bool step_index(visit *v)
{
    const char *op = v->node->op;
    if (v->slot == 1 && osc_among(op, "Gather GatherElements"))
        v->answer = weight_dim(v, 0, small_int(v, "axis", 0));
    else if (v->slot == 1 && osc_same(op, "GatherBlockQuantized"))
        v->answer = weight_dim(v, 0, small_int(v, "gather_axis", 0));
    else if (v->slot == 0 && (osc_starts(op, "NarrowGather") || osc_starts(op, "QuantizedGather")))
        v->answer = small_int(v, "columns", -1);
    else if (v->slot < 2 && osc_ends(op, "EmbedLayerNormalization"))
        v->answer = weight_dim(v, v->slot + 2, 0);
    else if (v->slot == 0 && osc_among(op, "BeamSearch GreedySearch Sampling"))
        v->answer = small_int(v, "vocab_size", -1);
    return keeps_values(v);
}

int64_t osc_demand_index_bound(const osc_model *model, uint32_t value)
{
    return walk(model, (position){.value = value}, step_index);
}

/* Whether a node takes as many rows of its table as the sequence is long. */
static bool takes_leading_rows(const osc_model *model, const osc_node *node)
{
    if (osc_same(node->op, "Slice"))
        return osc_value_producer(model, osc_node_input(node, 2)) &&
               !osc_value_weight(model, osc_node_input(node, 2));
    const osc_node *source =
        osc_same(node->op, "Gather") ? osc_value_producer(model, osc_node_input(node, 1)) : NULL;
    for (int hops = 0; hops < 4 && source && osc_among(source->op, "Unsqueeze Cast Expand Reshape");
         hops++)
        source = osc_value_producer(model, osc_node_input(source, 0));
    return source &&
           (osc_same(source->op, "Range") ||
            (osc_same(source->op, "Slice") && osc_value_weight(model, osc_node_input(source, 0))));
}

int64_t osc_demand_position_rows(const osc_model *model)
{
    enum { FEWEST_POSITIONS = 16 };
    int64_t fewest = -1;
    for (size_t n = 0; model && n < model->nodes.len; n++) {
        const osc_node *node = &model->nodes.at[n];
        const osc_weight *table = osc_value_stored_weight(model, osc_node_input(node, 0));
        int64_t rows =
            table && takes_leading_rows(model, node) ? osc_shape_dim(&table->shape, -2) : -1;
        if (rows >= FEWEST_POSITIONS && (fewest < 0 || rows < fewest))
            fewest = rows;
    }
    return fewest;
}

static bool step_positive(visit *v)
{
    if ((v->slot == 1 && osc_among(v->node->op, "Div Mod")) ||
        osc_among(v->node->op, "Sqrt Log Reciprocal"))
        v->answer = 1;
    return keeps_values(v) && !osc_same(v->node->op, "Concat");
}

bool osc_demand_positive(const osc_model *model, uint32_t value)
{
    return walk(model, (position){.value = value}, step_positive) > 0;
}

/* Assumes padding that keeps the size, as a front end that ends at a position table has. */
static bool step_convolution(visit *v)
{
    int64_t index = v->at.rank + v->at.axis;
    if (index == 1) {
        v->answer = weight_dim(v, 1, 1) * OSC_MAX(small_int(v, "group", 1), 1);
        return false;
    }
    int64_t stride = index > 1 ? osc_node_int_at(v->node, "strides", (size_t)index - 2, 1) : 1;
    if (stride < 1 || stride > 1024 || v->at.scale > 1024)
        return false;
    v->at.scale *= stride;
    return true;
}

static bool step_transpose(visit *v)
{
    int64_t index = v->at.rank + v->at.axis;
    for (int64_t i = 0; i < v->at.rank; i++) {
        if (osc_node_int_at(v->node, "perm", (size_t)i, v->at.rank - 1 - i) == index) {
            v->at.axis = i - v->at.rank;
            return true;
        }
    }
    return false;
}

/* Looking ids up in a table adds an axis at the end. */
static bool step_embedding(visit *v)
{
    if (v->slot != 1 || !osc_same(v->node->op, "Gather") || weight_dim(v, 0, 1) <= 0 ||
        weight_dim(v, 0, 2) >= 0)
        return false;
    v->at.axis--;
    v->at.rank++;
    return true;
}

static bool step_broadcast(visit *v)
{
    const osc_weight *other =
        osc_value_stored_weight(v->model, osc_node_input(v->node, v->slot ? 0 : 1));
    int64_t size = weight_dim(v, v->slot ? 0 : 1, v->at.axis);
    v->answer = size > 1 ? size * v->at.scale : -1;
    v->at.rank = other ? OSC_MAX(v->at.rank, other->shape.rank) : v->at.rank;
    return size <= 1;
}

static bool step_size(visit *v)
{
    const char *op = v->node->op;
    bool last = v->at.axis == -1;
    if (osc_among(op, "Add Sub Mul Div"))
        return step_broadcast(v);
    if (osc_node_continues_cache(v->node) && (v->slot == 3 || v->slot == 4))
        v->answer = last               ? small_int(v, "head_size", weight_dim(v, 7, 1) * 2)
                    : v->at.axis == -3 ? small_int(v, "kv_num_heads", -1)
                                       : -1;
    if (step_embedding(v))
        return true;
    if (v->slot > 0)
        return false;
    if (osc_among(op, "Conv ConvInteger FusedConv"))
        return step_convolution(v);
    if (osc_same(op, "Transpose"))
        return step_transpose(v);
    if (last && (osc_among(op, "MatMul MatMulInteger") || osc_starts(op, "NarrowMatMul")))
        v->answer = weight_dim(v, 1, -2);
    else if (last && osc_starts(op, "QuantizedLinear"))
        v->answer = weight_dim(v, 3, 0);
    else if (last && osc_same(op, "Gemm") && !small_int(v, "transA", 0))
        v->answer = weight_dim(v, 1, small_int(v, "transB", 0) ? 1 : 0);
    else if (last && osc_same(op, "MatMulNBits"))
        v->answer = small_int(v, "K", -1);
    else if (last && osc_among(op, "LayerNormalization LSTM GRU"))
        v->answer = weight_dim(v, 1, -1);
    else if (v->at.rank + v->at.axis == 1 &&
             osc_among(op, "BatchNormalization InstanceNormalization"))
        v->answer = weight_dim(v, 1, 0);
    return osc_among(op, "Cast Identity Relu Gelu FastGelu Erf Tanh Sigmoid Clip Dropout LeakyRelu "
                         "QuantizeLinear DequantizeLinear DynamicQuantizeLinear");
}

int64_t osc_demand_size(const osc_model *model, uint32_t value, uint32_t rank, uint32_t axis)
{
    return walk(model, (position){value, rank, (int64_t)axis - rank, 1}, step_size);
}

/* A cache goes into a fused attention node, or is extended and handed back as an output. */
static bool step_cache(visit *v)
{
    const char *op = v->node->op;
    uint32_t output = osc_node_output(v->node, 0);
    int64_t axis = small_int(v, "axis", 0);
    if ((osc_node_continues_cache(v->node) && (v->slot == 3 || v->slot == 4)) ||
        (osc_same(op, "MultiHeadAttention") && (v->slot == 6 || v->slot == 7)))
        v->answer = 3;
    else if (osc_same(op, "Concat") && v->slot == 0 && output != OSC_NONE &&
             v->model->values.at[output].is_output)
        v->answer = (axis < 0 ? axis + v->at.rank : axis) + 1;
    return osc_among(op, "Cast Identity");
}

bool osc_demand_cache_axis(const osc_model *model, uint32_t value, uint32_t rank, uint32_t *axis)
{
    int64_t from_one =
        rank < 3 ? -1 : walk(model, (position){.value = value, .rank = rank}, step_cache);
    *axis = (uint32_t)(from_one - 1);
    return from_one > 1 && from_one <= rank;
}

/* The inputs of LSTM, GRU and RNN. */
enum { RECURRENT_DATA = 0, RECURRENT_LENGTHS = 4, RECURRENT_HIDDEN = 5, RECURRENT_CELL = 6 };

static bool is_recurrent(const osc_node *node)
{
    return osc_node_is(node, "LSTM GRU RNN com.microsoft:DynamicQuantizeLSTM");
}

/* Follows an axis through the operators that lie between an input and a recurrent one. */
static bool follows_axis(visit *v)
{
    if (step_embedding(v))
        return true;
    if (v->slot > 0)
        return false;
    if (osc_same(v->node->op, "Transpose"))
        return step_transpose(v);
    return osc_among(v->node->op,
                     "Cast Identity Slice Split Dropout Relu Tanh LayerNormalization") ||
           (v->at.axis < -1 && osc_among(v->node->op, "MatMul Add") && weight_dim(v, 1, -3) < 0);
}

static bool step_batch(visit *v)
{
    if (!is_recurrent(v->node))
        return follows_axis(v);
    int64_t index = v->at.rank + v->at.axis, batch = small_int(v, "layout", 0) ? 0 : 1;
    bool is_state = v->slot == RECURRENT_HIDDEN || v->slot == RECURRENT_CELL;
    if (v->slot == RECURRENT_LENGTHS || ((v->slot == RECURRENT_DATA || is_state) && index == batch))
        v->answer = 1;
    return false;
}

bool osc_demand_batch_axis(const osc_model *model, uint32_t value, uint32_t rank, uint32_t *axis)
{
    for (*axis = 0; *axis < rank; ++*axis)
        if (walk(model, (position){value, rank, (int64_t)*axis - rank, 1}, step_batch) > 0)
            return true;
    return false;
}

static bool step_lengths(visit *v)
{
    if (is_recurrent(v->node) && v->slot == RECURRENT_LENGTHS)
        v->answer = v->node - v->model->nodes.at + 1;
    return keeps_values(v);
}

const osc_node *osc_demand_lengths(const osc_model *model, uint32_t value)
{
    int64_t from_one = walk(model, (position){.value = value}, step_lengths);
    return from_one > 0 ? &model->nodes.at[from_one - 1] : NULL;
}
