/* A chain of elementwise nodes becomes one of our operators, which passes over memory once. So does
 * a single node that ORT computes an element at a time. */
#include "rewrite/elementwise/program.h"

#include "rewrite/match/emit.h"
#include "rewrite/match/flow.h"
#include "rewrite/match/query.h"

enum { NAMES = 96 };

/* A call of ours costs about as much as a few small nodes of ORT's. */
enum { LEAST_ELEMENTS = 1024 };

/* ORT starts a new loop for each run of elements along which no input changes how it is repeated.
 */
enum { LEAST_FAST_RUN = 128 };

static bool has_short_runs(const osc_rewrite_context *c, const osc_term *term)
{
    int64_t run = 1, first_pattern = -1;
    for (int64_t back = 1; back <= osc_rank_of(c, term->out) && run < LEAST_FAST_RUN; back++) {
        int64_t size = osc_fixed_dim_of(c, term->out, -back), pattern = 0;
        for (size_t i = 0; i < term->input_count; i++)
            pattern = 2 * pattern + (back > osc_rank_of(c, term->inputs[i]) ||
                                     osc_fixed_dim_of(c, term->inputs[i], -back) == 1);
        if (size == 1)
            continue;
        if (first_pattern >= 0 && pattern != first_pattern)
            return true;
        first_pattern = pattern;
        run *= size < 0 ? LEAST_FAST_RUN : OSC_MIN(size, LEAST_FAST_RUN);
    }
    return false;
}

static bool is_worth_fusing(const osc_rewrite_context *c, const osc_program_match *p,
                            uint32_t result)
{
    osc_size volume = osc_volume_of(c, result, 0, osc_rank_of(c, result));
    if (!p->term_count || osc_number_of(c, volume, LEAST_ELEMENTS) < LEAST_ELEMENTS)
        return false;
    const osc_term *first = p->terms;
    if (p->term_count > 1)
        return true;
    if (first->activation)
        return first->activation->node_count > 1 ||
               osc_among(first->activation->function, "Softplus Softsign Mish Selu");
    return osc_node_is(first->node, "Sin Cos PRelu Where") || has_short_runs(c, first);
}

static void fuse(osc_rewrite_context *c, const osc_program_match *p, uint32_t result)
{
    osc_function_body body;
    osc_numbered_function_begin(c, &body, "Elementwise", (const char *[]){"program", NULL});
    uint32_t y = osc_emit_program_body(c, &body, p);
    const char *op = osc_numbered_function_end(c, &body, &y, 1, NAMES);
    if (!op)
        return;
    osc_ids inputs = {0};
    const char *text = osc_emit_program_operands(c, p, &inputs);
    y = osc_emit(c, op, inputs.at, inputs.len);
    osc_set_text(c, "program", text);
    osc_declare_like(c, y, OSC_AS_INNER, result);
    osc_replace(c, result, y);
}

/* From the last node back, so that each program is as long as it can be. */
static void rewrite_model(osc_rewrite_context *c)
{
    osc_program_finder finder;
    if (!osc_program_finder_open(c, &finder))
        return;
    for (size_t n = c->model->nodes.len; n-- > 0;) {
        const osc_node *node = &c->model->nodes.at[n];
        uint32_t result = osc_node_output(node, 0);
        if (result == OSC_NONE || !osc_can_rewrite_graph(c->model, node->graph))
            continue;
        osc_program_match program;
        osc_begin_match(c, node->graph, node);
        osc_find_program(c, &finder, result, &program);
        if (is_worth_fusing(c, &program, result) && osc_may_round(c, result))
            fuse(c, &program, result);
    }
}

const osc_rewrite osc_rewrite_fused_elementwise = {
    .name = "fused-elementwise",
    .family = OSC_FAMILY_ACTIVATIONS_NORMS,
    .summary =
        "Computes each chain of arithmetic, activations and broadcasts in one pass over memory.",
    .least_opset = 11,
    .uses_kernels = true,
    .rewrite_model = rewrite_model,
};
