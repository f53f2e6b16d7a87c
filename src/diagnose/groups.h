/* The ways to group nodes: by operator, provider or module. */
#ifndef OSC_DIAGNOSE_GROUPS_H
#define OSC_DIAGNOSE_GROUPS_H

#include "diagnose/join.h"
#include "trace/timeline/tally.h"

typedef enum {
    OSC_GROUP_OP,      /* as ORT names them, so that each compiled partition is one */
    OSC_GROUP_OP_KIND, /* the same, with a provider's partitions as one */
    OSC_GROUP_PROVIDER,
    OSC_GROUP_MODULE,
    OSC_GROUP_NODE,
} osc_group_by;

typedef struct {
    uint32_t *of_place;
    osc_texts labels;
    osc_ids examples; /* a place in each group */
} osc_groups;

/* False when memory runs out. */
bool osc_group_places(osc_arena *arena, const osc_timeline *timeline, const osc_join *join,
                      osc_group_by by, osc_groups *out);

/* The cost of each group, or NULL. */
osc_cost *osc_group_costs(osc_arena *arena, const osc_timeline *timeline, const osc_groups *groups,
                          const osc_tally *tally);

/* The labels that have calls, largest first: by self time or its estimate, and if `by_device` by
 * device time where that is larger. */
osc_ids osc_rank_costs(osc_arena *arena, const osc_texts *labels, const osc_cost *costs,
                       bool by_device, bool by_estimate);

/* Whether a place is a subgraph that a provider compiled into one node. */
bool osc_is_partition(const osc_timeline *timeline, uint32_t place);

/* The role that a node's name gives it, such as "model.layers.*.mlp.down_proj". Empty if the name
 * holds no module path. */
const char *osc_module_of(osc_arena *arena, const char *node_name);

#define OSC_NO_MODULE "(no module)"

#endif
