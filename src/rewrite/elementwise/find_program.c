/* Grows a program backward from its result. */
#include "rewrite/elementwise/program.h"

#include "rewrite/match/flow.h"
#include "rewrite/match/query.h"

#include <stdlib.h>

/* ---- What ORT fuses by itself ---- */

/* The nodes of a norm that is spelled with Pow, which ORT fuses unless one is missing. */
static void leave_norm(const osc_rewrite_context *c, const osc_node *mean, uint8_t *left)
{
    enum { MOST_NODES_AFTER_MEAN = 6 };
    const osc_node *square = osc_made_by(c, osc_node_input(mean, 0), "Pow"), *node = mean;
    if (!square)
        return;
    const osc_node *centered = osc_made_by(c, osc_node_input(square, 0), "Sub");
    left[osc_node_index(c->model, square)] = 1;
    if (centered)
        left[osc_node_index(c->model, centered)] = 1;
    for (int i = 0; i < MOST_NODES_AFTER_MEAN && (node = osc_only_reader(c, node->outputs[0])); i++)
        left[osc_node_index(c->model, node)] = 1;
}

static bool takes_in_followers(const osc_rewrite_context *c, const osc_node *node)
{
    if (osc_node_is(node, "Cast"))
        return osc_made_by(c, osc_node_input(node, 0), "MatMulInteger ConvInteger");
    if (osc_node_is(node, "MatMul Gemm"))
        return osc_rank_of(c, node->outputs[0]) == 2;
    return osc_node_is(node, "Conv BatchNormalization DequantizeLinear DynamicQuantizeLinear "
                             "com.microsoft:MatMulNBits");
}

/* A scale, a bias, a residual or a simple activation becomes part of the node before it. The entry
 * of such a node is 1 more than the number of those that may still follow it. */
static void leave_follower(const osc_rewrite_context *c, const osc_node *node, uint8_t *left)
{
    uint8_t *own = &left[osc_node_index(c->model, node)];
    for (uint32_t i = 0; i < node->input_count; i++) {
        const osc_node *before = osc_value_producer(c->model, node->inputs[i]);
        int room = !before                         ? 0
                   : takes_in_followers(c, before) ? 2
                                                   : left[osc_node_index(c->model, before)] - 1;
        *own = (uint8_t)OSC_MAX(*own, room);
    }
}

bool osc_program_finder_open(osc_rewrite_context *c, osc_program_finder *out)
{
    out->is_left_to_ort = OSC_NEW(c->arena, uint8_t, c->model->nodes.len);
    out->taken_for = osc_arena_links(c->arena, c->model->nodes.len);
    if (!out->is_left_to_ort || !out->taken_for)
        return false;
    OSC_EACH_ANCHOR (c, node) {
        if (osc_node_is(node, "ReduceMean"))
            leave_norm(c, node, out->is_left_to_ort);
        else if (osc_node_is(node, "Add Mul Relu Clip LeakyRelu Sigmoid HardSigmoid Tanh"))
            leave_follower(c, node, out->is_left_to_ort);
    }
    return osc_find_activations(c, &out->activations);
}

/* ---- Terms ---- */

static bool take_inputs(const osc_rewrite_context *c, const osc_node *node, uint32_t first,
                        osc_term *term)
{
    for (uint32_t i = first; i < node->input_count; i++) {
        if (term->input_count == OSC_MOST_TERM_INPUTS || !osc_is_float32(c, node->inputs[i]))
            return false;
        term->inputs[term->input_count++] = node->inputs[i];
    }
    return true;
}

static bool describe(const osc_rewrite_context *c, const osc_node *node, osc_term *term)
{
    if (osc_node_is(node, "Where")) {
        uint32_t condition = osc_node_input(node, 0);
        const osc_node *comparison =
            osc_made_by(c, condition, "Greater GreaterOrEqual Less LessOrEqual");
        if (comparison && comparison->input_count == 2 && osc_only_consumer(c, condition) &&
            take_inputs(c, comparison, 0, term)) {
            term->comparison = comparison;
        } else {
            term->inputs[0] = condition;
            term->input_count = 1;
        }
        return node->input_count == 3 && osc_known(c, condition)->type == OSC_BOOL &&
               take_inputs(c, node, 1, term);
    }
    if (osc_node_is(node, "Pow")) {
        uint32_t exponent = osc_node_input(node, 1);
        term->inputs[term->input_count++] = osc_node_input(node, 0);
        return (osc_scalar(c, exponent) == 2 || osc_scalar(c, exponent) == 3) &&
               osc_rank_of(c, exponent) <= osc_rank_of(c, term->inputs[0]);
    }
    bool fits =
        osc_node_is(node, "Sum Max Min") ? node->input_count >= 2
        : osc_node_is(node, "Add Sub Mul Div PRelu")
            ? node->input_count == 2
            : node->input_count == 1 &&
                  osc_node_is(node, "Neg Abs Floor Ceil Sqrt Reciprocal Exp Log Sin Cos Erf");
    return fits && take_inputs(c, node, 0, term);
}

static size_t list_nodes(const osc_term *term, const osc_node *nodes[OSC_GATE_MAX_NODES])
{
    size_t count = 0;
    for (; term->activation && count + 1 < term->activation->node_count; count++)
        nodes[count] = term->activation->nodes[count];
    if (term->comparison)
        nodes[count++] = term->comparison;
    nodes[count++] = term->node;
    return count;
}

/* The inputs that a call needs at most, with the constants of activations. */
static size_t most_operands(const osc_program_match *p)
{
    size_t count = 0;
    for (const osc_term *t = p->terms; t < p->terms + p->term_count; t++)
        count += t->input_count + (t->activation ? t->activation->parameter_count : 0);
    return count + 1 - p->term_count;
}

static void take_term(osc_rewrite_context *c, osc_program_finder *f, uint32_t value,
                      uint32_t result, osc_program_match *p)
{
    osc_term term = {.node = osc_value_producer(c->model, value), .out = value};
    if (!term.node || term.node->graph != c->graph || !osc_is_float32(c, value) ||
        osc_is_folded(c, value) || osc_is_replaced(c, value) || p->term_count == OSC_MOST_TERMS ||
        most_operands(p) + OSC_MOST_TERM_INPUTS > OSC_MOST_PROGRAM_OPERANDS)
        return;
    if ((term.activation = f->activations.making[value]))
        term.inputs[term.input_count++] = term.activation->x;
    else if (!describe(c, term.node, &term))
        return;
    const osc_node *nodes[OSC_GATE_MAX_NODES];
    size_t count = list_nodes(&term, nodes);
    for (size_t n = 0; n < count; n++)
        if (f->taken_for[osc_node_index(c->model, nodes[n])] != OSC_NONE)
            return;
    if (count == 1 && f->is_left_to_ort[osc_node_index(c->model, term.node)])
        return;
    for (size_t n = 0; n < count; n++)
        f->taken_for[osc_node_index(c->model, nodes[n])] = result;
    p->terms[p->term_count++] = term;
}

static bool is_only_for(const osc_rewrite_context *c, const osc_program_finder *f, uint32_t value,
                        uint32_t result)
{
    const osc_value *v = &c->model->values.at[value];
    for (uint32_t i = 0; i < v->consumer_count; i++)
        if (f->taken_for[v->consumers[i]] != result)
            return false;
    return !v->is_output;
}

static int compare_terms(const void *a, const void *b)
{
    const osc_node *first = ((const osc_term *)a)->node, *second = ((const osc_term *)b)->node;
    return (first > second) - (first < second);
}

static void note_operand(osc_program_match *p, uint32_t value)
{
    for (size_t i = 0; i < p->term_count; i++)
        if (p->terms[i].out == value)
            return;
    for (size_t i = 0; i < p->operand_count; i++)
        if (p->operands[i] == value)
            return;
    p->operands[p->operand_count++] = value;
}

/* A value is looked at again with each of its readers, so it is taken once the last one is. */
void osc_find_program(osc_rewrite_context *c, osc_program_finder *finder, uint32_t result,
                      osc_program_match *out)
{
    out->term_count = out->operand_count = 0;
    int64_t rank = osc_rank_of(c, result);
    if (rank > 0 && rank <= OSC_MOST_PROGRAM_RANK)
        take_term(c, finder, result, result, out);
    for (size_t t = 0; t < out->term_count; t++) {
        for (size_t i = 0; i < out->terms[t].input_count; i++) {
            uint32_t input = out->terms[t].inputs[i];
            if (is_only_for(c, finder, input, result) && !osc_is_repeated_in(c, input, result))
                take_term(c, finder, input, result, out);
        }
    }
    qsort(out->terms, out->term_count, sizeof *out->terms, compare_terms);
    for (size_t t = 0; t < out->term_count; t++)
        for (size_t i = 0; i < out->terms[t].input_count; i++)
            note_operand(out, out->terms[t].inputs[i]);
    note_operand(out, result);
}
