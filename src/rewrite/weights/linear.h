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

/* In a function's body: [panels, depth, 32] as [depth, columns], with as many as the bias has. ORT
 * folds that when it loads the model. */
uint32_t osc_emit_unpacked_panels(osc_rewrite_context *c, uint32_t panels, uint32_t bias);

/* False if the rewrite has declined. */
bool osc_replace_linear(osc_rewrite_context *c, const osc_linear *linear, osc_known_matrix *matrix);

#endif
