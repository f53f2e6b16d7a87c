/* Finds which nodes of two measurements do the same work, although fusion renames and merges them.
 */
#ifndef OSC_EXPERIMENT_PAIRING_H
#define OSC_EXPERIMENT_PAIRING_H

#include "experiment/time_shares.h"

/* For each entry of `a` and then of `b`, the lowest-numbered entry of its group. NULL when memory
 * runs out. */
uint32_t *osc_pair_nodes(osc_arena *arena, const osc_node_times *a, const osc_node_times *b);

#endif
