/* A program's two forms: the text that our kernel runs, and the stock nodes of its body.
 *
 * Both take the operands first, and then the constants of the activations. A condition is
 * passed as float32. */
#include "rewrite/elementwise/program.h"

#include "rewrite/match/emit.h"
#include "rewrite/match/query.h"

#include <math.h>

/* Of an operand, or after those of a term. */
static size_t position_of(const osc_program_match *p, uint32_t value)
{
    size_t position = 0;
    while (position < p->operand_count && p->operands[position] != value)
        position++;
    if (position < p->operand_count)
        return position;
    while (p->terms[position - p->operand_count].out != value)
        position++;
    return position;
}

static size_t count_parameters(const osc_program_match *p)
{
    size_t count = 0;
    for (size_t t = 0; t < p->term_count; t++)
        count += p->terms[t].activation ? p->terms[t].activation->parameter_count : 0;
    return count;
}

/* ---- The body ---- */

static uint32_t emit_term(osc_rewrite_context *c, const osc_term *term, const uint32_t *in)
{
    if (term->activation)
        return osc_emit_activation(c, term->activation, in[0]);
    if (term->comparison)
        return OSC_EMIT(c, "Where", OSC_EMIT(c, term->comparison->op, in[0], in[1]), in[2], in[3]);
    if (osc_node_is(term->node, "Where"))
        return OSC_EMIT(c, "Where", osc_emit_cast(c, in[0], OSC_BOOL), in[1], in[2]);
    if (osc_node_is(term->node, "Pow"))
        return OSC_EMIT(c, "Pow", in[0], osc_emit_float(c, osc_scalar(c, term->node->inputs[1])));
    return osc_emit(c, term->node->op, in, term->input_count);
}

uint32_t osc_emit_program_body(osc_rewrite_context *c, osc_function_body *body,
                               const osc_program_match *p)
{
    uint32_t values[OSC_MOST_PROGRAM_OPERANDS + OSC_MOST_TERMS] = {0};
    for (size_t i = 0; i < p->operand_count + count_parameters(p); i++)
        values[i] =
            osc_function_input(c, body, osc_arena_printf(&c->model->arena, "operand_%zu", i));
    for (size_t t = 0; t < p->term_count; t++) {
        uint32_t inputs[OSC_MOST_TERM_INPUTS] = {0};
        for (size_t i = 0; i < p->terms[t].input_count; i++)
            inputs[i] = values[position_of(p, p->terms[t].inputs[i])];
        values[p->operand_count + t] = emit_term(c, &p->terms[t], inputs);
    }
    return values[p->operand_count + p->term_count - 1];
}

/* ---- The text ---- */

typedef struct {
    osc_buf text;
    size_t next_result, next_parameter;
} writer;

static size_t write_step(writer *w, const char *function, const size_t *operands, size_t count)
{
    osc_buf_join(&w->text, "; ", function);
    for (size_t i = 0; i < count; i++)
        osc_buf_printf(&w->text, " %zu", operands[i]);
    return w->next_result++;
}

static size_t write_term(const osc_rewrite_context *c, writer *w, const osc_term *term, size_t *in)
{
    const osc_node *node = term->node;
    if (term->activation) {
        for (size_t i = 1; i <= term->activation->parameter_count; i++)
            in[i] = w->next_parameter++;
        return write_step(w, term->activation->function, in, 1 + term->activation->parameter_count);
    }
    if (term->comparison) {
        bool swaps = osc_starts(term->comparison->op, "Less");
        const char *function =
            osc_ends(term->comparison->op, "Equal") ? "GreaterOrEqual" : "Greater";
        in[1] = write_step(w, function, (size_t[]){in[swaps], in[!swaps]}, 2);
        return write_step(w, "Where", in + 1, 3);
    }
    if (osc_node_is(node, "Where"))
        return write_step(w, "Where", in, 3);
    if (osc_node_is(node, "Pow")) {
        size_t square = write_step(w, "Mul", (size_t[]){in[0], in[0]}, 2);
        return osc_scalar(c, node->inputs[1]) == 2
                   ? square
                   : write_step(w, "Mul", (size_t[]){square, in[0]}, 2);
    }
    const char *function = osc_node_is(node, "Sum")     ? "Add"
                           : osc_node_is(node, "PRelu") ? "LeakyRelu"
                                                        : node->op;
    size_t result = write_step(w, function, in, OSC_MIN(term->input_count, 2));
    for (size_t i = 2; i < term->input_count; i++)
        result = write_step(w, function, (size_t[]){result, in[i]}, 2);
    return result;
}

/* ORT shows our operators a scalar as it does an unknown shape, so a constant gets one axis. */
static uint32_t emit_constant(osc_rewrite_context *c, double value)
{
    osc_shape shape = {.type = OSC_FLOAT32, .rank = 1, .dims = (int64_t[]){1}};
    return osc_emit_tensor(c, &shape, &(float){(float)value});
}

const char *osc_emit_program_operands(osc_rewrite_context *c, const osc_program_match *p,
                                      osc_ids *inputs)
{
    size_t numbers[OSC_MOST_PROGRAM_OPERANDS + OSC_MOST_TERMS] = {0};
    writer w = {.text.arena = c->arena,
                .next_parameter = p->operand_count,
                .next_result = p->operand_count + count_parameters(p)};
    for (size_t i = 0; i < p->operand_count; i++) {
        uint32_t operand = p->operands[numbers[i] = i];
        if (osc_rank_of(c, operand) == 0 && !isnan(osc_scalar(c, operand)))
            operand = emit_constant(c, osc_scalar(c, operand));
        else if (osc_known(c, operand)->type == OSC_BOOL)
            operand = osc_emit_cast(c, operand, OSC_FLOAT32);
        OSC_PUSH(c->arena, *inputs, operand);
    }
    for (size_t t = 0; t < p->term_count; t++) {
        const osc_term *term = &p->terms[t];
        size_t in[OSC_MOST_TERM_INPUTS] = {0};
        for (size_t i = 0; i < term->input_count; i++)
            in[i] = numbers[position_of(p, term->inputs[i])];
        numbers[p->operand_count + t] = write_term(c, &w, term, in);
        for (size_t i = 0; term->activation && i < term->activation->parameter_count; i++) {
            uint32_t constant = emit_constant(c, term->activation->parameters[i]);
            OSC_PUSH(c->arena, *inputs, constant);
        }
    }
    return osc_buf_string(&w.text);
}
