/* Covers a part of the output with tiles, a band of weights at a time, and finishes each tile while
 * it lies in the first-level cache. */
#include "ops/kernels/integer_tile.h"

/* Finishes up to a strip of the tile's columns, from `first` on. */
INLINE void finish_strip(const tiled_product *p, const band_tile *t, size_t rows, size_t first,
                         size_t columns)
{
    enum { VECTORS = OSC_STRIP / LANES };
    const size_t stride = p->columns;
    const osc_epilogue e = epilogue_from(*p->epilogue, t->row, t->column + first, stride);
    const float *bias = p->epilogue->bias + t->column + first;
    float *out = p->out + t->row * stride + t->column + first;
    for (size_t r = 0; r < rows; r++) {
        UNROLLED (v, VECTORS) {
            if (v * LANES >= columns)
                break;
            const size_t at = v * LANES, some = smaller(columns - at, LANES);
            vf y = v_load(false, t->products, r * OSC_MOST_TILE_COLUMNS + first + at) +
                   v_load_some(bias + at, some);
            if (e.residual)
                y += v_load_some(e.residual + r * stride + at, some);
            activate_in_registers(&e.activation, &y, 1);
            v_store_some(out + r * stride + at, some, y);
        }
    }
}

static void finish_tile(const tiled_product *p, const band_tile *t, size_t rows)
{
    size_t first = 0;
    for (; first + OSC_STRIP <= t->columns; first += OSC_STRIP)
        finish_strip(p, t, rows, first, OSC_STRIP);
    if (first < t->columns)
        finish_strip(p, t, rows, first, t->columns - first);
    const osc_fused_activation *activation = &p->epilogue->activation;
    float *out = p->out + t->row * p->columns + t->column;
    if (!is_applied_in_registers(activation->function))
        OSC_KERNEL(activate)(activation, out, rows, t->columns, p->columns);
}

INLINE void ask_for_rows(const float *data, size_t stride, const band_tile *t, size_t rows)
{
    for (size_t r = 0; r < rows; r++)
        for (size_t at = 0; at < t->columns; at += LINE_BYTES / sizeof *data)
            prefetch_at(data + (t->row + r) * stride + t->column + at, 0);
}

/* One pass over a band asks for its own weights, a little ahead. Several ask for the next band at
 * an even pace, so that the memory is never idle. */
static void begin_band(const tiled_product *p, size_t panels, size_t passes, band_tile *t)
{
    for (size_t i = 0; i < MOST_PANELS; i++)
        t->panels[i] = p->panels + (t->column / OSC_PANEL + (i * OSC_PANEL < t->columns ? i : 0)) *
                                       p->panel_bytes;
    ask_for_rows(p->epilogue->bias, 0, t, 1);
    t->turn = passes == 1 ? p->panel_bytes : 0;
    t->next = passes == 1                           ? BYTES_AHEAD / panels
              : t->column + t->columns < p->columns ? panels * p->panel_bytes
                                                    : 0;
}

/* The tiles are about equally high, since a low one waits for its loads. */
void OSC_INTEGER_KERNEL(multiply_tiles)(const tiled_product *p, const osc_conv_part *part)
{
    const size_t tiles = (part->count - 1) / most_tile_rows(p->form) + 1;
    const size_t height = part->count / tiles, higher = part->count % tiles;
    const size_t highest = height + (higher > 0), panels = band_panels(p->form, highest);
    const size_t passes = tiles * panels * OSC_PANEL / LANES / tile_vectors(p->form, highest);
    const size_t end = part->first_column + part->columns;
    band_tile t;
    t.job = p->job;
    t.panel_bytes = p->panel_bytes;
    t.pace = (OSC_QUAD_BYTES - 1) / passes + 1;
    for (t.column = part->first_column; t.column < end; t.column += t.columns) {
        t.columns = smaller(end - t.column, panels * OSC_PANEL);
        t.row = part->first;
        begin_band(p, panels, passes, &t);
        for (size_t i = 0; i < tiles; i++) {
            const size_t rows = height + (i < higher);
            ask_for_rows(p->out, p->columns, &t, rows);
            if (p->epilogue->residual)
                ask_for_rows(p->epilogue->residual, p->columns, &t, rows);
            p->by_height[rows - 1](&t);
            finish_tile(p, &t, rows);
            t.row += rows;
        }
    }
}
