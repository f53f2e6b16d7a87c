/* Reads the elements of a weight, wherever they are kept. */
#ifndef OSC_MODEL_ONNX_WEIGHTS_H
#define OSC_MODEL_ONNX_WEIGHTS_H

#include "model/graph/graph.h"

/* The elements side by side, little-endian and perhaps unaligned, for as long as the model is open.
 * A file is mapped, so only what is looked at is read. A weight that is computed, or that is stored
 * as a list of numbers, is copied into the model's arena at each call.
 * False for strings, a sparse tensor, and data that is missing or of the wrong length. */
bool osc_weight_data(osc_model *model, const osc_weight *weight, osc_str *out);

/* The bytes of an external weight, whatever its type. False if its file does not hold them. */
bool osc_weight_external_data(osc_model *model, const osc_weight *weight, osc_str *out);

/* How many those are, by the weight's own account. NaN if it does not say. */
double osc_weight_external_bytes(const osc_weight *weight);

#endif
