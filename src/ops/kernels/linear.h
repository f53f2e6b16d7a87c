/* The product of float32 rows and a matrix of weights that is stored in panels. */
#ifndef OSC_OPS_KERNELS_LINEAR_H
#define OSC_OPS_KERNELS_LINEAR_H

#include "ops/kernels/function.h"

#include <stdint.h>

/* The matrix is cut into panels of this many columns, so that a panel is read from its start to its
 * end. The last one is padded. Kernels take two at once, as a strip. */
enum { OSC_PANEL = 32, OSC_STRIP = 2 * OSC_PANEL };

/* Rows are best given in multiples of this. */
enum { OSC_LINEAR_TILE_ROWS = 6 };

/* Longer sums are added up in pieces. That keeps a strip in the second-level cache, and the
 * rounding errors about as small as ORT's. */
enum { OSC_MOST_DEPTH = 384 };

/* The floats of scratch memory that the kernel needs. */
enum { OSC_LINEAR_SCRATCH = OSC_MOST_DEPTH * OSC_STRIP };

/* What follows a product: activation(product + bias + residual). All zeros is nothing. */
typedef struct {
    const float *bias;     /* one for each column */
    const float *residual; /* laid out as the output is */
    osc_fused_activation activation;
} osc_epilogue;

typedef enum { OSC_STORED_FLOAT32, OSC_STORED_FLOAT16, OSC_STORED_BFLOAT16 } osc_stored_type;

typedef struct {
    osc_stored_type type;
    size_t depth, columns; /* of the matrix; neither is 0 */
    size_t rows;
    const float *x;        /* [rows, depth] */
    const void *panels;    /* [panels, depth, OSC_PANEL] */
    float *out;            /* [rows, columns] */
    osc_epilogue epilogue; /* without a residual */
} osc_linear_job;

/* Writes the output's columns from `begin`, which starts a panel, up to `end`. */
typedef void osc_linear_kernel(const osc_linear_job *job, size_t begin, size_t end, float *scratch);

#endif
