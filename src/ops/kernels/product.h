/* The product of two float32 matrices that lie in the cache: the inner step of other kernels. */
#ifndef OSC_OPS_KERNELS_PRODUCT_H
#define OSC_OPS_KERNELS_PRODUCT_H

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
    bool adds; /* to what `out` holds */
} osc_product;

void OSC_KERNEL(product)(const osc_product *product);

#endif
