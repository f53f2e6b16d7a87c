/* Multi-scale deformable attention, as the rewrite that fuses it finds it in a graph. */
#ifndef OSC_REWRITE_DEFORMABLE_H
#define OSC_REWRITE_DEFORMABLE_H

#include "rewrite/rewrite.h"

/* How a tensor reaches a consumer: through reshapes, one Transpose, and at most one Slice, Split or
 * Gather, which is its `cut`. */
typedef struct {
    uint32_t source, piece; /* `piece` is what the cut gives */
    const osc_node *swap, *cut;
    bool cut_first;
} osc_route;

typedef struct {
    const osc_node *sample; /* the GridSample */
    osc_route image, grid;
    uint32_t target;        /* of the Reshape that makes the image */
    uint32_t height, width; /* its last two entries, if a Concat joins them; else OSC_NONE */
} osc_level;

typedef struct {
    const osc_node *stack, *product, *sum, *last; /* Concat (optional), Mul, ReduceSum, Transpose */
    uint32_t samples, factors;                    /* the inputs of `product` */
    osc_route weights;
    OSC_ARRAY(osc_level) levels;
    OSC_ARRAY(const osc_node *) casts; /* that were passed, and so must change nothing */
} osc_deformable;

/* Matches by structure alone, back from `last`, and adds to `wanted` what must be looked at. */
bool osc_deformable_trace(osc_scene *s, const osc_node *last, osc_deformable *out, osc_ids *wanted);

/* Once those were looked at: why the nodes are not what our operator computes, or NULL. */
const char *osc_deformable_fault(const osc_scene *s, const osc_deformable *d);

#endif
