/* The order in which layers go to cruder levels, so that each bit of quality buys the most time. */
#ifndef OSC_WORKFLOWS_OPTIMIZE_UPGRADES_H
#define OSC_WORKFLOWS_OPTIMIZE_UPGRADES_H

#include "rewrite/quantize/plan.h"

/* The safer choice of a search has this share of the chosen one's loss. */
#define OSC_SAFER_SHARE 0.4

/* What is known of a layer at each of its levels. Where the goal is memory, times are bytes. */
typedef struct {
    double
        time_ns[OSC_MOST_LEVELS]; /* NaN for a level that it lacks, or that is not worth having */
    double loss[OSC_MOST_LEVELS]; /* in any unit in which the losses of layers add up */
} osc_layer_trade;

typedef struct {
    uint32_t layer, level;
    double gain_ns, loss; /* against the layer's level before */
} osc_upgrade;

typedef OSC_ARRAY(osc_upgrade) osc_upgrades;

/* Drops each level that is not clearly faster than the more exact ones. */
void osc_drop_slow_levels(osc_layer_trade *trade);

/* The last level that is left, or 0. */
size_t osc_fastest_level(const osc_layer_trade *trade);

/* From the least loss for its gain to the most. Any start of the list is the fastest choice of
 * levels for its loss. */
osc_upgrades osc_order_upgrades(osc_arena *arena, const osc_layer_trade *trades, size_t layers);

/* Fills the level of each layer after the first `count` upgrades. */
void osc_apply_upgrades(const osc_upgrades *upgrades, size_t count, int64_t *levels, size_t layers);

/* The count between two others whose gain lies nearest to the middle of theirs. */
size_t osc_halfway_upgrade(const osc_upgrades *upgrades, size_t low, size_t high);

/* The largest count with at most this share of the loss of the first `count`. */
size_t osc_upgrades_within(const osc_upgrades *upgrades, size_t count, double share);

double osc_gain_of_upgrades(const osc_upgrades *upgrades, size_t first, size_t end);

#endif
