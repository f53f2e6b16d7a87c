/* A product with a constant matrix, and the bias and activation after it, as one of our operators.
 */
#ifndef OSC_REWRITE_WEIGHTS_LINEAR_H
#define OSC_REWRITE_WEIGHTS_LINEAR_H

#include "rewrite/activation/activation.h"
#include "rewrite/weights/catalogue.h"

typedef struct {
    const float *bias;                      /* optional */
    const osc_activation_match *activation; /* optional */
    uint32_t out;
} osc_linear;

/* For the MatMul or Gemm at hand. False for a Gemm that adds anything but a constant row. */
bool osc_find_linear(osc_rewrite_context *c, const osc_activations *activations, osc_linear *out);

/* False if the rewrite has declined. */
bool osc_replace_linear(osc_rewrite_context *c, const osc_linear *linear, osc_known_matrix *matrix);

#endif
