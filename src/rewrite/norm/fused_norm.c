/* A layer norm becomes one of our operators, with the elementwise nodes before it: a bias, a scale,
 * a residual. Their result is a second output if anything else needs it. */
#include "rewrite/elementwise/program.h"
#include "rewrite/norm/norm.h"

#include "rewrite/match/emit.h"
#include "rewrite/match/flow.h"
#include "rewrite/match/query.h"
#include "rewrite/weights/floats.h"

enum { NAMES = 16 };

/* A norm that is spelled out reads its input for the mean and to center it. */
static bool is_needed_elsewhere(const osc_rewrite_context *c, const osc_node *node, uint32_t x)
{
    const osc_value *value = &c->model->values.at[x];
    uint32_t own_reads = osc_node_is(node, "LayerNormalization") ? 1
                         : osc_node_is(node, "Add")              ? 3
                                                                 : 2;
    return value->is_output || value->consumer_count > own_reads;
}

static const char *define(osc_rewrite_context *c, const osc_norm *norm,
                          const osc_program_match *program, bool gives_input)
{
    osc_function_body body;
    osc_numbered_function_begin(c, &body, gives_input ? "LayerNormAndInput" : "LayerNorm",
                                (const char *[]){"program", "epsilon", NULL});
    uint32_t scale = osc_function_input(c, &body, "scale"),
             shift = osc_function_input(c, &body, "shift");
    uint32_t outputs[2] = {OSC_NONE, osc_emit_program_body(c, &body, program)};
    /* See plain_residuals.c. */
    if (program->term_count && osc_node_is(c->latest, "Add"))
        c->latest->op = "Sum";
    outputs[0] = osc_emit_layer_norm(c, outputs[1], scale, shift, norm->epsilon);
    return osc_numbered_function_end(c, &body, outputs, gives_input ? 2 : 1, NAMES);
}

static void fuse(osc_rewrite_context *c, const osc_node *node, const osc_norm *norm,
                 const osc_program_match *program)
{
    bool gives_input = program->term_count && is_needed_elsewhere(c, node, norm->x);
    const char *op = define(c, norm, program, gives_input);
    if (!op)
        return;
    int64_t width = osc_fixed_dim_of(c, norm->x, -1);
    uint32_t rows[] = {osc_emit_float_list(c, norm->scale, width, 1),
                       osc_emit_float_list(c, norm->shift, width, 0)};
    osc_ids inputs = {0};
    for (size_t i = 0; i < OSC_COUNT_OF(rows); i++)
        OSC_PUSH(c->arena, inputs, rows[i]);
    const char *text = osc_emit_program_operands(c, program, &inputs);
    uint32_t y = osc_emit(c, op, inputs.at, inputs.len);
    osc_stand_for(c, node);
    osc_set_text(c, "program", text);
    osc_set_float(c, "epsilon", norm->epsilon);
    osc_declare_like(c, y, OSC_AS_INNER, norm->x);
    osc_replace(c, norm->out, y);
    if (gives_input) {
        uint32_t x = osc_emit_output(c);
        osc_declare_like(c, x, OSC_AS_INNER, norm->x);
        osc_replace(c, norm->x, x);
    }
}

static void rewrite_model(osc_rewrite_context *c)
{
    osc_program_finder finder;
    if (!osc_program_finder_open(c, &finder))
        return;
    OSC_EACH_ANCHOR (c, node) {
        osc_norm norm;
        if (!osc_layer_norm_at(c, node, &norm) || osc_is_folded(c, norm.x) ||
            osc_rank_of(c, norm.x) > OSC_MOST_PROGRAM_RANK || !osc_may_round(c, norm.out))
            continue;
        osc_program_match program;
        osc_find_program(c, &finder, norm.x, &program);
        fuse(c, node, &norm, &program);
    }
}

const osc_rewrite osc_rewrite_fused_norm = {
    .name = "fused-norm",
    .family = OSC_FAMILY_ACTIVATIONS_NORMS,
    .summary = "Computes a layer norm, with the bias, scale and residual before it, in one pass.",
    .least_opset = 11,
    .uses_kernels = true,
    .rewrite_model = rewrite_model,
};
