/* Multi-scale deformable attention: for each query and head, a weighted sum of bilinear samples. */
#ifndef OSC_OPS_KERNELS_DEFORMABLE_H
#define OSC_OPS_KERNELS_DEFORMABLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* So that a float holds every coordinate exactly. */
enum { OSC_DEFORMABLE_MAX_SIDE = 1 << 23 };
enum { OSC_DEFORMABLE_MOST_LEVELS = 8 };

/* A scale or a shift, with its steps along the axes of the offsets. It has none along the heads. */
typedef struct {
    const void *data;
    size_t batch_step, query_step, level_step, point_step;
    size_t y_step; /* from a point's x to its y */
} osc_deformable_factor;

/* All of an operator's work, with the tensors that `osc_deformable_job` describes. */
typedef struct {
    bool half;
    size_t batch, pixels, heads, depth, queries, level_count;
    size_t points; /* of one level */
    const void *value, *offsets, *weights;
    void *out;
    osc_deformable_factor scale, shift;
    struct {
        int32_t height, width, first_pixel;
    } levels[OSC_DEFORMABLE_MOST_LEVELS];
} osc_deformable_task;

/* A tensor that is broadcast over the offsets, and is the same for all heads. */
typedef struct {
    const void *data;
    size_t batch_step, query_step;
    const size_t *places; /* within a query, of the x and the y of each point */
} osc_deformable_operand;

typedef struct {
    bool half; /* the elements are float16, though the arithmetic is float32 */
    size_t pixels, heads, depth, queries; /* `pixels` is at most INT32_MAX */
    size_t points;                        /* of all levels together */
    const void *value;                    /* [batch, pixels, heads, depth] */
    const void *offsets;                  /* [batch, queries, heads, points, 2] */
    const void *weights;                  /* [batch, queries, heads, points] */
    void *out;                            /* [batch, queries, heads, depth] */

    /* offsets * scale + shift is -1 and 1 at the outer edges of a level. */
    osc_deformable_operand scale, shift;

    /* For each point, its level: the sizes and the first pixel. The level lies within `pixels`. */
    const float *widths, *heights;
    const int32_t *firsts;

    /* Optional: the values of one head of one picture, as [pixels, depth]. Only that head is then
     * computed, and the queries must be those of that picture. Otherwise `head` is 0. */
    const void *packed;
    size_t head;
} osc_deformable_job;

/* The job of a task. Its tables go into `memory`, which has this many bytes for each point of each
 * level, and is aligned for a size_t. */
enum { OSC_DEFORMABLE_POINT_BYTES = 4 * sizeof(size_t) + 2 * sizeof(float) + sizeof(int32_t) };
osc_deformable_job osc_deformable_job_of(const osc_deformable_task *task, void *memory);

/* Writes the queries from `begin` up to `end`, counted over the whole batch. Outside a level all is
 * zero; a location that is not finite gives NaN. */
typedef void osc_deformable_kernel(const osc_deformable_job *job, size_t begin, size_t end);

#endif
