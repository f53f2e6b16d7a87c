/* Nothing here copies a whole matrix, so memory does not grow with the model. */
#include "rewrite/weights/matrix.h"

#include "model/onnx/weights.h"
#include "rewrite/match/emit.h"
#include "rewrite/match/query.h"

#include <math.h>

enum { PANEL = OSC_PANEL_COLUMNS };

osc_matrix osc_matrix_transposed(osc_matrix matrix)
{
    size_t rows = matrix.rows;
    matrix.rows = matrix.columns;
    matrix.columns = rows;
    matrix.is_transposed = !matrix.is_transposed;
    return matrix;
}

bool osc_matrix_of_weight(osc_rewrite_context *c, const osc_weight *stored, osc_matrix *out)
{
    osc_dtype type = stored->shape.type;
    double count = osc_shape_elements(&stored->shape);
    osc_str elements = {0};
    if (!stored->shape.rank || !(count > 0) ||
        (type != OSC_FLOAT32 && type != OSC_FLOAT16 && type != OSC_BFLOAT16) ||
        (!stored->compute && !osc_weight_data(c->model, stored, &elements)))
        return false;
    size_t columns = (size_t)osc_shape_dim(&stored->shape, -1);
    *out = (osc_matrix){.rows = (size_t)count / columns,
                        .columns = columns,
                        .stored_type = type,
                        .elements = elements.at,
                        .compute = stored->compute,
                        .recipe = stored->recipe};
    return true;
}

bool osc_matrix_of(osc_rewrite_context *c, uint32_t value, osc_matrix *out, uint32_t *weight)
{
    if (osc_known(c, value)->type != OSC_FLOAT32 || osc_rank_of(c, value) != 2)
        return false;
    /* These may lie in an outer graph, where a pattern would not look. */
    const osc_node *node = osc_value_producer(c->model, value);
    bool is_transposed = osc_node_is(node, "Transpose") && osc_node_int_at(node, "perm", 0, 1) == 1;
    if (is_transposed)
        node = osc_value_producer(c->model, value = osc_node_input(node, 0));
    *weight = osc_node_is(node, "Cast") ? osc_node_input(node, 0) : value;
    const osc_weight *stored = osc_value_constant(c->model, *weight);
    if (!stored || stored->shape.rank != 2 || !osc_matrix_of_weight(c, stored, out))
        return false;
    if (is_transposed)
        *out = osc_matrix_transposed(*out);
    return true;
}

/* At most PANEL elements that are stored side by side. */
static void read_stored(const osc_matrix *m, size_t first, size_t count, float *out)
{
    float computed[PANEL];
    if (m->compute)
        m->compute(m->recipe, first, count, computed);
    const char *from = m->compute ? (const char *)computed
                                  : m->elements + first * (osc_dtype_bits(m->stored_type) / 8);
    if (m->stored_type == OSC_FLOAT32)
        memcpy(out, from, count * sizeof *out);
    for (size_t i = 0; m->stored_type == OSC_FLOAT16 && i < count; i++)
        out[i] = (float)osc_element_get(OSC_FLOAT16, from, i);
    for (size_t i = 0; m->stored_type == OSC_BFLOAT16 && i < count; i++) {
        uint16_t upper;
        memcpy(&upper, from + i * sizeof upper, sizeof upper);
        uint32_t bits = (uint32_t)upper << 16;
        memcpy(out + i, &bits, sizeof bits);
    }
}

void osc_matrix_read_run(const osc_matrix *m, size_t row, size_t column, osc_panel_row out)
{
    size_t count = OSC_MIN(m->columns - column, PANEL);
    memset(out, 0, PANEL * sizeof *out);
    if (!m->is_transposed)
        read_stored(m, row * m->columns + column, count, out);
    for (size_t i = 0; m->is_transposed && i < count; i++)
        read_stored(m, (column + i) * m->rows + row, 1, out + i);
}

static uint32_t bits_of(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* Scaled by this, a float16 has its own exponent and fraction in the bits of a float32, from bit 13
 * on. That holds for subnormal ones too. */
#define TO_HALF_EXPONENT 0x1p-112F
enum { BITS_BELOW_HALF = 13 };

static bool is_half(float value)
{
    float size = fabsf(value), scaled = size * TO_HALF_EXPONENT;
    return size <= 65504 && scaled / TO_HALF_EXPONENT == size &&
           bits_of(scaled) % (1U << BITS_BELOW_HALF) == 0;
}

static uint16_t narrowed(float value, osc_dtype type)
{
    uint32_t upper = bits_of(value) >> 16;
    if (type == OSC_BFLOAT16)
        return (uint16_t)upper;
    return (uint16_t)((upper & 0x8000) |
                      bits_of(fabsf(value) * TO_HALF_EXPONENT) >> BITS_BELOW_HALF);
}

static bool fits(const osc_matrix *m, osc_dtype type)
{
    float run[PANEL];
    for (size_t first = 0, total = m->rows * m->columns; first < total; first += PANEL) {
        size_t count = OSC_MIN(total - first, PANEL);
        read_stored(m, first, count, run);
        for (size_t i = 0; i < count; i++)
            if (type == OSC_BFLOAT16 ? bits_of(run[i]) & 0xffff : !is_half(run[i]))
                return false;
    }
    return true;
}

osc_dtype osc_matrix_narrow_type(const osc_matrix *matrix)
{
    return fits(matrix, OSC_BFLOAT16)  ? OSC_BFLOAT16
           : fits(matrix, OSC_FLOAT16) ? OSC_FLOAT16
                                       : OSC_UNDEFINED;
}

osc_str osc_matrix_key(osc_arena *arena, const osc_matrix *matrix)
{
    osc_buf key = {.arena = arena};
    osc_buf_add(&key, (size_t[]){matrix->rows, matrix->columns}, 2 * sizeof(size_t));
    for (size_t half = 0; half <= 2; half++) {
        float run[PANEL];
        osc_matrix_read_run(matrix, (matrix->rows - 1) * half / 2, (matrix->columns - 1) * half / 4,
                            run);
        osc_buf_add(&key, run, sizeof run);
    }
    return (osc_str){key.at, key.len};
}

bool osc_matrices_are_equal(const osc_matrix *a, const osc_matrix *b)
{
    for (size_t column = 0; column < a->columns; column += PANEL) {
        for (size_t row = 0; row < a->rows; row++) {
            float first[PANEL], second[PANEL];
            osc_matrix_read_run(a, row, column, first);
            osc_matrix_read_run(b, row, column, second);
            for (size_t i = 0; i < PANEL; i++)
                if (bits_of(first[i]) != bits_of(second[i]))
                    return false;
        }
    }
    return true;
}

typedef struct {
    osc_matrix matrix;
    osc_dtype type;
    bool in_panels;
} storing;

static void compute_stored(const void *recipe, size_t first, size_t count, void *out)
{
    const storing *n = recipe;
    const osc_matrix *m = &n->matrix;
    for (size_t done = 0; done < count;) {
        size_t at = first + done;
        size_t row = n->in_panels ? at / PANEL % m->rows : at / m->columns;
        size_t column = n->in_panels ? at / PANEL / m->rows * PANEL + at % PANEL : at % m->columns;
        size_t start = column - column % PANEL;
        size_t end = n->in_panels ? PANEL : OSC_MIN(m->columns - start, PANEL);
        float run[PANEL];
        osc_matrix_read_run(m, row, start, run);
        for (size_t i = column - start; i < end && done < count; i++, done++) {
            if (n->type == OSC_FLOAT32) {
                memcpy((char *)out + done * sizeof *run, &run[i], sizeof *run);
                continue;
            }
            uint16_t element = narrowed(run[i], n->type);
            memcpy((char *)out + done * sizeof element, &element, sizeof element);
        }
    }
}

static uint32_t emit_stored(osc_rewrite_context *c, storing recipe, const int64_t *dims,
                            uint32_t rank)
{
    osc_arena *arena = &c->model->arena;
    osc_shape shape = {.type = recipe.type,
                       .rank = rank,
                       .dims = osc_arena_copy(arena, dims, rank * sizeof *dims)};
    const storing *kept = osc_arena_copy(arena, &recipe, sizeof recipe);
    return kept && shape.dims ? osc_emit_computed(c, shape, compute_stored, kept) : OSC_NONE;
}

uint32_t osc_emit_matrix_rows(osc_rewrite_context *c, const osc_matrix *matrix, osc_dtype type)
{
    return emit_stored(c, (storing){.matrix = *matrix, .type = type},
                       (int64_t[]){(int64_t)matrix->rows, (int64_t)matrix->columns}, 2);
}

uint32_t osc_emit_matrix_panels(osc_rewrite_context *c, const osc_matrix *matrix, osc_dtype type)
{
    int64_t dims[] = {(int64_t)(matrix->columns + PANEL - 1) / PANEL, (int64_t)matrix->rows, PANEL};
    return emit_stored(c, (storing){.matrix = *matrix, .type = type, .in_panels = true}, dims, 3);
}
