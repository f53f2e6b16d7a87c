/* What the steps of normalization share. Nodes are visited in the order in which they run, so each
 * step can put an earlier value in the place of a later one. */
#ifndef OSC_REWRITE_NORMALIZE_NORMALIZER_H
#define OSC_REWRITE_NORMALIZE_NORMALIZER_H

#include "rewrite/match/rewrite.h"

/* An axis of a tensor, from which a size can be read at run time. */
typedef struct {
    uint32_t value, axis;
} osc_size_source;

typedef struct {
    osc_rewrite_context c;
    /* The first value of each graph that answers to a key. */
    osc_buf key;
    osc_intern keys;
    osc_ids firsts;
    /* The first tensor of each graph that has a size. */
    osc_intern sourced_sizes;
    OSC_ARRAY(osc_size_source) sources;
    /* For each old value, whether it follows from the shape of an empty tensor. */
    bool *is_from_empty_shape;
} osc_normalizer;

/* ---- normalizer.c: finding an earlier value that is the same ---- */

typedef enum { OSC_KEY_OF_WEIGHT, OSC_KEY_OF_NODE, OSC_KEY_OF_SIZES } osc_key_kind;

/* Starts `key` for the graph at hand. The caller adds what tells values of that kind apart. */
void osc_key_begin(osc_normalizer *n, osc_key_kind kind);

/* The value of the graph at hand that has `key`, or OSC_NONE. */
uint32_t osc_key_find(const osc_normalizer *n);

/* The same, but if there is none then `value` becomes it. */
uint32_t osc_key_first(osc_normalizer *n, uint32_t value);

/* ---- constants.c ---- */

/* A small constant of the graph at hand, which is made only if there is no equal one. */
uint32_t osc_shared_constant(osc_normalizer *n, const osc_shape *shape, const void *elements);

/* Replaces a weight with an earlier one that is equal. */
void osc_merge_weight(osc_normalizer *n, uint32_t value);

/* Each of these gives a value that can take the place of `value`, or OSC_NONE. */
uint32_t osc_fold_small_constant(osc_normalizer *n, uint32_t value);
uint32_t osc_fold_transposed_weight(osc_normalizer *n, uint32_t value);

/* ---- shape_arithmetic.c ---- */

/* Offers a tensor as the source of its sizes. */
void osc_note_sizes(osc_normalizer *n, uint32_t value);

/* Computes a size, or a list of them, from the earliest tensors that can tell. Else OSC_NONE. */
uint32_t osc_rebuild_sizes(osc_normalizer *n, uint32_t value);

/* Gives a Reshape a constant target, if each computed size is just that of its input. */
void osc_fix_reshape_target(osc_normalizer *n, osc_node *reshape);

#endif
