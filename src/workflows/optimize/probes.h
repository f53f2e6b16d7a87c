/* Changes the copies of a model that only the check runs, so that more of it can be compared. */
#ifndef OSC_WORKFLOWS_OPTIMIZE_PROBES_H
#define OSC_WORKFLOWS_OPTIMIZE_PROBES_H

#include "model/graph/graph.h"

/* A tensor of floats from which a discrete output is made. Labels can agree on every sample while
 * the scores behind them have moved. */
typedef struct {
    uint32_t value;
    const char *name;        /* that it gets as an extra output */
    const char *value_name;  /* in the model */
    const char *output_name; /* of a discrete output that is made from it */
} osc_probe;

typedef struct {
    OSC_ARRAY(osc_probe) floats;
    bool has_random_nodes;
    const char *hiding_output; /* one whose floats lie inside a subgraph, out of reach; or NULL */
} osc_probes;

/* `model` is the prepared original. The result lives in `arena`. */
osc_status osc_probes_find(osc_arena *arena, osc_model *model, osc_probes *out, osc_error *err);

/* Gives each random node of a prepared model a seed, which is the same in every copy. */
void osc_probes_seed(osc_model *model);

/* Moves each float32 weight of a prepared model's layers by a millionth of itself, up or down. That
 * is about what adding up a product's terms in another order amounts to. False if it has none. */
bool osc_probes_nudge(osc_model *model);

/* Makes outputs of the probes that the rewrites have left, and settles the model. */
osc_status osc_probes_expose(const osc_probes *probes, osc_model *model, osc_error *err);

#endif
