/* Each tile of the output stays in registers while a few rows of `left` meet all of `right`. */
#include "ops/kernels/product.h"

#include "ops/kernels/apply.h"

/* One tile. `last` is the number of columns in its last vector. */
typedef struct {
    size_t row, column, last;
    const char *next; /* its share of the next weights, `pace` bytes for each step of the depth */
    size_t pace;
    bool is_first_pass; /* over rows of `left` that may lie in memory: it asks for the next ones */
} tile;

enum { LINE_FLOATS = 16, BYTES_AHEAD = 2048 };

INLINE vf load_vector(bool is_partial, const float *at, size_t last)
{
    return is_partial ? v_load_part(false, at, 0, last) : v_load(false, at, 0);
}

/* A tile of half the width may have twice the rows. Without them, it would wait for its sums. */
enum {
    TALL_ROWS = 2 * TILE_ROWS,
    TALL_VECTORS = TILE_VECTORS / 2,
    SUMS = TILE_ROWS * TILE_VECTORS
};

INLINE void finish_tile(size_t rows, size_t vectors, bool is_partial, const osc_product *p,
                        const tile *t, vf sums[SUMS])
{
    const size_t stride = p->out_stride, last = t->last, start = t->row * stride + t->column;
    const float *addends[] = {p->adds ? p->out + start : NULL,
                              p->epilogue.bias ? p->epilogue.bias + t->column : NULL,
                              p->epilogue.residual ? p->epilogue.residual + start : NULL};
    const size_t strides[] = {stride, 0, stride};
#pragma GCC unroll 1
    for (size_t i = 0; i < sizeof addends / sizeof *addends; i++) {
        if (!addends[i])
            continue;
        UNROLLED (r, rows)
            UNROLLED (v, vectors)
                sums[r * vectors + v] += load_vector(is_partial && v + 1 == vectors,
                                                     addends[i] + r * strides[i] + v * LANES, last);
    }
    activate_in_registers(&p->epilogue.activation, sums, rows * vectors);
    float *out = p->out + start;
    UNROLLED (r, rows) {
        UNROLLED (v, vectors) {
            if (is_partial && v + 1 == vectors)
                v_store_part(false, out, r * stride + v * LANES, last, sums[r * vectors + v]);
            else
                v_store(false, out, r * stride + v * LANES, sums[r * vectors + v]);
        }
    }
}

INLINE void multiply_tile(size_t rows, size_t vectors, bool is_partial, const osc_product *p,
                          const tile *t)
{
    const size_t left_stride = p->left_stride, right_stride = p->right_stride, last = t->last;
    const size_t panel_stride = p->panel_stride ? p->panel_stride : OSC_PANEL;
    const float *left = p->left + t->row * left_stride, *end = left + p->depth;
    const float *right = p->right + t->column / OSC_PANEL * panel_stride + t->column % OSC_PANEL;
    const char *next = t->next;
    const size_t pace = t->pace, next_stride = p->next_stride;
    vf sums[SUMS] = {0};
    for (size_t r = 0; !p->is_cached && r < rows; r++) {
        UNROLLED (v, vectors) {
            size_t bytes = ((t->row + r) * p->out_stride + t->column + v * LANES) * sizeof(float);
            prefetch_at(p->out, bytes);
            if (p->epilogue.residual)
                prefetch_at(p->epilogue.residual, bytes);
        }
    }
    /* A second pointer lets both halves of a tall tile use the same registers for their rows. */
    const float *lower = rows > TILE_ROWS ? left + TILE_ROWS * left_stride : left;
    while (left < end) {
        const float *stop =
            t->is_first_pass ? left + smaller((size_t)(end - left), LINE_FLOATS) : end;
        if (t->is_first_pass)
            UNROLLED (r, rows)
                prefetch_at(left, (rows + r) * left_stride * sizeof *left);
        for (; left < stop; left++, lower++, right += right_stride, next += pace) {
            vf factors[TILE_VECTORS];
            if (rows > TILE_ROWS) {
                __asm__("" : "+r"(lower), "+r"(left));
            } else if (rows == 1) {
                /* One row waits for its own weights, so it asks for those. */
                UNROLLED (v, vectors)
                    if (v * LANES % LINE_FLOATS == 0)
                        prefetch_at(right + v * LANES / OSC_PANEL * panel_stride +
                                        v * LANES % OSC_PANEL,
                                    BYTES_AHEAD);
            } else {
                prefetch_far_at(next, 0);
                prefetch_far_at(next, next_stride);
            }
            UNROLLED (v, vectors)
                factors[v] = load_vector(
                    is_partial && v + 1 == vectors,
                    right + v * LANES / OSC_PANEL * panel_stride + v * LANES % OSC_PANEL, last);
            UNROLLED (r, rows)
                UNROLLED (v, vectors)
                    sums[r * vectors + v] +=
                        (r < TILE_ROWS ? left : lower)[r % TILE_ROWS * left_stride] * factors[v];
        }
    }
    finish_tile(rows, vectors, is_partial, p, t, sums);
}

static void multiply_tall(const osc_product *p, const tile *t, size_t columns)
{
    if (columns == (size_t)TALL_VECTORS * LANES)
        multiply_tile(TALL_ROWS, TALL_VECTORS, false, p, t);
    else if (columns <= LANES)
        multiply_tile(TALL_ROWS, 1, true, p, t);
    else
        multiply_tile(TALL_ROWS, TALL_VECTORS, true, p, t);
}

INLINE void multiply_rows(size_t rows, const osc_product *p, const tile *t, size_t columns)
{
    size_t vectors = (columns - 1) / LANES + 1;
    if (columns == TILE_COLUMNS)
        multiply_tile(rows, TILE_VECTORS, false, p, t);
    else if (vectors == 1)
        multiply_tile(rows, 1, true, p, t);
    else if (vectors == 2 || TILE_VECTORS == 2)
        multiply_tile(rows, 2, true, p, t);
    else if (vectors == 3)
        multiply_tile(rows, TILE_VECTORS - 1, true, p, t);
    else
        multiply_tile(rows, TILE_VECTORS, true, p, t);
}

#define DEFINE_HEIGHT(rows)                                                                 \
    static void multiply_##rows##_rows(const osc_product *p, const tile *t, size_t columns) \
    {                                                                                       \
        multiply_rows(rows, p, t, columns);                                                 \
    }
EACH_TILE_HEIGHT(DEFINE_HEIGHT)

#define LIST_HEIGHT(rows) multiply_##rows##_rows,
static void (*const BY_HEIGHT[])(const osc_product *, const tile *,
                                 size_t) = {EACH_TILE_HEIGHT(LIST_HEIGHT)};

static void activate_rows(const osc_product *p, size_t first, size_t rows)
{
    if (!is_applied_in_registers(p->epilogue.activation.function))
        OSC_KERNEL(activate)
    (&p->epilogue.activation, p->out + first * p->out_stride, rows, p->columns, p->out_stride);
}

/* The tiles are about equally high, since a low one waits for its loads. */
void OSC_KERNEL(product)(const osc_product *p)
{
    if (!p->rows || !p->columns)
        return;
    tile t = {.next = p->next ? p->next : (const void *)p->left,
              .last = (p->columns - 1) % LANES + 1,
              .is_first_pass = p->is_left_new};
    for (; p->columns <= (size_t)TALL_VECTORS * LANES && t.row + TALL_ROWS <= p->rows;
         t.row += TALL_ROWS) {
        multiply_tall(p, &t, p->columns);
        activate_rows(p, t.row, TALL_ROWS);
    }
    if (t.row == p->rows)
        return;
    size_t left = p->rows - t.row, tiles = (left - 1) / TILE_ROWS + 1, height = left / tiles,
           higher = left % tiles;
    size_t steps = tiles * ((p->columns - 1) / TILE_COLUMNS + 1) * p->depth;
    t.pace = p->next && !t.row ? (p->next_bytes + steps - 1) / steps : 0;
    for (size_t i = 0; i < tiles; i++) {
        size_t rows = height + (i < higher);
        for (t.column = 0; t.column < p->columns; t.column += TILE_COLUMNS) {
            size_t columns = smaller(p->columns - t.column, TILE_COLUMNS);
            t.last = (columns - 1) % LANES + 1;
            t.is_first_pass = p->is_left_new && !t.column;
            BY_HEIGHT[rows - 1](p, &t, columns);
            t.next += t.pace * p->depth;
        }
        activate_rows(p, t.row, rows);
        t.row += rows;
    }
}

/* Whether the time goes into writing the output, which is fastest in order. */
static bool is_bound_by_output(const osc_product *p)
{
    enum { LEAST_ROWS = 64, MOST_DEPTH = 128, MOST_WEIGHTS = 1 << 16 };
    return p->rows > LEAST_ROWS && p->depth <= MOST_DEPTH && p->depth * p->columns <= MOST_WEIGHTS;
}

void OSC_KERNEL(panel_product)(const osc_product *p)
{
    osc_product strip = *p;
    strip.right_stride = OSC_PANEL;
    if (is_bound_by_output(p)) {
        strip.next = NULL;
        OSC_KERNEL(product)(&strip);
        return;
    }
    strip.next_bytes = p->depth * OSC_PANEL * sizeof(float);
    strip.next_stride = p->panel_stride * sizeof(float);
    for (size_t column = 0; column < p->columns; column += OSC_STRIP) {
        strip.columns = smaller(p->columns - column, OSC_STRIP);
        strip.right = p->right + column / OSC_PANEL * p->panel_stride;
        strip.out = p->out + column;
        strip.epilogue = epilogue_from(p->epilogue, 0, column, p->out_stride);
        strip.next = column + OSC_STRIP < p->columns
                         ? strip.right + OSC_STRIP / OSC_PANEL * p->panel_stride
                         : p->next;
        OSC_KERNEL(product)(&strip);
        strip.is_left_new = false;
    }
}
