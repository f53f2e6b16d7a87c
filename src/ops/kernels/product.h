/* The product of two float32 matrices, of which the right one lies in the cache: the inner step of
 * other kernels. */
#ifndef OSC_OPS_KERNELS_PRODUCT_H
#define OSC_OPS_KERNELS_PRODUCT_H

#include "ops/kernels/linear.h"
#include "ops/kernels/simd.h"

/* The sums of one tile fill most of the registers, of which AVX2 has 16 and the others 32. */
enum { TILE_ROWS = 6, TILE_VECTORS = LANES == 8 ? 2 : 4, TILE_COLUMNS = TILE_VECTORS * LANES };

/* Expands to a case for each number of rows in a tile, so that the number is a constant in each. */
#define EACH_TILE_HEIGHT(X) X(1) X(2) X(3) X(4) X(5) X(6)

/* A stride is the distance from one row of a matrix to the next. */
typedef struct {
    size_t rows, depth, columns;
    const float *left, *right;
    float *out;
    size_t left_stride, right_stride, out_stride;
    size_t panel_stride; /* from one run of OSC_PANEL columns of `right` to the next, if not that */
    bool adds;           /* to what `out` holds */
    bool is_cached;      /* `out` lies in the first-level cache, and need not be asked for */
    bool is_left_new;    /* it may lie in memory, so its rows are asked for ahead */
    osc_epilogue epilogue;

    /* Optional: weights that will be needed next, and are asked for meanwhile. They are taken to be
     * two runs of `next_bytes`, the second `next_stride` bytes after the first. */
    const void *next;
    size_t next_bytes, next_stride;
} osc_product;

void OSC_KERNEL(product)(const osc_product *product);

/* The same epilogue for the part of the output from this row and column on. */
INLINE osc_epilogue epilogue_from(osc_epilogue whole, size_t row, size_t column, size_t stride)
{
    whole.bias = whole.bias ? whole.bias + column : NULL;
    whole.residual = whole.residual ? whole.residual + row * stride + column : NULL;
    return whole;
}

/* The depth of each but the last of the equal blocks, of at most `most`, that make up `depth`. */
INLINE size_t even_part(size_t depth, size_t most)
{
    return (depth - 1) / ((depth - 1) / most + 1) + 1;
}

/* For a `right` of float32 panels that need not lie in the cache, and any number of columns. `next`
 * is the start of the panels that will be needed after these. */
void OSC_KERNEL(panel_product)(const osc_product *product);

#endif
