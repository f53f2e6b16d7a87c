/* Asks the optimizer's matchers whether a rewrite applies to some nodes of the user's model. */
#ifndef OSC_DIAGNOSE_MATCHER_H
#define OSC_DIAGNOSE_MATCHER_H

#include "diagnose/facts.h"
#include "diagnose/remedy.h"
#include "rewrite/bundle.h"

/* Set `arena` and `facts`, and leave the rest zero. The first question rewrites a copy of the model
 * in memory, as `optimize` would. What came of that answers every later one. */
typedef struct {
    osc_arena *arena;
    const osc_facts *facts;

    bool has_tried;
    const char *failure; /* why the model cannot be rewritten, or NULL */
    osc_bundle_result bundle;
    osc_intern traceable_nodes; /* by name: those that stayed, and those that a rewrite took out */
    osc_intern inputs;          /* by name: those that stayed */
    osc_intern replaced_nodes;  /* by name: those that a rewrite took out */
    osc_ids replaced_by;        /* for each, the first such rewrite */
} osc_matcher;

/* What a rewrite must change to cure a finding. It is enough that it changes one of them. */
typedef struct {
    osc_ids places;   /* of the timeline */
    osc_texts inputs; /* of the model */
} osc_rewrite_targets;

/* The remedy of this rewrite, which is not judged without the model. Where names do not tell what
 * became of a target, a match anywhere in the model counts. */
osc_remedy osc_matcher_judge(osc_matcher *matcher, const char *rewrite,
                             const osc_rewrite_targets *targets);

/* The name of the first rewrite that takes out the node behind a place. NULL if none does, or if
 * there is no model or no name to tell by. */
const char *osc_matcher_rewrite_of(osc_matcher *matcher, uint32_t place);

#endif
