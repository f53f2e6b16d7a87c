/* The product of float32 rows and a matrix of weights that is stored in 16 bits. */
#ifndef OSC_OPS_KERNELS_NARROW_H
#define OSC_OPS_KERNELS_NARROW_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The matrix is cut into panels of this many columns, so that a row of a panel is one cache line
 * and a panel is read from its start to its end. The last one is padded. */
enum { OSC_PANEL = 32 };

/* Rows are best given in multiples of this. */
enum { OSC_NARROW_TILE_ROWS = 6 };

/* The floats of scratch memory that the kernel needs. They stay in the first-level cache. */
enum { OSC_NARROW_SCRATCH = 6144 };

typedef struct {
    bool half;             /* the weights are float16, and not bfloat16 */
    size_t depth, columns; /* of the matrix; neither is 0 */
    size_t rows;
    const float *x;         /* [rows, depth] */
    const uint16_t *panels; /* [panels, depth, OSC_PANEL] */
    float *out;             /* [rows, columns] */
} osc_narrow_job;

/* Writes the output's columns from `begin`, which starts a panel, up to `end`. */
typedef void osc_narrow_matmul_kernel(const osc_narrow_job *job, size_t begin, size_t end,
                                      float *scratch);

#endif
