/* Many float32 models were trained in 16 bits, so half of each weight's bytes hold nothing. Where
 * every value of a matrix fits, it is stored in 16 bits, and still computed with in float32.
 *
 *     MatMul(x, W), Gemm(x, W, C)  ->  NarrowMatMul(x, panels of W), or Linear with a bias or an
 * activation Gather(E, indices)           ->  NarrowGather(indices, those panels), if E is W
 * transposed Cast(Gather(E in 16 bits, indices)), otherwise
 */
#include "rewrite/match/emit.h"
#include "rewrite/match/flow.h"
#include "rewrite/match/function.h"
#include "rewrite/match/query.h"
#include "rewrite/weights/linear.h"

/* With fewer, the padding of a panel would take all that is saved. */
enum { LEAST_COLUMNS = 17 };

/* The body unpacks the panels. ORT folds that when it loads the model. */
static void define(osc_rewrite_context *c, const char *op, bool is_gather)
{
    osc_function_body body;
    if (!osc_function_begin(c, &body, op))
        return;
    uint32_t x = osc_function_input(c, &body, is_gather ? "indices" : "x");
    uint32_t matrix =
        osc_emit_transpose(c, osc_function_input(c, &body, "panels"),
                           is_gather ? (int64_t[]){0, 2, 1} : (int64_t[]){1, 0, 2}, 3);
    matrix = OSC_EMIT(c, "Flatten", matrix);
    osc_set_int(c, "axis", is_gather ? 2 : 1);
    uint32_t columns = osc_function_integer(c, &body, "columns");
    matrix = OSC_EMIT(c, "Slice", matrix, OSC_INTS(c, 0), columns, OSC_INTS(c, !is_gather));
    uint32_t y = is_gather ? osc_emit_cast(c, OSC_EMIT(c, "Gather", matrix, x), OSC_FLOAT32)
                           : OSC_EMIT(c, "MatMul", x, osc_emit_cast(c, matrix, OSC_FLOAT32));
    osc_function_end(c, &body, &y, 1);
}

static uint32_t emit_on_panels(osc_rewrite_context *c, osc_known_matrix *known, bool is_gather,
                               uint32_t x, uint32_t like)
{
    const char *op = osc_arena_printf(c->arena, "Narrow%s%s", is_gather ? "Gather" : "MatMul",
                                      known->type == OSC_BFLOAT16 ? "Bf16" : "Fp16");
    define(c, op, is_gather);
    uint32_t panels = osc_emit_known_matrix(c, known, true);
    uint32_t y = OSC_EMIT(c, osc_arena_printf(c->arena, OSC_OPS_DOMAIN ":%s", op), x, panels);
    osc_stand_for(c, c->anchor);
    osc_set_int(c, "columns", (int64_t)known->matrix.columns);
    osc_declare_like(c, y, OSC_AS_INNER, like);
    return y;
}

static void narrow_product(osc_rewrite_context *c, const osc_activations *activations,
                           osc_known_matrix *found)
{
    const osc_node *node = c->anchor;
    osc_linear linear;
    if (osc_find_linear(c, activations, &linear) && (linear.bias || linear.activation) &&
        osc_replace_linear(c, &linear, found))
        return;
    uint32_t y = emit_on_panels(c, found, false, node->inputs[0], node->outputs[0]);
    uint32_t addend = osc_node_input(node, 2);
    osc_replace(c, node->outputs[0], addend == OSC_NONE ? y : OSC_EMIT(c, "Add", y, addend));
}

static void narrow_embedding(osc_rewrite_context *c, osc_catalogue *known, osc_matrix table,
                             uint32_t weight)
{
    osc_matrix transposed = osc_matrix_transposed(table);
    osc_known_matrix *head = osc_catalogue_look_up(c, known, &transposed, false);
    uint32_t indices = c->anchor->inputs[1], old = c->anchor->outputs[0];
    if (head && head->panels != OSC_NONE) {
        if (osc_known(c, indices)->type != OSC_INT64)
            indices = osc_emit_cast(c, indices, OSC_INT64);
        osc_replace(c, old, emit_on_panels(c, head, true, indices, old));
        return;
    }
    osc_known_matrix *found =
        table.columns >= LEAST_COLUMNS ? osc_catalogue_take(c, known, &table, weight) : NULL;
    if (found)
        osc_replace(
            c, old,
            osc_emit_cast(c, OSC_EMIT(c, "Gather", osc_emit_known_matrix(c, found, false), indices),
                          OSC_FLOAT32));
}

/* The products come first, so that each embedding finds the head that it is tied to. */
static void rewrite_model(osc_rewrite_context *c)
{
    osc_catalogue known = {.narrows = true, .keys = {.arena = c->arena}};
    osc_activations activations;
    osc_matrix matrix;
    uint32_t weight;
    if (!osc_find_activations(c, &activations))
        return;
    OSC_EACH_ANCHOR (c, node) {
        if (!osc_matrix_of_node(c, false, &matrix, &weight) || matrix.columns < LEAST_COLUMNS)
            continue;
        osc_known_matrix *found = osc_catalogue_take(c, &known, &matrix, weight);
        if (found && osc_may_round(c, node->outputs[0]))
            narrow_product(c, &activations, found);
    }
    OSC_EACH_ANCHOR (c, node)
        if (osc_matrix_of_node(c, true, &matrix, &weight))
            narrow_embedding(c, &known, matrix, weight);
    osc_catalogue_note_unfolded(c, &known);
}

const osc_rewrite osc_rewrite_narrow_weights = {
    .name = "narrow-weights",
    .family = OSC_FAMILY_LINEAR_LAYERS,
    .summary = "Stores weights in 16 bits where no value changes, and still computes in float32.",
    .shrinks_weights = true,
    .least_opset = 13, /* the first with bfloat16 */
    .uses_kernels = true,
    .rewrite_model = rewrite_model,
};
