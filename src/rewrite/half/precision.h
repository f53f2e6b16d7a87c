/* Chooses the nodes of a float32 model that will compute in float16. It changes nothing. */
#ifndef OSC_REWRITE_HALF_PRECISION_H
#define OSC_REWRITE_HALF_PRECISION_H

#include "rewrite/half/half_kernels.h"
#include "rewrite/weights/floats.h"

typedef struct {
    bool is_half;  /* its node will make it in float16, or it is an input that will be one */
    bool is_cache; /* an input or output of the model that becomes float16 */

    /* From the nodes that follow it. */
    bool only_scores;     /* it is read only on the way into a softmax, where a mask may saturate */
    bool needs_digits;    /* it becomes an angle, a coordinate, a whole number or a logarithm */
    bool feeds_logarithm; /* at most scaled or shifted, so its smallest elements matter most */

    /* From what it is made of. */
    bool follows_layer;
    bool is_whole;        /* made of integers, such as indices, which a caller needs exactly */
    bool is_count;        /* made of sizes or positions, which grow past those of any sample */
    bool is_unbounded;    /* a square, a long sum or the like, which may leave the range */
    bool is_huge;         /* some constant in it is past the range, as a mask's -3.4e38 is */
    bool is_tiny;         /* a constant, such as an epsilon, that would lose its digits */
    bool has_infinity;    /* from a constant */
    bool is_out_of_range; /* on the user's data */

    /* It is part of a norm that interrupts float16. ORT fuses such a norm with the Cast before it,
     * which is valid only if the scale after it is in float16 again. */
    bool is_interlude;

    bool is_constant;
    osc_floats constant;
} osc_value_precision;

typedef struct {
    osc_ids order;                   /* of the nodes: each comes after those of its subgraphs */
    const osc_half_kernel **kernels; /* for each node, its float16 kernel; NULL if it stays */
    osc_value_precision *values;
} osc_precision;

/* The result lives in the context's arena. False if memory ran out. */
bool osc_choose_precision(osc_rewrite_context *c, osc_precision *out);

/* Whether the node will take float16 for what is now a float32 input. */
bool osc_reads_half(const osc_rewrite_context *c, const osc_precision *p, const osc_node *node,
                    uint32_t position);

/* Whether that input may hold a mask, whose large negative values must then stay finite. */
bool osc_reads_mask(const osc_rewrite_context *c, const osc_precision *p, const osc_node *node,
                    uint32_t position);

/* Whether a node with this kernel is worth float16 for its own sake. */
bool osc_is_half_layer(const osc_rewrite_context *c, const osc_node *node,
                       const osc_half_kernel *kernel);

#endif
