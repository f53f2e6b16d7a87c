/* Matrix products, and the operators that are built around them. */
#include "model/infer/operators.h"

static osc_dim_list product_dims(const osc_rule_context *c, osc_dim_list a, osc_dim_list b)
{
    if (!a.rank || !b.rank)
        return (osc_dim_list){0};
    osc_dim_list dims = osc_dims_broadcast(c, osc_dims_part(a, 0, OSC_MAX(a.rank, 2) - 2),
                                           osc_dims_part(b, 0, OSC_MAX(b.rank, 2) - 2));
    if (a.rank > 1)
        osc_dims_push(&dims, a.at[a.rank - 2]);
    if (b.rank > 1)
        osc_dims_push(&dims, b.at[b.rank - 1]);
    return dims;
}

void osc_infer_matmul(const osc_rule_context *c)
{
    osc_give_dims(c, 0, product_dims(c, osc_input_dims(c, 0), osc_input_dims(c, 1)));
}

void osc_infer_quantized_matmul(const osc_rule_context *c)
{
    osc_give_dims(c, 0, product_dims(c, osc_input_dims(c, 0), osc_input_dims(c, 3)));
}

/* An input's shape, with its last two axes swapped if the attribute says so. */
static osc_dim_list transposed_if(const osc_rule_context *c, uint32_t position,
                                  const char *attribute)
{
    osc_dim_list dims = osc_input_dims(c, position);
    if (dims.rank < 2 || !osc_node_int(c->node, attribute, 0))
        return dims;
    return osc_dims_insert(osc_dims_remove(dims, -1), -2, dims.at[dims.rank - 1]);
}

void osc_infer_fused_matmul(const osc_rule_context *c)
{
    if (!osc_node_int(c->node, "transBatchA", 0) && !osc_node_int(c->node, "transBatchB", 0))
        osc_give_dims(
            c, 0, product_dims(c, transposed_if(c, 0, "transA"), transposed_if(c, 1, "transB")));
}

static void infer_gemm(const osc_rule_context *c, uint32_t second)
{
    enum { FIRST_OPSET_OF_ANY_RANK = 29 };
    const osc_inferred *a = osc_input(c, 0);
    bool is_transposed = osc_node_int(c->node, "transA", 0) != 0;
    osc_size columns = osc_dim(c, osc_input(c, second), !osc_node_int(c->node, "transB", 0));
    if (osc_has_rank(a, 2)) {
        osc_give_dims(c, 0, OSC_DIMS(a->dims[is_transposed], columns));
    } else if (c->model->opset < FIRST_OPSET_OF_ANY_RANK) {
        osc_size rows = osc_unknown_size(c); /* ONNX Runtime also takes a vector. */
        osc_give_dims(c, 0, OSC_DIMS(rows, columns));
    } else if (!is_transposed) {
        osc_give_dims(c, 0, osc_dims_with(osc_dims_of(a), -1, columns));
    }
}

void osc_infer_gemm(const osc_rule_context *c)
{
    infer_gemm(c, 1);
}

void osc_infer_quantized_gemm(const osc_rule_context *c)
{
    osc_give_type(c, 0, osc_has_input(c, 8) ? osc_input(c, 8)->type : OSC_FLOAT32);
    infer_gemm(c, 3);
}

void osc_infer_packed_matmul(const osc_rule_context *c)
{
    if (osc_node_int(c->node, "transB", 1))
        osc_give_dims(c, 0, osc_dims_with(osc_input_dims(c, 0), -1, osc_attribute_size(c, "N")));
}

void osc_infer_determinant(const osc_rule_context *c)
{
    osc_give_dims(c, 0, osc_dims_remove(osc_dims_remove(osc_input_dims(c, 0), -1), -1));
}

void osc_infer_recurrent(const osc_rule_context *c)
{
    bool is_batch_first = osc_node_int(c->node, "layout", 0) != 0;
    osc_size steps = osc_dim(c, osc_input(c, 0), is_batch_first);
    osc_size batch = osc_dim(c, osc_input(c, 0), !is_batch_first);
    osc_size hidden = osc_attribute_size(c, "hidden_size");
    osc_size directions = osc_size_of(
        c->sizes, 1 + osc_node_text_is(c->node, "direction", "forward", "bidirectional"));
    osc_dim_list state =
        is_batch_first ? OSC_DIMS(batch, directions, hidden) : OSC_DIMS(directions, batch, hidden);
    osc_give_dims(c, 0, osc_dims_insert(state, is_batch_first, steps));
    osc_give_dims(c, 1, state);
    osc_give_dims(c, 2, state);
}

enum { LABELS = 128 };

typedef struct {
    osc_size sizes[LABELS];
    uint32_t uses[LABELS];
    osc_dim_list ellipsis;
} einsum_labels;

static bool is_label(char letter)
{
    return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z');
}

static bool read_einsum_operand(const osc_rule_context *c, osc_str term, osc_dim_list dims,
                                einsum_labels *labels)
{
    int64_t unlabeled = dims.rank;
    for (size_t i = 0; i < term.len; i++)
        unlabeled -= is_label(term.at[i]);
    uint32_t axis = 0, dots = 0;
    for (size_t i = 0; dims.is_known && unlabeled >= 0 && i < term.len; i++) {
        if (is_label(term.at[i])) {
            size_t label = (size_t)term.at[i];
            osc_size before = labels->uses[label]++ ? labels->sizes[label] : OSC_SIZE_ONE;
            labels->sizes[label] = osc_size_broadcast(c->sizes, before, dims.at[axis++]);
        } else if (term.at[i] == '.' && !dots++) {
            labels->ellipsis = osc_dims_broadcast(c, labels->ellipsis,
                                                  osc_dims_part(dims, axis, axis + unlabeled));
            axis += (uint32_t)unlabeled;
        }
    }
    return dims.is_known && unlabeled >= 0 && axis == dims.rank;
}

static osc_dim_list einsum_result(osc_str term, const einsum_labels *labels)
{
    osc_dim_list dims = OSC_SCALAR_DIMS;
    for (size_t i = 0, dots = 0; i < term.len; i++) {
        if (is_label(term.at[i]))
            osc_dims_push(&dims, labels->sizes[(size_t)term.at[i]]);
        else if (term.at[i] == '.' && !dots++)
            dims = osc_dims_join(dims, labels->ellipsis);
    }
    return dims;
}

/* Without an arrow, the result has the labels that occur once, in order. Runtimes may order
 * capitals and small letters differently. */
static osc_dim_list implicit_einsum_result(const einsum_labels *labels)
{
    osc_dim_list dims = labels->ellipsis;
    for (size_t label = 0; label < LABELS; label++) {
        if (labels->uses[label] == 1 && label < 'a')
            return (osc_dim_list){0};
        if (labels->uses[label] == 1)
            osc_dims_push(&dims, labels->sizes[label]);
    }
    return dims;
}

void osc_infer_einsum(const osc_rule_context *c)
{
    const osc_attribute *equation = osc_node_attribute(c->node, "equation");
    if (!equation || !equation->text.len)
        return;
    einsum_labels labels = {.ellipsis = OSC_SCALAR_DIMS};
    const char *at = equation->text.at, *end = at + equation->text.len;
    for (uint32_t position = 0;; position++, at++) {
        const char *start = at;
        while (at < end && *at != ',' && *at != '-')
            at++;
        if (!read_einsum_operand(c, osc_str_span(start, at), osc_input_dims(c, position), &labels))
            return;
        if (at == end || *at == '-')
            break;
    }
    osc_give_dims(c, 0,
                  at == end ? implicit_einsum_result(&labels)
                            : einsum_result(osc_str_span(at, end), &labels));
}

void osc_infer_narrow_matmul(const osc_rule_context *c)
{
    osc_give_dims(c, 0, osc_dims_with(osc_input_dims(c, 0), -1, osc_attribute_size(c, "columns")));
}

void osc_infer_quantized_gather(const osc_rule_context *c)
{
    osc_give_dims(c, 0,
                  osc_dims_join(osc_input_dims(c, 0), OSC_DIMS(osc_dim(c, osc_input(c, 3), 0))));
}

void osc_infer_narrow_gather(const osc_rule_context *c)
{
    osc_give_dims(c, 0,
                  osc_dims_join(osc_input_dims(c, 0), OSC_DIMS(osc_dim(c, osc_input(c, 1), 1))));
}
