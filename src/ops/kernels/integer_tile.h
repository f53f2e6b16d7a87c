/* What quantized linear layers and convolutions share: a tile of integer sums that stays in
 * registers, and the order in which tiles cover the output. */
#ifndef OSC_OPS_KERNELS_INTEGER_TILE_H
#define OSC_OPS_KERNELS_INTEGER_TILE_H

#include "ops/kernels/apply.h"
#include "ops/kernels/integer.h"
#include "ops/kernels/product.h"

enum { SUMS = TILE_ROWS * TILE_VECTORS, LINE_BYTES = 64 };

/* Each digit has sums of its own. */
INLINE size_t sums_for_value(value_form form)
{
    return form == DIGITS ? 2 : 1;
}

INLINE size_t most_tile_rows(value_form form)
{
    return TILE_ROWS / sums_for_value(form);
}

/* A low tile is wider, up to a strip. */
INLINE size_t tile_vectors(value_form form, size_t rows)
{
    size_t fitting = smaller(SUMS / sums_for_value(form) / rows, OSC_STRIP / LANES);
    return fitting >= 16 ? 16 : fitting >= 8 ? 8 : fitting >= 4 ? 4 : 2;
}

/* Some rows of one strip of the output. */
typedef struct {
    const void *job;
    size_t row, column, columns;
    const uint8_t *weights; /* of the first panel */
    size_t to_second;       /* in bytes; 0 if the strip has one panel, whose sums then repeat */
    size_t panel_bytes;
    /* Weights that are asked for meanwhile, in two panels, `pace` bytes for each quad. */
    const uint8_t *next;
    size_t pace;
    _Alignas(LINE_BYTES) float products[TILE_ROWS][OSC_STRIP]; /* the result */
} strip_tile;

/* How far a tile has come through its weights. */
typedef struct {
    const uint8_t *weights, *next;
    size_t to_second, pace;
} weight_cursor;

INLINE weight_cursor cursor_at(const strip_tile *t, size_t column)
{
    return (weight_cursor){.weights = t->weights + column / OSC_PANEL * t->to_second +
                                      column % OSC_PANEL * OSC_QUAD,
                           .next = t->next,
                           .to_second = t->to_second,
                           .pace = t->pace};
}

/* Adds the products of the next weights and each row's values, from its byte `at` up to `end`. */
INLINE void add_products(value_form form, unsigned bits, size_t rows,
                         const uint8_t *const values[TILE_ROWS], size_t at, size_t end,
                         weight_cursor *c, vu sums[SUMS])
{
    const size_t vectors = tile_vectors(form, rows), quads = 8 / bits;
    const size_t digits = sums_for_value(form), lines = rows * digits;
    const size_t quad_bytes = OSC_QUAD * value_bytes(form), words = form == WORDS ? 2 : 1;
    const size_t asked = vectors * LANES == OSC_STRIP ? 2 : 1;
    do {
        UNROLLED (line, asked) {
            prefetch_at(c->next, line * LINE_BYTES);
            prefetch_at(c->next, line * LINE_BYTES + c->to_second);
        }
        UNROLLED (quad, quads) {
            UNROLLED (word, words) {
                /* The operands of which there are fewer stay in registers. */
#pragma GCC unroll 24
                for (size_t i = 0; i != lines * vectors; i++) {
                    size_t line = lines < vectors ? i % lines : i / vectors;
                    size_t v = lines < vectors ? i / lines : i % vectors;
                    const uint8_t *from = c->weights + v * LANES / OSC_PANEL * c->to_second +
                                          v * LANES % OSC_PANEL * OSC_QUAD;
                    sums[line * vectors + v] =
                        v_add_products(form, sums[line * vectors + v],
                                       v_load_weights(form, bits, from, quad, word),
                                       values[line / digits] + at + quad * quad_bytes +
                                           (line % digits + word) * sizeof(uint32_t));
                }
            }
        }
        c->weights += OSC_QUAD_BYTES;
        c->next += c->pace;
        at += quads * quad_bytes;
    } while (at < end);
}

/* Fills `products`. A list of these has one for each height, from 1. */
typedef void tile_function(strip_tile *t);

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
