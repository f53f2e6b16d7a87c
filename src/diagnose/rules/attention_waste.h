/* What the rules about attention share: the nodes that fusion would save, and the rewrite for it.
 */
#ifndef OSC_DIAGNOSE_RULES_ATTENTION_WASTE_H
#define OSC_DIAGNOSE_RULES_ATTENTION_WASTE_H

#include "diagnose/rules/context.h"

#define OSC_FIX_GROUPED_EXPORT                                                                \
    "Export the decoder with GroupQueryAttention, as the model builder of onnxruntime-genai " \
    "does."

typedef struct {
    double bytes; /* that they write in the average run */
    bool repeats_heads;
} osc_cache_copies;

/* Adds the nodes that append to a KV cache, repeat its heads or transpose it. */
osc_cache_copies osc_suspect_cache_copies(osc_diagnosis *c, osc_suspects *suspects);

/* Adds the small nodes around the products of spelled-out attention. Returns the blocks' number. */
size_t osc_suspect_attention_glue(osc_diagnosis *c, osc_suspects *suspects);

/* The rewrite that fuses the suspects' blocks: fused-attention where our kernels can run, and else
 * decoder-attention. `ops` is as for `osc_rewrite_remedy`. */
osc_remedy osc_attention_remedy(osc_diagnosis *c, const osc_suspects *suspects, const char *ops);

bool osc_attention_runs_on_cuda(const osc_diagnosis *c);

/* Whether a layer that decoder-attention has fused ran its original nodes. */
bool osc_attention_failed_guard(const osc_diagnosis *c);

/* The fix for that remedy, or for the rewrites kv-repeat and stock-attention. */
const char *osc_say_attention_fix(osc_diagnosis *c, const osc_remedy *remedy);

#endif
