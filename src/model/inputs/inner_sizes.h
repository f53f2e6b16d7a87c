/* What the sizes inside a graph come to for given sizes of its inputs, without running it. */
#ifndef OSC_MODEL_INPUTS_INNER_SIZES_H
#define OSC_MODEL_INPUTS_INNER_SIZES_H

#include "model/infer/infer.h"
#include "model/inputs/feed.h"

/* All zeros, with a `model` or NULL, is ready. The graph is read at the first question. */
typedef struct {
    osc_model *model;
    bool is_read;
    osc_inference inference;
    osc_ids needs; /* sizes that must be 1 or more */
} osc_inner_sizes;

/* The least size of an input's axis at which every convolution, pooling window, STFT frame,
 * reflected padding and TopK behind it fits. 1 where inference cannot follow the axis. */
int64_t osc_least_size(osc_inner_sizes *inner, uint32_t value, uint32_t axis);

/* The size of any value's axis in a run on `feeds`, of which only the shapes are read; or -1. */
int64_t osc_inner_size(osc_inner_sizes *inner, const osc_feeds *feeds, uint32_t value,
                       uint32_t axis);

void osc_inner_sizes_close(osc_inner_sizes *inner);

#endif
