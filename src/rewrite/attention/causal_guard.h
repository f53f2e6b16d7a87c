/* GroupQueryAttention always hides later tokens. A model's mask depends on its inputs, so whether
 * it does the same is tested in each run. */
#ifndef OSC_REWRITE_ATTENTION_CAUSAL_GUARD_H
#define OSC_REWRITE_ATTENTION_CAUSAL_GUARD_H

#include "rewrite/attention/attention.h"

/* The sizes of one step of a decoder, each an int64 scalar. */
typedef struct {
    uint32_t batch, past_tokens, new_tokens, all_tokens;
} osc_step_values;

typedef struct {
    uint32_t bias;      /* all masks as one to add: [batch or 1, heads or 1, new, all tokens] */
    uint32_t is_causal; /* a truth value: each query sees an earlier token, and no later one */
} osc_causal_guard;

/* The new nodes run wherever the original ones do. */
osc_causal_guard osc_emit_causal_guard(osc_rewrite_context *c, const osc_attention *attention,
                                       const osc_step_values *step);

#endif
