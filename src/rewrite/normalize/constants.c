/* Turns what is the same in every run into weights, and keeps one of each. Nothing is folded that
 * would make the file much larger: ONNX Runtime does that when it loads the model. */
#include "rewrite/normalize/normalizer.h"

#include "model/graph/edit.h"
#include "model/onnx/weights.h"
#include "rewrite/match/emit.h"
#include "rewrite/match/query.h"

/* A weight is looked up by this many of its first bytes, so a small one by all of them. */
enum { KEY_BYTES = OSC_MOST_INFERRED_ELEMENTS * sizeof(double) };

static void begin_weight_key(osc_normalizer *n, const osc_shape *shape, osc_str elements)
{
    osc_key_begin(n, OSC_KEY_OF_WEIGHT);
    osc_buf_add(&n->key, (uint32_t[]){shape->type, shape->rank}, 2 * sizeof(uint32_t));
    osc_buf_add(&n->key, shape->dims, shape->rank * sizeof *shape->dims);
    osc_buf_add(&n->key, elements.at, OSC_MIN(elements.len, KEY_BYTES));
}

uint32_t osc_shared_constant(osc_normalizer *n, const osc_shape *shape, const void *elements)
{
    osc_str bytes = {elements, (size_t)osc_shape_bytes(shape)};
    if (bytes.len > KEY_BYTES)
        return osc_emit_tensor(&n->c, shape, elements);
    begin_weight_key(n, shape, bytes);
    uint32_t first = osc_key_find(n);
    return first != OSC_NONE ? first : osc_key_first(n, osc_emit_tensor(&n->c, shape, elements));
}

/* Only a small weight is worth the copy that it takes if it is not stored as raw bytes. */
static bool read_weight(osc_model *model, uint32_t value, osc_str *elements)
{
    const osc_weight *weight = osc_value_constant(model, value);
    return weight && osc_dtype_is_plain(weight->shape.type) &&
           (weight->raw.at || weight->file || osc_shape_bytes(&weight->shape) <= KEY_BYTES) &&
           osc_weight_data(model, weight, elements);
}

void osc_merge_weight(osc_normalizer *n, uint32_t value)
{
    osc_model *model = n->c.model;
    osc_str own, other;
    if (!read_weight(model, value, &own) || model->values.at[value].is_output)
        return;
    begin_weight_key(n, &osc_value_weight(model, value)->shape, own);
    uint32_t first = osc_key_first(n, value);
    if (first != value &&
        (own.len <= KEY_BYTES ||
         (read_weight(model, first, &other) && (own.at == other.at || osc_str_equal(own, other)))))
        osc_model_replace(model, value, first);
}

uint32_t osc_fold_small_constant(osc_normalizer *n, uint32_t value)
{
    const osc_rewrite_context *c = &n->c;
    const osc_inferred *known = osc_known(c, value);
    if ((!known->integers && !known->numbers) || !osc_dtype_is_plain(known->type))
        return OSC_NONE;
    char elements[KEY_BYTES];
    size_t item_bytes = osc_dtype_bits(known->type) / 8;
    for (uint32_t i = 0; i < known->count; i++) {
        int64_t integer;
        if (known->numbers)
            osc_element_set(known->type, elements, i, known->numbers[i]);
        else if (osc_size_is_fixed(c->inference->sizes, known->integers[i], &integer))
            memcpy(elements + i * item_bytes, &integer, item_bytes);
        else
            return OSC_NONE;
    }
    osc_shape shape = {
        .type = known->type, .rank = known->rank, .dims = OSC_NEW(c->arena, int64_t, known->rank)};
    for (uint32_t axis = 0; shape.dims && axis < shape.rank; axis++)
        shape.dims[axis] = osc_fixed_dim_of(c, value, axis);
    return shape.dims ? osc_shared_constant(n, &shape, elements) : OSC_NONE;
}

typedef struct {
    const char *elements;
    size_t rows, columns, item_bytes;
} matrix;

static void compute_transposed(const void *recipe, size_t first, size_t count, void *out)
{
    const matrix *m = recipe;
    size_t row = first % m->rows, column = first / m->rows;
    for (size_t i = 0; i < count; i++) {
        memcpy((char *)out + i * m->item_bytes,
               m->elements + (row * m->columns + column) * m->item_bytes, m->item_bytes);
        if (++row == m->rows) {
            row = 0;
            column++;
        }
    }
}

/* torch.export spells a linear layer as a MatMul by a transposed weight. */
uint32_t osc_fold_transposed_weight(osc_normalizer *n, uint32_t value)
{
    osc_rewrite_context *c = &n->c;
    const osc_node *node = osc_made_by(c, value, "Transpose");
    uint32_t source = node ? osc_node_input(node, 0) : OSC_NONE;
    osc_str elements;
    if (osc_rank_of(c, source) != 2 || osc_node_int_at(node, "perm", 0, 1) != 1 ||
        osc_only_reader(c, source) != node || !read_weight(c->model, source, &elements) ||
        !elements.len)
        return OSC_NONE;
    osc_shape shape = osc_value_weight(c->model, source)->shape;
    matrix recipe = {.elements = elements.at,
                     .rows = (size_t)shape.dims[0],
                     .columns = (size_t)shape.dims[1],
                     .item_bytes = osc_dtype_bits(shape.type) / 8};
    int64_t dims[] = {shape.dims[1], shape.dims[0]};
    shape.dims = osc_arena_copy(&c->model->arena, dims, sizeof dims);
    const matrix *kept = osc_arena_copy(&c->model->arena, &recipe, sizeof recipe);
    return kept && shape.dims ? osc_emit_computed(c, shape, compute_transposed, kept) : OSC_NONE;
}
