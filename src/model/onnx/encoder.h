/* Turns a settled model back into protobuf messages, and streams or just counts their bytes. */
#ifndef OSC_MODEL_ONNX_ENCODER_H
#define OSC_MODEL_ONNX_ENCODER_H

#include "base/task.h"
#include "io/writer.h"
#include "model/graph/graph.h"

/* Where the bytes go. All zeros only counts them. */
typedef struct {
    osc_writer *file;
    osc_writer *data;      /* the file named `data_name` */
    const char *data_name; /* if set, external tensors and large weights are moved into that file */
    const osc_task *task;
} osc_onnx_target;

/* Gives the size of the model's own file. `external`, which is optional, collects the keys of the
 * external tensors that the model uses. A failed write stays in its writer. */
osc_status osc_onnx_encode(osc_model *model, osc_onnx_target target, uint64_t *file_bytes,
                           osc_intern *external, osc_error *err);

/* Tells external tensors apart by their place. It is valid until `key` is next used. */
osc_str osc_onnx_external_key(osc_buf *key, const osc_weight *weight);

#endif
