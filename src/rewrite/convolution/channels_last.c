/* One rule for each kind of node that can work with its channels last. */
#include "rewrite/convolution/channels_last.h"

#include "rewrite/convolution/affine.h"
#include "rewrite/convolution/conv.h"
#include "rewrite/match/emit.h"
#include "rewrite/match/flow.h"
#include "rewrite/match/function.h"
#include "rewrite/match/query.h"
#include "rewrite/norm/norm.h"

#define REDUCTIONS "ReduceMean ReduceSum ReduceMax ReduceMin ReduceL2 GlobalAveragePool"
#define NORMS "InstanceNormalization BatchNormalization"

enum { MOST_RANK = 4, MOMENTS_NAMES = 4 };

bool osc_channels_last_open(osc_rewrite_context *c, osc_channels_last *out)
{
    const osc_model *model = c->model;
    *out = (osc_channels_last){.c = c,
                               .forms = osc_arena_links(c->arena, model->values.len),
                               .feeds_conv = OSC_NEW(c->arena, bool, model->values.len)};
    if (!out->forms || !out->feeds_conv)
        return false;
    for (size_t n = model->order.len; n-- > 0;) {
        const osc_node *node = &model->nodes.at[model->order.at[n]];
        uint32_t output = osc_node_output(node, 0);
        bool passes =
            osc_is_elementwise(node) || osc_node_is(node, "Concat Split Slice Pad " NORMS);
        if (!osc_node_is(node, "Conv") &&
            !(passes && output != OSC_NONE && out->feeds_conv[output]))
            continue;
        for (uint32_t i = 0; i < node->input_count; i++)
            if (node->inputs[i] != OSC_NONE)
                out->feeds_conv[node->inputs[i]] = true;
    }
    return true;
}

/* Whether a value has its channels last without a Transpose. */
static bool has_channels_last(const osc_channels_last *l, uint32_t value)
{
    return value != OSC_NONE && l->forms[value] != OSC_NONE &&
           l->c->model->values.at[value].graph == l->c->graph;
}

/* Where an axis goes, and where the one at a position has come from. */
static int64_t moved(int64_t axis, int64_t rank)
{
    return axis == 0 ? 0 : axis == 1 ? rank - 1 : axis - 1;
}

static int64_t source_of(int64_t position, int64_t rank)
{
    return position == 0 ? 0 : position == rank - 1 ? 1 : position + 1;
}

uint32_t osc_emit_channels_last(const osc_channels_last *l, uint32_t value, int64_t rank)
{
    osc_rewrite_context *c = l->c;
    int64_t own_rank = osc_rank_of(c, value) < 0 ? rank : osc_rank_of(c, value);
    if (own_rank == rank && has_channels_last(l, value))
        return l->forms[value];
    return osc_emit_channels_to_end(c, osc_emit_with_rank(c, value, own_rank, rank), rank);
}

/* Declares the sizes of `like`, in their new order, for an output of ours. */
static void declare(osc_rewrite_context *c, uint32_t form, uint32_t like, int64_t rank)
{
    int64_t dims[MOST_RANK];
    for (int64_t position = 0; position < rank; position++)
        dims[position] = osc_fixed_dim_of(c, like, source_of(position, rank));
    osc_declare(c, form, OSC_AS_INNER,
                &(osc_shape){.type = OSC_FLOAT32, .rank = (uint32_t)rank, .dims = dims}, true);
}

void osc_give_channels_last(const osc_channels_last *l, uint32_t value, uint32_t form, int64_t rank)
{
    if (value == OSC_NONE)
        return;
    if (osc_node_is_ours(l->c->latest, "ChannelsLastConv ChannelMeans"))
        declare(l->c, form, value, rank);
    l->forms[value] = form;
    osc_replace(l->c, value, osc_emit_channels_to_front(l->c, form, rank));
}

/* ---- Nodes that only move elements, or treat each by itself ---- */

/* Copies the node with these inputs, whose number is its own. The outputs are given later. */
static osc_node *emit_copy_with(const osc_channels_last *l, const uint32_t *inputs)
{
    osc_emit_copy_with(l->c, l->c->anchor, inputs);
    return l->c->latest;
}

static void give_outputs(const osc_channels_last *l, const osc_node *copy, int64_t rank)
{
    const osc_node *node = l->c->anchor;
    for (uint32_t o = 0; copy && o < node->output_count; o++)
        osc_give_channels_last(l, node->outputs[o], osc_node_output(copy, o), rank);
}

/* A copy of the node's inputs, with the first in its new form. NULL if memory ran out. */
static uint32_t *inputs_with_form(const osc_channels_last *l)
{
    const osc_node *node = l->c->anchor;
    uint32_t *inputs = OSC_NEW(l->c->arena, uint32_t, node->input_count);
    for (uint32_t i = 0; inputs && i < node->input_count; i++)
        inputs[i] = i ? node->inputs[i] : l->forms[node->inputs[0]];
    return inputs;
}

/* A small operand in the new layout is no reason to transpose a large one. */
static void continue_joining(const osc_channels_last *l, const osc_node *node)
{
    osc_rewrite_context *c = l->c;
    uint32_t out = node->outputs[0];
    bool is_concat = osc_node_is(node, "Concat"), has_form = false;
    int64_t rank = osc_rank_of(c, out), axis = osc_axis_of(c, out, osc_node_int(node, "axis", 0));
    for (uint32_t i = 0; i < node->input_count; i++) {
        uint32_t input = node->inputs[i];
        if (input != OSC_NONE && osc_rank_of(c, input) < 0)
            return;
        has_form |= has_channels_last(l, input) && osc_rank_of(c, input) == rank &&
                    !osc_is_repeated_in(c, input, out);
    }
    uint32_t *inputs =
        has_form && axis >= 0 ? OSC_NEW(c->arena, uint32_t, node->input_count) : NULL;
    if (!inputs)
        return;
    for (uint32_t i = 0; i < node->input_count; i++) {
        uint32_t input = node->inputs[i];
        bool is_single = input == OSC_NONE ||
                         osc_volume_of(c, input, 0, osc_rank_of(c, input)) == osc_fixed(c, 1);
        inputs[i] = is_single && !has_channels_last(l, input)
                        ? input
                        : osc_emit_channels_last(l, input, rank);
    }
    const osc_node *copy = emit_copy_with(l, inputs);
    if (is_concat)
        osc_set_int(c, "axis", moved(axis, rank));
    give_outputs(l, copy, rank);
}

static void continue_split(const osc_channels_last *l, const osc_node *node, int64_t rank)
{
    int64_t axis = osc_axis_of(l->c, node->inputs[0], osc_node_int(node, "axis", 0));
    uint32_t *inputs = axis >= 0 ? inputs_with_form(l) : NULL;
    if (!inputs)
        return;
    const osc_node *copy = emit_copy_with(l, inputs);
    osc_set_int(l->c, "axis", moved(axis, rank));
    give_outputs(l, copy, rank);
}

static void continue_slice(const osc_channels_last *l, const osc_node *node, int64_t rank)
{
    enum { AXES = 3 };
    osc_rewrite_context *c = l->c;
    osc_size_list listed;
    int64_t axes[MOST_RANK];
    if (!osc_node_sizes(c, node, "axes", AXES, &listed) || listed.len > MOST_RANK ||
        node->input_count <= AXES || osc_known(c, node->inputs[AXES])->type != OSC_INT64)
        return;
    for (size_t i = 0; i < listed.len; i++) {
        int64_t axis = osc_axis_of(c, node->inputs[0], osc_number_of(c, listed.at[i], INT64_MAX));
        if (axis < 0)
            return;
        axes[i] = moved(axis, rank);
    }
    uint32_t *inputs = inputs_with_form(l);
    if (!inputs)
        return;
    inputs[AXES] = osc_emit_ints(c, axes, listed.len);
    give_outputs(l, emit_copy_with(l, inputs), rank);
}

static void continue_pad(const osc_channels_last *l, const osc_node *node, int64_t rank)
{
    enum { PADS = 1, AXES = 3 };
    uint32_t *inputs = node->input_count > PADS && osc_node_input(node, AXES) == OSC_NONE
                           ? inputs_with_form(l)
                           : NULL;
    if (!inputs)
        return;
    int64_t order[2 * MOST_RANK];
    for (int64_t i = 0; i < 2 * rank; i++)
        order[i] = i / rank * rank + source_of(i % rank, rank);
    inputs[PADS] =
        OSC_EMIT(l->c, "Gather", inputs[PADS], osc_emit_ints(l->c, order, 2 * (size_t)rank));
    give_outputs(l, emit_copy_with(l, inputs), rank);
}

static void continue_shape(const osc_channels_last *l, const osc_node *node, int64_t rank)
{
    osc_rewrite_context *c = l->c;
    int64_t order[MOST_RANK];
    for (int64_t axis = 0; axis < rank; axis++)
        order[axis] = moved(axis, rank);
    uint32_t sizes = OSC_EMIT(c, "Shape", l->forms[node->inputs[0]]);
    sizes = OSC_EMIT(c, "Gather", sizes, osc_emit_ints(c, order, (size_t)rank));
    osc_replace(c, node->outputs[0],
                osc_emit_slice(c, sizes, 0, osc_node_int(node, "start", 0),
                               osc_node_int(node, "end", rank)));
}

/* Two Transposes become one, or none. One that puts the channels in front starts a chain. */
static void continue_transpose(const osc_channels_last *l, const osc_node *node)
{
    osc_rewrite_context *c = l->c;
    uint32_t x = node->inputs[0], out = node->outputs[0];
    int64_t rank = osc_rank_of(c, x), order[MOST_RANK];
    bool starts_chain = (rank == 3 || rank == 4) && l->feeds_conv[out] && osc_is_float32(c, x) &&
                        !osc_is_folded(c, x);
    for (int64_t axis = 0; axis < rank && rank <= MOST_RANK; axis++) {
        int64_t from = osc_node_int_at(node, "perm", (size_t)axis, rank - 1 - axis);
        if (from < 0 || from >= rank)
            return;
        starts_chain &= from == moved(axis, rank);
        order[axis] = moved(from, rank);
    }
    if (starts_chain)
        l->forms[out] = x;
    if (c->matches && has_channels_last(l, x))
        osc_replace(c, out, osc_emit_transpose(c, l->forms[x], order, (size_t)rank));
}

/* ---- Reductions and norms ---- */

/* Gives the first output of our operator for the mean of each channel, and perhaps the variance. */
static uint32_t emit_moments(osc_rewrite_context *c, uint32_t form, int64_t rank, bool has_variance)
{
    osc_function_body body;
    osc_numbered_function_begin(c, &body, has_variance ? "ChannelMoments" : "ChannelMeans", NULL);
    uint32_t x = osc_emit_channels_to_front(c, osc_function_input(c, &body, "x"), rank);
    uint32_t mean = OSC_EMIT(c, "GlobalAveragePool", x),
             outputs[2] = {osc_emit_channels_to_end(c, mean, rank)};
    if (has_variance) {
        uint32_t centered = OSC_EMIT(c, "Sub", x, mean);
        outputs[1] = osc_emit_channels_to_end(
            c, OSC_EMIT(c, "GlobalAveragePool", OSC_EMIT(c, "Mul", centered, centered)), rank);
    }
    const char *op =
        osc_numbered_function_end(c, &body, outputs, has_variance ? 2 : 1, MOMENTS_NAMES);
    return op ? OSC_EMIT(c, op, form) : OSC_NONE;
}

static void continue_reduction(const osc_channels_last *l, const osc_node *node, int64_t rank)
{
    osc_rewrite_context *c = l->c;
    bool pools = osc_node_is(node, "GlobalAveragePool"), keeps = osc_node_int(node, "keepdims", 1);
    uint32_t spatial = (1U << rank) - 4, reduced = pools ? spatial : osc_reduced_axes(c, node);
    if (!reduced || (!keeps && reduced != spatial) || !osc_is_float32(c, node->inputs[0]))
        return;
    int64_t axes[MOST_RANK];
    size_t count = 0;
    for (int64_t position = 0; position < rank; position++)
        if (reduced >> source_of(position, rank) & 1)
            axes[count++] = position;
    bool is_ours = reduced == spatial && (pools || osc_node_is(node, "ReduceMean"));
    uint32_t form = l->forms[node->inputs[0]];
    uint32_t y = is_ours ? emit_moments(c, form, rank, false)
                         : osc_emit_on_axes(c, node->op, form, axes, count);
    if (y == OSC_NONE)
        return;
    osc_stand_for(c, node);
    if (keeps)
        osc_give_channels_last(l, node->outputs[0], y, rank);
    else
        osc_replace(c, node->outputs[0], osc_emit_on_axes(c, "Squeeze", y, axes, count));
}

/* What follows the moments is elementwise, and can be fused with the nodes after it. `scale` and
 * `shift` are lists, or OSC_NONE. */
static void give_instance_norm(const osc_channels_last *l, const osc_norm *norm, uint32_t scale,
                               uint32_t shift)
{
    osc_rewrite_context *c = l->c;
    int64_t rank = osc_rank_of(c, norm->x);
    uint32_t x = l->forms[norm->x], mean = emit_moments(c, x, rank, true);
    if (mean == OSC_NONE)
        return;
    uint32_t variance = osc_emit_output(c);
    uint32_t root =
        OSC_EMIT(c, "Sqrt", OSC_EMIT(c, "Add", variance, osc_emit_float(c, norm->epsilon)));
    uint32_t factor = OSC_EMIT(c, "Div", scale == OSC_NONE ? osc_emit_float(c, 1) : scale, root);
    uint32_t y = OSC_EMIT(c, "Mul", OSC_EMIT(c, "Sub", x, mean), factor);
    osc_give_channels_last(l, norm->out, shift == OSC_NONE ? y : OSC_EMIT(c, "Add", y, shift),
                           rank);
}

static float narrowed(const void *recipe, const int64_t *index)
{
    return (float)(*(const double *const *)recipe)[*index];
}

static uint32_t emit_list(osc_rewrite_context *c, const double *values, int64_t count)
{
    const double *kept = osc_arena_copy(&c->model->arena, values, (size_t)count * sizeof *values);
    return kept ? osc_emit_floats(c, &count, 1, narrowed, OSC_KEY(kept)) : OSC_NONE;
}

static void continue_norm(const osc_channels_last *l, const osc_node *node, int64_t rank)
{
    osc_rewrite_context *c = l->c;
    osc_affine affine;
    if (osc_node_is(node, "InstanceNormalization") && node->input_count == 3) {
        osc_norm norm = {.x = node->inputs[0],
                         .out = node->outputs[0],
                         .epsilon = osc_node_float(node, "epsilon", 1e-5)};
        give_instance_norm(l, &norm, node->inputs[1], node->inputs[2]);
    } else if (osc_affine_of(c, node, &affine)) {
        uint32_t y =
            OSC_EMIT(c, "Mul", l->forms[affine.x], emit_list(c, affine.scales, affine.channels));
        osc_stand_for(c, node);
        y = OSC_EMIT(c, "Add", y, emit_list(c, affine.shifts, affine.channels));
        osc_give_channels_last(l, node->outputs[0], y, rank);
    }
}

void osc_continue_channels_last(const osc_channels_last *l)
{
    osc_rewrite_context *c = l->c;
    const osc_node *node = c->anchor;
    uint32_t x = osc_node_input(node, 0);
    int64_t rank = osc_rank_of(c, x);
    osc_norm norm;
    c->has_replaced = true;
    /* Until there is a match, the model must stay as it is. */
    if (x == OSC_NONE || osc_is_replaced(c, node->outputs[0]) ||
        (!c->matches && !osc_node_is(node, "Transpose")))
        return;
    if (osc_plain_norm_at(c, node, &norm) && osc_is_instance_norm(c, &norm) &&
        has_channels_last(l, norm.x))
        give_instance_norm(l, &norm, OSC_NONE, OSC_NONE);
    else if (osc_is_elementwise(node) || osc_node_is(node, "Concat"))
        continue_joining(l, node);
    else if (osc_node_is(node, "Transpose"))
        continue_transpose(l, node);
    else if (!has_channels_last(l, x) || rank < 0)
        return;
    else if (osc_node_is(node, "Split"))
        continue_split(l, node, rank);
    else if (osc_node_is(node, "Slice"))
        continue_slice(l, node, rank);
    else if (osc_node_is(node, "Pad"))
        continue_pad(l, node, rank);
    else if (osc_node_is(node, "Shape"))
        continue_shape(l, node, rank);
    else if (osc_node_is(node, REDUCTIONS))
        continue_reduction(l, node, rank);
    else if (osc_node_is(node, NORMS))
        continue_norm(l, node, rank);
}
