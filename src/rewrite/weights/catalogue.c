/* Matrices are looked up by a sample of their elements, and compared only if that agrees. */
#include "rewrite/weights/catalogue.h"

#include "rewrite/match/flow.h"

/* By default, recent releases of ORT fold no constant that is larger. */
enum { MOST_FOLDED_BYTES = 1 << 30 };

static bool is_same_matrix(const osc_matrix *a, const osc_matrix *b)
{
    bool is_same_weight = a->elements == b->elements && a->recipe == b->recipe &&
                          a->is_transposed == b->is_transposed && a->stored_type == b->stored_type;
    return is_same_weight || osc_matrices_are_equal(a, b);
}

osc_known_matrix *osc_catalogue_look_up(osc_rewrite_context *c, osc_catalogue *known,
                                        const osc_matrix *matrix, bool adds)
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
    osc_known_matrix added = {.matrix = *matrix,
                              .type = known->narrows ? osc_matrix_narrow_type(matrix) : OSC_FLOAT32,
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

/* The input at which a node takes its matrix, or OSC_NONE. */
static uint32_t matrix_input(const osc_node *node)
{
    if (osc_node_is(node, "MatMul") || is_plain_gemm(node))
        return 1;
    int64_t axis = osc_node_int(node, "axis", 0);
    return osc_node_is(node, "Gather") && (axis == 0 || axis == -2) ? 0 : OSC_NONE;
}

bool osc_matrix_of_node(osc_rewrite_context *c, bool is_gather, osc_matrix *out, uint32_t *weight)
{
    const osc_node *node = c->anchor;
    uint32_t position = matrix_input(node), other = osc_node_input(node, !position);
    if (position != (is_gather ? 0 : 1) || other == OSC_NONE || osc_is_folded(c, other) ||
        !osc_matrix_of(c, osc_node_input(node, position), out, weight))
        return false;
    if (osc_node_int(node, "transB", 0))
        *out = osc_matrix_transposed(*out);
    return true;
}

/* Whether the old weight would go. */
static bool is_only_matrix(const osc_model *model, uint32_t weight, bool may_be_gathered, int steps)
{
    const osc_value *value = &model->values.at[weight];
    for (uint32_t i = 0; i < value->consumer_count; i++) {
        const osc_node *node = &model->nodes.at[value->consumers[i]];
        uint32_t position = matrix_input(node);
        bool passes_on =
            steps && osc_node_is(node, "Cast Transpose") && osc_node_output(node, 0) != OSC_NONE;
        if (passes_on ? !is_only_matrix(model, node->outputs[0], may_be_gathered, steps - 1)
                      : osc_node_input(node, position) != weight || (!position && !may_be_gathered))
            return false;
    }
    return !value->is_output;
}

osc_known_matrix *osc_catalogue_take(osc_rewrite_context *c, osc_catalogue *known,
                                     const osc_matrix *matrix, uint32_t weight)
{
    osc_known_matrix *found = osc_catalogue_look_up(c, known, matrix, true);
    if (found && found->type == OSC_UNDEFINED)
        osc_decline(c, "its weight has values that neither bfloat16 nor float16 holds exactly");
    else if (found && !is_only_matrix(c->model, weight, known->narrows, 2))
        osc_decline(c, "another kind of node needs its weight too");
    else
        return found;
    return NULL;
}

/* New weights go into the main graph, where the branches of a merged decoder can share them. */
uint32_t osc_emit_known_matrix(osc_rewrite_context *c, osc_known_matrix *known, bool in_panels)
{
    uint32_t graph = c->graph, *weight = in_panels ? &known->panels : &known->rows;
    c->graph = OSC_MAIN_GRAPH;
    if (*weight == OSC_NONE)
        *weight = in_panels ? osc_emit_matrix_panels(c, &known->matrix, known->type)
                            : osc_emit_matrix_rows(c, &known->matrix, known->type);
    c->graph = graph;
    return *weight;
}

void osc_catalogue_note_unfolded(osc_rewrite_context *c, const osc_catalogue *known)
{
    bool is_any_unfolded = false;
    for (size_t i = 0; i < known->matrices.len; i++) {
        const osc_known_matrix *one = &known->matrices.at[i];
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
