/* Which operators ONNX Runtime's CUDA provider can compute in float16. */
#ifndef OSC_REWRITE_HALF_HALF_KERNELS_H
#define OSC_REWRITE_HALF_HALF_KERNELS_H

#include "model/graph/graph.h"

typedef enum {
    OSC_HALF_MOVES,      /* it only copies elements, or reads their shape */
    OSC_HALF_COMPUTES,   /* it gains too little to be worth a Cast of its own */
    OSC_HALF_NORMALIZES, /* the same, and its result is of a modest size whatever its input */
    OSC_HALF_LAYER,      /* a product with many terms, which is what gains */
    OSC_HALF_REQUIRED,   /* a layer that has no kernel in float32 */
} osc_half_role;

typedef struct {
    const char *ops; /* as for `osc_node_is` */
    osc_half_role role;
    int first_opset, last_opset; /* 0 for no bound */
    /* One bit for each position. */
    uint32_t float_inputs, float_outputs; /* which stay float32 in that kernel */
    uint32_t mask_inputs;                 /* which are added to the scores of attention */
} osc_half_kernel;

/* NULL if the node would leave the device, or if we do not know. */
const osc_half_kernel *osc_half_kernel_of(const osc_model *model, const osc_node *node);

static inline bool osc_has_position(uint32_t bits, uint32_t position)
{
    return position < 32 && bits >> position & 1;
}

#endif
