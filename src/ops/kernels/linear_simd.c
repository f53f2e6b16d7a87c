/* With few rows the time goes into reading the weights, so narrow ones are widened in registers as
 * they stream past. With many rows a block of them is widened once, for all the rows. */
#include "ops/kernels/apply.h"
#include "ops/kernels/linear.h"
#include "ops/kernels/product.h"

osc_linear_kernel OSC_KERNEL(linear);

_Static_assert((int)OSC_LINEAR_TILE_ROWS == (int)TILE_ROWS, "callers cut rows into whole tiles");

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

INLINE const uint16_t *weights_at(const osc_linear_job *job, size_t k, size_t column)
{
    return (const uint16_t *)job->panels + (column / OSC_PANEL * job->depth + k) * OSC_PANEL +
           column % OSC_PANEL;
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

INLINE void stream_tile(bool half, size_t rows, const osc_linear_job *job, size_t row,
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
INLINE void stream_panels(bool half, size_t rows, const osc_linear_job *job, size_t begin,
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

INLINE void stream(bool half, const osc_linear_job *job, size_t begin, size_t end)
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

static void finish_streamed(const osc_linear_job *job, size_t begin, size_t end)
{
    for (size_t row = 0; job->epilogue.bias && row < job->rows; row++) {
        float *out = job->out + row * job->columns + begin;
        osc_operand terms[OSC_MOST_OPERANDS] = {{out, LANES}, {job->epilogue.bias + begin, LANES}};
        OSC_KERNEL(apply)(OSC_FUNCTION_Add, terms, out, end - begin);
    }
    OSC_KERNEL(activate)
    (&job->epilogue.activation, job->out + begin, job->rows, end - begin, job->columns);
}

/* ---- Many rows, or weights in float32 ---- */

INLINE void widen_panel(bool half, const uint16_t *from, size_t depth, float *to)
{
    for (size_t i = 0; i < depth * OSC_PANEL; i += PAIR) {
        vf pair[2];
        load_pair(half, from + i, pair);
        put_in_order(half, pair);
        v_store(false, to, i, pair[0]);
        v_store(false, to, i + LANES, pair[1]);
    }
}

/* Gives a product its right matrix: the weights from this row and column on, as float32. */
static void take_weights(const osc_linear_job *job, size_t k, size_t column, osc_product *p,
                         float *scratch)
{
    bool is_narrow = job->type != OSC_STORED_FLOAT32;
    p->right_stride = OSC_PANEL;
    p->panel_stride = (is_narrow ? p->depth : job->depth) * OSC_PANEL;
    p->right =
        is_narrow ? scratch : (const float *)job->panels + column * job->depth + k * OSC_PANEL;
    for (size_t i = 0; is_narrow && i < p->columns; i += OSC_PANEL) {
        const uint16_t *from = weights_at(job, k, column + i);
        if (job->type == OSC_STORED_FLOAT16)
            widen_panel(true, from, p->depth, scratch + i * p->depth);
        else
            widen_panel(false, from, p->depth, scratch + i * p->depth);
    }
}

static void multiply_in_blocks(const osc_linear_job *job, size_t begin, size_t end, float *scratch)
{
    const size_t depth = job->depth, piece = even_part(depth, OSC_MOST_DEPTH);
    const size_t row_bytes = OSC_PANEL * element_bytes(job->type != OSC_STORED_FLOAT32);
    for (size_t k = 0; k < depth; k += piece) {
        for (size_t column = begin; column < end; column += OSC_STRIP) {
            bool is_last_piece = k + piece >= depth, is_last_strip = column + OSC_STRIP >= end;
            size_t next_k = !is_last_strip ? k : is_last_piece ? 0 : k + piece;
            size_t next_column = is_last_strip && !is_last_piece ? begin : column + OSC_STRIP;
            osc_product p = {.rows = job->rows,
                             .depth = smaller(depth - k, piece),
                             .columns = smaller(end - column, OSC_STRIP),
                             .left = job->x + k,
                             .out = job->out + column,
                             .left_stride = depth,
                             .out_stride = job->columns,
                             .adds = k > 0,
                             .is_left_new = column == begin,
                             .next_bytes = piece * row_bytes,
                             .next_stride = depth * row_bytes};
            if (next_column < job->columns)
                p.next = (const char *)job->panels +
                         (next_column / OSC_PANEL * depth + next_k) * row_bytes;
            if (is_last_piece)
                p.epilogue = epilogue_from(job->epilogue, 0, column, job->columns);
            take_weights(job, k, column, &p, scratch);
            OSC_KERNEL(product)(&p);
        }
    }
}

void OSC_KERNEL(linear)(const osc_linear_job *job, size_t begin, size_t end, float *scratch)
{
    if (job->type == OSC_STORED_FLOAT32 || job->rows > MOST_STREAMED_ROWS) {
        multiply_in_blocks(job, begin, end, scratch);
        return;
    }
    if (job->type == OSC_STORED_FLOAT16)
        stream(true, job, begin, end);
    else
        stream(false, job, begin, end);
    finish_streamed(job, begin, end);
}
