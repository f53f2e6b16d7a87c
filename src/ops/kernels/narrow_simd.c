/* With few rows the time goes into reading the weights, so they are widened in registers as they
 * stream past. With many rows a block of them is widened once, for all the rows. */
#include "ops/kernels/narrow.h"
#include "ops/kernels/product.h"

osc_narrow_matmul_kernel OSC_KERNEL(narrow_matmul);

_Static_assert((int)OSC_NARROW_TILE_ROWS == (int)TILE_ROWS, "callers cut rows into whole tiles");

enum { MOST_STREAMED_ROWS = 4 * TILE_ROWS };

/* Two vectors of neighbouring weights. A bfloat16 is the upper half of a float32, so a shift and a
 * mask give the even and the odd columns, which `put_in_order` sorts later. */
INLINE void load_pair(bool half, const uint16_t *at, vf pair[2])
{
    vu both;
    memcpy(&both, at, sizeof both);
    pair[0] = half ? v_load(true, at, 0) : (vf)(both << 16);
    pair[1] = half ? v_load(true, at, LANES) : (vf)(both & 0xffff0000U);
}

INLINE void put_in_order(bool half, vf pair[2])
{
    vf first = pair[0], second = pair[1];
    pair[0] = half ? first : v_zip(first, second, false);
    pair[1] = half ? second : v_zip(first, second, true);
}

INLINE const uint16_t *weights_at(const osc_narrow_job *job, size_t k, size_t column)
{
    return job->panels + (column / OSC_PANEL * job->depth + k) * OSC_PANEL + column % OSC_PANEL;
}

/* ---- Few rows ---- */

/* One core keeps more reads in flight if it follows several places at once, and asks for each a
 * number of cache lines ahead. So a tile takes several panels, and may cut each into runs of rows.
 * With AVX2 on Zen 3, one panel took 1.5 times as long as three, and 32 lines 1.2 times as long as
 * 6. With AVX-512 on Ice Lake, twice the places and 16 lines made decoding 1.15 times as fast. */
enum { STREAMS = 3, RUNS = LANES == 16 ? 2 : 1, LINES_AHEAD = LANES == 16 ? 16 : 6 };
enum { PAIRS_IN_PANEL = OSC_PANEL / PAIR };
enum { LINE_BYTES = OSC_PANEL * sizeof(uint16_t), MOST_PAIRS = TILE_ROWS * TILE_VECTORS / 2 };

/* As many pairs as the registers hold, in whole panels or an even part of one. */
INLINE size_t pairs_in_tile(size_t rows)
{
    size_t fitting = MOST_PAIRS / rows;
    if (fitting >= PAIRS_IN_PANEL)
        return smaller(fitting / PAIRS_IN_PANEL, STREAMS) * PAIRS_IN_PANEL;
    return fitting >= 4 ? 4 : fitting >= 2 ? 2 : 1;
}

INLINE size_t panels_in_tile(size_t rows)
{
    return (pairs_in_tile(rows) + PAIRS_IN_PANEL - 1) / PAIRS_IN_PANEL;
}

INLINE size_t runs_in_panel(size_t rows)
{
    return panels_in_tile(rows) > 1 ? RUNS : 1;
}

/* The last run may be shorter. */
INLINE size_t run_length(size_t rows, size_t depth)
{
    return (depth - 1) / runs_in_panel(rows) + 1;
}

/* Long sums are added up in pieces, as ORT's are, which keeps their rounding errors as small. */
enum { PIECE = 256 };

/* A tile of one panel or less is one of several passes over that panel. Meanwhile the passes ask
 * for both halves of the next panel at an even pace, so that the memory is never idle. */
typedef struct {
    const uint16_t *panel;
    size_t at, pace; /* in bytes; the pace is for each row of weights */
} lookahead;

/* Adds the products of row `k` of the weights to the sums. */
INLINE void stream_row(bool half, size_t rows, const float *x, size_t depth,
                       const uint16_t *const streams[STREAMS], size_t k, vf sums[][2])
{
    const size_t pairs = pairs_in_tile(rows);
    UNROLLED (p, pairs) {
        vf weights[2];
        load_pair(half, streams[p / PAIRS_IN_PANEL] + k * OSC_PANEL + p % PAIRS_IN_PANEL * PAIR,
                  weights);
        UNROLLED (r, rows) {
            sums[r * pairs + p][0] += x[r * depth + k] * weights[0];
            sums[r * pairs + p][1] += x[r * depth + k] * weights[1];
        }
    }
}

/* Adds the products of each run's rows from `first` up to `end` to `totals`. */
INLINE void stream_piece(bool half, size_t rows, const float *x, size_t depth,
                         const uint16_t *const streams[STREAMS], lookahead next, size_t first,
                         size_t end, float *totals)
{
    const size_t pairs = pairs_in_tile(rows), panels = panels_in_tile(rows);
    const size_t length = run_length(rows, depth);
    vf sums[MOST_PAIRS][2] = {0};
    for (size_t k = first; k < end; k++) {
        /* Near its end, a run asks for the panel that it will follow next. */
        size_t ahead = k + LINES_AHEAD + (k + LINES_AHEAD < length ? 0 : panels * depth - length);
        UNROLLED (run, runs_in_panel(rows)) {
            if (panels > 1)
                UNROLLED (p, panels)
                    prefetch_at(streams[p], (run * length + ahead) * LINE_BYTES);
            else
                UNROLLED (part, 2)
                    prefetch_far_at(next.panel,
                                    part * depth * (LINE_BYTES / 2) + next.at + k * next.pace);
            if (run == 0 || run * length + k < depth)
                stream_row(half, rows, x, depth, streams, run * length + k, sums);
        }
    }
    UNROLLED (i, rows * pairs) {
        put_in_order(half, sums[i]);
        UNROLLED (v, 2) {
            size_t at = i * PAIR + v * LANES;
            v_store(false, totals, at, first ? v_load(false, totals, at) + sums[i][v] : sums[i][v]);
        }
    }
}

INLINE void stream_tile(bool half, size_t rows, const osc_narrow_job *job, size_t row,
                        size_t column, size_t end, lookahead next)
{
    const size_t width = pairs_in_tile(rows) * PAIR, depth = job->depth;
    const uint16_t *streams[STREAMS] = {0};
    float totals[MOST_PAIRS * PAIR];
    /* A panel past the end repeats the first, and is not stored. */
    UNROLLED (p, panels_in_tile(rows))
        streams[p] =
            weights_at(job, 0, column + p * OSC_PANEL < end ? column + p * OSC_PANEL : column);
    const size_t length = run_length(rows, depth), step = PIECE / runs_in_panel(rows);
    for (size_t k = 0; k < length; k += step)
        stream_piece(half, rows, job->x + row * depth, depth, streams, next, k,
                     smaller(k + step, length), totals);
    for (size_t r = 0; r < rows; r++)
        memcpy(job->out + (row + r) * job->columns + column, totals + r * width,
               smaller(end - column, width) * sizeof(float));
}

/* One tile's panels, for all the rows. A last tile that would be short overlaps the one before. */
INLINE void stream_panels(bool half, size_t rows, const osc_narrow_job *job, size_t begin,
                          size_t end)
{
    const size_t width = pairs_in_tile(rows) * PAIR, tiles = (job->rows - 1) / rows + 1;
    size_t passes = tiles * larger(OSC_PANEL / width, 1);
    lookahead next = {
        .panel = weights_at(job, 0, begin + OSC_PANEL < job->columns ? begin + OSC_PANEL : begin),
        .pace = (LINE_BYTES / 2 - 1) / passes + 1};
    for (size_t row = 0; row < job->rows; row += rows)
        for (size_t column = begin; column < end;
             column += width, next.at += job->depth * next.pace)
            stream_tile(half, rows, job, smaller(row, job->rows - rows), column, end, next);
}

INLINE void stream(bool half, const osc_narrow_job *job, size_t begin, size_t end)
{
#define CASE(rows)                                                                       \
    case rows:                                                                           \
        for (size_t step = panels_in_tile(rows) * OSC_PANEL; begin < end; begin += step) \
            stream_panels(half, rows, job, begin, smaller(begin + step, end));           \
        break;
    size_t tiles = (job->rows - 1) / TILE_ROWS + 1;
    switch ((job->rows - 1) / tiles + 1) {
        EACH_TILE_HEIGHT(CASE)
    default:
        break;
    }
}

/* ---- Many rows ---- */

enum { BLOCK_PANELS = (TILE_COLUMNS + OSC_PANEL - 1) / OSC_PANEL };
enum { BLOCK_COLUMNS = BLOCK_PANELS * OSC_PANEL, BLOCK_DEPTH = OSC_NARROW_SCRATCH / BLOCK_COLUMNS };

INLINE void widen_block(bool half, const osc_narrow_job *job, size_t first, size_t column,
                        const osc_product *product, float *block)
{
    for (size_t panel = 0; panel < product->columns; panel += OSC_PANEL) {
        const uint16_t *from = weights_at(job, first, column + panel);
        float *to = block + panel;
        for (size_t k = product->depth; k-- > 0; from += OSC_PANEL, to += BLOCK_COLUMNS) {
            UNROLLED (p, PAIRS_IN_PANEL) {
                vf pair[2];
                load_pair(half, from + p * PAIR, pair);
                put_in_order(half, pair);
                v_store(false, to, p * PAIR, pair[0]);
                v_store(false, to, p * PAIR + LANES, pair[1]);
            }
        }
    }
}

/* Each tile of rows asks for its share of the next block's weights, which start at `next`. */
static void multiply_block(const osc_narrow_job *job, osc_product product, const uint16_t *next)
{
    size_t lines_each = BLOCK_DEPTH * (size_t)TILE_ROWS / job->rows + 1;
    for (size_t row = 0, line = 0; row < job->rows; row += TILE_ROWS) {
        for (size_t stop = smaller(line + lines_each, BLOCK_DEPTH); line < stop; line++)
            UNROLLED (p, BLOCK_PANELS)
                prefetch_far_at(next, (p * job->depth + line) * LINE_BYTES);
        osc_product tile = product;
        tile.rows = smaller(job->rows - row, TILE_ROWS);
        tile.left += row * product.left_stride;
        tile.out += row * product.out_stride;
        OSC_KERNEL(product)(&tile);
    }
}

INLINE void multiply_in_blocks(bool half, const osc_narrow_job *job, size_t begin, size_t end,
                               float *block)
{
    for (size_t column = begin; column < end; column += BLOCK_COLUMNS) {
        for (size_t k = 0; k < job->depth; k += BLOCK_DEPTH) {
            osc_product product = {.depth = smaller(job->depth - k, BLOCK_DEPTH),
                                   .columns = smaller(end - column, BLOCK_COLUMNS),
                                   .left = job->x + k,
                                   .right = block,
                                   .out = job->out + column,
                                   .left_stride = job->depth,
                                   .right_stride = BLOCK_COLUMNS,
                                   .out_stride = job->columns,
                                   .adds = k > 0};
            widen_block(half, job, k, column, &product, block);
            bool starts_over = k + product.depth == job->depth;
            size_t next = column + BLOCK_COLUMNS < job->columns ? column + BLOCK_COLUMNS : column;
            multiply_block(job, product,
                           starts_over ? weights_at(job, 0, next)
                                       : weights_at(job, k + product.depth, column));
        }
    }
}

void OSC_KERNEL(narrow_matmul)(const osc_narrow_job *job, size_t begin, size_t end, float *scratch)
{
    bool is_streamed = job->rows <= MOST_STREAMED_ROWS;
    if (is_streamed && job->half)
        stream(true, job, begin, end);
    else if (is_streamed)
        stream(false, job, begin, end);
    else if (job->half)
        multiply_in_blocks(true, job, begin, end, scratch);
    else
        multiply_in_blocks(false, job, begin, end, scratch);
}
