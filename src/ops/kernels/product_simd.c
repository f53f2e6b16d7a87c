/* Each tile of the output stays in registers while a few rows of `left` meet all of `right`. */
#include "ops/kernels/product.h"

#include "ops/kernels/apply.h"

/* One tile. `last` is the number of columns in its last vector. */
typedef struct {
    size_t row, column, last;
    const char *next; /* its share of the next weights, `pace` bytes for each step of the depth */
    size_t pace;
} tile;

INLINE vf load_vector(bool is_partial, const float *at, size_t last)
{
    return is_partial ? v_load_part(false, at, 0, last) : v_load(false, at, 0);
}

INLINE void finish_tile(size_t rows, size_t vectors, bool is_partial, const osc_product *p,
                        const tile *t, vf sums[TILE_ROWS][TILE_VECTORS])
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
                sums[r][v] += load_vector(is_partial && v + 1 == vectors,
                                          addends[i] + r * strides[i] + v * LANES, last);
    }
    float *out = p->out + start;
    UNROLLED (r, rows) {
        UNROLLED (v, vectors) {
            if (is_partial && v + 1 == vectors)
                v_store_part(false, out, r * stride + v * LANES, last, sums[r][v]);
            else
                v_store(false, out, r * stride + v * LANES, sums[r][v]);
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
    vf sums[TILE_ROWS][TILE_VECTORS] = {0};
    UNROLLED (r, rows) {
        UNROLLED (v, vectors) {
            size_t bytes = ((t->row + r) * p->out_stride + t->column + v * LANES) * sizeof(float);
            prefetch_at(p->out, bytes);
            if (p->epilogue.residual)
                prefetch_at(p->epilogue.residual, bytes);
        }
    }
    for (; left < end; left++, right += right_stride, next += pace) {
        vf factors[TILE_VECTORS];
        prefetch_far_at(next, 0);
        prefetch_far_at(next, next_stride);
        UNROLLED (v, vectors)
            factors[v] = load_vector(
                is_partial && v + 1 == vectors,
                right + v * LANES / OSC_PANEL * panel_stride + v * LANES % OSC_PANEL, last);
        UNROLLED (r, rows)
            UNROLLED (v, vectors)
                sums[r][v] += left[r * left_stride] * factors[v];
    }
    finish_tile(rows, vectors, is_partial, p, t, sums);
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

#define DEFINE_HEIGHT(rows)                                                                   \
    static void multiply_##rows##_rows(const osc_product *p, const tile *t, size_t columns) \
    {                                                                                         \
        multiply_rows(rows, p, t, columns);                                                   \
    }
EACH_TILE_HEIGHT(DEFINE_HEIGHT)

#define LIST_HEIGHT(rows) multiply_##rows##_rows,
static void (*const BY_HEIGHT[])(const osc_product *, const tile *,
                                 size_t) = {EACH_TILE_HEIGHT(LIST_HEIGHT)};

/* The tiles are about equally high, since a low one waits for its loads. */
void OSC_KERNEL(product)(const osc_product *p)
{
    if (!p->rows || !p->columns)
        return;
    size_t tiles = (p->rows - 1) / TILE_ROWS + 1, height = p->rows / tiles, higher = p->rows % tiles;
    size_t steps = tiles * ((p->columns - 1) / TILE_COLUMNS + 1) * p->depth;
    tile t = {.next = p->next ? p->next : (const void *)p->left,
              .pace = p->next ? (p->next_bytes + steps - 1) / steps : 0};
    for (size_t i = 0; i < tiles; i++) {
        size_t rows = height + (i < higher);
        for (t.column = 0; t.column < p->columns; t.column += TILE_COLUMNS) {
            size_t columns = smaller(p->columns - t.column, TILE_COLUMNS);
            t.last = (columns - 1) % LANES + 1;
            BY_HEIGHT[rows - 1](p, &t, columns);
            t.next += t.pace * p->depth;
        }
        if (p->epilogue.activation.function)
            OSC_KERNEL(activate)(&p->epilogue.activation, p->out + t.row * p->out_stride, rows,
                                 p->columns, p->out_stride);
        t.row += rows;
    }
}

void OSC_KERNEL(panel_product)(const osc_product *p)
{
    osc_product strip = *p;
    strip.right_stride = OSC_PANEL;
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
    }
}
