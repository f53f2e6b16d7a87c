/* The weights that a session holds in the host's memory, as they are and prepacked. */
#ifndef OSC_DIAGNOSE_HELD_WEIGHTS_H
#define OSC_DIAGNOSE_HELD_WEIGHTS_H

#include "diagnose/steps.h"

/* Without the optimized graph, all are NaN. */
typedef struct {
    double plain_bytes;    /* of those that some node reads as they are */
    double made_bytes;     /* of a copy for each node that prepacks one */
    double original_bytes; /* of the weights behind those copies, each counted once */
    double packed_bytes;   /* of the copies that are kept */
} osc_held_weights;

/* More copies of each weight than this are a fault. The branches of a merged decoder make two. */
#define OSC_USUAL_COPIES 3.0

/* `prepacks` is false if the session was told not to. `arena` remembers a failure. */
osc_held_weights osc_find_held_weights(osc_arena *arena, const osc_join *join,
                                       const osc_steps *steps, const char *release, bool prepacks);

#endif
