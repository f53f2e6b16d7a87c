/* The greedy answer to a knapsack with a choice for each item: the steps along each layer's convex
 * hull of gain and loss, sorted by their slope. */
#include "workflows/optimize/upgrades.h"

#include "base/sort.h"

#include <math.h>

/* Two profiles of one node differ by several percent. */
#define CLEARLY_FASTER 0.88

void osc_drop_slow_levels(osc_layer_trade *trade)
{
    double least_ns = trade->time_ns[0];
    for (size_t level = 1; level < OSC_MOST_LEVELS; level++) {
        if (trade->time_ns[level] < CLEARLY_FASTER * least_ns)
            least_ns = trade->time_ns[level];
        else
            trade->time_ns[level] = NAN;
    }
}

size_t osc_fastest_level(const osc_layer_trade *trade)
{
    size_t level = OSC_MOST_LEVELS - 1;
    while (level && isnan(trade->time_ns[level]))
        level--;
    return level;
}

static double price_of(const osc_upgrade *upgrade)
{
    return upgrade->loss / upgrade->gain_ns;
}

/* Its level is 0 if there is none. */
static osc_upgrade cheapest_upgrade(const osc_layer_trade *trade, uint32_t layer, uint32_t from)
{
    osc_upgrade best = {0};
    for (uint32_t level = from + 1; level < OSC_MOST_LEVELS; level++) {
        osc_upgrade upgrade = {.layer = layer,
                               .level = level,
                               .gain_ns = trade->time_ns[from] - trade->time_ns[level],
                               .loss = fmax(trade->loss[level] - trade->loss[from], 0)};
        if (upgrade.gain_ns > 0 && (!best.level || price_of(&upgrade) <= price_of(&best)))
            best = upgrade;
    }
    return best;
}

static bool is_cheaper(const void *context, uint32_t a, uint32_t b)
{
    const osc_upgrade *upgrades = context;
    return price_of(&upgrades[a]) < price_of(&upgrades[b]);
}

osc_upgrades osc_order_upgrades(osc_arena *arena, const osc_layer_trade *trades, size_t layers)
{
    osc_upgrades all = {0}, sorted = {0};
    osc_ids order = {0};
    for (uint32_t layer = 0; layer < layers; layer++)
        for (osc_upgrade next = {0};
             (next = cheapest_upgrade(&trades[layer], layer, next.level)).level;)
            if (OSC_PUSH(arena, all, next))
                OSC_PUSH(arena, order, (uint32_t)all.len - 1);
    osc_sort_ids(arena, &order, is_cheaper, all.at);
    for (size_t i = 0; all.at && i < order.len; i++)
        OSC_PUSH(arena, sorted, all.at[order.at[i]]);
    return sorted;
}

void osc_apply_upgrades(const osc_upgrades *upgrades, size_t count, int64_t *levels, size_t layers)
{
    memset(levels, 0, layers * sizeof *levels);
    for (size_t i = 0; i < count; i++)
        levels[upgrades->at[i].layer] =
            OSC_MAX(levels[upgrades->at[i].layer], (int64_t)upgrades->at[i].level);
}

double osc_gain_of_upgrades(const osc_upgrades *upgrades, size_t first, size_t end)
{
    double gain_ns = 0;
    for (size_t i = first; i < end; i++)
        gain_ns += upgrades->at[i].gain_ns;
    return gain_ns;
}

size_t osc_halfway_upgrade(const osc_upgrades *upgrades, size_t low, size_t high)
{
    double left_ns = osc_gain_of_upgrades(upgrades, low, high) / 2 - upgrades->at[low].gain_ns;
    size_t count = low + 1;
    for (; count + 1 < high && left_ns > upgrades->at[count].gain_ns / 2; count++)
        left_ns -= upgrades->at[count].gain_ns;
    return count;
}

size_t osc_upgrades_within(const osc_upgrades *upgrades, size_t count, double share)
{
    double spare = 0;
    for (size_t i = 0; i < count; i++)
        spare += share * upgrades->at[i].loss;
    size_t fewer = 0;
    while (fewer < count && (spare -= upgrades->at[fewer].loss) >= 0)
        fewer++;
    return fewer;
}
