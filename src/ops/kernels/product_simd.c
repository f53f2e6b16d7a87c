/* Each tile of the output stays in registers while a few rows of `left` meet all of `right`. */
#include "ops/kernels/product.h"

/* `part` is the number of columns in a tile of one vector, which need not be full, and else 0. */
INLINE void multiply_tile(size_t rows, size_t vectors, size_t part, const osc_product *p,
                          size_t row, size_t column)
{
    const float *left = p->left + row * p->left_stride, *right = p->right + column;
    const float *end = left + p->depth;
    size_t left_stride = p->left_stride, right_stride = p->right_stride, out_stride = p->out_stride;
    float *out = p->out + row * out_stride + column;
    vf sums[TILE_ROWS][TILE_VECTORS] = {0};
#pragma GCC unroll 2
    for (; left < end; left++, right += right_stride) {
        vf factors[TILE_VECTORS];
        UNROLLED (v, vectors)
            factors[v] =
                vectors == 1 ? v_load_part(false, right, 0, part) : v_load(false, right, v * LANES);
        UNROLLED (r, rows)
            UNROLLED (v, vectors)
                sums[r][v] += left[r * left_stride] * factors[v];
    }
    bool adds = p->adds;
    UNROLLED (r, rows) {
        UNROLLED (v, vectors) {
            size_t at = r * out_stride + v * LANES;
            if (vectors == 1)
                v_store_part(false, out, at, part,
                             adds ? sums[r][v] + v_load_part(false, out, at, part) : sums[r][v]);
            else
                v_store(false, out, at, adds ? sums[r][v] + v_load(false, out, at) : sums[r][v]);
        }
    }
}

INLINE void multiply_rows(size_t rows, const osc_product *p, size_t row)
{
    size_t column = 0;
    for (; p->columns - column >= TILE_COLUMNS; column += TILE_COLUMNS)
        multiply_tile(rows, TILE_VECTORS, 0, p, row, column);
    for (; TILE_VECTORS > 2 && p->columns - column >= PAIR; column += PAIR)
        multiply_tile(rows, 2, 0, p, row, column);
    for (; column < p->columns; column += LANES)
        multiply_tile(rows, 1, smaller(p->columns - column, LANES), p, row, column);
}

void OSC_KERNEL(product)(const osc_product *product)
{
#define CASE(rows)                         \
    case rows:                             \
        multiply_rows(rows, product, row); \
        break;
    for (size_t row = 0; row < product->rows; row += TILE_ROWS) {
        switch (smaller(product->rows - row, TILE_ROWS)) {
            EACH_TILE_HEIGHT(CASE)
        default:
            break;
        }
    }
}
