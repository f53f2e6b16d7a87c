/* What quantized linear layers and convolutions share: a tile of integer sums that stays in
 * registers, and the order in which tiles cover the output. */
#ifndef OSC_OPS_KERNELS_INTEGER_TILE_H
#define OSC_OPS_KERNELS_INTEGER_TILE_H

/* With this optimization, GCC 12 keeps two copies of each sum, and a convolution takes twice as
 * long.
 */
#if !defined(__clang__)
#pragma GCC optimize("no-tree-coalesce-vars")
#endif

#include "ops/kernels/apply.h"
#include "ops/kernels/integer.h"
#include "ops/kernels/product.h"

enum { SUMS = TILE_ROWS * TILE_VECTORS, LINE_BYTES = 64 };

/* Each digit has sums of its own. */
INLINE size_t sums_for_value(value_form form)
{
    return form == DIGITS ? 2 : 1;
}

/* Without the dot product, AVX2 needs two of its 16 registers for the steps in between. */
INLINE size_t most_tile_rows(value_form form)
{
    const bool lacks_registers = LANES == 8 && form_for(8) == WORDS;
    return TILE_ROWS / sums_for_value(form) - lacks_registers;
}

/* One core keeps more reads in flight if it follows several panels at once, and asks for each some
 * way ahead, into the second-level cache. On Zen 4, six panels were 1.1 times as fast as two, and
 * asking for the first-level cache took 1.3 times as long. The panels share the distance. */
enum { MOST_PANELS = OSC_MOST_TILE_PANELS, BYTES_AHEAD = 6144 };

/* A low tile is wider: as many whole panels as the registers hold, or an even part of one. Only a
 * single row takes more than a strip, since tiles of different heights share their band. */
INLINE size_t tile_vectors(value_form form, size_t rows)
{
    const size_t fitting =
        rows == 1 ? SUMS / sums_for_value(form) : most_tile_rows(form) * TILE_VECTORS / rows;
    const size_t in_panel = OSC_PANEL / LANES;
    const size_t most_panels = rows == 1 ? MOST_PANELS : OSC_STRIP / OSC_PANEL;
    if (fitting >= in_panel)
        return smaller(fitting / in_panel, most_panels) * in_panel;
    return fitting >= 16 ? 16 : fitting >= 8 ? 8 : fitting >= 4 ? 4 : 2;
}

/* Tiles of one height cover a band of whole panels, which is at least a strip. */
INLINE size_t band_panels(value_form form, size_t rows)
{
    return larger(tile_vectors(form, rows) * LANES, OSC_STRIP) / OSC_PANEL;
}

/* Some rows of one band of the output. */
typedef struct {
    const void *job;
    size_t row, column, columns;
    /* Past the band's columns, the first panel stands in, and its sums are not used. */
    const uint8_t *panels[MOST_PANELS];
    size_t panel_bytes;
    /* Weights that are asked for meanwhile: from the byte `next` of each panel, which may lie past
     * its end, and `pace` further for each OSC_QUAD_BYTES. At `turn`, that skips the band. */
    size_t next, pace, turn;
    _Alignas(LINE_BYTES) float products[TILE_ROWS * OSC_MOST_TILE_COLUMNS]; /* the result */
} band_tile;

/* How far a tile has come through its weights. */
typedef struct {
    const uint8_t *panels[MOST_PANELS];
    size_t at, next, pace, turn, skip;
} weight_cursor;

/* Whether one tile covers its band. */
INLINE bool covers_band(value_form form, size_t rows)
{
    return tile_vectors(form, rows) * LANES >= OSC_STRIP;
}

/* Whether such a tile waits for the memory. For a higher one, asking for every line costs 5%. */
INLINE bool streams(value_form form, size_t rows)
{
    return covers_band(form, rows) && rows * sums_for_value(form) <= 4;
}

INLINE weight_cursor cursor_at(value_form form, size_t rows, const band_tile *t, size_t column)
{
    const size_t panels = band_panels(form, rows);
    weight_cursor c = {.at = column % OSC_PANEL * OSC_QUAD,
                       .next = t->next,
                       .pace = t->pace,
                       .turn = t->turn,
                       .skip = (panels - 1) * t->panel_bytes};
    UNROLLED (p, panels)
        c.panels[p] = t->panels[covers_band(form, rows) ? p : p ^ column / OSC_PANEL];
    return c;
}

/* Adds the products of the next OSC_QUAD_BYTES of each panel and each row's values from its byte
 * `at` on. Gives the number of bytes that those values take. */
INLINE size_t add_products(value_form form, unsigned bits, size_t rows,
                           const uint8_t *const values[TILE_ROWS], size_t at, weight_cursor *c,
                           vu sums[SUMS])
{
    const size_t vectors = tile_vectors(form, rows), quads = 8 / bits;
    const size_t digits = sums_for_value(form), lines = rows * digits;
    const size_t quad_bytes = OSC_QUAD * value_bytes(form), words = form == WORDS ? 2 : 1;
    const size_t asked = streams(form, rows) ? 2 : 1, panels = band_panels(form, rows);
    UNROLLED (p, panels)
        UNROLLED (line, asked)
            prefetch_far_at(c->panels[p], c->next + line * LINE_BYTES);
    UNROLLED (quad, quads) {
        UNROLLED (word, words) {
            /* The operands of which there are fewer stay in registers. */
#pragma GCC unroll 24
            for (size_t i = 0; i != lines * vectors; i++) {
                size_t line = lines < vectors ? i % lines : i / vectors;
                size_t v = lines < vectors ? i / lines : i % vectors;
                const uint8_t *from =
                    c->panels[v * LANES / OSC_PANEL] + c->at + v * LANES % OSC_PANEL * OSC_QUAD;
                sums[line * vectors + v] = v_add_products(
                    form, sums[line * vectors + v], v_load_weights(form, bits, from, quad, word),
                    values[line / digits] + at + quad * quad_bytes +
                        (line % digits + word) * sizeof(uint32_t));
            }
        }
    }
    c->at += OSC_QUAD_BYTES;
    c->next += c->pace;
    if (streams(form, rows) && c->next == c->turn)
        c->next += c->skip;
    return quads * quad_bytes;
}

/* Fills `products`. A list of these has one for each height, from 1. */
typedef void tile_function(band_tile *t);

#define BY_HEIGHT(name)                                            \
    {                                                              \
        name##_1, name##_2, name##_3, name##_4, name##_5, name##_6 \
    }

/* A product, as the order of its tiles needs to know it. */
typedef struct {
    const void *job;
    value_form form;
    tile_function *const *by_height;
    const uint8_t *panels;
    size_t panel_bytes, columns;
    float *out;
    const osc_epilogue *epilogue;
} tiled_product;

void OSC_INTEGER_KERNEL(multiply_tiles)(const tiled_product *product, const osc_conv_part *part);

#endif
