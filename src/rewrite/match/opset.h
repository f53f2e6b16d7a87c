/* Takes a model back to an older opset, in which each of its nodes means the same. */
#ifndef OSC_REWRITE_MATCH_OPSET_H
#define OSC_REWRITE_MATCH_OPSET_H

#include "rewrite/match/rewrite.h"

/* What changed before this opset is not listed, so no model goes back further. */
enum { OSC_OLDEST_REACHABLE_OPSET = 18 };

typedef struct {
    int64_t opset;
    const osc_node *needed_by; /* a node that needs this opset, or NULL */
} osc_opset_floor;

/* The oldest opset to which the model can go back. */
osc_opset_floor osc_find_opset_floor(const osc_rewrite_context *c);

/* Goes back to an opset that is not below the floor. The nodes of the operators in `gaining` count
 * as matches, and so do those that the older opset spells differently. */
void osc_go_back_to_opset(osc_rewrite_context *c, int64_t opset, const char *gaining);

#endif
