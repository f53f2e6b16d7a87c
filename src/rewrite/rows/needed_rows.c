/* A classifier reads one token of its last layer, which is computed for all of them. The Gather or
 * the Slice moves up through the nodes that compute each row by itself and serve nothing else. */
#include "rewrite/rows/row_wise.h"

#include "rewrite/match/emit.h"
#include "rewrite/match/flow.h"
#include "rewrite/match/query.h"

#include <stdlib.h>

typedef struct {
    osc_rewrite_context *c;
    uint32_t *taken_by; /* for each node, the output of the cut that has taken it, or OSC_NONE */
    uint32_t *parts;    /* for each value of such a node, its needed rows */

    /* Of the cut at hand. */
    uint32_t whole, out;
    int64_t axis, first, end; /* as Slice takes them; the axis counts from the end */
    osc_ids nodes;
} mover;

/* The rows must be few, and at a fixed distance from one end. */
static bool read_cut(mover *m, const osc_node *node)
{
    osc_rewrite_context *c = m->c;
    osc_size_list axes = {0}, steps = {0};
    bool gathers = osc_node_is(node, "Gather");
    if (gathers ? node->input_count != 2
                : !(osc_node_is(node, "Slice") && osc_node_sizes(c, node, "axes", 3, &axes) &&
                    axes.len == 1))
        return false;
    if (osc_node_input(node, 4) != OSC_NONE &&
        !(osc_node_sizes(c, node, "steps", 4, &steps) && steps.len == 1 &&
          osc_number_of(c, steps.at[0], 0) == 1))
        return false;
    m->whole = osc_node_input(node, 0);
    m->out = node->outputs[0];
    int64_t axis = osc_axis_of(c, m->whole,
                               gathers ? osc_node_int(node, "axis", 0)
                                       : osc_number_of(c, axes.at[0], INT64_MAX));
    double first = osc_scalar(c, osc_node_input(node, 1)),
           end = gathers ? first + 1 : osc_scalar(c, osc_node_input(node, 2));
    bool reaches_end = first < 0 && (gathers ? end == 0 : end > INT32_MAX - 1);
    double count = (reaches_end ? 0 : end) - first;
    int64_t rows = osc_fixed_dim_of(c, m->whole, axis);
    enum { MOST_ROWS = 16, FARTHEST = 1 << 30 };
    if (axis < 0 || !(first > -FARTHEST && first < FARTHEST && count >= 1 && count <= MOST_ROWS) ||
        (!reaches_end && (first < 0) != (end < 0)) || (rows >= 0 && (double)rows < 2 * count))
        return false;
    m->axis = axis - osc_rank_of(c, m->whole);
    m->first = (int64_t)first;
    m->end = reaches_end ? INT64_MAX : (int64_t)end;
    return m->axis < -1 && osc_is_float32(c, m->whole);
}

/* Whether each reader of a value needs only those rows of it. */
static bool is_only_cut(const mover *m, uint32_t value)
{
    const osc_model *model = m->c->model;
    const osc_value *v = &model->values.at[value];
    for (uint32_t i = 0; i < v->consumer_count; i++) {
        const osc_node *reader = &model->nodes.at[v->consumers[i]];
        if (m->taken_by[v->consumers[i]] != m->out)
            return false;
        for (uint32_t input = 0; reader != m->c->anchor && input < reader->input_count; input++)
            if (reader->inputs[input] == value &&
                osc_row_role_of(m->c, reader, input, m->axis) != OSC_ROWS_OWN_A_PART)
                return false;
    }
    return !v->is_output;
}

static void take_producer(mover *m, uint32_t value)
{
    const osc_model *model = m->c->model;
    const osc_node *node = osc_value_producer(model, value);
    if (!node || node->graph != m->c->graph ||
        m->taken_by[model->values.at[value].producer] != OSC_NONE ||
        !osc_is_row_wise(m->c, node, m->axis) || osc_is_folded(m->c, value))
        return;
    for (uint32_t o = 0; o < node->output_count; o++)
        if (node->outputs[o] != OSC_NONE && !is_only_cut(m, node->outputs[o]))
            return;
    m->taken_by[model->values.at[value].producer] = m->out;
    OSC_PUSH(m->c->arena, m->nodes, model->values.at[value].producer);
}

/* A value is looked at again with each of its readers. False unless a layer is among the nodes. */
static bool take_nodes(mover *m)
{
    const osc_node *nodes = m->c->model->nodes.at;
    bool has_layer = false;
    m->nodes.len = 0;
    m->taken_by[m->c->anchor - nodes] = m->out;
    take_producer(m, m->whole);
    for (size_t n = 0; n < m->nodes.len; n++) {
        const osc_node *node = &nodes[m->nodes.at[n]];
        has_layer |= osc_is_layer(m->c, node);
        for (uint32_t i = 0; i < node->input_count; i++)
            take_producer(m, node->inputs[i]);
    }
    return has_layer;
}

static void emit_for_rows(mover *m, const osc_node *node)
{
    osc_rewrite_context *c = m->c;
    uint32_t *inputs = OSC_NEW(c->arena, uint32_t, node->input_count);
    for (uint32_t i = 0; inputs && i < node->input_count; i++) {
        uint32_t input = inputs[i] = node->inputs[i];
        if (osc_row_role_of(c, node, i, m->axis) == OSC_ROWS_OWN_A_PART)
            inputs[i] =
                m->parts[input] != OSC_NONE
                    ? m->parts[input]
                    : osc_emit_slice(c, input, osc_axis_of(c, input, m->axis), m->first, m->end);
    }
    osc_emit_for_other_rows(c, node, inputs);
    for (uint32_t o = 0; o < node->output_count; o++)
        if (node->outputs[o] != OSC_NONE)
            m->parts[node->outputs[o]] = osc_latest_output(c, o);
}

static int compare_ids(const void *a, const void *b)
{
    return (*(const uint32_t *)a > *(const uint32_t *)b) -
           (*(const uint32_t *)a < *(const uint32_t *)b);
}

static void rewrite_model(osc_rewrite_context *c)
{
    mover m = {.c = c,
               .taken_by = osc_arena_links(c->arena, c->model->nodes.len),
               .parts = osc_arena_links(c->arena, c->model->values.len)};
    if (!m.taken_by || !m.parts)
        return;
    OSC_EACH_ANCHOR (c, node) {
        if (!read_cut(&m, node) || !take_nodes(&m) || !osc_may_round(c, m.out))
            continue;
        qsort(m.nodes.at, m.nodes.len, sizeof *m.nodes.at, compare_ids);
        for (size_t n = 0; n < m.nodes.len; n++)
            emit_for_rows(&m, &c->model->nodes.at[m.nodes.at[n]]);
        uint32_t rows = m.parts[m.whole];
        if (osc_node_is(node, "Gather")) {
            uint32_t index = osc_emit_with_rank(c, osc_emit_scalar(c, OSC_INT64, 0), 0,
                                                osc_rank_of(c, node->inputs[1]));
            rows = osc_emit_copy_with(c, node, (uint32_t[]){rows, index});
        }
        osc_replace(c, m.out, rows);
    }
}

const osc_rewrite osc_rewrite_needed_rows = {
    .name = "needed-rows",
    .family = OSC_FAMILY_UNNEEDED_ROWS,
    .summary = "Computes the last layers only for the tokens that the output is taken from.",
    .least_opset = 10,
    .rounds_differently = true,
    .assumption = OSC_ASSUME_DECLARED_SIZES,
    .rewrite_model = rewrite_model,
};
