/* Cuts the output of a product or a convolution into parts, one for each task. */
#ifndef OSC_OPS_PARTS_H
#define OSC_OPS_PARTS_H

#include "ops/op.h"

/* The last part along either side may be smaller. No size is 0. */
typedef struct {
    size_t rows, columns;
    size_t part_rows, part_columns;
} osc_output_parts;

/* The size of the fewest equal parts, of about `most` at most, in multiples of `unit`. */
static inline size_t osc_even_share(size_t count, size_t most, size_t unit)
{
    size_t parts = (count - 1) / most + 1;
    return ((count - 1) / parts / unit + 1) * unit;
}

/* Parts of whole tiles and strips. Limits that are multiples of those are kept exactly. */
static inline osc_output_parts osc_parts_of(size_t rows, size_t most_rows, size_t columns,
                                            size_t most_columns)
{
    return (osc_output_parts){.rows = rows,
                              .columns = columns,
                              .part_rows = osc_even_share(rows, most_rows, OSC_LINEAR_TILE_ROWS),
                              .part_columns = osc_even_share(columns, most_columns, OSC_STRIP)};
}

static inline size_t osc_parts_across(const osc_output_parts *parts)
{
    return (parts->columns - 1) / parts->part_columns + 1;
}

static inline size_t osc_parts_count(const osc_output_parts *parts)
{
    return ((parts->rows - 1) / parts->part_rows + 1) * osc_parts_across(parts);
}

/* The elements of the first part. */
static inline size_t osc_part_size(const osc_output_parts *parts)
{
    return OSC_MIN(parts->rows, parts->part_rows) * OSC_MIN(parts->columns, parts->part_columns);
}

static inline osc_conv_part osc_part_at(const osc_output_parts *parts, size_t index)
{
    size_t across = osc_parts_across(parts);
    osc_conv_part part = {.first = index / across * parts->part_rows,
                          .first_column = index % across * parts->part_columns};
    part.count = OSC_MIN(parts->rows - part.first, parts->part_rows);
    part.columns = OSC_MIN(parts->columns - part.first_column, parts->part_columns);
    return part;
}

#endif
