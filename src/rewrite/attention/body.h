/* The standard-ONNX bodies of our attention operators. */
#ifndef OSC_REWRITE_ATTENTION_BODY_H
#define OSC_REWRITE_ATTENTION_BODY_H

#include "rewrite/match/rewrite.h"

typedef struct {
    bool is_cached, is_rotary, is_capped, zeroes_nan;
} osc_attention_variant;

/* Gives the operator with its domain, and defines it unless the model has it. */
const char *osc_define_attention(osc_rewrite_context *c, osc_attention_variant variant);

#endif
