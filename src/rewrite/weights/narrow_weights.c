/* Many float32 models were trained in 16 bits, so half of each weight's bytes hold nothing. Where
 * every value of a matrix fits, it is stored in 16 bits, and still computed with in float32.
 *
 *     MatMul(x, W), Gemm(x, W, C)  ->  NarrowMatMul(x, panels of W) [+ C]
 *     Gather(E, indices)           ->  NarrowGather(indices, those panels), if E is W transposed
 *                                      Cast(Gather(E in 16 bits, indices)), otherwise
 */
#include "rewrite/match/emit.h"
#include "rewrite/match/function.h"
#include "rewrite/match/query.h"
#include "rewrite/weights/matrix.h"

/* With fewer, the padding of a panel would take all that is saved. */
enum { LEAST_COLUMNS = 17 };

/* By default, recent releases of ORT fold no constant that is larger. */
enum { MOST_FOLDED_BYTES = 1 << 30 };

typedef struct {
    osc_matrix matrix;
    osc_dtype type;        /* of 16 bits, or OSC_UNDEFINED if it fits neither */
    uint32_t panels, rows; /* its new weights, or OSC_NONE */
} known_matrix;

/* Equal matrices are examined and stored once, whatever their layouts in the model. */
typedef struct {
    osc_intern keys;
    OSC_ARRAY(known_matrix) matrices;
} catalogue;

static bool is_same_matrix(const osc_matrix *a, const osc_matrix *b)
{
    bool is_same_weight = a->elements == b->elements && a->recipe == b->recipe &&
                          a->is_transposed == b->is_transposed && a->stored_type == b->stored_type;
    return is_same_weight || osc_matrices_are_equal(a, b);
}

/* NULL if the matrix is not there and is not to be added. */
static known_matrix *look_up(osc_rewrite_context *c, catalogue *known, const osc_matrix *matrix,
                             bool adds)
{
    osc_buf key = {.arena = c->arena};
    osc_str sample = osc_matrix_key(c->arena, matrix);
    /* Different matrices with one sample get keys that are longer and longer. */
    for (osc_buf_add(&key, sample.at, sample.len); !c->arena->failed; osc_buf_text(&key, "+")) {
        uint32_t id = osc_intern_find(&known->keys, (osc_str){key.at, key.len});
        if (id >= known->matrices.len)
            break;
        if (is_same_matrix(matrix, &known->matrices.at[id].matrix))
            return &known->matrices.at[id];
    }
    if (!adds || osc_intern_add(&known->keys, (osc_str){key.at, key.len}) != known->matrices.len)
        return NULL;
    known_matrix added = {.matrix = *matrix,
                          .type = osc_matrix_narrow_type(matrix),
                          .panels = OSC_NONE,
                          .rows = OSC_NONE};
    return OSC_PUSH(c->arena, known->matrices, added) ? &known->matrices.at[known->matrices.len - 1]
                                                      : NULL;
}

static bool is_plain_gemm(const osc_node *node)
{
    const osc_attribute *alpha = osc_node_attribute(node, "alpha");
    const osc_attribute *beta = osc_node_attribute(node, "beta");
    return osc_node_is(node, "Gemm") && !osc_node_int(node, "transA", 0) &&
           (!alpha || alpha->number == 1) &&
           (!beta || beta->number == 1 || osc_node_input(node, 2) == OSC_NONE);
}

/* The input at which a node takes the matrix that we could narrow, or OSC_NONE. */
static uint32_t matrix_input(const osc_node *node)
{
    if (osc_node_is(node, "MatMul") || is_plain_gemm(node))
        return 1;
    int64_t axis = osc_node_int(node, "axis", 0);
    return osc_node_is(node, "Gather") && (axis == 0 || axis == -2) ? 0 : OSC_NONE;
}

/* Whether the old weight would go, so that the model does not come to hold it twice. */
static bool is_only_narrowed(const osc_model *model, uint32_t weight, int steps)
{
    const osc_value *value = &model->values.at[weight];
    for (uint32_t i = 0; i < value->consumer_count; i++) {
        const osc_node *node = &model->nodes.at[value->consumers[i]];
        bool passes_on =
            steps && osc_node_is(node, "Cast Transpose") && osc_node_output(node, 0) != OSC_NONE;
        if (passes_on ? !is_only_narrowed(model, node->outputs[0], steps - 1)
                      : osc_node_input(node, matrix_input(node)) != weight)
            return false;
    }
    return !value->is_output;
}

/* ---- New nodes ---- */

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

/* New weights go into the main graph, where the branches of a merged decoder can share them. */
static uint32_t emit_weight(osc_rewrite_context *c, known_matrix *known, bool in_panels)
{
    uint32_t graph = c->graph, *weight = in_panels ? &known->panels : &known->rows;
    c->graph = OSC_MAIN_GRAPH;
    if (*weight == OSC_NONE)
        *weight = in_panels ? osc_emit_narrow_panels(c, &known->matrix, known->type)
                            : osc_emit_narrow_rows(c, &known->matrix, known->type);
    c->graph = graph;
    return *weight;
}

static uint32_t emit_on_panels(osc_rewrite_context *c, known_matrix *known, bool is_gather,
                               uint32_t x, uint32_t like)
{
    const char *op = osc_arena_printf(c->arena, "Narrow%s%s", is_gather ? "Gather" : "MatMul",
                                      known->type == OSC_BFLOAT16 ? "Bf16" : "Fp16");
    define(c, op, is_gather);
    uint32_t panels = emit_weight(c, known, true);
    uint32_t y = OSC_EMIT(c, osc_arena_printf(c->arena, OSC_OPS_DOMAIN ":%s", op), x, panels);
    osc_set_int(c, "columns", (int64_t)known->matrix.columns);
    osc_declare_like(c, y, OSC_AS_INNER, like);
    return y;
}

/* ---- Matches ---- */

/* The matrix of a node, if it fits into 16 bits. Otherwise the rewrite declines. */
static known_matrix *narrow_matrix(osc_rewrite_context *c, catalogue *known,
                                   const osc_matrix *matrix, uint32_t weight)
{
    known_matrix *found = look_up(c, known, matrix, true);
    if (found && found->type == OSC_UNDEFINED)
        osc_decline(c, "its weight has values that neither bfloat16 nor float16 holds exactly");
    else if (found && !is_only_narrowed(c->model, weight, 2))
        osc_decline(c, "another kind of node needs its weight too");
    else
        return found;
    return NULL;
}

static void narrow_product(osc_rewrite_context *c, catalogue *known, const osc_node *node,
                           osc_matrix matrix, uint32_t weight)
{
    if (osc_node_int(node, "transB", 0))
        matrix = osc_matrix_transposed(matrix);
    known_matrix *found =
        matrix.columns >= LEAST_COLUMNS ? narrow_matrix(c, known, &matrix, weight) : NULL;
    if (!found)
        return;
    uint32_t y = emit_on_panels(c, found, false, node->inputs[0], node->outputs[0]);
    uint32_t addend = osc_node_input(node, 2);
    osc_replace(c, node->outputs[0], addend == OSC_NONE ? y : OSC_EMIT(c, "Add", y, addend));
}

static void narrow_embedding(osc_rewrite_context *c, catalogue *known, const osc_node *node,
                             osc_matrix table, uint32_t weight)
{
    osc_matrix transposed = osc_matrix_transposed(table);
    known_matrix *head = look_up(c, known, &transposed, false);
    uint32_t indices = node->inputs[1], old = node->outputs[0];
    if (head && head->panels != OSC_NONE) {
        if (osc_known(c, indices)->type != OSC_INT64)
            indices = osc_emit_cast(c, indices, OSC_INT64);
        osc_replace(c, old, emit_on_panels(c, head, true, indices, old));
        return;
    }
    known_matrix *found =
        table.columns >= LEAST_COLUMNS ? narrow_matrix(c, known, &table, weight) : NULL;
    if (found)
        osc_replace(c, old,
                    osc_emit_cast(c, OSC_EMIT(c, "Gather", emit_weight(c, found, false), indices),
                                  OSC_FLOAT32));
}

static void note_unfolded(osc_rewrite_context *c, const catalogue *known)
{
    bool is_any_unfolded = false;
    for (size_t i = 0; i < known->matrices.len; i++) {
        const known_matrix *one = &known->matrices.at[i];
        is_any_unfolded |=
            one->panels != OSC_NONE &&
            one->matrix.rows * one->matrix.columns * sizeof(float) > MOST_FOLDED_BYTES;
    }
    if (is_any_unfolded)
        OSC_PUSH(
            c->arena, c->notes,
            "Without our library, recent releases of ONNX Runtime unpack a matrix of over 1 GiB in "
            "every run, which is slow. The session config "
            "optimization.constant_folding_max_output_size_in_bytes=0 makes them do it once.");
}

/* The products come first, so that each embedding finds the head that it is tied to. */
static void rewrite_model(osc_rewrite_context *c)
{
    catalogue known = {.keys = {.arena = c->arena}};
    for (int gathers = 0; gathers <= 1; gathers++) {
        for (size_t n = 0; n < c->model->nodes.len; n++) {
            const osc_node *node = &c->model->nodes.at[n];
            uint32_t position = matrix_input(node), other = osc_node_input(node, !position), weight;
            osc_matrix matrix;
            /* ORT computes a node of constants only once. */
            if (position != (gathers ? 0 : 1) || other == OSC_NONE ||
                osc_value_constant(c->model, other) || osc_node_output(node, 0) == OSC_NONE ||
                !osc_can_rewrite_graph(c->model, node->graph) ||
                !osc_matrix_of(c, osc_node_input(node, position), &matrix, &weight))
                continue;
            osc_begin_match(c, node->graph, node);
            (gathers ? narrow_embedding : narrow_product)(c, &known, node, matrix, weight);
        }
    }
    note_unfolded(c, &known);
}

const osc_rewrite osc_rewrite_narrow_weights = {
    .name = "narrow-weights",
    .summary = "Stores weights in 16 bits where no value changes, and still computes in float32.",
    .least_opset = 13, /* the first with bfloat16 */
    .uses_kernels = true,
    .rewrite_model = rewrite_model,
};
