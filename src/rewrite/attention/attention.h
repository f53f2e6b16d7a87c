/* Attention as exporters spell it out, recognized once for whichever rewrite lowers it:
 *
 *     Softmax(mask(softcap(scale * queries * Transpose(keys)))) * values
 */
#ifndef OSC_REWRITE_ATTENTION_ATTENTION_H
#define OSC_REWRITE_ATTENTION_ATTENTION_H

#include "rewrite/match/pattern.h"

/* What a rewrite of attention matches, and hands to `osc_attention_recognize`. SDPA zeroes the rows
 * that are hidden whole, in which Softmax gives NaN. */
#define OSC_ATTENTION_PATTERNS                                              \
    "output=MatMul(Cast?(widened=Cast?(weights=Softmax(scores))), values)", \
        "output=MatMul(zeroed=Where(IsNaN(weights), 0, weights=Softmax(scores)), values)"

/* How far below the others a score must be pushed to count as hidden. Old exports use -10000. */
#define OSC_HIDDEN_BY 9000

typedef enum {
    OSC_MASK_ADDS,       /* scores + tensor */
    OSC_MASK_KEEPS_TRUE, /* Where(tensor, scores, floor) */
    OSC_MASK_HIDES_TRUE, /* Where(tensor, floor, scores) */
} osc_mask_kind;

typedef struct {
    osc_mask_kind kind;
    uint32_t tensor;
    int64_t rank; /* of the tensor, or -1 */
    double floor;
    uint32_t view; /* the scores with other leading axes, if the mask is added to them so; else
                      OSC_NONE */
} osc_attention_mask;

/* Keys or values. Each tensor is [batch, kv_heads, tokens, head_size]. */
typedef struct {
    uint32_t all;
    uint32_t past, new_tokens; /* if `all` is the two joined, else OSC_NONE */
    bool is_by_token;          /* `all` is [batch, tokens, kv_heads, head_size] instead */
} osc_attention_operand;

typedef struct {
    osc_dtype type;            /* of all but the Softmax, which may be in float32 */
    uint32_t queries;          /* [batch, heads, new_tokens, head_size] */
    uint32_t output;           /* the same, unless a mask broadcasts the scores to more rows */
    uint32_t product, weights; /* of queries and keys; and what Softmax makes */
    osc_attention_operand keys, values;
    osc_size batch, new_tokens;
    int64_t heads, kv_heads, head_size;
    double scale, softcap;               /* the latter is 0 if there is none */
    OSC_ARRAY(osc_attention_mask) masks; /* in the order in which they are applied */
    double clamp;                        /* the least that the masked scores may be, or -INFINITY */
    bool zeroes_nan;                     /* in the weights */

    /* The heads are folded into the batch: each tensor lacks that axis, `heads` is 1, and
     * `keys.all` is [batch, head_size, tokens]. */
    bool is_folded;
    bool takes_all_forms; /* that, and masks with a `view` */
} osc_attention;

osc_size osc_attention_tokens(const osc_rewrite_context *c, const osc_attention_operand *operand);

/* Whether the values of a match continue a cache. This looks only at the structure. */
bool osc_attention_has_cache(osc_rewrite_context *c, const osc_match *match);

/* Gives why a match is not attention of this form, or NULL. It must be in float32, or for a device
 * in float16 or bfloat16. */
const char *osc_attention_recognize(osc_rewrite_context *c, const osc_match *match,
                                    osc_attention *out);

/* The same, but also for folded heads and for masks that are added to a view of the scores. */
const char *osc_attention_recognize_all_forms(osc_rewrite_context *c, const osc_match *match,
                                              osc_attention *out);

/* Whether `repeated` is `*source`, of four axes, with each head repeated `*group` times in a row.
 */
bool osc_repeats_heads(osc_rewrite_context *c, uint32_t repeated, uint32_t *source, int64_t *group);

#endif
