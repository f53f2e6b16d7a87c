/* Our convolutions take and give tensors whose channels come last. This keeps the nodes between
 * them in that layout, so that a Transpose is needed only where a chain begins or ends.
 *
 * Each value of a chain is replaced with a Transpose of its channels-last form. Nodes of the chain
 * read that form, so only the Transposes that other nodes need stay in the model. */
#ifndef OSC_REWRITE_CONVOLUTION_CHANNELS_LAST_H
#define OSC_REWRITE_CONVOLUTION_CHANNELS_LAST_H

#include "rewrite/match/rewrite.h"

typedef struct {
    osc_rewrite_context *c;
    uint32_t *forms;  /* for each value, its channels-last form or OSC_NONE */
    bool *feeds_conv; /* for each value: a Conv follows, after nodes that keep the layout */
} osc_channels_last;

/* False if memory ran out. */
bool osc_channels_last_open(osc_rewrite_context *c, osc_channels_last *out);

/* That form of any value, as it is broadcast to `rank` axes, which is 3 or 4. */
uint32_t osc_emit_channels_last(const osc_channels_last *l, uint32_t value, int64_t rank);

/* Records the form of an old value, and replaces the value. */
void osc_give_channels_last(const osc_channels_last *l, uint32_t value, uint32_t form,
                            int64_t rank);

/* Continues a chain through the node at hand, if it can. That does not count as a match. */
void osc_continue_channels_last(const osc_channels_last *l);

#endif
