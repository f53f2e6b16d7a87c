/* Finds which nodes of two ledgers do the same work, although fusion renames and merges them. */
#ifndef OSC_EXPERIMENT_PAIRING_H
#define OSC_EXPERIMENT_PAIRING_H

#include "experiment/time_shares.h"

/* For each entry of `a` and then of `b`, the lowest-numbered entry of its group. NULL when memory
 * runs out. */
uint32_t *osc_pair_entries(osc_arena *arena, const osc_entries *a, const osc_entries *b);

#endif
