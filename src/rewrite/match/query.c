/* Answers from the graph and from inference. */
#include "rewrite/match/query.h"

#include <math.h>

const osc_node *osc_made_by(const osc_rewrite_context *c, uint32_t value, const char *ops)
{
    const osc_node *node = osc_value_producer(c->model, value);
    return node && node->graph == c->graph && osc_node_is(node, ops) ? node : NULL;
}

const osc_node *osc_only_reader(const osc_rewrite_context *c, uint32_t value)
{
    if (value == OSC_NONE || c->model->values.at[value].is_output)
        return NULL;
    const osc_value *v = &c->model->values.at[value];
    const osc_node *reader = NULL;
    for (uint32_t i = 0; i < v->consumer_count; i++) {
        const osc_node *node = &c->model->nodes.at[v->consumers[i]];
        if (osc_node_is(node, "Shape Size"))
            continue;
        if (reader || node->graph != v->graph)
            return NULL;
        reader = node;
    }
    return reader && osc_node_output(reader, 0) != OSC_NONE ? reader : NULL;
}

const osc_node *osc_only_consumer(const osc_rewrite_context *c, uint32_t value)
{
    const osc_node *reader = osc_only_reader(c, value);
    return reader && c->model->values.at[value].consumer_count == 1 ? reader : NULL;
}

uint32_t osc_other_input(const osc_node *node, uint32_t value)
{
    if (!node || node->input_count != 2 || (node->inputs[0] == value) == (node->inputs[1] == value))
        return OSC_NONE;
    return node->inputs[node->inputs[0] == value];
}

bool osc_is_elementwise(const osc_node *node)
{
    if (osc_node_is(node, "com.microsoft:FastGelu"))
        return node->input_count == 1;
    return osc_node_is_ours(node, "Elementwise Gated") ||
           osc_node_is(
               node, "Add Sub Mul Div Pow Sum Mean Max Min Neg Abs Sign Floor Ceil Round Sqrt "
                     "Reciprocal Exp Log Sin Cos Tanh Erf Relu LeakyRelu PRelu Clip Elu Selu Celu "
                     "Sigmoid HardSigmoid Swish HardSwish Gelu Softplus Softsign Mish Where "
                     "Greater GreaterOrEqual Less LessOrEqual com.microsoft:Gelu "
                     "com.microsoft:QuickGelu");
}

double osc_scalar(const osc_rewrite_context *c, uint32_t value)
{
    const osc_inferred *known = osc_known(c, value);
    int64_t integer;
    if (known->count == 1 && known->numbers)
        return known->numbers[0];
    if (known->count == 1 && known->integers &&
        osc_size_is_fixed(c->inference->sizes, known->integers[0], &integer))
        return (double)integer;
    return NAN;
}

bool osc_node_sizes(const osc_rewrite_context *c, const osc_node *node, const char *attribute,
                    uint32_t input, osc_size_list *out)
{
    const osc_attribute *listed = node ? osc_node_attribute(node, attribute) : NULL;
    if (!listed) {
        const osc_inferred *known = osc_known(c, node ? osc_node_input(node, input) : OSC_NONE);
        *out = (osc_size_list){known->integers, known->integers ? known->count : 0};
        return known->integers != NULL;
    }
    osc_size *sizes = OSC_NEW(c->arena, osc_size, listed->ints.len);
    for (size_t i = 0; sizes && i < listed->ints.len; i++)
        sizes[i] = osc_fixed(c, listed->ints.at[i]);
    *out = (osc_size_list){sizes, sizes ? listed->ints.len : 0};
    return sizes != NULL;
}

uint32_t osc_reduced_axes(const osc_rewrite_context *c, const osc_node *reduce)
{
    osc_size_list axes;
    uint32_t bits = 0;
    osc_node_sizes(c, reduce, "axes", 1, &axes);
    for (size_t i = 0; i < axes.len; i++) {
        int64_t axis =
            osc_axis_of(c, osc_node_input(reduce, 0), osc_number_of(c, axes.at[i], INT64_MAX));
        if (axis < 0)
            return 0;
        bits |= 1U << axis;
    }
    return bits;
}

osc_size osc_fixed(const osc_rewrite_context *c, int64_t number)
{
    return osc_size_of(c->inference->sizes, number);
}

osc_size osc_sum(const osc_rewrite_context *c, osc_size a, osc_size b)
{
    bool are_known = a != OSC_NO_SIZE && b != OSC_NO_SIZE;
    return are_known ? osc_size_add(c->inference->sizes, a, b) : OSC_NO_SIZE;
}

osc_size osc_product(const osc_rewrite_context *c, osc_size a, osc_size b)
{
    bool are_known = a != OSC_NO_SIZE && b != OSC_NO_SIZE;
    return are_known ? osc_size_multiply(c->inference->sizes, a, b) : OSC_NO_SIZE;
}

int64_t osc_number_of(const osc_rewrite_context *c, osc_size size, int64_t otherwise)
{
    int64_t number;
    bool is_fixed = size != OSC_NO_SIZE && osc_size_is_fixed(c->inference->sizes, size, &number);
    return is_fixed ? number : otherwise;
}

int64_t osc_rank_of(const osc_rewrite_context *c, uint32_t value)
{
    return osc_known(c, value)->has_rank ? (int64_t)osc_known(c, value)->rank : -1;
}

int64_t osc_axis_of(const osc_rewrite_context *c, uint32_t value, int64_t axis)
{
    int64_t rank = osc_rank_of(c, value);
    return axis < -rank || axis >= rank ? -1 : axis < 0 ? axis + rank : axis;
}

osc_size osc_dim_of(const osc_rewrite_context *c, uint32_t value, int64_t axis)
{
    axis = osc_axis_of(c, value, axis);
    return axis < 0 ? OSC_NO_SIZE : osc_known(c, value)->dims[axis];
}

int64_t osc_fixed_dim_of(const osc_rewrite_context *c, uint32_t value, int64_t axis)
{
    return osc_number_of(c, osc_dim_of(c, value, axis), -1);
}

osc_size osc_volume_of(const osc_rewrite_context *c, uint32_t value, int64_t first, int64_t end)
{
    osc_size volume = first < 0 || end > osc_rank_of(c, value) ? OSC_NO_SIZE : osc_fixed(c, 1);
    for (int64_t axis = first; volume != OSC_NO_SIZE && axis < end; axis++)
        volume = osc_product(c, volume, osc_dim_of(c, value, axis));
    return volume;
}

bool osc_has_dims(const osc_rewrite_context *c, uint32_t value, const osc_size *dims, size_t rank)
{
    return osc_rank_of(c, value) == (int64_t)rank &&
           (!rank || !memcmp(osc_known(c, value)->dims, dims, rank * sizeof *dims));
}

bool osc_have_same_shape(const osc_rewrite_context *c, uint32_t a, uint32_t b)
{
    const osc_inferred *known = osc_known(c, a);
    return known->has_rank && osc_has_dims(c, b, known->dims, known->rank);
}

bool osc_is_repeated_in(const osc_rewrite_context *c, uint32_t value, uint32_t whole)
{
    for (int64_t back = 1; back <= osc_rank_of(c, whole); back++)
        if ((back > osc_rank_of(c, value) || osc_fixed_dim_of(c, value, -back) == 1) &&
            osc_fixed_dim_of(c, whole, -back) != 1)
            return true;
    return false;
}

/* An index as ONNX reads it, which is from the end if it is negative. */
static osc_size from_start(const osc_rewrite_context *c, osc_size index, osc_size length)
{
    osc_sizes *sizes = c->inference->sizes;
    osc_size zero = osc_fixed(c, 0);
    if (length == OSC_NO_SIZE)
        return OSC_NO_SIZE;
    if (osc_size_at_most(sizes, zero, index))
        return index;
    if (osc_number_of(c, index, 0) >= 0)
        return OSC_NO_SIZE;
    osc_size first = osc_sum(c, length, index);
    return osc_size_at_most(sizes, first, zero)   ? zero
           : osc_size_at_most(sizes, zero, first) ? first
                                                  : OSC_NO_SIZE;
}

static bool is_part_by_slice(const osc_rewrite_context *c, const osc_node *slice,
                             osc_tensor_part *out)
{
    enum { STARTS = 1, AXES = 3, STEPS = 4 };
    osc_size_list starts, axes, steps;
    bool has_axes = osc_node_sizes(c, slice, "axes", AXES, &axes);
    bool has_steps = osc_node_sizes(c, slice, "steps", STEPS, &steps);
    if (!osc_node_sizes(c, slice, "starts", STARTS, &starts) ||
        (has_axes ? axes.len != starts.len : osc_node_input(slice, AXES) != OSC_NONE) ||
        (has_steps ? steps.len != starts.len : osc_node_input(slice, STEPS) != OSC_NONE))
        return false;
    size_t axes_cut = 0;
    for (size_t i = 0; i < starts.len; i++) {
        int64_t axis = has_axes ? osc_number_of(c, axes.at[i], INT64_MAX) : (int64_t)i;
        axis = osc_axis_of(c, out->whole, axis);
        if (axis < 0 || (has_steps && osc_number_of(c, steps.at[i], 0) != 1))
            return false;
        osc_size length = osc_dim_of(c, out->whole, axis);
        osc_size count = osc_dim_of(c, slice->outputs[0], axis);
        axes_cut += count != length;
        if (count == length && axes_cut)
            continue;
        out->axis = axis;
        out->count = count;
        out->first = count == length ? osc_fixed(c, 0) : from_start(c, starts.at[i], length);
    }
    return axes_cut <= 1;
}

bool osc_is_part(const osc_rewrite_context *c, uint32_t value, osc_tensor_part *out)
{
    const osc_node *cut = osc_made_by(c, value, "Slice Split Gather");
    /* Finding where a part starts takes a step for each part before it. */
    enum { MOST_PARTS = 64 };
    if (!cut || cut->output_count > MOST_PARTS)
        return false;
    uint32_t whole = osc_node_input(cut, 0);
    *out =
        (osc_tensor_part){.whole = whole, .axis = -1, .first = OSC_NO_SIZE, .count = OSC_NO_SIZE};
    if (osc_node_is(cut, "Slice")) {
        if (!is_part_by_slice(c, cut, out))
            return false;
    } else if ((out->axis = osc_axis_of(c, whole, osc_node_int(cut, "axis", 0))) < 0) {
        return false;
    } else if (osc_node_is(cut, "Split")) {
        out->first = osc_fixed(c, 0);
        for (uint32_t i = 0; cut->outputs[i] != value; i++)
            out->first = osc_sum(c, out->first, osc_dim_of(c, cut->outputs[i], out->axis));
        out->count = osc_dim_of(c, value, out->axis);
    } else {
        const osc_inferred *index = osc_known(c, osc_node_input(cut, 1));
        if (index->integers && index->count == 1)
            out->first = from_start(c, index->integers[0], osc_dim_of(c, whole, out->axis));
        out->count = osc_fixed(c, 1);
    }
    return out->first != OSC_NO_SIZE && out->count != OSC_NO_SIZE;
}
