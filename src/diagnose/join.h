/* Joins a trace to the graph that ran, and that graph to the model that the user wrote.
 * Profile names belong to ORT's optimized graph; its node numbers match neither graph. */
#ifndef OSC_DIAGNOSE_JOIN_H
#define OSC_DIAGNOSE_JOIN_H

#include "model/graph/graph.h"
#include "trace/timeline/timeline.h"

typedef enum {
    OSC_ORIGIN_UNKNOWN,
    OSC_ORIGIN_KEPT,     /* one of the user's nodes, as it was */
    OSC_ORIGIN_FUSED,    /* stands for several, or for one with another operator */
    OSC_ORIGIN_INSERTED, /* a cast, copy or reorder of ORT's own */
} osc_origin;

typedef struct {
    const osc_node *ran; /* in the optimized graph, or NULL */
    osc_origin origin;
    osc_ids sources;  /* the nodes behind it in the source model, in order */
    uint32_t primary; /* the source that does its main work, or OSC_NONE */
} osc_link;

typedef struct {
    const osc_model *source, *optimized; /* either may be NULL */
    osc_link *links;                     /* for each place */
    size_t source_nodes;                 /* not counting Constant nodes */
    osc_ids removed;                     /* source nodes with nothing left to run */
    size_t matched;                      /* places with a source */
    const bool
        *is_source; /* for each label, whether the source is its model; NULL if it is everyone's */
    size_t candidates; /* places of such labels */
} osc_join;

/* Whether the source is the model of the sessions with this label, or of those with none. */
static inline bool osc_join_covers(const osc_join *join, uint32_t label)
{
    return !join->is_source || label == OSC_NONE || join->is_source[label];
}

/* False when memory runs out. */
bool osc_join_build(osc_arena *arena, const osc_timeline *timeline, const osc_model *source,
                    const osc_model *optimized, osc_join *out);

/* The node that best describes a place's attributes and weights, and its model. NULL if none. */
const osc_node *osc_join_node(const osc_join *join, uint32_t place, const osc_model **model);

/* The source node that does a place's main work, or NULL. */
static inline const osc_node *osc_join_primary(const osc_join *join, uint32_t place)
{
    uint32_t primary = join->links[place].primary;
    return primary == OSC_NONE ? NULL : &join->source->nodes.at[primary];
}

#endif
