/* Multi-scale deformable attention, as the rewrite that fuses it finds it in a graph. */
#ifndef OSC_REWRITE_DEFORMABLE_DEFORMABLE_H
#define OSC_REWRITE_DEFORMABLE_DEFORMABLE_H

#include "rewrite/match/rewrite.h"

/* How a tensor reaches a consumer: through reshapes, one Transpose, and at most one Slice, Split or
 * Gather, which is its cut. */
typedef struct {
    uint32_t source;
    uint32_t piece; /* what the cut gives, or OSC_NONE */
    const osc_node *transpose;
    bool is_cut_first;
} osc_route;

typedef struct {
    const osc_node *sample; /* the GridSample */
    osc_route image, grid;
} osc_feature_level;

typedef struct {
    const osc_node *stack, *product, *sum, *last; /* Concat (optional), Mul, ReduceSum, Transpose */
    uint32_t samples, factors;                    /* the inputs of `product` */
    osc_route weights;
    OSC_ARRAY(osc_feature_level) levels;
    bool has_cast;  /* on one of the ways between these nodes */
    bool is_shared; /* another node needs the samples, or what is made of them */
} osc_deformable;

/* Matches by structure alone, back from `last`. */
bool osc_deformable_trace(osc_rewrite_context *c, const osc_node *last, osc_deformable *out);

/* Why the nodes are not proved to compute what our operator does, or NULL. */
const char *osc_deformable_obstacle(const osc_rewrite_context *c, const osc_deformable *d);

#endif
