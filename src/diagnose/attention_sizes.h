/* How many keys and values a fused attention node reads, from the shapes that it ran on. */
#ifndef OSC_DIAGNOSE_ATTENTION_SIZES_H
#define OSC_DIAGNOSE_ATTENTION_SIZES_H

#include "trace/trace.h"

typedef struct {
    int64_t keys;         /* of one sequence; -1 if unknown */
    double bytes_per_key; /* of a key and its value, over the batch and the KV heads */
    bool copies_cache;    /* from past to present */
} osc_attention_sizes;

/* `mask_length` is that of the run's attention mask, or 0. It tells how much of a shared cache is
 * in use. An operator that also projects its input, or pages its cache, has unknown sizes. */
osc_attention_sizes osc_attention_sizes_of(const char *op, osc_shapes in, osc_shapes out,
                                           int64_t mask_length);

#endif
