/* x * scale + shift, with constants for each channel, which is the second axis. */
#ifndef OSC_REWRITE_CONVOLUTION_AFFINE_H
#define OSC_REWRITE_CONVOLUTION_AFFINE_H

#include "rewrite/match/rewrite.h"

#define OSC_AFFINE_OPS "Mul Div Add Sub BatchNormalization"

typedef struct {
    uint32_t x;
    int64_t channels;
    double *scales, *shifts;
} osc_affine;

/* False if memory ran out. */
bool osc_affine_identity(osc_arena *arena, int64_t channels, osc_affine *out);

/* Whether a node is such a step, with finite constants. Accepts NULL. */
bool osc_affine_of(osc_rewrite_context *c, const osc_node *node, osc_affine *out);

/* Writes the constants of `first` and then `second` into those of `out`, which may be either.
 * False, with nothing written, if a shift would exceed `largest_shift` or a scale be far from 1. */
bool osc_affine_join(const osc_affine *first, const osc_affine *second, double largest_shift,
                     const osc_affine *out);

#endif
