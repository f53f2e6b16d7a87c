/* Each layer of an export works out the same sizes anew, from its own tensors. Here each size is
 * computed once, from the model's inputs where they determine it. A large tensor is then no longer
 * needed just for its shape, and masks and tables that layers have in common become equal nodes. */
#include "rewrite/normalize/normalizer.h"

#include "model/graph/edit.h"
#include "model/onnx/attribute.h"
#include "rewrite/match/emit.h"
#include "rewrite/match/query.h"

typedef struct {
    uint32_t graph;
    osc_size size;
} source_key;

/* The graph whose values this one may read, or OSC_NONE. A search node hands its subgraphs only the
 * outer values that they already read. */
static uint32_t outer_graph(const osc_model *model, uint32_t graph)
{
    uint32_t owner = model->graphs.at[graph].owner;
    bool has_outer = owner != OSC_NONE && osc_is_onnx_domain(model->nodes.at[owner].domain);
    return has_outer ? model->nodes.at[owner].graph : OSC_NONE;
}

static const osc_size_source *source_of(const osc_normalizer *n, osc_size size)
{
    for (uint32_t graph = n->c.graph; graph != OSC_NONE; graph = outer_graph(n->c.model, graph)) {
        source_key key = {graph, size};
        uint32_t id = osc_intern_find(&n->sourced_sizes, OSC_KEY(key));
        if (id < n->sources.len)
            return &n->sources.at[id];
    }
    return NULL;
}

static bool is_fixed(const osc_normalizer *n, osc_size size)
{
    int64_t number;
    return osc_size_is_fixed(n->c.inference->sizes, size, &number);
}

void osc_note_sizes(osc_normalizer *n, uint32_t value)
{
    const osc_inferred *known = osc_known(&n->c, value);
    for (uint32_t axis = 0; known->has_rank && axis < known->rank; axis++) {
        source_key key = {n->c.graph, known->dims[axis]};
        if (!is_fixed(n, key.size) && !source_of(n, key.size) &&
            osc_intern_add(&n->sourced_sizes, OSC_KEY(key)) == n->sources.len)
            OSC_PUSH(n->c.arena, n->sources, (osc_size_source){value, axis});
    }
}

/* Whether it is a sum of products of sizes that tensors have, and more than just one of those. */
static bool is_computable(const osc_normalizer *n, osc_size size)
{
    const osc_sizes *sizes = n->c.inference->sizes;
    for (size_t i = 0; i < osc_size_term_count(sizes, size); i++) {
        osc_size_term term = osc_size_term_at(sizes, size, i);
        for (uint32_t a = 0; a < term.atom_count; a++)
            if (term.atoms[a] == size || !source_of(n, term.atoms[a]))
                return false;
    }
    return true;
}

static uint32_t integer_constant(osc_normalizer *n, uint32_t rank, const int64_t *numbers,
                                 size_t count)
{
    int64_t length = (int64_t)count;
    osc_shape shape = {.type = OSC_INT64, .rank = rank, .dims = &length};
    return osc_shared_constant(n, &shape, numbers);
}

static uint32_t emit_sizes(osc_normalizer *n, uint32_t rank, const osc_size *sizes, size_t count);

static uint32_t emit_polynomial(osc_normalizer *n, uint32_t rank, osc_size size)
{
    osc_rewrite_context *c = &n->c;
    uint32_t sum = OSC_NONE;
    for (size_t i = 0; i < osc_size_term_count(c->inference->sizes, size); i++) {
        osc_size_term term = osc_size_term_at(c->inference->sizes, size, i);
        uint32_t product = term.coefficient == 1 && term.atom_count
                               ? OSC_NONE
                               : integer_constant(n, rank, &term.coefficient, 1);
        for (uint32_t a = 0; a < term.atom_count; a++) {
            uint32_t factor = emit_sizes(n, rank, &term.atoms[a], 1);
            product = product == OSC_NONE ? factor : OSC_EMIT(c, "Mul", product, factor);
        }
        sum = sum == OSC_NONE ? product : OSC_EMIT(c, "Add", sum, product);
    }
    return sum;
}

static uint32_t emit_list(osc_normalizer *n, const osc_size *sizes, size_t count)
{
    uint32_t parts[OSC_MOST_INFERRED_ELEMENTS];
    size_t part_count = 0;
    for (size_t i = 0; i < count;) {
        int64_t numbers[OSC_MOST_INFERRED_ELEMENTS];
        size_t run = 0;
        for (; i < count && is_fixed(n, sizes[i]); i++)
            numbers[run++] = osc_number_of(&n->c, sizes[i], 0);
        parts[part_count++] =
            run ? integer_constant(n, 1, numbers, run) : emit_sizes(n, 1, &sizes[i++], 1);
    }
    return part_count == 1 ? parts[0] : osc_emit_concat(&n->c, 0, parts, part_count);
}

static uint32_t emit_new_sizes(osc_normalizer *n, uint32_t rank, const osc_size *sizes,
                               size_t count)
{
    osc_rewrite_context *c = &n->c;
    for (size_t i = 0; rank && i < count; i++) {
        const osc_size_source *source = source_of(n, sizes[i]);
        if (source && c->model->values.at[source->value].is_input &&
            osc_has_dims(c, source->value, sizes, count))
            return OSC_EMIT(c, "Shape", source->value);
    }
    if (count > 1)
        return emit_list(n, sizes, count);
    if (is_computable(n, sizes[0]))
        return emit_polynomial(n, rank, sizes[0]);
    osc_size_source source = *source_of(n, sizes[0]);
    /* The key of a whole shape has a rank that no size or list has. */
    osc_key_begin(n, OSC_KEY_OF_SIZES);
    osc_buf_add(&n->key, (uint32_t[]){2, source.value}, 2 * sizeof(uint32_t));
    uint32_t shape = osc_key_find(n);
    if (shape == OSC_NONE)
        shape = osc_key_first(n, OSC_EMIT(c, "Shape", source.value));
    return OSC_EMIT(c, "Gather", shape, integer_constant(n, rank, &(int64_t){source.axis}, 1));
}

static void begin_sizes_key(osc_normalizer *n, uint32_t rank, const osc_size *sizes, size_t count)
{
    osc_key_begin(n, OSC_KEY_OF_SIZES);
    osc_buf_add(&n->key, &rank, sizeof rank);
    osc_buf_add(&n->key, sizes, count * sizeof *sizes);
}

/* A scalar or a list. Not all of the sizes are fixed, and each can be computed or read. */
static uint32_t emit_sizes(osc_normalizer *n, uint32_t rank, const osc_size *sizes, size_t count)
{
    begin_sizes_key(n, rank, sizes, count);
    uint32_t value = osc_key_find(n);
    if (value != OSC_NONE)
        return value;
    value = emit_new_sizes(n, rank, sizes, count);
    begin_sizes_key(n, rank, sizes, count);
    return osc_key_first(n, value);
}

uint32_t osc_rebuild_sizes(osc_normalizer *n, uint32_t value)
{
    /* Before opset 7, arithmetic does not broadcast, and ONNX Runtime has few integer kernels. */
    enum { LEAST_OPSET = 7 };
    const osc_inferred *known = osc_known(&n->c, value);
    if (!known->integers || !known->count || known->type != OSC_INT64 || known->rank > 1 ||
        n->c.model->opset < LEAST_OPSET)
        return OSC_NONE;
    bool varies = false;
    for (uint32_t i = 0; i < known->count; i++) {
        if (!is_computable(n, known->integers[i]) && !source_of(n, known->integers[i]))
            return OSC_NONE;
        varies |= !is_fixed(n, known->integers[i]);
    }
    return varies ? emit_sizes(n, known->rank, known->integers, known->count) : OSC_NONE;
}

void osc_fix_reshape_target(osc_normalizer *n, osc_node *reshape)
{
    osc_rewrite_context *c = &n->c;
    const osc_inferred *target = osc_known(c, osc_node_input(reshape, 1));
    bool allows_zero = osc_node_int(reshape, "allowzero", 0) != 0, varies = false;
    int64_t numbers[OSC_MOST_INFERRED_ELEMENTS];
    for (uint32_t i = 0; target->integers && i < target->count; i++) {
        osc_size size = target->integers[i];
        numbers[i] = osc_number_of(c, size, 0);
        if (is_fixed(n, size) ? allows_zero && !numbers[i]
                              : size != osc_dim_of(c, reshape->inputs[0], i))
            return;
        varies |= !is_fixed(n, size);
    }
    if (!varies)
        return;
    reshape->inputs[1] = integer_constant(n, 1, numbers, target->count);
    if (allows_zero)
        osc_node_set_attribute(c->model, reshape,
                               osc_attribute_int(&c->model->arena, "allowzero", 0));
}
