/* Opens an ONNX model without loading its weights. */
#ifndef OSC_MODEL_ONNX_MODEL_H
#define OSC_MODEL_ONNX_MODEL_H

#include "model/graph/graph.h"

/* Reads the graph at `path`. A model in ORT's own flatbuffer format succeeds with `*out` NULL:
 * a runtime can run it, but its graph is closed to us. The caller closes `*out`. */
osc_status osc_model_open(const char *path, osc_model **out, osc_error *err);
void osc_model_close(osc_model *model);

/* Replaces each call of one of the model's functions by a copy of its nodes, and settles the model.
 * A function stays if ONNX Runtime or our library may have a kernel for it, or if it needs another
 * opset than the model's. */
osc_status osc_model_inline_functions(osc_model *model, osc_error *err);

/* Fails unless all external data exists, is long enough, and lies under the model's folder. */
osc_status osc_model_check_external_data(const osc_model *model, osc_error *err);

#endif
