/* Reads the tensor files of ONNX's test_data_set folders. */
#ifndef OSC_MODEL_INPUTS_TEST_DATA_H
#define OSC_MODEL_INPUTS_TEST_DATA_H

#include "model/inputs/feed.h"

/* Copies a whole tensor, such as a test_data_set's input_0.pb, into `arena`. */
osc_status osc_onnx_read_feed(osc_arena *arena, const char *path, osc_str message, osc_feed *out,
                              osc_error *err);

#endif
