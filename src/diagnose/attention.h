/* Finds attention blocks, fused or spelled out, and places each among ORT's CUDA kernels. */
#ifndef OSC_DIAGNOSE_ATTENTION_H
#define OSC_DIAGNOSE_ATTENTION_H

#include "diagnose/attention_dispatch.h"
#include "diagnose/steps.h"

typedef struct {
    const osc_step *anchor;          /* the fused node, or the Softmax */
    const osc_step *scores, *mixing; /* the two MatMuls, if it is spelled out */
    /* If it is spelled out: those three, what lies between them, and what brings it the keys and
     * values from the cache. */
    OSC_ARRAY(const osc_step *) parts;
    osc_dtype type;
    int64_t head_size, queries, keys; /* -1 if unknown */
    /* Over all runs of the phase, as times are; NaN if unknown. Repeated heads count once. */
    double mean_keys, cache_bytes;
    bool is_ours; /* one of ortscope's operators */
    bool has_cache, copies_cache;
    osc_sdpa observed;     /* from kernel names or a debug line */
    osc_dispatch expected; /* of a fused node on CUDA */
} osc_attention_block;

typedef OSC_ARRAY(osc_attention_block) osc_attention_blocks;

/* On CUDA, ORT joins the Softmax with the Add of a mask. */
#define OSC_SOFTMAXES "Softmax BiasSoftmax"

/* The operators that may stand between a block's MatMuls and its Softmax. */
#define OSC_ATTENTION_GLUE "Add Mul Div Where Cast Reshape Max Sub Tanh Dropout Identity"

osc_attention_blocks osc_find_attention(osc_arena *arena, const osc_timeline *timeline,
                                        const osc_join *join, const osc_steps *steps,
                                        osc_attention_platform platform);

/* Whether a step lies in a branch of the If that the decoder-attention rewrite makes. */
bool osc_step_is_guarded(const osc_step *step);

/* How often the step repeats each head of [batch, heads, 1, keys, size] along its third axis, once
 * for each query head; 0 for any other step. */
int64_t osc_step_head_repeats(const osc_step *step);

/* NULL for OSC_SDPA_UNKNOWN. */
const char *osc_sdpa_name(osc_sdpa kernel);

/* From the SdpaKernel of a debug line. */
osc_sdpa osc_sdpa_of_debug_name(const char *name);

#endif
