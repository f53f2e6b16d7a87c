/* The moment of a run at which the most bytes of tensors are alive in the host's memory. */
#ifndef OSC_DIAGNOSE_LIFETIMES_H
#define OSC_DIAGNOSE_LIFETIMES_H

#include "diagnose/steps.h"
#include "model/inputs/feed.h"

typedef struct {
    const char *name;
    const osc_step *maker; /* NULL for an input of the model */
    const osc_shape *shape;
    double bytes;
} osc_live_tensor;

typedef struct {
    double bytes;                       /* NaN without the optimized graph */
    const osc_step *step;               /* that is running then, or NULL */
    OSC_ARRAY(osc_live_tensor) tensors; /* largest first */
} osc_fullest_moment;

/* The order comes from `steps`, and the readers of each tensor from the optimized graph. Each node
 * counts with the largest outputs that it had in any run. `arena` remembers a failure. */
osc_fullest_moment osc_find_fullest_moment(osc_arena *arena, const osc_timeline *timeline,
                                           const osc_join *join, const osc_steps *steps,
                                           const osc_feeds *feeds);

#endif
