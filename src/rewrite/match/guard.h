/* For a fast path that is right only for some inputs: an If that takes it where a condition holds,
 * and the original nodes everywhere else. */
#ifndef OSC_REWRITE_MATCH_GUARD_H
#define OSC_REWRITE_MATCH_GUARD_H

#include "rewrite/match/rewrite.h"

typedef struct {
    osc_ids results; /* the old values that the If will make */
    uint32_t graph, fast_graph;
    /* The old nodes that make a result, or lie between two of them. */
    uint32_t first_node, node_count;
    bool *is_inside;
} osc_guard;

/* Finds the nodes that the If would take in. Gives why it cannot, or NULL. `needed` are the old
 * values that the condition and the fast path read. */
const char *osc_guard_plan(osc_rewrite_context *c, osc_guard *guard, osc_ids results,
                           osc_ids needed);

/* From here until the end, new nodes go into the fast path. */
void osc_guard_begin(osc_rewrite_context *c, osc_guard *guard);

/* Emits the If, and replaces the results. `fast_results` has one new value for each. */
void osc_guard_end(osc_rewrite_context *c, osc_guard *guard, uint32_t condition,
                   const uint32_t *fast_results);

/* Moves the nodes that only a guard's original nodes need in with them, and settles the model.
 * For a device, arithmetic on sizes stays outside: ORT leaves that to the CPU only in the graph of
 * the Shape that it starts from, and would else wait for the device to do it. */
osc_status osc_guards_tighten(osc_model *model, bool is_for_device, osc_error *err);

#endif
