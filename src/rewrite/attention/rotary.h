/* The rotary embedding that rotates the two halves of a head, or of its first part:
 *
 *     x * cosines + Concat(-second_half, first_half) * sines
 */
#ifndef OSC_REWRITE_ATTENTION_ROTARY_H
#define OSC_REWRITE_ATTENTION_ROTARY_H

#include "rewrite/match/rewrite.h"

typedef struct {
    uint32_t source;         /* the heads before they are rotated */
    uint32_t cosines, sines; /* each serves all heads, and holds its first half twice */
    int64_t size;            /* of the part of a head that is rotated */
} osc_rotary;

/* Whether `heads`, of the shape [batch, heads, tokens, size], is made so. */
bool osc_rotary_recognize(osc_rewrite_context *c, uint32_t heads, osc_rotary *out);

#endif
