/* Reads NumPy's .npy and .npz files. */
#ifndef OSC_MODEL_INPUTS_NUMPY_H
#define OSC_MODEL_INPUTS_NUMPY_H

#include "model/inputs/feed.h"

bool osc_is_npy(osc_str bytes);
bool osc_is_npz(osc_str bytes);

/* Copies the array into `arena`, little-endian and in row-major order. The caller names it. */
osc_status osc_import_npy(osc_arena *arena, const char *path, osc_str bytes, osc_feed *out,
                          osc_error *err);

#define OSC_NO_TENSOR                                                                          \
    "holds pickled objects, records or another type that is no tensor; save a plain array of " \
    "numbers or strings"

/* Adds every array of the archive, under its key. One that is no tensor, such as a date that was
 * saved beside the inputs, has the type OSC_UNDEFINED and no data. */
osc_status osc_import_npz(osc_arena *arena, const char *path, osc_str bytes, uint64_t max_bytes,
                          osc_feeds *out, osc_error *err);

#endif
