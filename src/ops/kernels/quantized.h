/* Products with weights of 8 or 4 bits, in integers. Each takes two steps: one kernel rounds the
 * input, and another, of the same instruction set, multiplies what that has written. */
#ifndef OSC_OPS_KERNELS_QUANTIZED_H
#define OSC_OPS_KERNELS_QUANTIZED_H

#include "ops/kernels/convolution.h"

/* A panel holds four bytes of each column side by side, and then the next four. */
enum { OSC_QUAD = 4, OSC_QUAD_BYTES = OSC_QUAD * OSC_PANEL };

/* The widest tile, which reads this many panels at once. */
enum { OSC_MOST_TILE_PANELS = 6, OSC_MOST_TILE_COLUMNS = OSC_MOST_TILE_PANELS * OSC_PANEL };

/* The most bytes that a rounded value takes. */
enum { OSC_ROUNDED_BYTES = 2 };

/* ---- Linear layers ---- */

/* A block's size is a multiple of the first. The second is how many products of 14 bits and 8 bits
 * an int32 can add up. */
enum { OSC_LEAST_BLOCK = 32, OSC_MOST_SPAN = 2048 };

/* A row is rounded in spans, which are the blocks or equal parts of them. */
static inline size_t osc_span_size(size_t block_size)
{
    size_t size = block_size < OSC_MOST_SPAN ? block_size : OSC_MOST_SPAN;
    while (block_size % size)
        size -= OSC_LEAST_BLOCK;
    return size;
}

typedef struct {
    float scale;         /* NaN if the span holds a value that is not finite */
    uint32_t correction; /* for the weights' zero point, modulo 2^32 */
} osc_rounded_span;

/* The matrix, as docs/operators.md lays it out. No size is 0. */
typedef struct {
    unsigned bits; /* 8 or 4 */
    size_t depth, columns;
    size_t block_size, blocks;
    const uint8_t *panels;
    const uint16_t *scales;
    const float *input_scales;
} osc_quantized_matrix;

static inline size_t osc_quantized_panel_bytes(const osc_quantized_matrix *matrix)
{
    return matrix->blocks * matrix->block_size * OSC_PANEL / 8 * matrix->bits;
}

typedef struct {
    osc_quantized_matrix matrix;
    unsigned activation_bits;     /* 7, 8 or 14 */
    size_t span_size, span_count; /* the spans that cover a row */
    const float *x;               /* [rows, depth] */
    uint8_t *rounded;             /* room for [rows, span_count, span_size, OSC_ROUNDED_BYTES] */
    osc_rounded_span *spans;      /* [rows, span_count] */
    float *out;                   /* [rows, columns] */
    osc_epilogue epilogue;        /* with a bias, and without a residual */
} osc_quantized_linear_job;

/* Fills `rounded` and `spans` for the rows from `begin` up to `end`. */
typedef void osc_round_rows_kernel(const osc_quantized_linear_job *job, size_t begin, size_t end);

/* The part counts rows. */
typedef void osc_quantized_linear_kernel(const osc_quantized_linear_job *job,
                                         const osc_conv_part *part);

/* ---- Convolutions ---- */

/* An int32 can add up this many products of a weight and a value's distance from its zero. */
enum { OSC_MOST_WINDOW = 1 << 16 };

/* The most pixels in a part. */
enum { OSC_MOST_PART_PIXELS = 192 };

/* The rounded picture has its padding written out, and lacks what lies between windows. So its
 * windows begin `stride` apart. */
typedef struct {
    size_t size, stride;
} osc_rounded_axis;

static inline osc_rounded_axis osc_rounded_axis_of(const osc_conv_axis *axis)
{
    size_t extent = (axis->taps - 1) * axis->dilation + 1;
    size_t stride = axis->stride < extent ? axis->stride : extent;
    return (osc_rounded_axis){.size = (axis->out_size - 1) * stride + extent, .stride = stride};
}

static inline size_t osc_padded_channels(size_t channels)
{
    return (channels + OSC_QUAD - 1) / OSC_QUAD * OSC_QUAD;
}

/* A row of the rounded picture ends with room for a vector that reaches past its last pixel. */
enum { OSC_ROW_SLACK = 64 };

/* What follows from a filter alone. The widest tile may read past the columns. */
typedef struct {
    const int32_t *corrections; /* of each column, for the input's zeros */
    const float *scales, *zeros;
} osc_prepared_filter;

typedef struct {
    osc_conv_job conv;        /* with a bias, and without its panels */
    unsigned activation_bits; /* 7 or 8 */
    const uint8_t *panels;    /* [panels, y.taps, x.taps, padded channels / 4, OSC_PANEL, 4] */
    const float *scales, *input_scales;
    const int8_t *input_zeros;
    osc_prepared_filter prepared;

    osc_rounded_axis y, x;
    size_t
        row_bytes; /* OSC_ROW_SLACK, and OSC_ROUNDED_BYTES for each padded channel of each pixel */
    uint8_t *rounded; /* [batch, y.size, row_bytes] */
    uint32_t *sums;   /* [batch, y.size, x.size + 1]: of a row's values before each pixel */
} osc_quantized_conv_job;

/* These read only the job's filter. The second gives pointers into `room`, which has as many int32
 * as the first says. */
size_t osc_prepared_filter_size(const osc_quantized_conv_job *job);
osc_prepared_filter osc_prepare_filter(const osc_quantized_conv_job *job, int32_t *room);

/* Fills `rounded` and `sums` for some rows, which are counted over the batch. */
typedef void osc_round_picture_kernel(const osc_quantized_conv_job *job, size_t begin, size_t end);

typedef void osc_quantized_convolve_kernel(const osc_quantized_conv_job *job,
                                           const osc_conv_part *part);

#endif
