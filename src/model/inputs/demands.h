/* What a graph demands of one of its inputs, found by following the input through its first users.
 * Each accepts a NULL model or OSC_NONE, and then knows nothing. */
#ifndef OSC_MODEL_INPUTS_DEMANDS_H
#define OSC_MODEL_INPUTS_DEMANDS_H

#include "model/graph/graph.h"

/* The rows of the smallest table that the value indexes, or -1. */
int64_t osc_demand_index_bound(const osc_model *model, uint32_t value);

/* The rows of the smallest table of positions that the graph indexes by itself, or -1. */
int64_t osc_demand_position_rows(const osc_model *model);

/* The size that some weight forces on an axis, or -1. */
int64_t osc_demand_size(const osc_model *model, uint32_t value, uint32_t rank, uint32_t axis);

/* Whether the value is divided by, or has its root or logarithm taken. */
bool osc_demand_positive(const osc_model *model, uint32_t value);

/* Whether the value is a key or value cache, and if so the axis along which it grows. */
bool osc_demand_cache_axis(const osc_model *model, uint32_t value, uint32_t rank, uint32_t *axis);

/* Whether a recurrent operator takes the value, and if so the axis that is its batch there. */
bool osc_demand_batch_axis(const osc_model *model, uint32_t value, uint32_t rank, uint32_t *axis);

/* The recurrent operator whose `sequence_lens` the value is, or NULL. */
const osc_node *osc_demand_lengths(const osc_model *model, uint32_t value);

#endif
