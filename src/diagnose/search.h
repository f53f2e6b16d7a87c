/* Takes a BeamSearch or GreedySearch node apart: a whole generation is one node of one run. */
#ifndef OSC_DIAGNOSE_SEARCH_H
#define OSC_DIAGNOSE_SEARCH_H

#include "diagnose/steps.h"

/* One execution of a subgraph of the search. The first is the encoder's, or the prompt's. */
typedef struct {
    int64_t dur_ns;
    int64_t tokens_fed; /* in each sequence, or -1 if the trace does not show it */
    double nodes_ns;    /* its nodes' time, less the profiler's cost */
} osc_search_pass;

typedef struct {
    const osc_step *node; /* NULL if the run has no search */
    int64_t dur_ns;
    int64_t own_ns; /* scoring, and reordering the caches */
    OSC_ARRAY(osc_search_pass) passes;
} osc_search;

/* From the typical run of `steps`, as recorded. */
osc_search osc_find_search(osc_arena *arena, const osc_timeline *timeline, const osc_steps *steps);

#endif
