/* Cuts a few nodes out of a model, as a model of their own. */
#ifndef OSC_WORKFLOWS_BISECT_CUT_H
#define OSC_WORKFLOWS_BISECT_CUT_H

#include "model/graph/graph.h"
#include "model/inputs/feed.h"

typedef struct {
    const osc_model *model;
    osc_ids nodes;         /* of the main graph, each after those that make its inputs */
    osc_ids reads, writes; /* the values that cross its edge */
    bool *varies;          /* for each value: whether it depends on the model's inputs */
} osc_cut;

/* `wanted` has a flag for each node. One in a subgraph brings the whole control-flow node.
 * False when memory runs out. */
bool osc_cut_plan(osc_arena *arena, const osc_model *model, const bool *wanted, osc_cut *out);

/* Bytes that, appended to the model's file, make every value on the edge an output. */
osc_str osc_cut_probe(osc_arena *arena, const osc_cut *cut);

/* The model, from the outputs of a run of the probe. `inputs` gets what it must be fed.
 * Fails if a value on the edge is no tensor of numbers. */
osc_status osc_cut_write(osc_arena *arena, const osc_cut *cut, const osc_feeds *seen, osc_str *out,
                         osc_feeds *inputs, osc_error *err);

#endif
