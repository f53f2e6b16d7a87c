/* A decoder's attention as exporters spell it out, for the files of `decoder-attention`. */
#ifndef OSC_REWRITE_ATTENTION_H
#define OSC_REWRITE_ATTENTION_H

#include "rewrite/rewrite.h"

/* The sizes that change from step to step. They stand where a fixed size could. */
enum { OSC_BATCH = -1, OSC_FRESH = -2, OSC_PAST = -3, OSC_TOTAL = -4, OSC_STEP_SIZES = 4 };

/* An operator on the way from a product to its Softmax. `side` is the input that has the scores. */
typedef struct {
    const osc_node *node;
    uint32_t side;
} osc_score_step;

/* x * cos + Concat(-high, low) * sin, where x is `source` or its first part, followed by `rest`. */
typedef struct {
    bool found;
    uint32_t source, x, rest, low, high, cos, sin;
    int64_t size;
} osc_rotary;

/* Queries, or the new keys or values, as [batch, heads, tokens, size]. */
typedef struct {
    uint32_t value;
    const osc_node *split; /* the Reshape that made the heads, perhaps before a norm; or NULL */
    osc_rotary rotary;
} osc_heads;

typedef struct {
    osc_heads fresh;
    uint32_t past, present;
    uint32_t spread, repeated; /* [batch, heads, group, total, size] and its merger, or OSC_NONE */
} osc_kv_cache;

typedef struct {
    const osc_node *product, *softmax, *sum; /* `product` makes the scores, and `sum` uses them */
    const osc_node *turn, *merge;            /* the Transpose and Reshape after it, or NULL */
    osc_heads query;
    osc_kv_cache key, value;
    uint32_t turned_keys, folded_keys; /* the latter [batch * heads, total, size], or OSC_NONE */
    OSC_ARRAY(osc_score_step) steps; /* in the order of running, with factors of the inputs first */
    osc_ids inner;                   /* tensors whose sizes follow from those of the step */
    osc_ids aside;                   /* other values to look at */

    /* Once it has been looked at. */
    int64_t heads, kv_heads, head_size;
    double scale, softcap;
    size_t first_mask; /* the steps from here on mask the scores */
    const char *declined;
} osc_attention;

typedef OSC_ARRAY(osc_attention) osc_attentions;

/* ---- attention_match.c ---- */

/* By structure alone. `sum` may be any node. */
bool osc_attention_match(osc_scene *s, const osc_node *sum, osc_attention *out);

/* Fills in the sizes and the scale from what was seen. Gives why it cannot be fused, or NULL. */
const char *osc_attention_measure(const osc_scene *s, osc_attention *a);

/* Whether a node is a Transpose that swaps the heads and the tokens, or the last two axes. */
bool osc_swaps_heads(const osc_node *node);
bool osc_swaps_last(const osc_node *node);

/* The Expand of a value that is Reshape(Expand(Unsqueeze(source, 2))), or NULL. */
const osc_node *osc_head_repeater(const osc_scene *s, uint32_t value, uint32_t *source);

/* ---- attention_rotary.c ---- */

void osc_rotary_match(osc_scene *s, osc_attention *a, osc_heads *heads);

/* Clears `found` unless the glimpses bear the match out. */
void osc_rotary_measure(const osc_scene *s, const osc_attention *a, osc_rotary *rotary);

/* Whether a whole tensor of cosines or sines has the same two halves. */
bool osc_rotary_halves_agree(const osc_feed *table);

/* ---- attention_sizes.c ---- */

/* Whether a value that was looked at had these sizes, fixed or of the step, on every sample. */
bool osc_has_size(const osc_scene *s, uint32_t value, size_t axis, int64_t size);
bool osc_has_sizes(const osc_scene *s, uint32_t value, const int64_t *sizes, size_t rank);
#define OSC_HAS_SIZES(s, value, ...)                      \
    osc_has_sizes((s), (value), (int64_t[]){__VA_ARGS__}, \
                  sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t))

/* The element of a tensor that had just one, the same on every sample. Else NaN. */
double osc_seen_scalar(const osc_scene *s, uint32_t value);

/* The decoder's input of this kind if it is [batch, length], else OSC_NONE. */
uint32_t osc_decoder_input(const osc_scene *s, osc_drive_kind kind);

typedef struct {
    uint32_t first; /* the first value that always equals this one */
    bool from_data; /* depends on more than sizes, weights and the padding mask */
    osc_ints sizes; /* of an inner tensor, fixed or of the step */
} osc_lineage;

/* One for each value of the model, or NULL. */
osc_lineage *osc_attention_lineages(osc_scene *s, const osc_attentions *layers);

/* Emits the sizes of the step, each of shape [1], as `names[-1 - size]`. They take over from each
 * Shape of an inner tensor, which would keep that tensor alive. */
void osc_emit_step_sizes(osc_match *m, const osc_lineage *lineages, uint32_t past,
                         const char *names[OSC_STEP_SIZES]);

/* ---- attention_mask.c ---- */

/* The mask that a step adds, or the condition by which it hides. OSC_NONE for any other step. */
uint32_t osc_mask_of(osc_score_step step);

/* Whether no unpadded token sees a later one. `masks` has a whole tensor for each step. */
bool osc_mask_is_causal(const osc_scene *s, const osc_attention *a, osc_step_sizes sizes,
                        const osc_feed *const *masks);

/* All the layer's masks as one to add, of shape [batch or 1, heads or 1, fresh, total]. */
const char *osc_emit_bias(osc_match *m, const osc_attention *a, const char *fresh,
                          const char *total);

/* How far below the others a score must be pushed to count as hidden. Old exports use -10000. */
#define OSC_HIDDEN 9000

#endif
