/* The standard body of our convolutions, be their weights floats or integers. */
#ifndef OSC_REWRITE_CONVOLUTION_FUSED_CONV_H
#define OSC_REWRITE_CONVOLUTION_FUSED_CONV_H

#include "rewrite/activation/activation.h"
#include "rewrite/convolution/conv.h"
#include "rewrite/match/function.h"

typedef struct {
    osc_conv_window window;
    double slope;
    bool has_residual;
    const osc_activation_match *activation; /* optional */

    /* Values of the body. */
    uint32_t x, panels, bias;
    uint32_t scales; /* of each output channel; OSC_NONE for the operator that has groups instead */
} osc_fused_conv;

/* Adds the input `residual` if there is one, and gives the output. */
uint32_t osc_emit_fused_conv_body(osc_rewrite_context *c, osc_function_body *body,
                                  const osc_fused_conv *conv);

#endif
