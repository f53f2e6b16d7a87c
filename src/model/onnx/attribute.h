/* Makes attributes for `osc_node_set_attribute`. The texts and lists are copied into `arena`. */
#ifndef OSC_MODEL_ONNX_ATTRIBUTE_H
#define OSC_MODEL_ONNX_ATTRIBUTE_H

#include "model/graph/graph.h"

osc_attribute osc_attribute_int(osc_arena *arena, const char *name, int64_t value);
osc_attribute osc_attribute_float(osc_arena *arena, const char *name, float value);
osc_attribute osc_attribute_text(osc_arena *arena, const char *name, const char *value);
osc_attribute osc_attribute_ints(osc_arena *arena, const char *name, const int64_t *values,
                                 size_t count);
osc_attribute osc_attribute_tensor(osc_arena *arena, const char *name, const osc_shape *shape,
                                   osc_str data);
osc_attribute osc_attribute_graph(osc_arena *arena, const char *name, uint32_t graph);

/* In a function's body: the caller's attribute `callers`. `type` is an AttributeProto's. */
osc_attribute osc_attribute_reference(osc_arena *arena, const char *name, const char *callers,
                                      int type);

/* Reads all of an AttributeProto but its tensor and its graph. The result borrows `bytes`. */
osc_attribute osc_attribute_read(osc_arena *arena, osc_str bytes);

#endif
