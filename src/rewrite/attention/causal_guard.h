/* GroupQueryAttention always hides later tokens. A model's mask depends on its inputs, so whether
 * it does the same is tested in each run. */
#ifndef OSC_REWRITE_ATTENTION_CAUSAL_GUARD_H
#define OSC_REWRITE_ATTENTION_CAUSAL_GUARD_H

#include "rewrite/attention/attention.h"

typedef struct {
    uint32_t bias;      /* all masks as one to add: [batch or 1, heads or 1, new tokens, columns] */
    uint32_t columns;   /* an int64 scalar, which should turn out to be the number of all tokens */
    uint32_t is_causal; /* a truth value: the operator would do what the masks do */
} osc_causal_guard;

/* The numbers of tokens are int64 scalars. `adds_bias` says whether the operator will get the bias.
 * The new nodes run wherever the original ones do. */
osc_causal_guard osc_emit_causal_guard(osc_rewrite_context *c, const osc_attention *attention,
                                       uint32_t new_tokens, uint32_t all_tokens, bool adds_bias);

#endif
