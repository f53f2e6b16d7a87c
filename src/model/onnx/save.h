/* Writes a settled model. Weights are streamed from wherever they are, so memory does not grow
 * with them. Whatever was not edited is copied as it was read, unknown fields included. */
#ifndef OSC_MODEL_ONNX_SAVE_H
#define OSC_MODEL_ONNX_SAVE_H

#include "base/task.h"
#include "model/graph/graph.h"

/* What a model needs on disk, as it now stands. */
typedef struct {
    uint64_t file_bytes;     /* of its own file, if no weight were moved out of that */
    uint64_t external_bytes; /* of the external tensors that it still uses */
    uint64_t dropped_bytes;  /* of the external tensors that it no longer uses */
} osc_model_sizes;

/* The most that protobuf can read as one message. */
#define OSC_MOST_MODEL_BYTES ((uint64_t)INT32_MAX)

osc_status osc_model_measure(osc_model *model, osc_model_sizes *out, osc_error *err);

/* Writes `path` atomically. With a `data_name`, all external tensors and all large weights go into
 * a file of that name beside it, which is written first. Without one, external tensors go on naming
 * the files that they came from, and a model above protobuf's limit is an error. */
osc_status osc_model_save(osc_model *model, const char *path, const char *data_name,
                          const osc_task *task, osc_error *err);

#endif
