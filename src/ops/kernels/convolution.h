/* Convolutions of pictures whose channels come last. A signal is a picture of one row. */
#ifndef OSC_OPS_KERNELS_CONVOLUTION_H
#define OSC_OPS_KERNELS_CONVOLUTION_H

#include "ops/kernels/linear.h"

/* One spatial axis. No size is 0. */
typedef struct {
    size_t size, out_size;
    size_t taps, stride, dilation, pad; /* the padding before the first element */
} osc_conv_axis;

/* Winograd's F(outputs, taps) along one axis (Lavin and Gray, 2016): `outputs` neighbours from
 * `points` products. A longer filter is cut into `chunks` of `taps`. With one point, the axis is
 * convolved directly, and each tap is a chunk. */
typedef struct {
    size_t points, outputs, taps, chunks;
} osc_winograd_axis;

typedef struct {
    osc_winograd_axis y, x;
    const float *weights; /* [panels, points, chunks, channels, OSC_PANEL], y before x in both */
} osc_winograd;

typedef struct {
    osc_conv_axis y, x;
    size_t channels, columns; /* of the input and of the output */
    const float *in;          /* [batch, y.size, x.size, channels] */
    float slope;              /* of a LeakyRelu on the input; 1 for none */
    /* [panels, y.taps, x.taps, channels, OSC_PANEL]; a depthwise filter has 1 for the channels. */
    const float *panels;
    const osc_winograd *winograd;
    float *out; /* [batch, y.out_size, x.out_size, columns] */
    osc_epilogue epilogue;
} osc_conv_job;

/* A part of the output: pixels or tiles, counted over the batch, and columns from a strip's start.
 */
typedef struct {
    size_t first, count;
    size_t first_column, columns;
} osc_conv_part;

/* Whether the input already is the left matrix of the product. */
static inline bool osc_conv_is_pointwise(const osc_conv_job *job)
{
    return job->y.taps * job->x.taps * job->y.stride * job->x.stride == 1 && job->slope == 1 &&
           job->y.size == job->y.out_size && job->x.size == job->x.out_size;
}

/* Unless the convolution is pointwise, `scratch` has OSC_MOST_DEPTH floats for each pixel. */
typedef void osc_convolve_kernel(const osc_conv_job *job, const osc_conv_part *part,
                                 float *scratch);

/* For one filter for each channel. It writes all columns, and takes no slope. */
typedef void osc_convolve_depthwise_kernel(const osc_conv_job *job, const osc_conv_part *part,
                                           float *scratch);

/* ---- Winograd's method ---- */

enum { OSC_WINOGRAD_MOST_POINTS = 8, OSC_WINOGRAD_MOST_TILES = 96 };

/* Besides 0 and infinity, the filter and the data are evaluated at these, and at their negatives.
 * Roots on both sides of 1 keep the factors of the transforms, and so the rounding errors, small.
 */
#define OSC_WINOGRAD_ROOTS(points) \
    ((points) == 6 ? (const float[]){0.625F, 1.5F, 0} : (const float[]){1, 2, 0.5F})

/* Chooses the forms that need the fewest products. False if none saves enough. Only the filter's
 * sizes and strides are read. */
bool osc_winograd_choose(const osc_conv_job *job, osc_winograd *out);

static inline size_t osc_winograd_points(const osc_winograd *w)
{
    return w->y.points * w->x.points;
}

static inline size_t osc_winograd_depth(const osc_conv_job *job, const osc_winograd *w)
{
    return w->y.chunks * w->x.chunks * job->channels;
}

/* A tile's outputs lie a dilation apart, so that many tiles interleave. */
static inline size_t osc_winograd_tiles(const osc_conv_axis *axis, const osc_winograd_axis *form)
{
    size_t span = form->outputs * axis->dilation, rest = axis->out_size % span;
    return axis->out_size / span * axis->dilation + (rest < axis->dilation ? rest : axis->dilation);
}

/* The number of floats in the transformed weights, and what fills them. */
size_t osc_winograd_weight_count(const osc_conv_job *job, const osc_winograd *w);
void osc_winograd_transform_weights(const osc_conv_job *job, const osc_winograd *w, float *out);

/* From the matrix of one point to that of the next. It is no power of two, which caches handle
 * badly. */
static inline size_t osc_winograd_stride(size_t tiles, size_t width)
{
    return (tiles * width + 31) / 32 * 32 + 16;
}

/* The floats of scratch memory for this many tiles. */
static inline size_t osc_winograd_scratch(const osc_conv_job *job, size_t tiles)
{
    return osc_winograd_points(job->winograd) *
           (osc_winograd_stride(tiles, osc_winograd_depth(job, job->winograd)) +
            osc_winograd_stride(tiles, OSC_STRIP));
}

typedef void osc_convolve_winograd_kernel(const osc_conv_job *job, const osc_conv_part *part,
                                          float *scratch);

#endif
