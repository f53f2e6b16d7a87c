/* A program of functions of single elements, run over tensors that broadcast; and the two
 * normalizations that go with it. */
#ifndef OSC_OPS_KERNELS_ELEMENTWISE_H
#define OSC_OPS_KERNELS_ELEMENTWISE_H

#include "ops/kernels/function.h"

#include <stdint.h>

/* These limits are part of the stored format. */
enum { OSC_MOST_PROGRAM_INPUTS = 32, OSC_MOST_PROGRAM_STEPS = 48, OSC_MOST_PROGRAM_AXES = 8 };

/* A program takes this many elements through all its steps, so they stay in the first-level cache.
 */
enum { OSC_PROGRAM_BLOCK = 512 };

typedef struct {
    osc_step_function function;
    uint8_t operands[OSC_MOST_OPERANDS]; /* inputs, and after those the results of earlier steps */
    uint8_t slot;                        /* the block of scratch memory that gets the result */
} osc_program_step;

/* Its result is that of the last step, or without steps the first input. */
typedef struct {
    size_t input_count, step_count;
    size_t slot_count; /* each input has the slot of its own number */
    osc_program_step steps[OSC_MOST_PROGRAM_STEPS];
} osc_program;

/* Reads a text such as "Mul 0 1; Sin 2; Add 0 3". False if it is not a valid program. */
bool osc_program_read(const char *text, size_t input_count, osc_program *out);

/* An input as the output sees it: axes from the innermost on, along which it is in turns repeated
 * and not repeated. */
typedef struct {
    const float *data;
    size_t rank;
    size_t sizes[OSC_MOST_PROGRAM_AXES], steps[OSC_MOST_PROGRAM_AXES];
} osc_program_input;

/* `dims` must broadcast to `out_dims`, which has no 0 and at most OSC_MOST_PROGRAM_AXES. */
osc_program_input osc_program_input_of(const float *data, const int64_t *dims, size_t rank,
                                       const int64_t *out_dims, size_t out_rank);

typedef struct {
    const osc_program *program;
    const osc_program_input *inputs;
    float *out;
} osc_program_job;

/* Writes the output from `begin` up to `end`. `scratch` has a block of floats for each slot. */
typedef void osc_run_program_kernel(const osc_program_job *job, size_t begin, size_t end,
                                    float *scratch);

/* Adds `count` floats to those of `sums`. */
typedef void osc_add_row_kernel(const float *row, size_t count, float *sums);

typedef struct {
    size_t width;
    float epsilon;
    const float *x, *scale, *shift;
    float *out; /* may be `x` */
} osc_layer_norm_job;

/* Layer normalization of the rows from `begin` up to `end`. */
typedef void osc_normalize_rows_kernel(const osc_layer_norm_job *job, size_t begin, size_t end);

/* Of each column of at least one row: the mean, and unless `squares` is NULL the sum of the squared
 * distances from it. */
typedef void osc_column_moments_kernel(const float *x, size_t rows, size_t columns, float *means,
                                       float *squares);

#endif
