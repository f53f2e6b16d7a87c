/* Recognises activation(gate) * up, or such an activation by itself, however it is spelled. */
#ifndef OSC_REWRITE_ACTIVATION_GATE_H
#define OSC_REWRITE_ACTIVATION_GATE_H

#include "rewrite/match/rewrite.h"

typedef enum {
    OSC_SILU,
    OSC_QUICK_GELU,
    OSC_GELU,
    OSC_GELU_TANH,
    OSC_SIGMOID,
    OSC_RELU,
    OSC_HARD_SIGMOID, /* These two are recognised only by themselves. */
    OSC_HARD_SWISH,
} osc_activation;

/* Gelu's tanh form takes the tanh of SCALE * (x + CUBIC * x^3). */
#define OSC_GELU_SCALE 0.7978845608028654
#define OSC_GELU_CUBIC 0.044715

enum { OSC_GATE_MAX_NODES = 24 };

typedef struct {
    osc_activation activation;
    bool stands_alone;      /* and has no `up` */
    double alpha, beta;     /* of QuickGelu, and of the hard ones */
    uint32_t gate, up, out; /* values */
    uint32_t constant_rank; /* the highest, to which the constants would broadcast the result */
    osc_dtype constant_type;
    size_t node_count;
    const osc_node *nodes[OSC_GATE_MAX_NODES]; /* that spell it; the last makes `out` */
} osc_gate_match;

/* Matches around `core`, the one node of the pattern that is not arithmetic. */
bool osc_gate_match_at(const osc_rewrite_context *c, const osc_node *core, osc_gate_match *out);

/* The same for an activation by itself that takes more nodes than the core, which is a Sigmoid, an
 * Erf, a Tanh, a Clip or a HardSigmoid. */
bool osc_spelled_activation_at(const osc_rewrite_context *c, const osc_node *core,
                               osc_gate_match *out);

/* The constant bounds of a Clip. NaN if they are not known. */
void osc_clip_bounds(const osc_rewrite_context *c, const osc_node *clip, double bounds[2]);

#endif
