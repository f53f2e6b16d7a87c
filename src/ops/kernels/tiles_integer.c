/* Covers a part of the output with tiles, a strip of weights at a time, and finishes each tile
 * while it lies in the first-level cache. */
#include "ops/kernels/integer_tile.h"

/* How far ahead a tile asks for weights that it alone will read. */
enum { BYTES_AHEAD = 1024 };

INLINE void finish_rows(const tiled_product *p, const strip_tile *t, size_t rows, size_t columns)
{
    enum { VECTORS = OSC_STRIP / LANES };
    const size_t stride = p->columns;
    const osc_epilogue e = epilogue_from(*p->epilogue, t->row, t->column, stride);
    float *out = p->out + t->row * stride + t->column;
    for (size_t r = 0; r < rows; r++) {
        UNROLLED (v, VECTORS) {
            if (v * LANES >= columns)
                break;
            const size_t at = v * LANES, some = smaller(columns - at, LANES);
            vf y = v_load(false, t->products[r], at) + v_load_some(e.bias + at, some);
            if (e.residual)
                y += v_load_some(e.residual + r * stride + at, some);
            activate_in_registers(&e.activation, &y, 1);
            v_store_some(out + r * stride + at, some, y);
        }
    }
    if (!is_applied_in_registers(e.activation.function))
        OSC_KERNEL(activate)(&p->epilogue->activation, out, rows, columns, stride);
}

INLINE void ask_for_rows(const float *data, size_t stride, const strip_tile *t, size_t rows)
{
    for (size_t r = 0; data && r < rows; r++)
        UNROLLED (line, OSC_STRIP * sizeof *data / LINE_BYTES)
            prefetch_at(data + (t->row + r) * stride + t->column, line * LINE_BYTES);
}

/* The tiles are about equally high, since a low one waits for its loads. If they pass over a strip
 * several times, they ask for the next one at an even pace, so that the memory is never idle. */
void OSC_INTEGER_KERNEL(multiply_tiles)(const tiled_product *p, const osc_conv_part *part)
{
    const size_t tiles = (part->count - 1) / most_tile_rows(p->form) + 1;
    const size_t height = part->count / tiles, higher = part->count % tiles;
    const size_t passes = tiles * OSC_STRIP / LANES / tile_vectors(p->form, height);
    const size_t end = part->first_column + part->columns;
    strip_tile t;
    t.job = p->job;
    t.panel_bytes = p->panel_bytes;
    t.pace = (OSC_QUAD_BYTES - 1) / passes + 1;
    for (t.column = part->first_column; t.column < end; t.column += OSC_STRIP) {
        t.columns = smaller(end - t.column, OSC_STRIP);
        t.weights = p->panels + t.column / OSC_PANEL * p->panel_bytes;
        t.to_second = t.columns > OSC_PANEL ? p->panel_bytes : 0;
        t.next = t.weights + (passes == 1                         ? BYTES_AHEAD
                              : t.column + OSC_STRIP < p->columns ? 2 * p->panel_bytes
                                                                  : 0);
        t.row = part->first;
        for (size_t i = 0; i < tiles; i++) {
            const size_t rows = height + (i < higher);
            ask_for_rows(p->out, p->columns, &t, rows);
            ask_for_rows(p->epilogue->residual, p->columns, &t, rows);
            p->by_height[rows - 1](&t);
            if (t.columns == OSC_STRIP)
                finish_rows(p, &t, rows, OSC_STRIP);
            else
                finish_rows(p, &t, rows, t.columns);
            t.row += rows;
        }
    }
}
