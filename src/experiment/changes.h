/* Attributes the difference between two measurements to operators, nodes and device kernels. */
#ifndef OSC_EXPERIMENT_CHANGES_H
#define OSC_EXPERIMENT_CHANGES_H

#include "experiment/time_shares.h"

typedef enum {
    OSC_CHANGE_KERNEL, /* the same work, in the same place */
    OSC_CHANGE_GRAPH,
    OSC_CHANGE_PLACEMENT,
    OSC_CHANGE_SHAPES,
    OSC_CHANGE_SPREAD, /* of a whole: no one operator stands out */
} osc_change_kind;

/* An operator, a device kernel, or the nodes that do one piece of work on the two sides. */
typedef struct {
    const char *name, *op;
    const char *before, *after; /* of nodes: their operators, such as "Conv + Relu" */
    osc_texts before_ops;       /* of an operator: those whose time is its `before_ns` */
    double before_ns, after_ns, before_calls, after_calls;
    osc_change_kind kind;
    const osc_node_time *main; /* of nodes: the variant's largest, or NULL */
} osc_change;

typedef OSC_ARRAY(osc_change) osc_change_list;

/* Each list has the largest difference first. */
typedef struct {
    osc_change_list ops, nodes, kernels;
    osc_change_kind kind;
    const char *op;       /* that moved most in the direction of the whole, or NULL */
    const char *sentence; /* what changed, or NULL */
    const char *shapes;   /* an example, if the two sides worked on other sizes; else NULL */
    bool only_launches;   /* as in either measurement */
} osc_changes;

/* `slower` is the direction to explain. */
osc_changes osc_find_changes(osc_arena *arena, const osc_measurement *before,
                             const osc_measurement *after, bool slower);

const char *osc_change_kind_name(osc_change_kind kind);

static inline double osc_change_ns(const osc_change *change)
{
    return change->after_ns - change->before_ns;
}

#endif
