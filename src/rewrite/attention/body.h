/* The standard-ONNX bodies of our attention operators. */
#ifndef OSC_REWRITE_ATTENTION_BODY_H
#define OSC_REWRITE_ATTENTION_BODY_H

#include "rewrite/attention/attention.h"

typedef struct {
    bool is_cached, is_rotary, is_capped, zeroes_nan;
} osc_attention_variant;

/* Gives the operator with its domain, and defines it unless the model has it. */
const char *osc_define_attention(osc_rewrite_context *c, osc_attention_variant variant);

/* The same for attention without a cache, a softcap or grouped heads, whose keys and values have
 * all heads side by side as the queries do. If the model can hold no more bodies for it, the
 * rewrite declines and this gives NULL. */
const char *osc_define_token_attention(osc_rewrite_context *c, const osc_attention *a);

#endif
